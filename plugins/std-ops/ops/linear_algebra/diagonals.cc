// Diagonals and bands of matrices.
#include "common/diagonals.h"
#include "definitions.h"

namespace std_ops {
namespace {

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

void RegisterLinearAlgebraDiagonals(od::Plugin& plugin) {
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
