#include "fusion/summaries.h"

namespace tuned {
namespace {

using Summary = Formula::Summary;

constexpr int kDeepestMask = 2;        // in logical nodes
constexpr int64_t kWidestSums = 4096;  // wider ones leave too few rows for the threads

// Whether nodes that nothing else reads make the mask of this input from floats.
bool OwnsMask(const Fuser& fuser, od_edge reader, int depth) {
  const int node = fuser.graph().source(reader.node, reader.index).node;
  if (!fuser.is_free(node) || fuser.SoleReader(node) != reader.node) return false;
  const od::Node view = fuser.graph().node(node);
  return Formula::IsTest(view) ||
         (depth < kDeepestMask && Formula::IsLogic(view) && OwnsMask(fuser, {node, 0}, depth + 1) &&
          OwnsMask(fuser, {node, 1}, depth + 1));
}

// A guess from the static shape.
bool HasAxesAtItsEnd(const od::Node& node) {
  const od::Shape shape = node.input(0).shape();
  const std::optional<od::Tensor> axes = node.input(1).constant();
  if (!axes || axes->size() == 0 || !shape.has_rank() || axes->size() > shape.rank()) return false;
  const bool is_any = node.op() == "Any";
  const int64_t first = is_any ? shape.rank() - axes->size() : 0;
  const auto is_at_end = [&](int64_t listed) {
    const int64_t axis = listed < 0 ? listed + shape.rank() : listed;
    return axis >= first && axis < first + axes->size();
  };
  int64_t width = 1;
  for (const int64_t size : od::Dims(shape.dims()).subspan(axes->size()))
    width = std::min(width * std::clamp<int64_t>(size, 1, kWidestSums + 1), kWidestSums + 1);
  return std::ranges::all_of(axes->Indices(), is_at_end) && (is_any || width <= kWidestSums);
}

}  // namespace

bool ReducesForFormulas(const Fuser& fuser, int node) {
  if (!fuser.is_free(node)) return false;
  const od::Node view = fuser.graph().node(node);
  const std::string_view op = view.op();
  const bool fits = op == "Any" ? OwnsMask(fuser, {node, 0}, 0)
                                : (op == "Sum" || op == "Mean") && GivesFloats(view);
  return fits && HasAxesAtItsEnd(view) && fuser.Uses("summary");
}

bool MakesMaskForAny(const Fuser& fuser, int node) {
  const auto op_is = [&](auto test) { return node != kNone && test(fuser.graph().node(node)); };
  if (!op_is(Formula::IsTest) && !op_is(Formula::IsLogic)) return false;
  node = fuser.SoleReader(node);
  for (int depth = 0; depth < kDeepestMask && op_is(Formula::IsLogic); ++depth)
    node = fuser.SoleReader(node);
  return ReducesForFormulas(fuser, node);
}

Summary SummaryOf(const od::Node& node) {
  const std::string_view op = node.op();
  if (op == "Shape") return {.kind = Summary::kShape};
  const od::DimVector axes = node.input(1).constant()->Indices();
  Summary summary{.kind = op == "Sum" ? Summary::kSum : Summary::kMean,
                  .axes = {axes.begin(), axes.end()},
                  .keeps_dims = node.Bool("keep_dims")};
  if (op == "Any") summary.kind = Summary::kAny;
  return summary;
}

}  // namespace tuned
