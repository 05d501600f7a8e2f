// A sparse tensor as a few elements of a dense one, so that it can be batched: three strings, three
// variants, or a handle into a map. The "Many" ops pack each row, and unpacking stacks them again.
#include "drivers/sparse_tensor.h"
#include "drivers/tensor_proto.h"
#include "drivers/variant.h"

namespace portable {
namespace {

// A variant whose one place is a tensor.
constexpr const char* kTensorType = "tensor";
constexpr const char* kMapType = "map of sparse tensors";

enum Part : uint8_t { kIndices, kValues, kShape, kPartCount };
using Sparse = std::array<od::Tensor, kPartCount>;

void Check(const Sparse& sparse) {
  sparse[kValues].RequireRank(1, "the sparse values");
  sparse[kShape].RequireRank(1, "the sparse shape");
  RequireDims(sparse[kIndices], Sizes(sparse[kValues].size(), sparse[kShape].size()),
              "the sparse indices");
}

// What an op packs: its inputs, or each of their rows.
class Source {
 public:
  Source(od::Call& call, bool packs_rows)
      : call_(call), whole_{call.input(0), call.input(1), call.input(2)} {
    Check(whole_);
    if (!packs_rows) return;
    const SparseIndices entries(call, whole_[kIndices], whole_[kShape]);
    od::Require(entries.rank() > 1, "a batch must have at least rank 2, but has shape ",
                entries.dims());
    entries.RequireOrdered();
    batch_.push_back(entries.dims()[0]);
    row_of_entry_ = entries.Rows(call, 1);
    const od::Out<int64_t> shape = call.Temporary(OD_INT64, Sizes(entries.rank() - 1));
    std::ranges::copy(entries.dims().subspan(1), shape.begin());
    whole_[kShape] = shape;
  }

  od::Dims batch() const { return batch_; }
  int64_t count() const { return od::Product(batch_); }

  Sparse operator[](int64_t row) const {
    if (batch_.empty()) return whole_;
    const auto entries = std::ranges::equal_range(row_of_entry_, row);
    const int64_t first = entries.begin() - row_of_entry_.begin();
    const int64_t rank = whole_[kShape].size();
    const od::Out<int64_t> indices = call_.Temporary(OD_INT64, Sizes(entries.size(), rank));
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
      std::copy_n(Elements<int64_t>(whole_[kIndices]) + (first + i) * (rank + 1) + 1, rank,
                  indices.begin() + i * rank);
    }
    const od::Tensor all = whole_[kValues];
    const od::MutableTensor values = call_.Temporary(all.dtype(), Sizes(entries.size()));
    std::copy_n(all.bytes() + first * ElementSize(all), values.byte_size(), values.mutable_bytes());
    return {indices, values, whole_[kShape]};
  }

 private:
  od::Call& call_;
  Sparse whole_;
  od::DimVector batch_;
  std::span<const int64_t> row_of_entry_;
};

// Outputs sparse tensors of one rank as one, with `batch` in front of the largest of their sizes.
void OutputStacked(od::Call& call, od::Dims batch, std::span<const Sparse> tensors,
                   od_dtype dtype) {
  od::Require(!tensors.empty(), "there must be at least one sparse tensor");
  od::DimVector dims = tensors[0][kShape].Indices();
  int64_t count = 0;
  for (const Sparse& sparse : tensors) {
    Check(sparse);
    od::Require(sparse[kValues].dtype() == dtype, "a sparse tensor holds ",
                od::NameOf(sparse[kValues].dtype()), ", not ", od::NameOf(dtype));
    const od::In<int64_t> shape = sparse[kShape];
    od::Require(shape.size() == std::ssize(dims), "the sparse tensors have ranks ", dims.size(),
                " and ", shape.size(), ", which must be equal");
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = std::max(dims[i], shape[i]);
    count += sparse[kValues].size();
  }
  int64_t* index = call.Output<int64_t>(0, Sizes(count, batch.size() + dims.size())).data();
  std::byte* value = call.Output(1, Sizes(count)).mutable_bytes();
  od::DimVector place(batch);
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    Unravel(i, batch, place.data());
    const od::In<int64_t> indices = tensors[i][kIndices];
    for (int64_t entry = 0; entry < indices.dim(0); ++entry) {
      index = std::ranges::copy(place, index).out;
      index = std::copy_n(indices.begin() + entry * dims.size(), dims.size(), index);
    }
    value = std::copy_n(tensors[i][kValues].bytes(), tensors[i][kValues].byte_size(), value);
  }
  OutputVector(call, 2, JoinDims(batch, dims));
}

template <bool kPacksRows>
void Serialize(od::Call& call) {
  const Source source(call, kPacksRows);
  const od::MutableTensor output = ZeroOutput(call, 0, JoinDims(source.batch(), Sizes(kPartCount)));
  StringBuilder strings(call);
  for (int64_t row = 0, at = 0; row < source.count(); ++row) {
    for (const od::Tensor part : source[row]) {
      if (output.dtype() == OD_STRING) {
        AppendTensorProto(strings.text(), part, StringForm::kPacked);
        strings.End();
      } else {
        const od::Record variant = NewVariant(call, kTensorType);
        variant.Store(0, part);
        MutableElements<od_record*>(output)[at++] = variant.raw();
      }
    }
  }
  if (output.dtype() == OD_STRING) strings.CopyTo(output);
}

