// A graph compiler says which nodes it supports, and compiles groups of them for concrete shapes:
//
//   struct Program : od::Compiled {
//     explicit Program(const od::Compilation& task);
//     void Run(od::Call& call) override;
//   };
//
//   od::RegisterCompiler(plugin, {.label = "acme", .supports = Supports,
//                                 .compile = od::Make<Program>});
//
// It needs ABI 1.1. docs/graph-compiler.md is the guide.
#pragma once

#include <opdock/plugin/partition.hpp>
#include <opdock/plugin/registration.hpp>

namespace od {

// The nodes of one group, producers first, with the shapes of one call. It is valid while the group
// is compiled. The elements of its constants stay valid for as long as what was made of it.
class Compilation {
 public:
  explicit Compilation(const od_compilation* raw) : raw_(raw) {}

  int size() const { return raw_->graph->node_count; }
  // An input that is frozen has a `constant()`, in host memory.
  Node node(int index) const { return Node(entry(index).node); }
  // An output of an earlier node or, where `node` is -1, input `index` of the call.
  od_edge source(int index, int input) const { return entry(index).inputs[input]; }
  // How many inputs of nodes, and outputs of the call, read a node's output.
  int use_count(od_edge output) const { return entry(output.node).use_counts[output.index]; }
  // Of either kind of edge. A size is unknown only if it depends on data.
  Info info(od_edge edge) const {
    return edge.node < 0 ? input(edge.index) : node(edge.node).output(edge.index);
  }

  // Those of the call.
  int input_count() const { return raw_->input_count; }
  Info input(int index) const { return Info(raw_->inputs[index]); }
  std::span<const od_edge> outputs() const {
    return {raw_->outputs, static_cast<size_t>(raw_->output_count)};
  }

  // A key for od::Cached. It stands for all of the above, and for the plugin's build and options.
  std::string Hash() const {
    const char* digits = nullptr;
    Check(Host().hash_compilation(raw_, &digits));
    return digits;
  }

 private:
  const od_subgraph_node& entry(int index) const { return *raw_->graph->nodes[index]; }

  const od_compilation* raw_;
};

// What a compiler makes of a Compilation.
class Compiled {
 public:
  Compiled() = default;
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  virtual ~Compiled() = default;

  // Gets inputs of the shapes that it was compiled for, and sets every output. Before it has set
  // one, it may Decline. Concurrent runs call it at once.
  virtual void Run(Call& call) = 0;
};

template <class Program>
std::unique_ptr<Compiled> Make(const Compilation& task) {
  return std::make_unique<Program>(task);
}

struct Compiler {
  std::string label;  // what reports call its kernels
  // Is asked of each node that it may claim, but for foldable ones. Shapes may still be unknown.
  std::function<bool(Subgraph graph, int node)> supports;
  // If it throws, the group's nodes run one by one. Several threads may call it at once.
  std::function<std::unique_ptr<Compiled>(const Compilation& task)> compile;

  const char* device = nullptr;  // on which its kernels run; null for the host's CPU
  // On a device, whether a call gets this input of this node in host memory. By default none.
  std::function<bool(Subgraph graph, int node, int input)> stays_on_host = nullptr;
  size_t least_nodes = 1;  // smaller groups are left to kernels
  uint32_t flags = 0;      // OD_CLAIM_*
};

namespace detail {

inline bool ClaimFor(const Compiler& compiler, Subgraph graph,
                     const Subgraph::Selection& selection) {
  od_kernel kernel{};
  kernel.struct_size = sizeof kernel;
  kernel.op = compiler.label.c_str();
  kernel.device = compiler.device;
  kernel.data = const_cast<Compiler*>(&compiler);
  kernel.compute = [](void* /*instance*/, od_call* raw) {
    Call call(raw);
    return Guard([&] { static_cast<Compiled*>(raw->compiled)->Run(call); });
  };
  std::vector<uint8_t> host_inputs;
  host_inputs.reserve(selection.inputs.size());
  for (const auto [node, input] : selection.inputs) {
    host_inputs.push_back(compiler.stays_on_host && compiler.stays_on_host(graph, node, input) ? 1
                                                                                               : 0);
  }
  od_claim claim{};
  claim.kernel = &kernel;
  claim.flags = compiler.flags;
  claim.host_inputs = host_inputs.data();
  claim.compile = [](void* data, const od_compilation* task, void** out_compiled) {
    return Guard([&] {
      std::unique_ptr<Compiled> compiled = static_cast<Compiler*>(data)->compile(Compilation(task));
      if (compiled == nullptr) Fail(OD_INTERNAL, "the compiler gave nothing");
      *out_compiled = compiled.release();
    });
  };
  claim.release_compiled = [](void* /*data*/, void* compiled) {
    delete static_cast<Compiled*>(compiled);
  };
  return graph.Claim(selection, claim);
}

inline od_status* InspectFor(void* data, od_subgraph* raw) noexcept {
  return Guard([&] {
    const Compiler& compiler = *static_cast<Compiler*>(data);
    const Subgraph graph(raw);
    const auto supports = [&](int node) {
      return !IsFoldable(graph, node) && compiler.supports(graph, node);
    };
    ClaimGroups(graph, Partition(graph, supports), compiler.least_nodes,
                [&](const Subgraph::Selection& group) { return ClaimFor(compiler, graph, group); });
  });
}

}  // namespace detail

inline void RegisterCompiler(Plugin& plugin, Compiler compiler) {
  RequireAbi11(OD_HAS(&Host(), od_host, hash_compilation), "a graph compiler");
  Require(compiler.supports && compiler.compile, "a compiler needs `supports` and `compile`");
  plugin.Claimer(detail::InspectFor, const_cast<Compiler*>(&plugin.Keep(std::move(compiler))));
}

}  // namespace od
