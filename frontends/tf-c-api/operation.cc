// Describing and adding one operation.

#include "handles.h"

using opdock::DType;
using opdock::Shape;
using opdock::tf::Guard;
using opdock::tf::Unwrap;

struct TF_OperationDescription {
  // Errors are held back until TF_FinishOperation.
  template <class Change>
  void Apply(const Change& change) {
    if (status.code == opdock::Code::kOk) Guard(&status, [&] { change(*builder); });
  }
  template <class Make>
  void Set(const char* name, const Make& make) {
    Apply([&](opdock::OperationBuilder& operation) { operation.Attr(name, make()); });
  }

  std::optional<opdock::OperationBuilder> builder;
  TF_Status status;
};

namespace {

template <class Value, class Convert>
std::vector<Value> ListOf(int count, const Convert& convert) {
  std::vector<Value> values(std::max(count, 0));
  for (int i = 0; i < count; ++i) values[i] = convert(i);
  return values;
}

Shape ShapeOf(const int64_t* dims, int rank) {
  return rank < 0 ? Shape::Unknown() : Shape(std::span(dims, rank));
}

std::string TextOf(const void* data, size_t length) {
  return {static_cast<const char*>(data), length};
}

}  // namespace

extern "C" {

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op, const char* name) {
  auto* node = new TF_OperationDescription;
  Guard(&node->status, [&] {
    if (*name == '\0') throw opdock::Error(opdock::Code::kInvalidArgument, "a node needs a name");
    node->builder = graph->Get().NewOperation(op, name);
  });
  return node;
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* node, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(node);
  *status = node->status;
  if (status->code != opdock::Code::kOk) return nullptr;
  return Guard(status, [&] { return opdock::tf::Wrap(node->builder->Finish()); });
}

void TF_SetDevice(TF_OperationDescription* node, const char* device) {
  node->Apply([&](auto& builder) { builder.Device(device); });
}

void TF_AddInput(TF_OperationDescription* node, TF_Output input) {
  node->Apply([&](auto& builder) { builder.Input(Unwrap(input)); });
}

void TF_AddInputList(TF_OperationDescription* node, const TF_Output* inputs, int count) {
  node->Apply([&](auto& builder) { builder.InputList(Unwrap(inputs, count)); });
}

void TF_AddControlInput(TF_OperationDescription* node, TF_Operation* input) {
  node->Apply([&](auto& builder) { builder.ControlInput(Unwrap(input)); });
}

void TF_SetAttrInt(TF_OperationDescription* node, const char* name, int64_t value) {
  node->Set(name, [&] { return value; });
}

void TF_SetAttrIntList(TF_OperationDescription* node, const char* name, const int64_t* values,
                       int count) {
  node->Set(name, [&] { return ListOf<int64_t>(count, [&](int i) { return values[i]; }); });
}

void TF_SetAttrFloat(TF_OperationDescription* node, const char* name, float value) {
  node->Set(name, [&] { return value; });
}

void TF_SetAttrFloatList(TF_OperationDescription* node, const char* name, const float* values,
                         int count) {
  node->Set(name, [&] { return ListOf<float>(count, [&](int i) { return values[i]; }); });
}

void TF_SetAttrBool(TF_OperationDescription* node, const char* name, unsigned char value) {
  node->Set(name, [&] { return value != 0; });
}

void TF_SetAttrBoolList(TF_OperationDescription* node, const char* name,
                        const unsigned char* values, int count) {
  node->Set(name, [&] { return ListOf<bool>(count, [&](int i) { return values[i] != 0; }); });
}

void TF_SetAttrString(TF_OperationDescription* node, const char* name, const void* value,
                      size_t length) {
  node->Set(name, [&] { return TextOf(value, length); });
}

void TF_SetAttrStringList(TF_OperationDescription* node, const char* name,
                          const void* const* values, const size_t* lengths, int count) {
  node->Set(name, [&] {
    return ListOf<std::string>(count, [&](int i) { return TextOf(values[i], lengths[i]); });
  });
}

void TF_SetAttrType(TF_OperationDescription* node, const char* name, int value) {
  node->Set(name, [&] { return DType{value}; });
}

void TF_SetAttrTypeList(TF_OperationDescription* node, const char* name, const int* values,
                        int count) {
  node->Set(name, [&] { return ListOf<DType>(count, [&](int i) { return DType{values[i]}; }); });
}

void TF_SetAttrShape(TF_OperationDescription* node, const char* name, const int64_t* dims,
                     int rank) {
  node->Set(name, [&] { return ShapeOf(dims, rank); });
}

void TF_SetAttrShapeList(TF_OperationDescription* node, const char* name,
                         const int64_t* const* dims, const int* ranks, int count) {
  node->Set(name, [&] {
    return ListOf<Shape>(count, [&](int i) { return ShapeOf(dims[i], ranks[i]); });
  });
}

void TF_SetAttrTensor(TF_OperationDescription* node, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  Guard(status, [&] {
    if (value == nullptr) throw opdock::Error(opdock::Code::kInvalidArgument, "the tensor is null");
    opdock::Tensor copy = value->Current();
    // The program may go on writing to its tensor. Asking to write to a shared one copies it.
    if (copy.dtype() != DType::kString) copy.mutable_bytes();
    node->Set(name, [&] { return copy; });
  });
}

void TF_SetAttrFuncName(TF_OperationDescription* node, const char* name, const char* value,
                        size_t length) {
  node->Set(name, [&] { return opdock::FunctionRef{TextOf(value, length), {}}; });
}

}  // extern "C"
