// Ops that reorder or repeat the elements of a tensor.
#include "definitions.h"

namespace std_ops {
namespace {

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
  g.Set(0, Apply(std::string(g.op()).c_str(), {g.dy(), inverse}));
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

void RollGradient(Gradient& g) { g.Set(0, Apply("Roll", {g.dy(), -g.x(1), g.x(2)})); }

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

int64_t DivideSize(int64_t size, int64_t divisor) {
  if (size == kUnknown || divisor == kUnknown) return kUnknown;
  od::Require(size % divisor == 0, "the size ", size, " is no multiple of the block's ", divisor);
  return size / divisor;
}

// The op that undoes the node's, as SpaceToBatchND for BatchToSpaceND.
void UndoGradient(Gradient& g) {
  const std::string_view op = g.op();
  const std::string inverse = op.starts_with("Space")
                                  ? od::Text(op.substr(7, 5), "ToSpace", op.substr(12))
                                  : od::Text("SpaceTo", op.substr(0, 5), op.substr(12));
  std::vector<Value> inputs = {g.dy()};
  for (int i = 1; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  g.Set(0, Apply(inverse.c_str(), inputs, g.Copy({"block_size", "data_format"})));
}

void DepthShape(Inference& node) {
  if (node.Str("data_format") == "NCHW_VECT_C") return;
  Ints dims = WithRank(node.shape(0), 4, "input").dims();
  const int64_t block = node.Int("block_size");
  const int depth = node.Str("data_format") == "NCHW" ? 1 : 3;
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == depth ? MultiplySizes(block, block) : block;
    const bool grows = (axis == depth) == (node.op() == "SpaceToDepth");
    dims[axis] = grows ? MultiplySizes(dims[axis], factor) : DivideSize(dims[axis], factor);
  }
  node.Set(0, dims);
}

void BatchShape(Inference& node) {
  if (!node.shape(0).has_rank()) return;
  Ints dims = node.shape(0).dims();
  const std::optional<Ints> block =
      node.Has("block_size") ? Ints(2, node.Int("block_size")) : PartialValues(node.input(1));
  if (!block) return node.Set(0, Shape::OfRank(dims.size()));
  WithRankAtLeast(node.shape(0), std::ssize(*block) + 1, "input");
  const Ints margins = Margins(node.input(node.input_count() - 1), std::ssize(*block));
  const bool to_space = node.op().starts_with("Batch");
  for (size_t i = 0; i < block->size(); ++i) {
    od::Require((*block)[i] > 0 || (*block)[i] == kUnknownValue, "block_shape must be positive");
    const int64_t step = std::max((*block)[i], kUnknown);
    if (to_space) {
      dims[0] = DivideSize(dims[0], step);
      dims[i + 1] = SubtractSizes(MultiplySizes(dims[i + 1], step), margins[i]);
    } else {
      dims[0] = MultiplySizes(dims[0], step);
      dims[i + 1] = DivideSize(AddSizes(dims[i + 1], margins[i]), step);
    }
  }
  node.Set(0, dims);
}

}  // namespace

void RegisterRearrange(od::Plugin& plugin) {
  plugin.Op(
      "Transpose(x: T, perm: Tperm) -> (y: T) {T: type; Tperm: type in [int32,int64] = int32}",
      {"Reorders axes: axis i of the result is axis perm[i] of x.", TransposeShape,
       TransposeGradient});
  plugin.Op(
      "ConjugateTranspose(x: T, perm: Tperm) -> (y: T) "
      "{T: type; Tperm: type in [int32,int64] = int32}",
      {"Transpose, which also conjugates complex numbers.", TransposeShape, TransposeGradient});
  plugin.Op("InvertPermutation(x: T) -> (y: T) {T: type in [int32,int64] = int32}",
            {"The permutation that undoes x.", InvertPermutationShape, NoGradient});
  plugin.Op(
      "ReverseV2(tensor: T, axis: Tidx) -> (output: T) "
      "{Tidx: type in [int32,int64] = int32; T: type in [real,complex,bool,string]}",
      {"Reverses the order of the elements along some axes.", ReverseShape, ReverseGradient});
  plugin.Op("Reverse(tensor: T, dims: bool) -> (output: T) {T: type in [real,complex,bool,string]}",
            {"Reverses the axes whose flags are set.", SameShape, SelfGradient});
  plugin.Op(
      "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T) {seq_dim: int; "
      "batch_dim: int = 0; T: type; Tlen: type in [int32,int64] = int64}",
      {"Reverses the first steps of each sequence in a batch.", SameShape, SelfGradient});
  plugin.Op(
      "Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T) {T: type; "
      "Tshift: type in [int32,int64]; Taxis: type in [int32,int64]}",
      {"Shifts elements along some axes, in a circle.", SameShape, RollGradient});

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

  plugin.Op(
      "DepthToSpace(input: T) -> (output: T) {T: type; block_size: int >= 2; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"Spreads each pixel's channels over a square of pixels.", DepthShape, UndoGradient});
  plugin.Op(
      "SpaceToDepth(input: T) -> (output: T) {T: type; block_size: int >= 2; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"Gathers each square of pixels into the channels of one.", DepthShape, UndoGradient});
  plugin.Op(
      "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T) "
      "{T: type; Tblock_shape: type in [int32,int64] = int32; "
      "Tpaddings: type in [int32,int64] = int32}",
      {"Pads images, and makes an image of each place within a block.", BatchShape, UndoGradient});
  plugin.Op(
      "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T) "
      "{T: type; Tblock_shape: type in [int32,int64] = int32; "
      "Tcrops: type in [int32,int64] = int32}",
      {"Interleaves images, and crops the result: the inverse of SpaceToBatchND.", BatchShape,
       UndoGradient});
  plugin.Op(
      "SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T) {T: type; "
      "Tpaddings: type in [int32,int64] = int32; block_size: int >= 2}",
      {"SpaceToBatchND with a square block.", BatchShape, UndoGradient});
  plugin.Op(
      "BatchToSpace(input: T, crops: Tidx) -> (output: T) {T: type; block_size: int >= 2; "
      "Tidx: type in [int32,int64] = int32}",
      {"BatchToSpaceND with a square block.", BatchShape, UndoGradient});
}

}  // namespace std_ops
