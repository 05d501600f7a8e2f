// A sparse tensor as a few elements of a dense one, so that it can be batched.
#include "definitions.h"

namespace std_ops {
namespace {

void PackedSparseShape(Inference& node) {
  WithRank(node.shape(0), 2, "sparse_indices");
  Length(node.shape(1), "sparse_values");
  Length(node.shape(2), "sparse_shape");
  Ints dims;
  if (node.op().find("Many") != std::string_view::npos) dims.push_back(kUnknown);
  if (node.op().starts_with("Serialize")) dims.push_back(3);
  node.Set(0, dims);
}

}  // namespace

void RegisterSparsePacking(od::Plugin& plugin) {
  const auto parts = [](const char* dtype) {
    return od::Text("(sparse_indices: int64, sparse_values: ", dtype, ", sparse_shape: int64)");
  };
  const std::string serializes = od::Text(
      parts("T"),
      " -> (serialized_sparse: out_type) {T: type; out_type: type in [string,variant] = string}");
  plugin.Op("SerializeSparse" + serializes,
            {"A sparse tensor as three strings or variants.", PackedSparseShape});
  plugin.Op("SerializeManySparse" + serializes,
            {"SerializeSparse, for each row.", PackedSparseShape});
  plugin.Op(od::Text("DeserializeSparse(serialized_sparse: Tserialized) -> ", parts("dtype"),
                     " {dtype: type; Tserialized: type in [string,variant] = string}"),
            {"Stacks serialized sparse tensors into one.", SparseShapes});
  plugin.Op(od::Text("DeserializeManySparse(serialized_sparse: string) -> ", parts("dtype"),
                     " {dtype: type}"),
            {"DeserializeSparse, for a matrix of strings.", SparseShapes});

  const char* const map = "container: string = ''; shared_name: string = ''}";
  plugin.Op(
      od::Text("AddSparseToTensorsMap", parts("T"), " -> (sparse_handle: int64) {T: type; ", map),
      {"Keeps a sparse tensor in a map, under a new handle.", PackedSparseShape, nullptr, kWrites});
  plugin.Op(od::Text("AddManySparseToTensorsMap", parts("T"),
                     " -> (sparse_handles: int64) {T: type; ", map),
            {"AddSparseToTensorsMap, for each row.", PackedSparseShape, nullptr, kWrites});
  plugin.Op(
      od::Text("TakeManySparseFromTensorsMap(sparse_handles: int64) -> ", parts("dtype"),
               " {dtype: type; ", map),
      {"Takes sparse tensors out of a map, and stacks them.", SparseShapes, nullptr, kWrites});
}

}  // namespace std_ops
