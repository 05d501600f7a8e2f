// Describing and adding one operation.

#include "attr_values.h"

struct TF_OperationDescription {
  void Set(const char* name, opdock::AttrValue value) {
    if (builder) builder->Attr(name, std::move(value));
  }

  std::optional<opdock::OperationBuilder> builder;
  TF_Status failure;  // why there is no builder
  std::vector<std::string> colocations;
  bool has_device = false;
};

namespace opdock::tf {
extern "C" {

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op, const char* name) {
  auto* node = new TF_OperationDescription;
  Guard(&node->failure, [&] {
    Require(*name != '\0', "a node needs a name");
    node->builder = graph->Get().NewOperation(op, name);
  });
  return node;
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* node, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(node);
  *status = node->failure;
  return node->builder ? Guard(status, [&] { return Wrap(node->builder->Finish()); }) : nullptr;
}

void TF_SetDevice(TF_OperationDescription* node, const char* device) {
  if (node->builder) node->builder->Device(device);
  node->has_device = *device != '\0';
}

void TF_ColocateWith(TF_OperationDescription* node, TF_Operation* other) {
  node->colocations.push_back(fmt::format("loc:@{}", Unwrap(other).name()));
  node->Set("_class", node->colocations);
  if (!node->has_device) TF_SetDevice(node, TF_OperationDevice(other));
}

// The graph takes its own lock in each call.
TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op, const char* name) {
  return TF_NewOperation(graph, op, name);
}

TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* node, TF_Status* status) {
  return TF_FinishOperation(node, status);
}

void TF_SetAttrPlaceholder(TF_OperationDescription* node, const char* name, const char* /*value*/) {
  node->builder.reset();
  node->failure = {Code::kUnimplemented,
                   fmt::format("attribute '{}' is a placeholder, but opdock checks each node as it "
                               "is added. Give it a value, or import the function's FunctionDef",
                               name)};
}

void TF_AddInput(TF_OperationDescription* node, TF_Output input) {
  if (node->builder) node->builder->Input(Unwrap(input));
}

void TF_AddInputList(TF_OperationDescription* node, const TF_Output* inputs, int count) {
  if (node->builder) node->builder->InputList(Unwrap(inputs, count));
}

void TF_AddControlInput(TF_OperationDescription* node, TF_Operation* input) {
  if (node->builder) node->builder->ControlInput(Unwrap(input));
}

void TF_SetAttrInt(TF_OperationDescription* node, const char* name, int64_t value) {
  node->Set(name, value);
}

void TF_SetAttrIntList(TF_OperationDescription* node, const char* name, const int64_t* values,
                       int count) {
  node->Set(name, CastList<int64_t>(values, count));
}

void TF_SetAttrFloat(TF_OperationDescription* node, const char* name, float value) {
  node->Set(name, value);
}

void TF_SetAttrFloatList(TF_OperationDescription* node, const char* name, const float* values,
                         int count) {
  node->Set(name, CastList<float>(values, count));
}

void TF_SetAttrBool(TF_OperationDescription* node, const char* name, unsigned char value) {
  node->Set(name, value != 0);
}

void TF_SetAttrBoolList(TF_OperationDescription* node, const char* name,
                        const unsigned char* values, int count) {
  node->Set(name, CastList<bool>(values, count));
}

void TF_SetAttrString(TF_OperationDescription* node, const char* name, const void* value,
                      size_t length) {
  node->Set(name, TextOf(value, length));
}

void TF_SetAttrStringList(TF_OperationDescription* node, const char* name,
                          const void* const* values, const size_t* lengths, int count) {
  node->Set(name, TextsOf(values, lengths, count));
}

void TF_SetAttrType(TF_OperationDescription* node, const char* name, TF_DataType value) {
  node->Set(name, ElementTypeOf(value));
}

void TF_SetAttrTypeList(TF_OperationDescription* node, const char* name, const TF_DataType* values,
                        int count) {
  node->Set(name, ElementTypesOf(values, count));
}

void TF_SetAttrFuncName(TF_OperationDescription* node, const char* name, const char* value,
                        size_t length) {
  node->Set(name, FunctionRef{TextOf(value, length), {}});
}

void TF_SetAttrShape(TF_OperationDescription* node, const char* name, const int64_t* dims,
                     int rank) {
  node->Set(name, ShapeOf(dims, rank));
}

void TF_SetAttrShapeList(TF_OperationDescription* node, const char* name,
                         const int64_t* const* dims, const int* ranks, int count) {
  node->Set(name, ShapesOf(dims, ranks, count));
}

void TF_SetAttrTensor(TF_OperationDescription* node, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  Guard(status, [&] { node->Set(name, SnapshotOf(value)); });
}

void TF_SetAttrTensorList(TF_OperationDescription* node, const char* name, TF_Tensor* const* values,
                          int count, TF_Status* status) {
  Guard(status,
        [&] { node->Set(name, ListOf(count, [&](int i) { return SnapshotOf(values[i]); })); });
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* node, const char* name, const void* proto,
                                size_t length, TF_Status* status) {
  Guard(status, [&] { node->Set(name, ParseTensorShape(BytesOf(proto, length))); });
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* node, const char* name,
                                    const void* const* protos, const size_t* lengths, int count,
                                    TF_Status* status) {
  Guard(status, [&] {
    node->Set(name, ListOf(count, [&](int i) {
                return ParseTensorShape(BytesOf(protos[i], lengths[i]));
              }));
  });
}

void TF_SetAttrValueProto(TF_OperationDescription* node, const char* name, const void* proto,
                          size_t length, TF_Status* status) {
  Guard(status, [&] { node->Set(name, ParseAttrValue(BytesOf(proto, length))); });
}

}  // extern "C"
}  // namespace opdock::tf
