// The checkpoint plugin's kernels. They check their arguments, and leave the rest to v1/ and v2/.

#include <opdock/plugin.hpp>

#include "v1/slice_file.h"
#include "v2/bundle.h"

namespace checkpoint {
namespace {

using Strings = od::In<od::String>;

std::string_view OneString(Strings tensor, std::string_view what) {
  od::Require(tensor.size() == 1, what, " must be one string, but has shape ", tensor.dims());
  return tensor[0];
}

std::string ToPath(std::string_view text) {
  od::Require(!text.empty(), "a checkpoint's path may not be empty");
  od::Require(text.find('\0') == std::string_view::npos, "the path '", Subject::Printable(text),
              "' holds a zero byte");
  return std::string(text);
}

std::string OnePath(Strings tensor) { return ToPath(OneString(tensor, "the path")); }

void RequireList(Strings list, int count, std::string_view what) {
  od::Require(list.rank() == 1 && list.size() == count, what, " must list one string for each of ",
              count, " tensors, but has shape ", list.dims());
}

// The inputs are the path, the names, perhaps the slices, and then the tensors.
template <auto kWrite, bool kHasSlices>
void Save(od::Call& call, Strings path, Strings names) {
  constexpr int kFirstTensor = kHasSlices ? 3 : 2;
  const int count = call.input_count() - kFirstTensor;
  RequireList(names, count, "tensor_names");
  if (kHasSlices) RequireList(call.input(2), count, "the list of slices");

  SaveRequest request(OnePath(path));
  request.items.reserve(count);
  for (int i = 0; i < count; ++i) {
    request.Add(names[i], kHasSlices ? Strings(call.input(2))[i].view() : "",
                call.input(kFirstTensor + i));
  }
  request.RequireDisjoint();
  kWrite(call, request);
}

class RestoreV2 {
 public:
  explicit RestoreV2(const od::Node& node) {
    for (const od_dtype dtype : node.TypeList("dtypes")) requests_.push_back({.dtype = dtype});
  }

  void operator()(od::Call& call, Strings prefix, Strings names, Strings specs) {
    RequireList(names, call.output_count(), "tensor_names");
    RequireList(specs, call.output_count(), "shape_and_slices");
    for (int i = 0; i < call.output_count(); ++i) {
      requests_[i].name = names[i];
      requests_[i].spec = specs[i];
    }
    OpenCheckpoint(call, OnePath(prefix))->Restore(requests_);
  }

 private:
  std::vector<RestoreRequest> requests_;
};

// Restore and RestoreSlice.
class RestoreV1 {
 public:
  // `preferred_shard` is only a hint, and all shards are consulted.
  explicit RestoreV1(const od::Node& node) : dtype_(node.Type("dt")) {
    od::Require(node.Int("preferred_shard") >= -1, "preferred_shard must be at least -1");
  }

  void operator()(od::Call& call, Strings pattern, Strings name) const {
    const RestoreRequest request{
        OneString(name, "tensor_name"),
        call.input_count() > 2 ? OneString(call.input(2), "shape_and_slice") : "", dtype_};
    OpenV1(call, OnePath(pattern))->Restore({&request, 1});
  }

 private:
  od_dtype dtype_;
};

// Fails unless each element of `remapping` is negative, or an old row or column that no other
// names.
void CheckRemapping(od::Call& call, od::In<int64_t> remapping, int64_t old_size,
                    std::string_view what) {
  const std::span<int64_t> sorted = call.Scratch<int64_t>(remapping.size());
  std::ranges::copy(remapping, sorted.begin());
  std::ranges::sort(sorted);
  for (size_t i = 0; i < sorted.size(); ++i) {
    if (i > 0 && sorted[i] >= 0 && sorted[i] == sorted[i - 1])
      od::Fail(OD_UNIMPLEMENTED, what, " names ", sorted[i],
               " twice; gather after loading instead");
    od::Require(sorted[i] < old_size, what, " names ", sorted[i],
                ", but the stored matrix has only ", old_size);
  }
}

// Elements in a new row or column take the next of the initializing values.
class LoadAndRemap {
 public:
  explicit LoadAndRemap(const od::Node& node) : dims_{node.Int("num_rows"), node.Int("num_cols")} {}

  void operator()(od::Call& call, Strings path, Strings name, od::In<int64_t> rows,
                  od::In<int64_t> columns, od::In<float> fresh) const {
    const bool keeps_columns = columns.size() == 0;
    od::Require(rows.rank() == 1 && rows.size() == dims_[0], "row_remapping must list ", dims_[0],
                " rows, but has shape ", rows.dims());
    od::Require(keeps_columns || columns.size() == dims_[1], "col_remapping must list ", dims_[1],
                " columns or none, but has shape ", columns.dims());
    const od::In<float> old = Load(call, OnePath(path), OneString(name, "old_tensor_name"));
    old.RequireRank(2, "the stored tensor");
    od::Require(!keeps_columns || old.dim(1) == dims_[1], "the stored matrix has ", old.dim(1),
                " columns, not ", dims_[1], "; give a col_remapping");
    CheckRemapping(call, rows, old.dim(0), "row_remapping");
    CheckRemapping(call, columns, old.dim(1), "col_remapping");

    float* next = call.Output<float>(0, dims_).data();
    const auto is_old = [](int64_t index) { return index >= 0; };
    const int64_t old_columns = keeps_columns ? dims_[1] : std::ranges::count_if(columns, is_old);
    const int64_t missing = od::Product(dims_) - std::ranges::count_if(rows, is_old) * old_columns;
    od::Require(fresh.size() == missing, "initializing_values must have ", missing,
                " elements, but has ", fresh.size());
    const float* next_fresh = fresh.data();
    for (const int64_t row : rows) {
      for (int64_t j = 0; j < dims_[1]; ++j) {
        const int64_t column = keeps_columns ? j : columns[j];
        *next++ = is_old(row) && is_old(column) ? old[row * old.dim(1) + column] : *next_fresh++;
      }
    }
  }

