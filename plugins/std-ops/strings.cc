// Strings, and the feature crosses that are made from them.
#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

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

void CrossShape(Inference& node) {
  node.Set(0, {kUnknown, 2});
  node.Set(1, {kUnknown});
  node.Set(2, {2});
}

}  // namespace

void DefineStringOps(od::Plugin& plugin) {
  plugin.Op("StaticRegexFullMatch(input: string) -> (output: bool) {pattern: string}",
            {"Whether the whole of each string matches a regular expression.", SameShape});
  plugin.Op(
      "StringJoin(inputs: N*string) -> (output: string) {N: int >= 0; separator: string = ''}",
      {"Joins the strings at each position, with a separator between them.", StringJoinShape,
       NoGradient});
  plugin.Op("StringToHashBucketFast(input: string) -> (output: int64) {num_buckets: int >= 1}",
            {"Each string's fingerprint, modulo num_buckets.", SameShape, NoGradient});
  plugin.Op(
      "SparseCross(indices: N*int64, values: sparse_types, shapes: N*int64, "
      "dense_inputs: dense_types) -> (output_indices: int64, output_values: out_type, "
      "output_shape: int64) "
      "{N: int >= 0; hashed_output: bool; num_buckets: int >= 0; hash_key: int; "
      "sparse_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0; out_type: type in [int64,string]; "
      "internal_type: type in [int64,string]}",
      {"Each row's combinations of one feature from every column, joined or hashed.", CrossShape,
       NoGradient});
  plugin.Op(
      "SparseCrossV2(indices: N*int64, values: sparse_types, shapes: N*int64, "
      "dense_inputs: dense_types, sep: string) -> (output_indices: int64, "
      "output_values: string, output_shape: int64) "
      "{N: int >= 0; sparse_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0}",
      {"Crosses feature columns into strings, with a separator of choice.", CrossShape,
       NoGradient});
  plugin.Op(
      "SparseCrossHashed(indices: N*int64, values: sparse_types, shapes: N*int64, "
      "dense_inputs: dense_types, num_buckets: int64, strong_hash: bool, salt: int64) "
      "-> (output_indices: int64, output_values: int64, output_shape: int64) "
      "{N: int >= 0; sparse_types: list(type) in [int64,string] >= 0; "
      "dense_types: list(type) in [int64,string] >= 0}",
      {"Crosses feature columns into hashes, which may be salted.", CrossShape, NoGradient});
}

}  // namespace std_ops
