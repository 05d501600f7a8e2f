// Parsing Example and SequenceExample messages.
#include "definitions.h"

namespace std_ops {
namespace {

// Describes the outputs for one section of the messages from `output` on, and returns the next.
// The kernels rely on the check that the attributes agree on each count.
int SectionShapes(const Inference& node, const std::string& prefix, int output) {
  const bool is_list = prefix == "feature_list_";
  const auto count = [&](const std::string& name) -> int64_t {
    const od_attr* attr = node.Find(name);
    if (attr == nullptr) return kUnknown;
    return attr->is_list != 0 ? static_cast<int64_t>(attr->count) : node.Int(name);
  };
  const auto agreed = [&](std::initializer_list<std::string> names) {
    int64_t merged = kUnknown;
    for (const std::string& name : names)
      merged = MergeSizes(merged, count(name),
                          od::Text("the counts that ", *names.begin(), " and ", name, " give"));
    return std::max<int64_t>(merged, 0);
  };
  const int64_t sparse = agreed({prefix + "sparse_types", "N" + prefix + "sparse", "num_sparse"});
  const int64_t dense = agreed({prefix + "dense_shapes", "N" + prefix + "dense",
                                "T" + prefix + "dense", prefix + "dense_types"});
  const int64_t ragged = agreed({prefix + "ragged_value_types", prefix + "ragged_split_types"});
  Shape batch = node.shape(0);
  const int batch_rank = node.op().starts_with("ParseSingle") ? 0 : 1;
  if (!node.op().ends_with("V2")) batch = WithRank(batch, batch_rank, "serialized");
  const Shape steps = is_list ? Join(batch, {kUnknown}) : batch;
  const int64_t rank = AddSizes(steps.rank(), 1);
  const auto repeat = [&](int64_t times, const Shape& shape) {
    while (times-- > 0) node.Set(output++, shape);
  };
  repeat(sparse, {kUnknown, rank});
  repeat(sparse, {kUnknown});
  repeat(sparse, {rank});
  for (const od_shape shape : node.Shapes(prefix + "dense_shapes"))
    repeat(1, Join(steps, Shape(shape)));
  if (is_list && node.op() != "ParseSingleSequenceExample") repeat(dense, batch);
  repeat(ragged * (is_list ? 3 : 2), {kUnknown});
  return output;
}

void ExampleShapes(Inference& node) { SectionShapes(node, "", 0); }
void SequenceShapes(Inference& node) {
  SectionShapes(node, "feature_list_", SectionShapes(node, "context_", 0));
}

}  // namespace

void RegisterParsingExamples(od::Plugin& plugin) {
  plugin.Op(
      "ParseExample(serialized: string, names: string, sparse_keys: Nsparse*string, "
      "dense_keys: Ndense*string, dense_defaults: Tdense) -> (sparse_indices: Nsparse*int64, "
      "sparse_values: sparse_types, sparse_shapes: Nsparse*int64, dense_values: Tdense) "
      "{Nsparse: int >= 0; Ndense: int >= 0; sparse_types: list(type) "
      "in [float,int64,string] >= 0; Tdense: list(type) in [float,int64,string] >= 0; "
      "dense_shapes: list(shape) >= 0}",
      {"An older form of ParseExampleV2.", ExampleShapes, NoGradient});
  plugin.Op(
      "ParseExampleV2(serialized: string, names: string, sparse_keys: string, "
      "dense_keys: string, ragged_keys: string, dense_defaults: Tdense) "
      "-> (sparse_indices: num_sparse*int64, sparse_values: sparse_types, "
      "sparse_shapes: num_sparse*int64, dense_values: Tdense, ragged_values: ragged_value_types, "
      "ragged_row_splits: ragged_split_types) {Tdense: list(type) in [float,int64,string] >= 0; "
      "num_sparse: int >= 0; sparse_types: list(type) in [float,int64,string] >= 0; "
      "ragged_value_types: list(type) in [float,int64,string] >= 0; "
      "ragged_split_types: list(type) in [int32,int64] >= 0; dense_shapes: list(shape) >= 0}",
      {"Reads features of Example messages into sparse, dense and ragged tensors.", ExampleShapes,
       NoGradient});
  plugin.Op(
      "ParseSingleExample(serialized: string, dense_defaults: Tdense) "
      "-> (sparse_indices: num_sparse*int64, sparse_values: sparse_types, "
      "sparse_shapes: num_sparse*int64, dense_values: Tdense) {num_sparse: int >= 0; "
      "sparse_keys: list(string) >= 0; dense_keys: list(string) >= 0; sparse_types: list(type) "
      "in [float,int64,string] >= 0; Tdense: list(type) in [float,int64,string] >= 0; "
      "dense_shapes: list(shape) >= 0}",
      {"Reads features of one Example message.", ExampleShapes, NoGradient});
  plugin.Op(
      "ParseSequenceExample(serialized: string, debug_name: string, "
      "context_dense_defaults: Tcontext_dense) "
      "-> (context_sparse_indices: Ncontext_sparse*int64, "
      "context_sparse_values: context_sparse_types, "
      "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
      "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
      "feature_list_sparse_values: feature_list_sparse_types, "
      "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
      "feature_list_dense_values: feature_list_dense_types, "
      "feature_list_dense_lengths: Nfeature_list_dense*int64) "
      "{feature_list_dense_missing_assumed_empty: list(string) >= 0; "
      "context_sparse_keys: list(string) >= 0; context_dense_keys: list(string) >= 0; "
      "feature_list_sparse_keys: list(string) >= 0; feature_list_dense_keys: list(string) >= 0; "
      "Ncontext_sparse: int >= 0 = 0; Ncontext_dense: int >= 0 = 0; "
      "Nfeature_list_sparse: int >= 0 = 0; Nfeature_list_dense: int >= 0 = 0; "
      "context_sparse_types: list(type) in [float,int64,string] >= 0 = []; "
      "Tcontext_dense: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_dense_types: list(type) in [float,int64,string] >= 0 = []; "
      "context_dense_shapes: list(shape) >= 0 = []; feature_list_sparse_types: list(type) "
      "in [float,int64,string] >= 0 = []; feature_list_dense_shapes: list(shape) >= 0 = []}",
      {"An older form of ParseSequenceExampleV2.", SequenceShapes, NoGradient});
  plugin.Op(
      "ParseSequenceExampleV2(serialized: string, debug_name: string, "
      "context_sparse_keys: string, context_dense_keys: string, context_ragged_keys: string, "
      "feature_list_sparse_keys: string, feature_list_dense_keys: string, "
      "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
      "context_dense_defaults: Tcontext_dense) "
      "-> (context_sparse_indices: Ncontext_sparse*int64, "
      "context_sparse_values: context_sparse_types, "
      "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
      "context_ragged_values: context_ragged_value_types, "
      "context_ragged_row_splits: context_ragged_split_types, "
      "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
      "feature_list_sparse_values: feature_list_sparse_types, "
      "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
      "feature_list_dense_values: feature_list_dense_types, "
      "feature_list_dense_lengths: Nfeature_list_dense*int64, "
      "feature_list_ragged_values: feature_list_ragged_value_types, "
      "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
      "feature_list_ragged_inner_splits: feature_list_ragged_split_types) "
      "{Ncontext_sparse: int >= 0 = 0; Tcontext_dense: list(type) "
      "in [float,int64,string] >= 0 = []; context_sparse_types: list(type) "
      "in [float,int64,string] >= 0 = []; context_ragged_value_types: list(type) "
      "in [float,int64,string] >= 0 = []; context_ragged_split_types: list(type) "
      "in [int32,int64] >= 0 = []; context_dense_shapes: list(shape) >= 0 = []; "
      "Nfeature_list_sparse: int >= 0 = 0; Nfeature_list_dense: int >= 0 = 0; "
      "feature_list_dense_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_sparse_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_ragged_value_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_ragged_split_types: list(type) in [int32,int64] >= 0 = []; "
      "feature_list_dense_shapes: list(shape) >= 0 = []}",
      {"Reads the context and the feature lists of SequenceExample messages.", SequenceShapes,
       NoGradient});
  plugin.Op(
      "ParseSingleSequenceExample(serialized: string, "
      "feature_list_dense_missing_assumed_empty: string, "
      "context_sparse_keys: Ncontext_sparse*string, context_dense_keys: Ncontext_dense*string, "
      "feature_list_sparse_keys: Nfeature_list_sparse*string, "
      "feature_list_dense_keys: Nfeature_list_dense*string, "
      "context_dense_defaults: Tcontext_dense, debug_name: string) "
      "-> (context_sparse_indices: Ncontext_sparse*int64, "
      "context_sparse_values: context_sparse_types, "
      "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
      "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
      "feature_list_sparse_values: feature_list_sparse_types, "
      "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
      "feature_list_dense_values: feature_list_dense_types) {Ncontext_sparse: int >= 0 = 0; "
      "Ncontext_dense: int >= 0 = 0; Nfeature_list_sparse: int >= 0 = 0; "
      "Nfeature_list_dense: int >= 0 = 0; context_sparse_types: list(type) "
      "in [float,int64,string] >= 0 = []; Tcontext_dense: list(type) "
      "in [float,int64,string] >= 0 = []; feature_list_dense_types: list(type) "
      "in [float,int64,string] >= 0 = []; context_dense_shapes: list(shape) >= 0 = []; "
      "feature_list_sparse_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_dense_shapes: list(shape) >= 0 = []}",
      {"Reads the context and the feature lists of one SequenceExample message.", SequenceShapes,
       NoGradient});
}

}  // namespace std_ops
