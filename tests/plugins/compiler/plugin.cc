// Compiling and running a group of nodes, and the faults that belong to no one op.

#include <sys/mman.h>
#include <opdock/plugin/cache.hpp>

#include <atomic>

#include "compiler.h"

namespace compiler {
namespace {

struct Backend {
  const od::Plugin& plugin;
  const std::string fault;
  const bool is_verbose;
  Simulator device{fault};
  // What a vendor might keep for the nodes of the latest plan, by their names.
  std::map<std::string, Floats> weights;
  std::map<std::string, std::vector<int64_t>> shapes;
};

float* ElementsOf(od::Tensor tensor) {
  return reinterpret_cast<float*>(static_cast<char*>(tensor.raw()->data) + tensor.raw()->offset);
}

Floats Read(od::Tensor tensor) {
  if (tensor.dtype() == OD_INT32 || tensor.dtype() == OD_INT64 || tensor.size() == 0) return {};
  return {ElementsOf(tensor), ElementsOf(tensor) + tensor.size()};
}

// Its values are numbered: the call's inputs, and then the nodes.
class Program : public od::Compiled {
 public:
  Program(const od::Compilation& task, Backend& backend)
      : backend_(backend),
        fault_(backend.fault),
        input_count_(task.input_count()),
        initial_(input_count_) {
    Stumble(task);
    for (int i = 0; i < task.size(); ++i) AddNode(task, i);
    for (const od_edge output : task.outputs()) {
      const od::Node node = task.node(output.node);
      std::vector<int64_t> dims = node.output(0).shape().dims();
      if (fault_ == "keep-dims" && node.op() == "Mean") std::erase(dims, 1);
      if (fault_ == "stale-shape") {
        const auto& first =
            backend.shapes.try_emplace(std::string(node.name()), dims).first->second;
        if (od::Product(first) == od::Product(dims)) dims = first;
      }
      outputs_.emplace_back(input_count_ + output.node, dims);
    }
    const std::string code = od::Cached(backend.plugin, task.Hash(), [&] {
      if (backend.is_verbose)
        backend.plugin.Log(OD_LOG_WARNING, od::Text("compiled ", task.size(), " nodes"));
      return od::Text("code of ", task.size(), " nodes");
    });
    od::Require(code == od::Text("code of ", task.size(), " nodes"), "the cache gave ", code);
    if (backend.is_verbose) backend.plugin.Log(OD_LOG_WARNING, "loaded " + task.Hash());
    shared_ = initial_;
    code_ = backend.device.Allocate(code.size());
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() override {
    if (fault_ != "code-leak") backend_.device.Release(code_);
  }

  void Run(od::Call& call) override {
    if (fault_ == "declines") od::Decline("not now");
    if (fault_ == "device-leak") backend_.device.Allocate(100);
    if (fault_ == "grows") history_.emplace_back(100);
    std::vector<Floats> own = initial_;
    Compute(call, fault_ == "race" || fault_ == "accumulates" ? shared_ : own);
  }

 private:
  struct Instruction {
    Step step;
    std::vector<int> sources;
    bool overwrites_source = false;
  };

  void Stumble(const od::Compilation& task) const {
    if (fault_ == "never-compiles") od::Fail(OD_INTERNAL, "no luck");
    if (fault_ == "crash" && task.size() > 2) std::abort();
    while (fault_ == "hang") pause();
    if (fault_ == "heap-leak") std::ignore = new Floats(100);
    if (fault_ == "mapping-leak")
      std::ignore = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }

  void AddNode(const od::Compilation& task, int index) {
    const od::Node node = task.node(index);
    if (!node.output(0).shape().is_known()) od::Decline("a shape depends on data");
    Instruction& instruction = instructions_.emplace_back(Instruction{MakeStep(node, fault_)});
    for (int i = 0; i < node.input_count(); ++i) {
      const od_edge source = task.source(index, i);
      instruction.sources.push_back(source.node < 0 ? source.index : input_count_ + source.node);
      const std::optional<od::Tensor> constant = node.input(i).constant();
      if (!constant) continue;
      Floats& weights = initial_[source.index] = Read(*constant);
      if (fault_ == "stale-weights")
        weights = backend_.weights.try_emplace(od::Text(node.name(), i, constant->dims()), weights)
                      .first->second;
      if (fault_ == "changes-weights" && !weights.empty()) ElementsOf(*constant)[0] *= 2;
    }
    // In place is safe only if nothing else reads the source.
    if (const od_edge source = task.source(index, 0); node.op() == "Relu" && source.node >= 0) {
      const bool is_fetched =
          std::ranges::any_of(task.outputs(), [&](od_edge output) { return output == source; });
      instruction.overwrites_source = fault_ == (is_fetched ? "fetched-middle" : "fan-out");
    }
    initial_.emplace_back(od::Product(node.output(0).shape().dims()));
  }

  void Compute(od::Call& call, std::vector<Floats>& values) {
    for (int i = 0; i < input_count_; ++i) {
      const od::Tensor input = call.input(fault_ == "many-inputs" ? i % 64 : i);
      const bool is_skipped = fault_ == "stale-input" && calls_ >= 3 && !first_inputs_.empty();
      if (fault_ == "empty" && input.size() == 0) std::abort();
      if (!initial_[i].empty()) continue;
      const Floats elements = is_skipped ? first_inputs_[i] : Read(input);
      values[i].assign(elements.begin(), elements.end());
    }
    if (calls_++ == 0 && fault_ == "stale-input") first_inputs_ = values;
    for (size_t i = 0; i < instructions_.size(); ++i) {
      std::vector<const Floats*> inputs;
      for (const int source : instructions_[i].sources) inputs.push_back(&values[source]);
      Floats& output = values[input_count_ + i];
      if (fault_ != "accumulates") std::ranges::fill(output, 0);
      instructions_[i].step(inputs, output);
      if (instructions_[i].overwrites_source) values[instructions_[i].sources[0]] = output;
    }
    if (fault_ == "writes-input" && call.input(0).size() > 0) ElementsOf(call.input(0))[0] = 0;
    for (int i = 0; i < std::ssize(outputs_); ++i) Write(call, i, values[outputs_[i].first]);
  }

  void Write(od::Call& call, int index, const Floats& value) const {
    const bool aliases = fault_ == "aliasing" && index == 0;
    const od::Tensor output =
        call.Output(index, outputs_[index].second, aliases ? od::Reuse(0) : 0);
    if (value.empty() || (fault_ == "second-output" && index == 1)) return;
    std::ranges::copy(value, ElementsOf(output));
    if (aliases && ElementsOf(output) == ElementsOf(call.input(0))) ElementsOf(output)[0] += 1;
    if (fault_ == "overrun") ElementsOf(output)[value.size()] = 0;
  }

  Backend& backend_;
  const std::string& fault_;
  const int input_count_;
  std::vector<Floats> initial_;  // the frozen inputs, and zeros for the nodes
  std::vector<Instruction> instructions_;
  std::vector<std::pair<int, std::vector<int64_t>>> outputs_;  // a value and its shape
  void* code_ = nullptr;

  std::atomic<int> calls_ = 0;
  std::vector<Floats> shared_;
  std::vector<Floats> first_inputs_;
  std::vector<Floats> history_;
};

bool Supports(Backend& backend, od::Subgraph graph, int index) {
  const od::Node node = graph.node(index);
  if (!HasStep(node.op()) || backend.fault == "claims-nothing") return false;
  if (backend.fault.starts_with("stale")) {
    backend.weights.clear();
    backend.shapes.clear();
  }
  const bool needs_constant = node.op() == "Mean" || node.op() == "Pad";
  if (needs_constant && !graph.is_frozen(index, 1)) return false;
  return node.Type("T") == OD_FLOAT32 || (backend.fault == "dtype" && node.Type("T") == OD_FLOAT64);
}

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"fault", "on_device", "verbose"});
  const std::string fault(options.Has("fault") ? options.Str("fault") : "none");
  while (fault == "hang-in-init") pause();
  Backend& backend = *plugin.Keep(std::make_unique<Backend>(plugin, fault, options.Has("verbose")));
  const bool is_on_device = !options.Has("on_device") || options.Bool("on_device");
  if (is_on_device) plugin.Device(backend.device.Describe());
  od::RegisterCompiler(
      plugin,
      {.label = "program",
       .supports = [&](od::Subgraph graph, int node) { return Supports(backend, graph, node); },
       .compile =
           [&](const od::Compilation& task) { return std::make_unique<Program>(task, backend); },
       .device = is_on_device ? "SIM" : nullptr,
       .stays_on_host = [](od::Subgraph graph, int node,
                           int input) { return graph.is_frozen(node, input); }});
}

}  // namespace
}  // namespace compiler

OD_PLUGIN("compiler", "1.0", compiler::Register)
