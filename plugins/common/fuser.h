// What the fusions share: the graph as far as it is unclaimed, and a claim in the making.
//
// A fusion is chosen before any run, so static shapes are only guesses to it. Its kernel checks
// what it relies on, and else declines. The host then runs the nodes one by one.
#pragma once

#include <opdock/plugin/pattern.hpp>
#include <opdock/plugin/registration.hpp>

#include <map>

namespace common {

using od::pattern::Match, od::pattern::Op, od::pattern::Pattern;

inline Pattern Plus(Pattern a, Pattern b) {
  return Op("Add|AddV2", {std::move(a), std::move(b)}).InAnyOrder();
}
inline Pattern Times(Pattern a, Pattern b) {
  return Op("Mul", {std::move(a), std::move(b)}).InAnyOrder();
}

inline constexpr int kNone = -1;  // in place of a node

inline bool IsChannelsLast(const od::Node& node) {
  return !node.Has("data_format") || node.Str("data_format") == "NHWC";
}
inline bool GivesFloats(const od::Node& node) { return node.output(0).dtype() == OD_FLOAT32; }

class Draft {
 public:
  explicit Draft(od::Subgraph graph, std::vector<int32_t> nodes = {})
      : graph_(graph), selection_{std::move(nodes)} {}

  const od::Subgraph& graph() const { return graph_; }
  const od::Subgraph::Selection& selection() const { return selection_; }

  void Take(int node) { selection_.nodes.push_back(node); }
  // The number of the kernel's input that brings this {node, input}. A tensor comes in once.
  int Input(od_edge reader);
  // The same for a tensor that a kernel on a device reads on the host.
  int HostInput(od_edge reader);
  uint64_t host_inputs() const { return host_inputs_; }
  void Output(od_edge output) { selection_.outputs.push_back(output); }

 private:
  od::Subgraph graph_;
  od::Subgraph::Selection selection_;
  std::map<std::pair<int, int>, int> inputs_;  // by source
  uint64_t host_inputs_ = 0;
};

class Fuser {
 public:
  // The claims run on `device`, or on the host if that is null.
  explicit Fuser(od::Subgraph graph, const char* device = nullptr);

  const od::Subgraph& graph() const { return graph_; }

  bool is_free(int node) const { return node >= 0 && is_free_[node]; }
  // Whether all its inputs are frozen. The host then runs it once, so it stays apart from others.
  bool is_frozen(int node) const { return is_frozen_[node]; }
  // In order, with a node listed for each input by which it reads.
  const std::vector<int>& readers(int node) const { return readers_[node]; }
  // Whether `readers` has every use of its outputs: none is fetched, or goes to control flow.
  bool IsReadOnlyByNodes(int node) const;
  // Those that have a control edge from it.
  const std::vector<int>& followers(int node) const { return followers_[node]; }
  // The free node that alone reads the first output, and only once. Else kNone.
  int SoleReader(int node) const;
  // A match at this node whose nodes are all free.
  std::optional<Match> Find(const Pattern& pattern, int node) const;

  // Without a label, the claim is named after its ops. False if the host refuses it.
  template <class Kernel>
  bool Claim(const Draft& draft, Kernel kernel, std::string label = "") {
    od_kernel abi = od::detail::ClassKernel<Instance<Kernel>, Kernel>();
    abi.data = new Kernel(std::move(kernel));
    return Offer(
        draft, abi, [](void* data) { delete static_cast<Kernel*>(data); }, std::move(label));
  }

 private:
  template <class Kernel>
  class Instance {
   public:
    // A claim's kernel is shown only its last node, so each instance copies one made beforehand.
    Instance(const od::Node& /*last*/, const Kernel& prototype) : kernel_(prototype) {}
    void operator()(od::Call& call) {
      try {
        kernel_(call);
      } catch (const od::Error& error) {
        // The nodes may take what the kernel does not, and else they say which of them is at fault.
        if (error.code() == OD_INVALID_ARGUMENT) od::Decline(error.what());
        throw;
      }
    }

   private:
    Kernel kernel_;
  };

  // Takes over the kernel's data, which `release` frees.
  bool Offer(const Draft& draft, od_kernel kernel, void (*release)(void*), std::string label);
  // Whether no node comes twice, and no input comes from one of the nodes, which are sorted.
  bool IsWellFormed(const od::Subgraph::Selection& selection) const;
  std::string LabelOf(std::span<const int32_t> nodes) const;

  od::Subgraph graph_;
  const char* device_;
  std::vector<bool> is_free_;
  std::vector<bool> is_frozen_;
  std::vector<std::vector<int>> readers_;
  std::vector<std::vector<int>> followers_;
};

}  // namespace common
