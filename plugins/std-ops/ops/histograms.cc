// Counting how often each value occurs.
#include "definitions.h"

namespace std_ops {
namespace {

void BincountShape(Inference& node) {
  const int64_t bins = SizeFromValue(node.input(node.input_count() - 2), "size");
  if (node.op() == "Bincount") return node.Set(0, {bins});
  if (node.op() == "RaggedBincount") return node.Set(0, {kUnknown, bins});
  const bool is_dense = node.op() == "DenseBincount";
  const int64_t rank = is_dense ? node.shape(0).rank() : Length(node.shape(2), "dense_shape");
  if (rank == kUnknown) return;
  if (rank < 2) return node.Set(0, {bins});
  node.Set(0, {is_dense ? node.shape(0).dim(0) : kUnknown, bins});
}

void HistogramShape(Inference& node) { node.Set(0, {SizeFromValue(node.input(2), "nbins")}); }

}  // namespace

void RegisterHistograms(od::Plugin& plugin) {
  plugin.Op(
      "Bincount(arr: int32, size: int32, weights: T) -> (bins: T) "
      "{T: type in [int32,int64,float,double]}",
      {"Counts each value below size, or adds up its weights.", BincountShape, NoGradient});
  plugin.Op(
      "DenseBincount(input: Tidx, size: Tidx, weights: T) -> (output: T) "
      "{Tidx: type in [int32,int64]; T: type in [int32,int64,float,double]; "
      "binary_output: bool = false}",
      {"Bincount of a vector, or of each row of a matrix.", BincountShape, NoGradient});
  plugin.Op(
      "SparseBincount(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T) "
      "-> (output: T) {Tidx: type in [int32,int64]; T: type in [int32,int64,float,double]; "
      "binary_output: bool = false}",
      {"Bincount of each row of a sparse tensor.", BincountShape, NoGradient});
  plugin.Op(
      "RaggedBincount(splits: int64, values: Tidx, size: Tidx, weights: T) -> (output: T) "
      "{Tidx: type in [int32,int64]; T: type in [int32,int64,float,double]; "
      "binary_output: bool = false}",
      {"Bincount of each row of a ragged tensor.", BincountShape, NoGradient});
  plugin.Op(
      "HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype) "
      "{T: type in [int32,int64,float,double]; dtype: type in [int32,int64] = int32}",
      {"Counts values in equal bins across a range.", HistogramShape, NoGradient});
}

}  // namespace std_ops
