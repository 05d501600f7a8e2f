// Ops that move blocks of a tensor about, and those on diagonals.
#include "arrays/families.h"
#include "common/diagonals.h"
#include "expressions.h"

namespace std_ops {
namespace {

int64_t DivideSize(int64_t size, int64_t divisor) {
  if (size == kUnknown || divisor == kUnknown) return kUnknown;
  od::Require(size % divisor == 0, "the size ", size, " is no multiple of the block's ", divisor);
  return size / divisor;
}

// The op that undoes the node's, as SpaceToBatchND for BatchToSpaceND.
void InverseGradient(Gradient& g) {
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

// The sum of each row of a [count, 2] matrix of paddings or crops.
Ints Margins(od::Info info, int64_t count) {
  Merge(info.shape(), {count, 2}, "the margins and a pair for each axis");
  const std::optional<Ints> values = KnownValues(info);
  Ints sums(count, kUnknown);
  for (int64_t i = 0; values && i < count; ++i) {
    od::Require((*values)[2 * i] >= 0 && (*values)[2 * i + 1] >= 0,
                "paddings and crops must not be negative");
    sums[i] = AddSizes((*values)[2 * i], (*values)[2 * i + 1]);
  }
  return sums;
}

int64_t SubtractSizes(int64_t size, int64_t margin) {
  if (size == kUnknown || margin == kUnknown) return kUnknown;
  od::Require(margin <= size, "margins of ", margin, " exceed the size ", size);
  return size - margin;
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
    dims[0] = to_space ? DivideSize(dims[0], step) : MultiplySizes(dims[0], step);
    dims[i + 1] = to_space ? SubtractSizes(MultiplySizes(dims[i + 1], step), margins[i])
                           : DivideSize(AddSizes(dims[i + 1], margins[i]), step);
  }
  node.Set(0, dims);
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

void RollGradient(Gradient& g) { g.Set(0, Apply("Roll", {g.dy(), -g.x(1), g.x(2)})); }

// For an op that is its own transpose, in its first input.
void SelfGradient(Gradient& g) {
  std::vector<Value> inputs = {g.dy()};
  for (int i = 1; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  g.Set(0, Apply(std::string(g.op()).c_str(), inputs, g.Copy({"seq_dim", "batch_dim"})));
}

std::optional<common::Band> KnownBand(const od::Node& node, int input) {
  if (input >= node.input_count()) return common::Band();
  const std::optional<Ints> k = KnownValues(node.input(input));
  return k ? std::optional(common::Band::Of(*k)) : std::nullopt;
}

void MatrixDiagShape(Inference& node) {
  const std::optional<common::Band> band = KnownBand(node, 1);
  if (!band || !node.shape(0).has_rank()) return;
  const Shape packed = WithRankAtLeast(node.shape(0), band->packed_rank(), "diagonal");
  const auto size = [&](int input) {
    return input < node.input_count() ? KnownValue(node.input(input)) : -1;
  };
  std::array matrix = {kUnknown, kUnknown};
  if (size(2) && size(3) && packed.dims().back() != kUnknown) {
    matrix = band->Matrix(packed.dims().back(), *size(2), *size(3));
  }
  node.Set(0, Join(Part(packed, 0, packed.rank() - band->packed_rank()), {matrix[0], matrix[1]}));
}

void MatrixDiagPartShape(Inference& node) {
  const std::optional<common::Band> band = KnownBand(node, 1);
  const Shape input = WithRankAtLeast(node.shape(0), 2, "input");
  if (!band || !input.has_rank()) return;
  const int64_t length = band->Length(input.dim(input.rank() - 2), input.dims().back());
  node.Set(0, Join(Part(input, 0, input.rank() - 2),
                   band->packed_rank() == 1 ? Shape{length} : Shape{band->count(), length}));
}

// The V3 ops serve all versions' gradients. `k` is that input, if the node has it.
Value WithBand(const Gradient& g, const char* op, std::vector<Value> inputs, int k) {
  const bool unpacks = inputs.size() == 2;
  inputs.push_back(k < g.input_count() ? g.x(k) : Index(g.x(), 0));
  if (!unpacks) inputs.push_back(Scalar(g.x(), 0));
  return Apply(op, inputs, {{"align", g.Has("align") ? g.Str("align") : "LEFT_LEFT"}});
}

void MatrixDiagGradient(Gradient& g) { g.Set(0, WithBand(g, "MatrixDiagPartV3", {g.dy()}, 1)); }

void MatrixDiagPartGradient(Gradient& g) {
  g.Set(0, WithBand(g, "MatrixSetDiagV3", {ZerosLike(g.x()), g.dy()}, 1));
}

void MatrixSetDiagGradient(Gradient& g) {
  g.Set(0, WithBand(g, "MatrixSetDiagV3", {g.dy(), ZerosLike(g.x(1))}, 2));
  g.Set(1, WithBand(g, "MatrixDiagPartV3", {g.dy()}, 2));
}

void DiagShape(Inference& node) { node.Set(0, Join(node.shape(0), node.shape(0))); }

void DiagPartShape(Inference& node) {
  const Shape input = node.shape(0);
  node.Set(0, Merge(Part(input, 0, input.rank() / 2), From(input, input.rank() / 2),
                    "the halves of the axes"));
}

void DiagGradient(Gradient& g) {
  g.Set(0, Apply(g.op() == "Diag" ? "DiagPart" : "Diag", {g.dy()}));
}

}  // namespace

void DefineBlocks(od::Plugin& plugin) {
  plugin.Op(
      "DepthToSpace(input: T) -> (output: T) {T: type; block_size: int >= 2; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"Spreads each pixel's channels over a square of pixels.", DepthShape, InverseGradient});
  plugin.Op(
      "SpaceToDepth(input: T) -> (output: T) {T: type; block_size: int >= 2; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"Gathers each square of pixels into the channels of one.", DepthShape, InverseGradient});
  plugin.Op(
      "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T) "
      "{T: type; Tblock_shape: type in [int32,int64] = int32; "
      "Tpaddings: type in [int32,int64] = int32}",
      {"Pads images, and makes an image of each place within a block.", BatchShape,
       InverseGradient});
  plugin.Op(
      "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T) "
      "{T: type; Tblock_shape: type in [int32,int64] = int32; "
      "Tcrops: type in [int32,int64] = int32}",
      {"Interleaves images, and crops the result: the inverse of SpaceToBatchND.", BatchShape,
       InverseGradient});
  plugin.Op(
      "SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T) {T: type; "
      "Tpaddings: type in [int32,int64] = int32; block_size: int >= 2}",
      {"SpaceToBatchND with a square block.", BatchShape, InverseGradient});
  plugin.Op(
      "BatchToSpace(input: T, crops: Tidx) -> (output: T) {T: type; block_size: int >= 2; "
      "Tidx: type in [int32,int64] = int32}",
      {"BatchToSpaceND with a square block.", BatchShape, InverseGradient});
  plugin.Op(
      "MirrorPad(input: T, paddings: Tpaddings) -> (output: T) {T: type; "
      "Tpaddings: type in [int32,int64] = int32; mode: string in ['REFLECT','SYMMETRIC']}",
      {"Pads a tensor with its mirror images.", MirrorShape, MirrorGradient});
  plugin.Op(
      "MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T) {T: type; "
      "Tpaddings: type in [int32,int64] = int32; mode: string in ['REFLECT','SYMMETRIC']}",
      {"The gradient of MirrorPad.", MirrorShape, MirrorGradient});
  plugin.Op(
      "Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T) {T: type; "
      "Tshift: type in [int32,int64]; Taxis: type in [int32,int64]}",
      {"Shifts elements along some axes, in a circle.", SameShape, RollGradient});
  plugin.Op("Reverse(tensor: T, dims: bool) -> (output: T) {T: type in [real,complex,bool,string]}",
            {"Reverses the axes whose flags are set.", SameShape, SelfGradient});
  plugin.Op(
      "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T) {seq_dim: int; "
      "batch_dim: int = 0; T: type; Tlen: type in [int32,int64] = int64}",
      {"Reverses the first steps of each sequence in a batch.", SameShape, SelfGradient});
}

void DefineDiagonals(od::Plugin& plugin) {
  plugin.Op("Diag(diagonal: T) -> (output: T) {T: type in [floats,complex,int32,int64]}",
            {"A tensor of twice the rank, with these elements on its diagonal.", DiagShape,
             DiagGradient});
  plugin.Op(
      "DiagPart(input: T) -> (diagonal: T) {T: type in [floats,complex,int32,int64]}",
      {"The diagonal of a tensor whose shape has two equal halves.", DiagPartShape, DiagGradient});
  plugin.Op(
      "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T) {T: type; "
      "Tindex: type in [int32,int64] = int64}",
      {"Zeroes all but a band of each matrix. A negative count keeps a whole triangle.", SameShape,
       SelfGradient});
  plugin.Op("MatrixDiag(diagonal: T) -> (output: T) {T: type}",
            {"Square matrices with these main diagonals.", MatrixDiagShape, MatrixDiagGradient});
  plugin.Op(
      "MatrixDiagV2(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T) "
      "-> (output: T) {T: type}",
      {"MatrixDiagV3, with diagonals aligned to the left.", MatrixDiagShape, MatrixDiagGradient});
  plugin.Op(
      "MatrixDiagV3(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T) "
      "-> (output: T) {T: type; "
      "align: string in ['LEFT_RIGHT','RIGHT_LEFT','LEFT_LEFT','RIGHT_RIGHT'] = 'RIGHT_LEFT'}",
      {"Matrices with these diagonals, and padding elsewhere.", MatrixDiagShape,
       MatrixDiagGradient});
  plugin.Op("MatrixDiagPart(input: T) -> (diagonal: T) {T: type}",
            {"The main diagonal of each matrix.", MatrixDiagPartShape, MatrixDiagPartGradient});
  plugin.Op("MatrixDiagPartV2(input: T, k: int32, padding_value: T) -> (diagonal: T) {T: type}",
            {"MatrixDiagPartV3, with diagonals aligned to the left.", MatrixDiagPartShape,
             MatrixDiagPartGradient});
  plugin.Op(
      "MatrixDiagPartV3(input: T, k: int32, padding_value: T) -> (diagonal: T) {T: type; "
      "align: string in ['LEFT_RIGHT','RIGHT_LEFT','LEFT_LEFT','RIGHT_RIGHT'] = 'RIGHT_LEFT'}",
      {"Some diagonals of each matrix, padded to one length.", MatrixDiagPartShape,
       MatrixDiagPartGradient});
  plugin.Op("MatrixSetDiag(input: T, diagonal: T) -> (output: T) {T: type}",
            {"Replaces the main diagonal of each matrix.", SameShape, MatrixSetDiagGradient});
  plugin.Op(
      "MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> (output: T) {T: type}",
      {"MatrixSetDiagV3, with diagonals aligned to the left.", SameShape, MatrixSetDiagGradient});
  plugin.Op(
      "MatrixSetDiagV3(input: T, diagonal: T, k: int32) -> (output: T) {T: type; "
      "align: string in ['LEFT_RIGHT','RIGHT_LEFT','LEFT_LEFT','RIGHT_RIGHT'] = 'RIGHT_LEFT'}",
      {"Replaces some diagonals of each matrix.", SameShape, MatrixSetDiagGradient});
}

}  // namespace std_ops
