// Cutting strings into tokens, and joining tokens.
#include "definitions.h"

namespace std_ops {
namespace {

void SplitShapes(Inference& node) {
  WithRank(node.shape(0), 1, "input");
  RequireScalar(node.shape(1), "the separator");
  SparseMatrixShapes(node);
}

void NGramShapes(Inference& node) {
  node.Set(0, {kUnknown});
  node.Set(1, WithRank(node.shape(1), 1, "data_splits"));
}

void SegmentJoinShape(Inference& node) {
  if (!node.shape(1).has_rank()) return;
  const int rank = node.shape(1).rank();
  node.Set(0, Join({SizeFromValue(node.input(2), "num_segments")},
                   From(WithRankAtLeast(node.shape(0), rank, "inputs"), rank)));
}

// Scalars join with every element of the other inputs.
void StringJoinShape(Inference& node) {
  Shape shape;
  bool all_scalars = true;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.shape(i).rank() == 0) continue;
    all_scalars = false;
    shape = Merge(shape, node.shape(i), "the inputs that are not scalars");
  }
  node.Set(0, all_scalars ? Shape::Scalar() : shape);
}

}  // namespace

void RegisterStringsSplitJoin(od::Plugin& plugin) {
  plugin.Op(
      "StringSplit(input: string, delimiter: string) -> (indices: int64, values: string, "
      "shape: int64) {skip_empty: bool = true}",
      {"Cuts strings at each byte of the delimiter, into a sparse matrix.", SplitShapes,
       NoGradient});
  plugin.Op(
      "StringSplitV2(input: string, sep: string) -> (indices: int64, values: string, "
      "shape: int64) {maxsplit: int = -1}",
      {"Cuts strings at a separator, or at spaces if it is empty.", SplitShapes, NoGradient});
  plugin.Op(
      "StringNGrams(data: string, data_splits: Tsplits) -> (ngrams: string, "
      "ngrams_splits: Tsplits) {separator: string; ngram_widths: list(int) >= 0; "
      "left_pad: string; right_pad: string; pad_width: int; preserve_short_sequences: bool; "
      "Tsplits: type in [int32,int64] = int64}",
      {"Joins each run of neighbouring tokens, in each ragged row.", NGramShapes, NoGradient});
  plugin.Op(
      "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) "
      "-> (output: string) {separator: string = ''; Tindices: type in [int32,int64]; "
      "Tnumsegments: type in [int32,int64] = int32}",
      {"Joins the strings that share a segment id.", SegmentJoinShape, NoGradient});
  plugin.Op(
      "StringJoin(inputs: N*string) -> (output: string) {N: int >= 0; separator: string = ''}",
      {"Joins the strings at each position, with a separator between them.", StringJoinShape,
       NoGradient});
  plugin.Op(
      "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string) "
      "{keep_dims: bool = false; separator: string = ''}",
      {"Joins strings along some axes.", ReductionShape, NoGradient});
}

}  // namespace std_ops
