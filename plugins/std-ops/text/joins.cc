// Cutting strings into tokens, and joining tokens.
#include "expressions.h"
#include "text/families.h"

namespace std_ops {
namespace {

void SplitShapes(Inference& node) {
  WithRank(node.shape(0), 1, "input");
  RequireScalar(node.shape(1), "the separator");
  node.Set(0, {kUnknown, 2});
  node.Set(1, {kUnknown});
  node.Set(2, {2});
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

}  // namespace

void DefineTokenOps(od::Plugin& plugin) {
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
}

}  // namespace std_ops
