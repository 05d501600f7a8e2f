// Reductions that compute their terms as they go, as the variance of a batch norm and the gradient
// of its scale do; and Any and All of masks that are on the GPU.
#include "common/reduction.h"
#include "common/static_shapes.h"
#include "drivers/reduce.h"
#include "fusion/fusions.h"

namespace gpu {
namespace {

using common::Match, common::Op, common::Pattern, od::pattern::Any, od::pattern::Constant;

enum class Terms : uint8_t { kElements, kProducts, kSquaredDeviations };

struct Reduction {
  void operator()(od::Call& call) const {
    const od::Tensor x = call.input(0);
    const common::ReducedShape shape(x.dims(), call.input(axes_input), keep_dims);
    Fold fold{.op = op, .divisor = averages ? shape.terms : 1};
    const od::Tensor other = call.input(other_input);
    if (terms == Terms::kProducts) {
      RequireDims(other, x.dims(), "the second factor");
      fold.factors = ArrayOf(other);
    } else if (terms == Terms::kSquaredDeviations) {
      RequireDims(other, common::ReducedShape(x.dims(), call.input(axes_input), true).result,
                  "the mean");
      fold.centers = ArrayOf(other);
      fold.squares = 1;
    }
    Reduce(call, fold, x, shape.is_reduced, ArrayOf(call.Output(0, shape.result)));
  }

  ReduceOp op;
  Terms terms;
  bool averages, keep_dims;
  int other_input, axes_input;
};

void Claim(Fuser& fuser, const Match& match, ReduceOp op, Terms terms) {
  const od::Node last = fuser.graph().node(match.nodes().back());
  Draft draft(fuser.graph(), match.nodes());
  draft.Input(match.reader("x"));
  const int other = match.Has("other") ? draft.Input(match.reader("other")) : 0;
  const int axes = draft.HostInput(match.reader("axes"));
  draft.Output({match.nodes().back(), 0});
  fuser.Claim(draft,
              Reduction{op, terms, last.op() == "Mean", last.Bool("keep_dims"), other, axes});
}

}  // namespace

void FuseReductions(Fuser& fuser) {
  const auto has_whole_factors = [](const od::Node& node) {
    return !common::LooksEnlarged(node, 0) && !common::LooksEnlarged(node, 1);
  };
  const auto has_small_center = [](const od::Node& node) {
    return !common::LooksEnlarged(node, 0) && common::LooksEnlarged(node, 1);
  };
  const auto sum_of = [](const char* op, bool (*fits)(const od::Node&)) {
    const Pattern terms = Op(op, {Any("x"), Any("other")}).Where(fits);
    return Op("Sum|Mean", {terms, Constant("axes")}).Where(common::GivesFloats);
  };
  static const std::array kSums = {
      std::pair{sum_of("Mul", has_whole_factors), Terms::kProducts},
      std::pair{sum_of("SquaredDifference", has_small_center), Terms::kSquaredDeviations}};
  static const Pattern kOfMask = Op("Any|All", {Any("x"), Any("axes")});

  for (int node = 0; node < fuser.graph().size(); ++node) {
    for (const auto& [pattern, terms] : kSums) {
      const std::optional<Match> match = fuser.Find(pattern, node);
      if (match && match->is_closed()) Claim(fuser, *match, ReduceOp::kSum, terms);
    }
    const std::optional<Match> match = fuser.Find(kOfMask, node);
    if (!match || !fuser.MakesMask(node)) continue;
    const bool is_any = fuser.graph().node(node).op() == "Any";
    Claim(fuser, *match, is_any ? ReduceOp::kAny : ReduceOp::kAll, Terms::kElements);
  }
}

}  // namespace gpu
