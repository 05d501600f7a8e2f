// How often each value occurs in each row, as a sparse tensor.
#include "definitions.h"

namespace std_ops {
namespace {

void CountShapes(Inference& node) {
  int64_t rank = 2;
  if (node.op().starts_with("Dense")) rank = node.shape(0).rank();
  if (node.op().starts_with("Sparse"))
    rank = std::min<int64_t>(WithRank(node.shape(0), 2, "indices").dim(1), 2);
  node.Set(0, {kUnknown, rank});
  node.Set(1, {kUnknown});
  node.Set(2, {rank});
}

}  // namespace

void RegisterSparseCounts(od::Plugin& plugin) {
  const auto define = [&](const char* form, const char* inputs, const char* summary) {
    plugin.Op(od::Text(form, "CountSparseOutput(", inputs,
                       ", weights: output_type) -> (output_indices: int64, "
                       "output_values: output_type, output_dense_shape: int64) "
                       "{T: type in [int32,int64]; minlength: int >= -1 = -1; "
                       "maxlength: int >= -1 = -1; binary_output: bool; "
                       "output_type: type in [int32,int64,float,double]}"),
              {summary, CountShapes});
  };
  define("Dense", "values: T", "Counts or weighs the values of each row, into a sparse tensor.");
  define("Sparse", "indices: int64, values: T, dense_shape: int64",
         "DenseCountSparseOutput, for a sparse tensor.");
  define("Ragged", "splits: int64, values: T", "DenseCountSparseOutput, for a ragged tensor.");
}

}  // namespace std_ops
