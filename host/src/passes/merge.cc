// Common subexpressions.

#include <numeric>

#include "base/errors.h"
#include "passes/work_graph.h"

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
  // The text of a tensor leaves its elements out.
  if (a.kind() != b.kind() || a.kind() == AttrKind::kTensor || a.size() != b.size()) return false;
  if (a.kind() != AttrKind::kFloat) return a.ToString() == b.ToString();
  return std::ranges::equal(std::as_bytes(a.floats()), std::as_bytes(b.floats()));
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

}  // namespace

void MergeEqualItems(WorkGraph& graph, bool explains) {
  // Items that differ only in attributes share a hash. Giving up on them keeps planning linear.
  constexpr int kMostTries = 8;
  std::vector<int> stand_in(graph.items.size());
  std::iota(stand_in.begin(), stand_in.end(), 0);
  const auto redirect = [&](int& item) { item = stand_in[item]; };
  std::unordered_multimap<size_t, int> seen;
  for (int i = 0; i < std::ssize(graph.items); ++i) {
    Item& item = graph.items[i];
    for (Input& input : item.inputs) redirect(input.source.item);
    std::ranges::for_each(item.controls, redirect);
    std::ranges::for_each(item.after, redirect);
    if (!CanMerge(item)) continue;
    const size_t hash = Hash(item);
    int tries = 0;
    for (auto other = seen.find(hash);
         other != seen.end() && other->first == hash && tries < kMostTries && stand_in[i] == i;
         ++other, ++tries) {
      if (AreEqual(item, graph.items[other->second])) stand_in[i] = other->second;
    }
    if (stand_in[i] == i) {
      if (tries < kMostTries) seen.emplace(hash, i);
    } else if (explains && item.kind == Kind::kKernel) {
      graph.elided.push_back({item.name, item.node->op_name, "host",
                              fmt::format("the same as '{}'", graph.items[stand_in[i]].name)});
    }
  }
  for (Port& fetch : graph.fetches) redirect(fetch.item);
  std::ranges::for_each(graph.targets, redirect);
  graph.Prune();
}

}  // namespace opdock::internal
