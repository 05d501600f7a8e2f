#include "state/tensor_array.h"

#include "drivers/combine.h"
#include "drivers/rows.h"
#include "drivers/variant_math.h"

namespace portable {
namespace {

// The record's places.
constexpr int64_t kName = 0;
constexpr int64_t kElementShape = 1;  // empty if the rank is unknown
constexpr int64_t kNextGradient = 2;  // a chain of gradient arrays, each named for its source
constexpr int64_t kFirstElement = 3;

// Each element has two places: one for its value, and one for its shape once it is cleared.
constexpr int64_t ValuePlace(int64_t index) { return kFirstElement + 2 * index; }
constexpr int64_t ClearedPlace(int64_t index) { return ValuePlace(index) + 1; }

}  // namespace

TensorArray::TensorArray(od::Record record) : record_(record) {
  const auto* state = record.FindState<State>();
  od::Require(state != nullptr, "there is no array '", record.name(),
              "'; a handle from before TensorArrayV3 serves only the run that made it");
  od::Require(state->is_open, "array '", record.name(), "' is closed");
  state_ = *state;
}

TensorArray TensorArray::Create(od::Record record, const Spec& spec,
                                const PartialShape& element_shape, int64_t size) {
  record.Resize(ValuePlace(size));
  record.WriteState<State>() = {.spec = spec, .is_open = true, .split_size = -1};
  const TensorArray array(record);
  if (element_shape) array.StoreShape(kElementShape, *element_shape);
  return array;
}

void TensorArray::Close(od::Record record) {
  record.Resize(kFirstElement);
  record.WriteState<State>().is_open = false;
}

// A write that grows the array leaves out the last element's second place, so this rounds up.
int64_t TensorArray::size() const { return CeilDiv(record_.size() - kFirstElement, 2); }

od::Out<od::String> TensorArray::AllocateName() const {
  return record_.Allocate(kName, OD_STRING, Sizes(2));
}

int64_t TensorArray::joined_size() const {
  const bool is_gradient = state_.spec.adds_writes;
  return is_gradient && state_.split_size >= 0 ? state_.split_size : size();
}

void TensorArray::SetSplitSize(int64_t size) const {
  if (!state_.spec.adds_writes) record_.WriteState<State>().split_size = size;
}

std::optional<od::Record> TensorArray::FindGradient(od::Call& call, std::string_view name) const {
  od::Record array = record_;
  while (const std::optional<od::Tensor> next = array.Find(kNextGradient)) {
    array = {call.raw(), *Elements<od_record*>(*next)};
    if (array.name() == name) return array;
  }
  return std::nullopt;
}

void TensorArray::AddGradient(od::Call& call, od::Record record, od::Dims front) const {
  PartialShape shape = element_shape();
  if (shape) shape = JoinDims(front, *shape);
  Create(record, {.dtype = dtype(), .clears_after_read = true, .adds_writes = true}, shape, size());
  record.WriteState<State>().split_size = state_.split_size;

  for (int64_t i = 0; i < size(); ++i) {
    od::DimVector dims;
    if (const std::optional<od::Tensor> value = record_.Find(ValuePlace(i))) {
      dims = JoinDims(front, value->dims());
    } else if (const std::optional<od::Tensor> cleared = record_.Find(ClearedPlace(i))) {
      dims = JoinDims(front, cleared->Indices());
    } else {
      continue;
    }
    const od::MutableTensor zeros = record.Allocate(ValuePlace(i), dtype(), dims);
    ZeroBytes(call, zeros.mutable_bytes(), zeros.size() * ElementSize(zeros));
  }

  if (const auto others = record_.Find(kNextGradient)) record.Store(kNextGradient, *others);
  *MutableElements<od_record*>(record_.Allocate(kNextGradient, OD_RESOURCE, {})) = record.raw();
}

std::optional<od::Tensor> TensorArray::Find(int64_t index) const {
  RequireIndex(index >= 0 && index < size(), index);
  od::Require(!record_.Find(ClearedPlace(index)), "element ", index, " of '", record_.name(),
              "' was cleared when it was first read; to read it twice, set clear_after_read to "
              "false");
  return record_.Find(ValuePlace(index));
}

void TensorArray::MarkRead(int64_t index) const {
  const std::optional<od::Tensor> value = record_.Find(ValuePlace(index));
  if (!value || !state_.spec.clears_after_read) return;
  StoreShape(ClearedPlace(index), od::DimVector(value->dims()));
  record_.Clear(ValuePlace(index));
}

od::DimVector TensorArray::ShapeOfZeros(const PartialShape& hint) const {
  PartialShape shape = element_shape();
  if (hint) Refine(shape, *hint, "element_shape");
  if (!shape || std::ranges::count(*shape, od::kUnknown) > 0) {
    od::Fail(OD_INVALID_ARGUMENT, "an element of '", record_.name(),
             "' was never written, and element_shape does not give every size");
  }
  return *shape;
}

void TensorArray::CheckWrite(int64_t index, od::Dims dims) const {
  RequireIndex(index >= 0 && (state_.spec.grows || index < size()), index);
  if (const PartialShape shape = element_shape()) {
    od::Require(Fits(dims, *shape), "an element of shape ", dims,
                " does not fit the array's element shape, ", *shape);
  }
  od::Require(!record_.Find(ClearedPlace(index)), "element ", index,
              " was already written and read");
  if (const std::optional<od::Tensor> old = record_.Find(ValuePlace(index))) {
    od::Require(state_.spec.adds_writes, "element ", index, " was already written");
    RequireDims(*old, dims, "the gradient so far");
  }
}

void TensorArray::CheckRepeats(od::Call& call, std::span<const int64_t> indices) const {
  if (state_.spec.adds_writes) return;
  const std::span<int64_t> sorted = call.Scratch<int64_t>(indices.size());
  std::ranges::copy(indices, sorted.begin());
  std::ranges::sort(sorted);
  const auto repeat = std::ranges::adjacent_find(sorted);
  if (repeat != sorted.end())
    od::Fail(OD_INVALID_ARGUMENT, "indices holds ", *repeat,
             " twice, but an element is written once");
}

void TensorArray::Write(od::Call& call, int64_t index, od::Tensor value) const {
  if (record_.Find(ValuePlace(index))) return Copy(call, index, value.dims(), value.bytes());
  LearnShape(value.dims());
  record_.Store(ValuePlace(index), value);
}

void TensorArray::Copy(od::Call& call, int64_t index, od::Dims dims,
                       const std::byte* elements) const {
  LearnShape(dims);
  const int64_t place = ValuePlace(index);
  const bool adds = record_.Find(place).has_value();
  const od::MutableTensor element =
      adds ? record_.Write(place) : record_.Allocate(place, dtype(), dims);
  if (adds && dtype() == OD_VARIANT) {
    const od::MutableTensor addend = call.Temporary(OD_VARIANT, dims);
    std::copy_n(elements, addend.byte_size(), addend.mutable_bytes());
    return WriteSum(call, element, addend, element);
  }
  const RowCombiner combine(adds ? Combiner::kAdd : Combiner::kReplace, dtype(), element.size());
  combine(element.mutable_bytes(), elements);
}

PartialShape TensorArray::element_shape() const {
  const std::optional<od::Tensor> shape = record_.Find(kElementShape);
  return shape ? PartialShape(shape->Indices()) : std::nullopt;
}

void TensorArray::LearnShape(od::Dims dims) const {
  if (!state_.spec.has_one_shape) return;
  const PartialShape shape = element_shape();
  if (!shape || !od::SameDims(*shape, dims)) StoreShape(kElementShape, dims);
}

void TensorArray::StoreShape(int64_t place, od::Dims dims) const {
  const od::Out<int64_t> shape = record_.Allocate(place, OD_INT64, Sizes(dims.size()));
  std::ranges::copy(dims, shape.begin());
}

void TensorArray::RequireIndex(bool is_valid, int64_t index) const {
  od::Require(is_valid, "index ", index, " is outside an array of ", size(), " elements");
}

}  // namespace portable
