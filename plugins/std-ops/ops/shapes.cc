// Ops that report a tensor's shape, compute with shapes, or give the same elements a new one.
#include <algorithm>

#include "definitions.h"

namespace std_ops {
namespace {

void ShapeShape(Inference& node) {
  for (int i = 0; i < node.input_count(); ++i) SetSizes(node, i, node.shape(i));
}

void SetCount(const Inference& node, int64_t count) {
  SetWithValues(node, 0, Shape::Scalar(), Ints{count == kUnknown ? kUnknownValue : count});
}
void SizeShape(Inference& node) { SetCount(node, ElementCount(node.shape(0))); }
void RankShape(Inference& node) { SetCount(node, node.shape(0).rank()); }

// The output has the elements of input 0 in the same order.
void SetReshaped(const Inference& node, const Shape& shape) {
  SetWithValues(node, 0, shape, PartialValues(node.input(0)));
}

void ReshapeShape(Inference& node) {
  // Old graphs give a scalar for the shape of a vector.
  if (node.shape(1).rank() == 0) {
    node.Set(0, {kUnknown});
    return;
  }
  const Shape target = ShapeFromValues(node.input(1), "shape");
  if (!target.has_rank()) return;
  Ints dims = target.dims();
  const int64_t count = ElementCount(node.shape(0));
  const auto unknowns = std::ranges::count(dims, kUnknown);
  int64_t rest = 1;
  for (const int64_t size : dims) rest = size == kUnknown ? rest : MultiplySizes(rest, size);
  if (count != kUnknown) {
    const bool fits = unknowns == 0 || rest == 0 ? count == rest : count % rest == 0;
    od::Require(fits, "cannot reshape the ", count, " elements of ", Show(node.shape(0)), " to ",
                Show(target));
    if (unknowns == 1 && rest != 0) std::ranges::replace(dims, kUnknown, count / rest);
  }
  SetReshaped(node, dims);
}

void ExpandDimsShape(Inference& node) {
  const int64_t axes = ElementCount(node.shape(1));
  od::Require(axes == 1 || axes == kUnknown, "dim must hold one axis, but holds ", axes);
  const Shape input = node.shape(0);
  const auto axis = KnownValue(node.input(1));
  if (axis && input.has_rank()) SetReshaped(node, Insert(input, Axis(*axis, input.rank() + 1), 1));
}

void SqueezeShape(Inference& node) {
  const Shape input = node.shape(0);
  const od::Dims listed = node.Ints("squeeze_dims");
  if (!input.has_rank() || (listed.empty() && !input.is_known())) return;
  Ints dims = input.dims();
  constexpr int64_t kDropped = -2;
  if (listed.empty()) std::ranges::replace(dims, int64_t{1}, kDropped);
  for (const int64_t entry : listed) {
    const int axis = Axis(entry, input.rank());
    od::Require(input.dim(axis) == 1 || input.dim(axis) == kUnknown, "cannot squeeze axis ", axis,
                " of ", Show(input), ", whose size is not 1");
    dims[axis] = kDropped;
  }
  std::erase(dims, kDropped);
  SetReshaped(node, dims);
}

void EnsuredShape(Inference& node) {
  SetWithValues(node, 0, Merge(node.shape(0), node.ShapeAttr("shape"), "the input and shape"),
                PartialValues(node.input(0)));
}

void BroadcastArgsShape(Inference& node) {
  SetSizes(node, 0,
           Broadcast(ShapeFromValues(node.input(0), "s0"), ShapeFromValues(node.input(1), "s1")));
}

void BroadcastGradientArgsShape(Inference& node) {
  for (const int i : {0, 1}) {
    WithRank(node.shape(i), 1, "a shape");
    node.Set(i, {kUnknown});
  }
}

void UnravelShape(Inference& node) {
  node.Set(0, Join({Length(node.shape(1), "dims")}, node.shape(0)));
}

}  // namespace

void RegisterShapes(od::Plugin& plugin) {
  plugin.Op(
      "Shape(input: T) -> (output: out_type) {T: type; out_type: type in [int32,int64] = int32}",
      {"The sizes of a tensor's axes.", ShapeShape, NoGradient});
  plugin.Op(
      "ShapeN(input: N*T) -> (output: N*out_type) "
      "{N: int >= 1; T: type; out_type: type in [int32,int64] = int32}",
      {"The shapes of several tensors.", ShapeShape, NoGradient});
  plugin.Op(
      "Size(input: T) -> (output: out_type) {T: type; out_type: type in [int32,int64] = int32}",
      {"The number of elements in a tensor.", SizeShape, NoGradient});
  plugin.Op("Rank(input: T) -> (output: int32) {T: type}",
            {"The number of axes of a tensor.", RankShape, NoGradient});

  plugin.Op(
      "Reshape(tensor: T, shape: Tshape) -> (output: T) "
      "{T: type; Tshape: type in [int32,int64] = int32}",
      {"The same elements under another shape, in which one size may be -1.", ReshapeShape,
       ReshapeGradient});
  plugin.Op(
      "ExpandDims(input: T, dim: Tdim) -> (output: T) "
      "{T: type; Tdim: type in [int32,int64] = int32}",
      {"Inserts an axis of size 1.", ExpandDimsShape, ReshapeGradient});
  plugin.Op("Squeeze(input: T) -> (output: T) {T: type; squeeze_dims: list(int) >= 0 = []}",
            {"Drops the listed axes of size 1, or all of them.", SqueezeShape, ReshapeGradient});
  plugin.Op(
      "EnsureShape(input: T) -> (output: T) {shape: shape; T: type}",
      {"Passes on a tensor, or fails if it has another shape.", EnsuredShape, IdentityGradient});

  plugin.Op("BroadcastArgs(s0: T, s1: T) -> (r0: T) {T: type in [int32,int64] = int32}",
            {"The shape that two shapes broadcast to.", BroadcastArgsShape, NoGradient});
  plugin.Op(
      "BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T) {T: type in [int32,int64] = int32}",
      {"For each of two shapes that broadcast, the axes to sum its gradient over.",
       BroadcastGradientArgsShape, NoGradient});
  plugin.Op(
      "UnravelIndex(indices: Tidx, dims: Tidx) -> (output: Tidx) "
      "{Tidx: type in [int32,int64] = int32}",
      {"The coordinates of places in a flattened tensor.", UnravelShape, NoGradient});
  const std::string formats =
      "(x: T) -> (y: T) {T: type in [int32,int64] = int32; src_format: string = 'NHWC'; "
      "dst_format: string = 'NCHW'}";
  plugin.Op("DataFormatDimMap" + formats,
            {"Where each axis of one data format lies in another.", SameShape, NoGradient});
  plugin.Op(
      "DataFormatVecPermute" + formats,
      {"Puts a list of sizes from one data format's order into another's.", SameShape, NoGradient});
}

}  // namespace std_ops