class Deserialize {
 public:
  explicit Deserialize(const od::Node& node)
      : dtype_(node.Type("dtype")), needs_matrix_(node.op() == "DeserializeManySparse") {}

  void operator()(od::Call& call, od::Tensor packed) const {
    if (needs_matrix_) packed.RequireRank(2, "serialized_sparse");
    od::Require(packed.rank() > 0 && packed.dims().back() == kPartCount,
                "the shape of serialized_sparse must end in 3, but is ", packed.dims());
    const auto unpack = [&](int64_t tensor, Part part) -> od::Tensor {
      const int64_t at = tensor * kPartCount + part;
      if (packed.dtype() == OD_VARIANT) return VariantAt(call, packed, at, kTensorType).Read();
      const od_dtype dtype = part == kValues ? dtype_ : OD_INT64;
      const TensorProto proto(Elements<od::String>(packed)[at], dtype);
      const od::MutableTensor parsed = call.Temporary(dtype, proto.dims());
      proto.CopyTo(call, parsed);
      return parsed;
    };
    const std::span<Sparse> tensors = call.Scratch<Sparse>(packed.size() / kPartCount);
    for (int64_t i = 0; i < std::ssize(tensors); ++i)
      tensors[i] = {unpack(i, kIndices), unpack(i, kValues), unpack(i, kShape)};
    OutputStacked(call, packed.dims().first(packed.rank() - 1), tensors, dtype_);
  }

 private:
  od_dtype dtype_;
  bool needs_matrix_;
};

// A map's record has three places for each handle since it was last empty.
class MapKernel {
 public:
  explicit MapKernel(const od::Node& node)
      : container_(node.Str("container")),
        name_(node.Str("shared_name").empty() ? node.name() : node.Str("shared_name")) {}

 protected:
  struct State {
    int64_t first_handle;
    int64_t held;
  };

  od::Record Lock(od::Call& call) const {
    const od::Record map = call.Open(kMapType, container_, name_);
    call.Lock(map, od::Access::kWrite);
    return map;
  }

 private:
  std::string container_;
  std::string name_;
};

template <bool kPacksRows>
struct AddToMap : MapKernel {
  using MapKernel::MapKernel;
  void operator()(od::Call& call) const {
    const Source source(call, kPacksRows);
    const od::Out<int64_t> handles = call.Output(0, source.batch());
    const od::Record map = Lock(call);
    for (int64_t row = 0; row < source.count(); ++row) {
      const Sparse sparse = source[row];
      const int64_t slot = CeilDiv(map.size(), kPartCount);
      for (int part = 0; part < kPartCount; ++part)
        map.Store(slot * kPartCount + part, sparse[part]);
      auto& state = map.WriteState<State>();
      handles[row] = state.first_handle + slot;
      ++state.held;
    }
  }
};

class TakeFromMap : MapKernel {
 public:
  explicit TakeFromMap(const od::Node& node) : MapKernel(node), dtype_(node.Type("dtype")) {}

  void operator()(od::Call& call, od::In<int64_t> handles) const {
    handles.RequireRank(1, "sparse_handles");
    const od::Record map = Lock(call);
    State state = map.WriteState<State>();
    const int64_t slots = map.size() / kPartCount;
    const std::span<bool> is_taken = ZeroScratch<bool>(call, slots);
    const std::span<Sparse> tensors = call.Scratch<Sparse>(handles.size());
    for (int64_t i = 0; i < handles.size(); ++i) {
      const int64_t slot = std::max<int64_t>(handles[i], -1) - state.first_handle;
      const int64_t first = slot * kPartCount;
      od::Require(slot >= 0 && slot < slots && map.Find(first) && !is_taken[slot], "map '",
                  map.name(), "' has no sparse tensor ", handles[i], "; each can be taken once");
      is_taken[slot] = true;
      // The output's strings and variants must outlive their place in the map.
      const od::Record taken = NewVariant(call, kTensorType);
      taken.Store(0, map.Read(first + kValues));
      tensors[i] = {map.Read(first + kIndices), taken.Read(), map.Read(first + kShape)};
    }
    OutputStacked(call, handles.dims(), tensors, dtype_);
    for (const int64_t handle : handles) {
      for (int part = 0; part < kPartCount; ++part)
        map.Clear((handle - state.first_handle) * kPartCount + part);
    }
    state.held -= handles.size();
    if (state.held == 0) {
      state.first_handle += slots;
      map.Resize(0);
    }
    map.WriteState<State>() = state;
  }

 private:
  od_dtype dtype_;
};

}  // namespace

void RegisterSparsePacking(od::Plugin& plugin) {
  plugin.Kernel<Serialize<false>>("SerializeSparse");
  plugin.Kernel<Serialize<true>>("SerializeManySparse");
  plugin.Kernel<Deserialize>("DeserializeSparse");
  plugin.Kernel<Deserialize>("DeserializeManySparse");
  plugin.Kernel<AddToMap<false>>("AddSparseToTensorsMap");
  plugin.Kernel<AddToMap<true>>("AddManySparseToTensorsMap");
  plugin.Kernel<TakeFromMap>("TakeManySparseFromTensorsMap");
}

}  // namespace portable
