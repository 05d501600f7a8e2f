// TFE_Op.

#include "attr_values.h"
#include "eager.h"

namespace opdock::tf {
namespace {

void AddInputs(TFE_Op& op, std::span<TFE_TensorHandle* const> inputs, int list_size) {
  Require(std::ranges::count(inputs, nullptr) == 0, "an input of op {} is null", op.signature.name);
  for (const TFE_TensorHandle* input : inputs) op.inputs.push_back({{}, input->tensor->Current()});
  op.list_sizes.push_back(list_size);
}

template <class Measure>
int LengthOf(TFE_Op* op, const char* argument, const Measure& measure, TF_Status* status) {
  return GuardSize(status, [&] {
    const auto [node, keeper] = op->context->NodeFor(*op);
    return measure(Wrap(node), argument, status);
  });
}

TF_AttrType AttrTypeOf(const Signature& signature, const char* name, unsigned char* is_list) {
  const auto attr = std::ranges::find(signature.attrs, name, &AttrSpec::name);
  Require(attr != signature.attrs.end(), "op {} has no attribute '{}'", signature.name, name);
  *is_list = attr->is_list ? 1 : 0;
  return TypeOf(attr->kind);
}

FunctionRef FunctionOf(const TFE_Op* op) { return {op->signature.name, op->attrs}; }

}  // namespace

extern "C" {

TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status) {
  return Guard(status, [&] { return new TFE_Op{context, context->SignatureOf(name)}; });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return op->signature.name.c_str(); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return op->context; });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status) {
  Guard(status, [&] { op->device = device != nullptr ? device : ""; });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return op->device.c_str(); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Guard(status, [&] { AddInputs(*op, {&input, 1}, -1); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  Guard(status, [&] {
    Require(count >= 0, "a list cannot have {} inputs", count);
    AddInputs(*op, std::span(inputs, count), count);
  });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return static_cast<int>(op->inputs.size()); });
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return Guard(status, [&] {
    Require(index >= 0 && index < std::ssize(op->inputs), "op {} has no input {}",
            op->signature.name, index);
    TFE_TensorHandle& handle = op->lent_inputs[index];
    if (!handle.tensor) handle.tensor = std::make_shared<TF_Tensor>(op->inputs[index].value);
    return &handle;
  });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* argument, TF_Status* status) {
  return LengthOf(op, argument, TF_OperationInputListLength, status);
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* argument, TF_Status* status) {
  return LengthOf(op, argument, TF_OperationOutputListLength, status);
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list,
                              TF_Status* status) {
  return Guard(status, [&] { return AttrTypeOf(op->signature, name, is_list); });
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* op, const char* name,
                                  unsigned char* is_list, TF_Status* status) {
  return Guard(status, [&] { return AttrTypeOf(context->SignatureOf(op), name, is_list); });
}

void TFE_OpSetAttrFunction(TFE_Op* op, const char* name, const TFE_Op* value) {
  op->Set(name, FunctionOf(value));
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* name, const TFE_Op** values, int count) {
  op->Set(name, ListOf(count, [&](int i) { return FunctionOf(values[i]); }));
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) { op->Set(name, value); }

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  op->Set(name, CastList<int64_t>(values, count));
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) { op->Set(name, value); }

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  op->Set(name, CastList<float>(values, count));
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  op->Set(name, value != 0);
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  op->Set(name, CastList<bool>(values, count));
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length) {
  op->Set(name, TextOf(value, length));
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                             const size_t* lengths, int count) {
  op->Set(name, TextsOf(values, lengths, count));
}

void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  op->Set(name, ElementTypeOf(value));
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count) {
  op->Set(name, ElementTypesOf(values, count));
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* value, size_t length) {
  op->Set(name, FunctionRef{TextOf(value, length), {}});
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int rank,
                        TF_Status* status) {
  Guard(status, [&] { op->Set(name, ShapeOf(dims, rank)); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* ranks,
                            int count, TF_Status* status) {
  Guard(status, [&] { op->Set(name, ShapesOf(dims, ranks, count)); });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status) {
  Guard(status, [&] { op->Set(name, SnapshotOf(value)); });
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status) {
  *count = Guard(status, [&] {
    std::vector<Tensor> values = op->context->Execute(*op, *count);
    op->inputs.clear();
    op->list_sizes.clear();
    op->lent_inputs.clear();
    for (Tensor& value : values) {
      *results++ = new TFE_TensorHandle{std::make_shared<TF_Tensor>(std::move(value))};
    }
    return static_cast<int>(values.size());
  });
}

}  // extern "C"
}  // namespace opdock::tf