 private:
  static od::Tensor Load(od::Call& call, const std::string& path, std::string_view name) {
    std::optional<od::Tensor> tensor;
    const RestoreRequest request{name, "", OD_FLOAT32, &tensor};
    OpenCheckpoint(call, path)->Restore({&request, 1});
    return tensor.value();
  }

  std::array<int64_t, 2> dims_;
};

void MergeWith(const MergeOptions& options, od::Call& call, Strings prefixes, Strings destination) {
  prefixes.RequireRank(1, "checkpoint_prefixes");
  std::vector<std::string> inputs;
  for (const std::string_view prefix : prefixes) inputs.push_back(ToPath(prefix));
  MergeBundles(call, inputs, ToPath(destination.Scalar("destination_prefix")), options);
}

void MergeCopies(od::Call& call, Strings prefixes, Strings destination) {
  MergeWith({.keep_inputs = true}, call, prefixes, destination);
}

class Merge {
 public:
  explicit Merge(const od::Node& node)
      : options_{node.Bool("delete_old_dirs"), node.Bool("allow_missing_files")} {}

  void operator()(od::Call& call, Strings prefixes, Strings destination) const {
    MergeWith(options_, call, prefixes, destination);
  }

 private:
  MergeOptions options_;
};

void List(od::Call& call, Strings path) {
  const auto tensors = OpenCheckpoint(call, OnePath(path))->List();
  int64_t rank = 0;
  for (const auto& [name, layout] : tensors) rank = std::max(rank, std::ssize(layout.shape));
  const od::DimVector list = {std::ssize(tensors)};
  const auto names = call.Output<od::String>(0, list);
  const auto dtypes = call.Output<int32_t>(1, list);
  const auto shapes = call.Output<int64_t>(2, od::DimVector{list[0], rank});
  const auto slices = call.Output<od::String>(3, list);

  std::ranges::fill(shapes, -1);
  for (int64_t i = 0; i < list[0]; ++i) {
    const auto& [name, layout] = tensors[i];
    names[i] = call.Keep(name);
    dtypes[i] = layout.dtype;
    std::ranges::copy(layout.shape, shapes.begin() + i * rank);
    std::string extents;
    for (const Slice& slice : layout.slices) {
      if (!IsWhole(slice, layout.shape)) extents += (extents.empty() ? "" : " ") + ToString(slice);
    }
    slices[i] = call.Keep(extents);
  }
}

void Verify(od::Call& call, Strings path) {
  const std::unique_ptr<Reader> reader = OpenCheckpoint(call, OnePath(path));
  const auto tensors = reader->List();
  const auto problems = call.Output<od::String>(0, od::DimVector{std::ssize(tensors)});
  for (int64_t i = 0; i < problems.size(); ++i) {
    try {
      reader->Verify(tensors[i].first);
    } catch (const od::Error& error) {
      call.CheckCancelled();
      problems[i] = call.Keep(error.what());
    }
  }
}

// Output 2 of ListCheckpoint is a matrix, and all else is a vector.
void ListShapes(od::Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, od::Shape::OfRank(i == 2 ? 2 : 1));
}

}  // namespace

void RegisterCheckpoints(od::Plugin& plugin) {
  plugin.Kernel<Save<WriteBundle, true>>("SaveV2");
  plugin.Kernel<RestoreV2>("RestoreV2");
  plugin.Kernel<Merge>("MergeV2Checkpoints");
  plugin.Kernel<Save<WriteSliceFile, false>>("Save");
  plugin.Kernel<Save<WriteSliceFile, true>>("SaveSlices");
  plugin.Kernel<RestoreV1>("Restore");
  plugin.Kernel<RestoreV1>("RestoreSlice");
  plugin.Kernel<LoadAndRemap>("LoadAndRemapMatrix");

  plugin.Op(
      "ListCheckpoint(prefix: string) -> (names: string, dtypes: int32, shapes: int64, "
      "slices: string)",
      {"Lists a checkpoint's tensors by name. Rows of `shapes` are padded with -1.", ListShapes,
       nullptr, OD_OP_STATEFUL | OD_OP_RESTORES});
  plugin.Kernel<List>("ListCheckpoint");
  plugin.Op("VerifyCheckpoint(prefix: string) -> (problems: string)",
            {"Reads every tensor of a checkpoint, and gives for each what is wrong, or nothing.",
             ListShapes, nullptr, OD_OP_STATEFUL | OD_OP_RESTORES});
  plugin.Kernel<Verify>("VerifyCheckpoint");
  plugin.Op("CopyCheckpoints(checkpoint_prefixes: string, destination_prefix: string) -> ()",
            {"Copies V2 checkpoints into one, and leaves them as they are.", nullptr, nullptr,
             OD_OP_STATEFUL | OD_OP_SAVES});
  plugin.Kernel<MergeCopies>("CopyCheckpoints");
}

}  // namespace checkpoint
