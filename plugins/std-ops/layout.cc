// Ops that report a tensor's shape, or rearrange or repeat its elements.
#include <algorithm>

#include "expressions.h"
#include "families.h"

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

// A shape of the input's rank, which must be the length of input 1, a vector.
Shape WithOneAxisPerEntry(const Inference& node, std::string_view what) {
  Shape input = node.shape(0);
  const int64_t length = Length(node.shape(1), what);
  if (!input.has_rank()) return PartialValues(node.input(1)) ? Shape::OfRank(length) : Shape();
  od::Require(length == kUnknown || length == input.rank(), what, " has ", length,
              " entries, but the input has shape ", Show(input));
  return input;
}

void TransposeShape(Inference& node) {
  const Shape input = WithOneAxisPerEntry(node, "perm");
  if (!input.has_rank()) return;
  Ints dims = PartialValues(node.input(1)).value_or(Ints(input.rank(), kUnknownValue));
  for (int64_t& entry : dims) {
    entry = entry == kUnknownValue ? kUnknown : input.dim(Axis(entry, input.rank()));
  }
  node.Set(0, dims);
}

void TransposeGradient(Gradient& g) {
  const Value permutation = Apply("FloorMod", {Cast(g.x(1), OD_INT32), RankOf(g.x())});
  const Value inverse = Apply("InvertPermutation", {permutation});
  g.Set(0, Apply("Transpose", {g.dy(), inverse}));
}

void InvertPermutationShape(Inference& node) { node.Set(0, WithRank(node.shape(0), 1, "x")); }

void ReverseShape(Inference& node) {
  WithRank(node.shape(1), 1, "axis");
  const Shape input = node.shape(0);
  if (input.has_rank()) {
    for (const int64_t axis : KnownValues(node.input(1)).value_or(Ints())) Axis(axis, input.rank());
  }
  node.Set(0, input);
}

void ReverseGradient(Gradient& g) { g.Set(0, Apply("ReverseV2", {g.dy(), g.x(1)})); }

void BroadcastToShape(Inference& node) {
  const Shape input = node.shape(0);
  const Shape target = ShapeFromValues(node.input(1), "shape");
  if (!target.has_rank()) return;
  Ints dims = target.dims();
  bool fits = input.rank() <= target.rank();
  for (int axis = 0; fits && axis < input.rank(); ++axis) {
    const int64_t size = input.dim(axis);
    int64_t& stretched = dims[axis + target.rank() - input.rank()];
    if (size == 1 || size == kUnknown) continue;
    fits = stretched == size || stretched == kUnknown;
    stretched = size;
  }
  od::Require(fits, "cannot broadcast ", Show(input), " to ", Show(target));
  node.Set(0, dims);
}

void BroadcastToGradient(Gradient& g) { g.Set(0, Unbroadcast(g.dy(), g.x(), g.y())); }

void TileShape(Inference& node) {
  const Shape input = WithOneAxisPerEntry(node, "multiples");
  if (!input.has_rank()) return;
  const Shape multiples = ShapeFromValues(node.input(1), "multiples");
  Ints dims = input.dims();
  for (int axis = 0; axis < input.rank(); ++axis)
    dims[axis] = MultiplySizes(dims[axis], multiples.dim(axis));
  node.Set(0, dims);
}

// Splits each axis of the gradient into copies and cells, and sums over the copies.
void TileGradient(Gradient& g) {
  const Value sizes = ShapeOf(g.x(), g.x(1).dtype());
  const Value split = Reshape(Pack({g.x(1), sizes}, 1), Indices(sizes, {-1}));
  const Value summed = Apply("Sum", {Reshape(g.dy(), split), Iota(RankOf(g.x())) * 2});
  g.Set(0, Reshape(summed, sizes));
}

void TileGradGradient(Gradient& g) { g.Set(0, Apply("Tile", {g.dy(), g.x(1)})); }

}  // namespace

void DefineLayoutOps(od::Plugin& plugin) {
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
      "Transpose(x: T, perm: Tperm) -> (y: T) {T: type; Tperm: type in [int32,int64] = int32}",
      {"Reorders axes: axis i of the result is axis perm[i] of x.", TransposeShape,
       TransposeGradient});
  plugin.Op("InvertPermutation(x: T) -> (y: T) {T: type in [int32,int64] = int32}",
            {"The permutation that undoes x.", InvertPermutationShape, NoGradient});
  plugin.Op(
      "ReverseV2(tensor: T, axis: Tidx) -> (output: T) "
      "{Tidx: type in [int32,int64] = int32; T: type in [real,complex,bool,string]}",
      {"Reverses the order of the elements along some axes.", ReverseShape, ReverseGradient});

  plugin.Op(
      "BroadcastTo(input: T, shape: Tidx) -> (output: T) "
      "{T: type; Tidx: type in [int32,int64] = int32}",
      {"Repeats a tensor along new axes and those of size 1, to fill a shape.", BroadcastToShape,
       BroadcastToGradient});
  plugin.Op(
      "Tile(input: T, multiples: Tmultiples) -> (output: T) "
      "{T: type; Tmultiples: type in [int32,int64] = int32}",
      {"Lays copies of a tensor end to end along each axis.", TileShape, TileGradient});
  plugin.Op("TileGrad(input: T, multiples: int32) -> (output: T) {T: type}",
            {"Cuts a tensor into equal tiles and adds them up.", nullptr, TileGradGradient});
}

}  // namespace std_ops
