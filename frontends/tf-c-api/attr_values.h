// Attribute values from C arguments, for nodes and for eager ops.
#pragma once

#include "handles.h"
#include "tensor.h"

namespace opdock::tf {

template <class Value, class Raw>
std::vector<Value> CastList(const Raw* values, int count) {
  return ListOf(count, [&](int i) { return static_cast<Value>(values[i]); });
}

inline std::string TextOf(const void* data, size_t length) {
  return std::string(BytesOf(data, length));
}

inline std::vector<std::string> TextsOf(const void* const* values, const size_t* lengths,
                                        int count) {
  return ListOf(count, [&](int i) { return TextOf(values[i], lengths[i]); });
}

inline Shape ShapeOf(const int64_t* dims, int rank) {
  return rank < 0 ? Shape::Unknown() : Shape(std::span(dims, rank));
}

inline std::vector<Shape> ShapesOf(const int64_t* const* dims, const int* ranks, int count) {
  return ListOf(count, [&](int i) { return ShapeOf(dims[i], ranks[i]); });
}

// Programs pass on what TF_OperationOutputType gave them, which may be a reference's type.
inline constexpr unsigned kRefTypeOffset = 100;
inline DType ElementTypeOf(TF_DataType dtype) {
  return static_cast<DType>(dtype > kRefTypeOffset ? dtype - kRefTypeOffset : unsigned{dtype});
}

inline std::vector<DType> ElementTypesOf(const TF_DataType* dtypes, int count) {
  return ListOf(count, [&](int i) { return ElementTypeOf(dtypes[i]); });
}

inline TF_AttrType TypeOf(AttrKind kind) {
  switch (kind) {
    case AttrKind::kInt: return TF_ATTR_INT;
    case AttrKind::kFloat: return TF_ATTR_FLOAT;
    case AttrKind::kBool: return TF_ATTR_BOOL;
    case AttrKind::kString: return TF_ATTR_STRING;
    case AttrKind::kType: return TF_ATTR_TYPE;
    case AttrKind::kShape: return TF_ATTR_SHAPE;
    case AttrKind::kTensor: return TF_ATTR_TENSOR;
    default: return TF_ATTR_FUNC;
  }
}

inline Tensor SnapshotOf(const TF_Tensor* tensor) {
  Require(tensor != nullptr, "the tensor is null");
  return tensor->Snapshot();
}

}  // namespace opdock::tf
