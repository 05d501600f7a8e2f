// Saving and restoring tensors, in the V1 and V2 formats.
#include <charconv>

#include "definitions.h"

namespace std_ops {
namespace {

// Cuts `text` after the first `separator`, or at its end, and returns what came before.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view front = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

// kUnknown unless all of `text` is a size.
int64_t ParseSize(std::string_view text) {
  int64_t size = kUnknown;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, size).ptr == end && size >= 0 ? size : kUnknown;
}

// The shape of the slice in a spec such as "4 6 1,2:-". It is unknown for an empty spec, and for a
// malformed one, which the kernel reports.
Shape ShapeOfSpec(std::string_view spec) {
  Ints dims;
  while (spec.find(' ') != std::string_view::npos) dims.push_back(ParseSize(Take(spec, ' ')));
  for (int64_t& size : dims) {
    std::string_view extent = Take(spec, ':');
    if (extent == "-") continue;
    Take(extent, ',');
    size = ParseSize(extent);
  }
  const Shape shape(dims);
  return !dims.empty() && spec.empty() && shape.is_known() ? shape : Shape();
}

// Gives each output the shape of its slice, if input 2 is a constant.
void SetSliceShapes(const Inference& node) {
  const auto constant = node.input(2).constant();
  if (!constant) return;
  const od::In<od::String> specs(*constant);
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, ShapeOfSpec(specs[i]));
}

// Input 0 is a path, and the next `lists` inputs have an entry for each of `tensors`.
void RequireEntries(const Inference& node, int lists, int tensors) {
  RequireScalar(node.shape(0), "the path");
  for (int i = 1; i <= lists; ++i) {
    const char* const what = i == 1 ? "tensor_names" : "the list of slices";
    MergeSizes(Length(node.shape(i), what), tensors,
               od::Text("the length of ", what, " and the number of tensors"));
  }
}

template <int kLists>
void SaveShape(Inference& node) {
  RequireEntries(node, kLists, node.input_count() - 1 - kLists);
}

void RestoreV2Shape(Inference& node) {
  RequireEntries(node, 2, node.output_count());
  SetSliceShapes(node);
}

void RequireScalarInputs(const Inference& node) {
  for (int i = 0; i < node.input_count(); ++i) RequireScalar(node.shape(i), od::Text("input ", i));
}

void RestoreShape(Inference& node) {
  RequireScalarInputs(node);
  if (node.op() == "RestoreSlice") SetSliceShapes(node);
}

void MergeCheckpointsShape(Inference& node) {
  WithRank(node.shape(0), 1, "checkpoint_prefixes");
  RequireScalar(node.shape(1), "destination_prefix");
}

void FilenameShape(Inference& node) {
  RequireScalarInputs(node);
  ScalarShape(node);
}

void RemappedMatrixShape(Inference& node) {
  node.Set(0, {node.Int("num_rows"), node.Int("num_cols")});
}

}  // namespace

void RegisterCheckpoints(od::Plugin& plugin) {
  constexpr uint32_t kSaves = OD_OP_STATEFUL | OD_OP_SAVES;
  constexpr uint32_t kRestores = OD_OP_STATEFUL | OD_OP_RESTORES;
  plugin.Op(
      "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes) "
      "-> () {dtypes: list(type) >= 1}",
      {"Writes tensors, or slices of them, to a checkpoint.", SaveShape<2>, nullptr, kSaves});
  plugin.Op(
      "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) "
      "-> (tensors: dtypes) {dtypes: list(type) >= 1}",
      {"Reads tensors, or slices of them, from a checkpoint.", RestoreV2Shape, NoGradient,
       kRestores});
  plugin.Op(
      "LoadAndRemapMatrix(ckpt_path: string, old_tensor_name: string, row_remapping: int64, "
      "col_remapping: int64, initializing_values: float) -> (output_matrix: float) "
      "{num_rows: int >= 0; num_cols: int >= 1; max_rows_in_memory: int = -1}",
      {"Reads a matrix from a checkpoint, with its rows and columns in a new order.",
       RemappedMatrixShape, NoGradient, kRestores});
  plugin.Op(
      "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> () "
      "{delete_old_dirs: bool = true; allow_missing_files: bool = false}",
      {"Makes one checkpoint out of several shards.", MergeCheckpointsShape, nullptr, kSaves});

  plugin.Op("Save(filename: string, tensor_names: string, data: T) -> () {T: list(type) >= 1}",
            {"Writes tensors to a V1 checkpoint.", SaveShape<1>, nullptr, kSaves});
  plugin.Op(
      "SaveSlices(filename: string, tensor_names: string, shapes_and_slices: string, data: T) "
      "-> () {T: list(type) >= 1}",
      {"Writes slices of tensors to a V1 checkpoint.", SaveShape<2>, nullptr, kSaves});
  plugin.Op(
      "Restore(file_pattern: string, tensor_name: string) -> (tensor: dt) "
      "{dt: type; preferred_shard: int = -1}",
      {"Reads a tensor from the V1 checkpoints that match a pattern.", RestoreShape, NoGradient,
       kRestores});
  plugin.Op(
      "RestoreSlice(file_pattern: string, tensor_name: string, shape_and_slice: string) "
      "-> (tensor: dt) {dt: type; preferred_shard: int = -1}",
      {"Reads a slice from the V1 checkpoints that match a pattern.", RestoreShape, NoGradient,
       kRestores});

  plugin.Op(
      "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> (filename: string)",
      {"The name of one shard, such as base-00001-of-00004.", FilenameShape, NoGradient});
  plugin.Op("ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)",
            {"The pattern that matches the names of all shards.", FilenameShape, NoGradient});
}

}  // namespace std_ops
