// Eliminates common subexpressions.
//
// Needs: producers before their consumers, and no kernels yet. Gives: a graph in which the first of
// each set of equal constants, or of equal pure items, serves for all.
//
// One walk does it. An item's inputs are redirected before it is looked up, so two chains that are
// equal link by link become one.

#include <numeric>

#include "base/errors.h"
#include "passes/passes.h"

namespace opdock::internal {
namespace {

// Larger constants are weights, which are seldom equal and slow to compare.
constexpr size_t kLargestConstant = 256;

std::string_view BytesOf(const Item& constant) {
  const std::span bytes = constant.node->outputs[0].constant.bytes();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool CanMerge(const Item& item) {
  if (item.kind == Kind::kConstant) {
    return item.outputs[0] != DType::kString && BytesOf(item).size() <= kLargestConstant;
  }
  // Two reads of a ref may see two values.
  return item.is_pure() && item.after.empty() &&
         std::ranges::none_of(item.inputs, &Input::reads_ref);
}

size_t Hash(const Item& item) {
  if (item.kind == Kind::kConstant) return std::hash<std::string_view>()(BytesOf(item));
  auto hash = reinterpret_cast<uintptr_t>(item.node->op);
  const auto mix = [&](int value) { hash = (hash ^ value) * 0x9e3779b97f4a7c15U + 1; };
  for (const Input& input : item.inputs) mix(input.source.item * 31 + input.source.index);
  for (const int control : item.controls) mix(control);
  return hash;
}

bool AreEqual(const AttrValue& a, const AttrValue& b) {
  return a.kind() != AttrKind::kTensor && KeyOf(a) == KeyOf(b);  // tensors are slow to compare
}

bool AreEqual(const Item& a, const Item& b) {
  if (a.kind != b.kind || a.outputs != b.outputs) return false;
  if (a.kind == Kind::kConstant) {
    return a.node->outputs[0].constant.shape() == b.node->outputs[0].constant.shape() &&
           BytesOf(a) == BytesOf(b);
  }
  return a.node->op == b.node->op && a.node->device == b.node->device &&
         a.node->producer == b.node->producer && a.controls == b.controls &&
         std::ranges::equal(a.inputs, b.inputs, {}, &Input::source, &Input::source) &&
         std::ranges::all_of(a.node->op->signature.attrs, [&](const AttrSpec& attr) {
           return AreEqual(a.node->attrs.at(attr.name), b.node->attrs.at(attr.name));
         });
}

// The first of each set of equal items, by their hashes.
class Originals {
 public:
  explicit Originals(const WorkGraph& graph) : items_(graph.items) {}

  // An earlier item that is equal to this one, or else this one.
  int FindOrAdd(int item) {
    // Items that differ only in attributes share a hash. Giving up on them keeps planning linear.
    constexpr size_t kMostWithOneHash = 8;
    std::vector<int>& candidates = by_hash_[Hash(items_[item])];
    for (const int earlier : candidates) {
      if (AreEqual(items_[item], items_[earlier])) return earlier;
    }
    if (candidates.size() < kMostWithOneHash) candidates.push_back(item);
    return item;
  }

 private:
  const std::vector<Item>& items_;
  std::unordered_map<size_t, std::vector<int>> by_hash_;
};

}  // namespace

void MergeEqualItems(const Planner& /*planner*/, WorkGraph& graph) {
  std::vector<int> stand_in(graph.items.size());
  std::iota(stand_in.begin(), stand_in.end(), 0);
  const auto redirect = [&](int& item) { item = stand_in[item]; };
  Originals originals(graph);
  for (int i = 0; i < std::ssize(graph.items); ++i) {
    Item& item = graph.items[i];
    for (Input& input : item.inputs) redirect(input.source.item);
    std::ranges::for_each(item.controls, redirect);
    std::ranges::for_each(item.after, redirect);
    if (CanMerge(item)) stand_in[i] = originals.FindOrAdd(i);
    if (graph.explains && stand_in[i] != i && item.kind == Kind::kKernel) {
      const std::string reason = fmt::format("the same as '{}'", graph.items[stand_in[i]].name);
      graph.placements.push_back({item.name, item.node->op_name, "host", reason});
    }
  }
  for (Port& fetch : graph.fetches) redirect(fetch.item);
  std::ranges::for_each(graph.targets, redirect);
  graph.Prune();
}

}  // namespace opdock::internal
