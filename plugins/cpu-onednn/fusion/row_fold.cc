// Max, Min or Prod over the last axis, with an Abs before it if there is one. The largest magnitude
// in each row is what a quantized layer scales its input by.

#include "fusion/fuser.h"

namespace tuned {
namespace {

// Shorter rows leave the vectors empty, and longer ones are worth sharing among threads.
constexpr int64_t kShortestRow = 16;
constexpr int64_t kLongestRow = 4 * kGrainElements;

class RowFoldKernel {
 public:
  RowFoldKernel(const Context& context, const od::Node& node, bool of_magnitudes)
      : context_(context),
        axis_(node.input(1).constant()->Index(0)),
        keeps_dims_(node.Bool("keep_dims")),
        fold_{.operation = Operation::kMultiply, .of_magnitudes = of_magnitudes} {
    if (node.op() == "Max") fold_.operation = Operation::kMaximum;
    if (node.op() == "Min") fold_.operation = Operation::kMinimum;
  }

  void operator()(od::Call& call) {
    const od::Tensor input = call.input(0);
    if (input.rank() == 0 || input.size() == 0 || (axis_ != -1 && axis_ != input.rank() - 1))
      od::Decline("it has no last axis to fold");
    const int64_t width = fold_.width = input.dims().back();
    od::DimVector dims = input.dims().first(input.rank() - 1);
    if (keeps_dims_) dims.push_back(1);
    const od::In<float> x = Widened(call, context_, input);
    const WideOutput y(call, call.Output(0, dims));
    ForEachShare(call, y.size(), x.size() / kGrainElements, [&](int64_t row, int64_t end) {
      context_.fold_rows(fold_, &x[row * width], &y[row], end - row);
    });
    y.Finish(call, context_);
  }

 private:
  const Context& context_;
  int64_t axis_;
  bool keeps_dims_;
  RowFold fold_;
};

// A guess from static shapes.
bool LooksLikeRowFold(const od::Node& node) {
  const std::optional<od::Tensor> axis = node.input(1).constant();
  const od::Shape shape = node.input(0).shape();
  if (!GivesAnyFloats(node) || !axis || axis->size() != 1 || shape.rank() < 1) return false;
  return (axis->Index(0) == -1 || axis->Index(0) == shape.rank() - 1) &&
         shape.dims().back() >= kShortestRow && shape.dims().back() <= kLongestRow;
}

}  // namespace

void FuseRowFolds(Fuser& fuser) {
  const auto fold_of = [](Pattern values) {
    return Op("Max|Min|Prod", {std::move(values), Constant()}).Where(LooksLikeRowFold);
  };
  const std::array patterns = {fold_of(Op("Abs", {Any("x")})), fold_of(Any("x"))};
  for (int node = 0; node < fuser.graph().size(); ++node) {
    for (const Pattern& pattern : patterns) {
      const std::optional<Match> match = fuser.Find(pattern, node);
      if (!match || !match->is_closed()) continue;
      Draft draft(fuser.graph(), match->nodes());
      draft.Input(match->reader("x"));
      draft.Output({node, 0});
      const bool has_abs = match->nodes().size() > 1;
      fuser.Claim(draft, RowFoldKernel(fuser.context(), fuser.graph().node(node), has_abs));
    }
  }
}

}  // namespace tuned
