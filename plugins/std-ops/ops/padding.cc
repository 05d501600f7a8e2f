// Adding margins to a tensor.
#include <algorithm>

#include "definitions.h"

namespace std_ops {
namespace {

void PadShape(Inference& node) {
  if (node.input_count() > 2) RequireScalar(node.shape(2), "constant_values");
  const Shape input = node.shape(0);
  const Shape table = WithRank(node.shape(1), 2, "paddings");
  MergeSizes(table.dim(1), 2, "the number of columns of paddings and 2");
  const int64_t rank =
      MergeSizes(input.rank(), table.dim(0), "the input's rank and the rows of paddings");
  const std::optional<Ints> paddings = PartialValues(node.input(1));
  if (!input.has_rank() && !paddings) return;
  Ints dims = WithRank(input, rank, "input").dims();
  for (int64_t i = 0; i < 2 * rank; ++i) {
    const int64_t pad = paddings ? paddings->at(i) : kUnknownValue;
    od::Require(pad >= 0 || pad == kUnknownValue, "paddings must not be negative, but holds ", pad);
    dims[i / 2] = AddSizes(dims[i / 2], pad == kUnknownValue ? kUnknown : pad);
  }
  node.Set(0, dims);
}

void PadGradient(Gradient& g) {
  const Value before = Apply("Unpack", {g.x(1)}, {{"num", 2}, {"axis", 1}});
  if (g.wants(0)) g.Set(0, Apply("Slice", {g.dy(), before, ShapeOf(g.x(), before.dtype())}));
  if (g.input_count() > 2 && g.wants(2)) {
    const Value border = Apply("PadV2", {ZerosLike(g.x()), g.x(1), Scalar(g.x(), 1)});
    g.Set(2, SumAll(g.dy() * border));
  }
}

void MirrorShape(Inference& node) {
  if (!node.shape(0).has_rank()) return;
  Ints dims = node.shape(0).dims();
  const Ints margins = Margins(node.input(1), std::ssize(dims));
  std::ranges::transform(dims, margins, dims.begin(),
                         node.op() == "MirrorPad" ? AddSizes : SubtractSizes);
  node.Set(0, dims);
}

void MirrorGradient(Gradient& g) {
  g.Set(0, Apply(g.op() == "MirrorPad" ? "MirrorPadGrad" : "MirrorPad", {g.dy(), g.x(1)},
                 g.Copy({"mode"})));
}

}  // namespace

void RegisterPadding(od::Plugin& plugin) {
  plugin.Op(
      "Pad(input: T, paddings: Tpaddings) -> (output: T) "
      "{T: type; Tpaddings: type in [int32,int64] = int32}",
      {"Adds zeros before and after each axis.", PadShape, PadGradient});
  plugin.Op(
      "PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T) "
      "{T: type; Tpaddings: type in [int32,int64] = int32}",
      {"Adds copies of a value before and after each axis.", PadShape, PadGradient});
  plugin.Op(
      "MirrorPad(input: T, paddings: Tpaddings) -> (output: T) {T: type; "
      "Tpaddings: type in [int32,int64] = int32; mode: string in ['REFLECT','SYMMETRIC']}",
      {"Pads a tensor with its mirror images.", MirrorShape, MirrorGradient});
  plugin.Op(
      "MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T) {T: type; "
      "Tpaddings: type in [int32,int64] = int32; mode: string in ['REFLECT','SYMMETRIC']}",
      {"The gradient of MirrorPad.", MirrorShape, MirrorGradient});
}

}  // namespace std_ops
