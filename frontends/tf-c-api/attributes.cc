// Reading an operation's attributes.

#include "attr_values.h"

namespace opdock::tf {
namespace {

const AttrValue& Find(TF_Operation* operation, const char* name) {
  const Operation node = Unwrap(operation);
  const auto found = node.attrs().find(name);
  Require(found != node.attrs().end(), "node '{}' has no attribute '{}'", node.name(), name);
  return found->second;
}

const AttrValue& Find(TF_Operation* operation, const char* name, AttrKind kind, bool is_list) {
  const AttrValue& value = Find(operation, name);
  Require(value.is_list() == is_list && (value.kind() == kind || value.size() == 0),
          "attribute '{}' of node '{}' is {}{}, not {}{}", name, Unwrap(operation).name(),
          value.is_list() ? "a list of " : "", NameOf(value.kind()), is_list ? "a list of " : "",
          NameOf(kind));
  return value;
}

const AttrValue& One(TF_Operation* operation, const char* name, AttrKind kind) {
  return Find(operation, name, kind, false);
}

const AttrValue& List(TF_Operation* operation, const char* name, AttrKind kind) {
  return Find(operation, name, kind, true);
}

template <class Value>
std::span<const Value> First(std::span<const Value> values, int capacity) {
  return values.first(std::min<size_t>(values.size(), std::max(capacity, 0)));
}

int64_t TotalSize(const AttrValue& value) {
  if (value.kind() == AttrKind::kShape && !value.is_list()) return value.shapes()[0].rank();
  int64_t total = value.kind() == AttrKind::kShape || value.kind() == AttrKind::kString ? 0 : -1;
  for (const std::string& text : value.strings()) total += std::ssize(text);
  for (const Shape& shape : value.shapes()) total += std::ssize(shape.dims());
  return total;
}

}  // namespace

using enum AttrKind;

extern "C" {

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* operation, const char* name,
                                            TF_Status* status) {
  return Guard(status, [&] {
    const AttrValue& value = Find(operation, name);
    return TF_AttrMetadata{value.is_list(),
                           value.is_list() ? static_cast<int64_t>(value.size()) : -1,
                           TypeOf(value.kind()), TotalSize(value)};
  });
}

void TF_OperationGetAttrInt(TF_Operation* operation, const char* name, int64_t* value,
                            TF_Status* status) {
  Guard(status, [&] { *value = One(operation, name, kInt).ints()[0]; });
}

void TF_OperationGetAttrIntList(TF_Operation* operation, const char* name, int64_t* values,
                                int capacity, TF_Status* status) {
  Guard(status,
        [&] { std::ranges::copy(First(List(operation, name, kInt).ints(), capacity), values); });
}

void TF_OperationGetAttrFloat(TF_Operation* operation, const char* name, float* value,
                              TF_Status* status) {
  Guard(status, [&] { *value = One(operation, name, kFloat).floats()[0]; });
}

void TF_OperationGetAttrFloatList(TF_Operation* operation, const char* name, float* values,
                                  int capacity, TF_Status* status) {
  Guard(status, [&] {
    std::ranges::copy(First(List(operation, name, kFloat).floats(), capacity), values);
  });
}

void TF_OperationGetAttrBool(TF_Operation* operation, const char* name, unsigned char* value,
                             TF_Status* status) {
  Guard(status, [&] { *value = One(operation, name, kBool).bools()[0]; });
}

void TF_OperationGetAttrBoolList(TF_Operation* operation, const char* name, unsigned char* values,
                                 int capacity, TF_Status* status) {
  Guard(status,
        [&] { std::ranges::copy(First(List(operation, name, kBool).bools(), capacity), values); });
}

void TF_OperationGetAttrType(TF_Operation* operation, const char* name, TF_DataType* value,
                             TF_Status* status) {
  Guard(status, [&] { *value = static_cast<TF_DataType>(One(operation, name, kType).types()[0]); });
}

void TF_OperationGetAttrTypeList(TF_Operation* operation, const char* name, TF_DataType* values,
                                 int capacity, TF_Status* status) {
  Guard(status, [&] {
    for (const DType dtype : First(List(operation, name, kType).types(), capacity)) {
      *values++ = static_cast<TF_DataType>(dtype);
    }
  });
}

void TF_OperationGetAttrString(TF_Operation* operation, const char* name, void* value,
                               size_t capacity, TF_Status* status) {
  Guard(status, [&] {
    One(operation, name, kString).strings()[0].copy(static_cast<char*>(value), capacity);
  });
}

void TF_OperationGetAttrStringList(TF_Operation* operation, const char* name, void** values,
                                   size_t* lengths, int capacity, void* storage,
                                   size_t storage_size, TF_Status* status) {
  Guard(status, [&] {
    std::span room(static_cast<char*>(storage), storage_size);
    for (const std::string& text : First(List(operation, name, kString).strings(), capacity)) {
      Require(text.size() <= room.size(), "attribute '{}' does not fit in {} bytes", name,
              storage_size);
      *values++ = room.data();
      *lengths++ = text.size();
      room = room.subspan(text.copy(room.data(), text.size()));
    }
  });
}

void TF_OperationGetAttrShape(TF_Operation* operation, const char* name, int64_t* dims,
                              int capacity, TF_Status* status) {
  Guard(status, [&] {
    std::ranges::copy(First<int64_t>(One(operation, name, kShape).shapes()[0].dims(), capacity),
                      dims);
  });
}

void TF_OperationGetAttrShapeList(TF_Operation* operation, const char* name, int64_t** dims,
                                  int* ranks, int capacity, int64_t* storage, int storage_size,
                                  TF_Status* status) {
  Guard(status, [&] {
    std::span room(storage, std::max(storage_size, 0));
    for (const Shape& shape : First(List(operation, name, kShape).shapes(), capacity)) {
      Require(shape.dims().size() <= room.size(), "attribute '{}' has more than {} sizes", name,
              storage_size);
      *dims++ = room.data();
      *ranks++ = shape.rank();
      std::ranges::copy(shape.dims(), room.begin());
      room = room.subspan(shape.dims().size());
    }
  });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* operation, const char* name,
                                         TF_Buffer* proto, TF_Status* status) {
  Guard(status,
        [&] { Fill(proto, SerializeTensorShape(One(operation, name, kShape).shapes()[0])); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* operation, const char* name,
                                             TF_Buffer** protos, int capacity, TF_Status* status) {
  Guard(status, [&] {
    for (const Shape& shape : First(List(operation, name, kShape).shapes(), capacity)) {
      *protos++ = NewBuffer(SerializeTensorShape(shape));
    }
  });
}

void TF_OperationGetAttrTensor(TF_Operation* operation, const char* name, TF_Tensor** value,
                               TF_Status* status) {
  *value = Guard(status, [&] { return new TF_Tensor(One(operation, name, kTensor).tensors()[0]); });
}

void TF_OperationGetAttrTensorList(TF_Operation* operation, const char* name, TF_Tensor** values,
                                   int capacity, TF_Status* status) {
  Guard(status, [&] {
    for (const Tensor& tensor : First(List(operation, name, kTensor).tensors(), capacity)) {
      *values++ = new TF_Tensor(tensor);
    }
  });
}

void TF_OperationGetAttrValueProto(TF_Operation* operation, const char* name, TF_Buffer* proto,
                                   TF_Status* status) {
  Guard(status, [&] { Fill(proto, SerializeAttrValue(Find(operation, name))); });
}

}  // extern "C"
}  // namespace opdock::tf
