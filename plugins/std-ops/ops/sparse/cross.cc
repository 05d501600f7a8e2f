// Feature crosses.
#include "definitions.h"

namespace std_ops {
namespace {

void RaggedCrossShapes(Inference& node) {
  for (const int output : {0, 1}) node.Set(output, {kUnknown});
}

}  // namespace

void RegisterSparseCross(od::Plugin& plugin) {
  plugin.Op(
      "SparseCross(indices: N*int64, values: sparse_types, shapes: N*int64, "
      "dense_inputs: dense_types) -> (output_indices: int64, output_values: out_type, "
      "output_shape: int64) "
      "{N: int >= 0; hashed_output: bool; num_buckets: int >= 0; hash_key: int; "
      "sparse_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0; out_type: type in [int64,string]; "
      "internal_type: type in [int64,string]}",
      {"Each row's combinations of one feature from every column, joined or hashed.",
       SparseMatrixShapes, NoGradient});
  plugin.Op(
      "SparseCrossV2(indices: N*int64, values: sparse_types, shapes: N*int64, "
      "dense_inputs: dense_types, sep: string) -> (output_indices: int64, "
      "output_values: string, output_shape: int64) "
      "{N: int >= 0; sparse_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0}",
      {"Crosses feature columns into strings, with a separator of choice.", SparseMatrixShapes,
       NoGradient});
  plugin.Op(
      "SparseCrossHashed(indices: N*int64, values: sparse_types, shapes: N*int64, "
      "dense_inputs: dense_types, num_buckets: int64, strong_hash: bool, salt: int64) "
      "-> (output_indices: int64, output_values: int64, output_shape: int64) "
      "{N: int >= 0; sparse_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0}",
      {"Crosses feature columns into hashes, which may be salted.", SparseMatrixShapes,
       NoGradient});
  plugin.Op(
      "RaggedCross(ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
      "sparse_indices: Nsparse*int64, sparse_values: sparse_values_types, "
      "sparse_shape: Nsparse*int64, dense_inputs: dense_types) "
      "-> (output_values: out_values_type, output_row_splits: out_row_splits_type) "
      "{Nsparse: int >= 0; input_order: string; hashed_output: bool; num_buckets: int >= 0; "
      "hash_key: int; ragged_values_types: list(type) in [int64,string] >= 0; "
      "ragged_splits_types: list(type) in [int32,int64] >= 0; "
      "sparse_values_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0; out_values_type: type in [int64,string]; "
      "out_row_splits_type: type in [int32,int64]}",
      {"Crosses ragged, sparse and dense columns into a ragged tensor.", RaggedCrossShapes,
       NoGradient});
}

}  // namespace std_ops
