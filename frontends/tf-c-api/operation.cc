// Reading an operation: its name, its arguments and its edges.

#include "attr_values.h"

namespace opdock::tf {
namespace {

TF_DataType TypeOf(DType dtype, bool is_ref) {
  return static_cast<TF_DataType>(static_cast<unsigned>(dtype) + (is_ref ? kRefTypeOffset : 0));
}

int SizeOf(const ArgSpec& arg, Operation node) {
  if (!arg.count_attr.empty()) return static_cast<int>(node.attrs().at(arg.count_attr).ints()[0]);
  return arg.is_list() ? static_cast<int>(node.attrs().at(arg.type_list_attr).size()) : 1;
}

int ListLength(TF_Operation* operation, std::vector<ArgSpec> Signature::* side, const char* name,
               TF_Status* status) {
  return GuardSize(status, [&] {
    const Operation node = Unwrap(operation);
    const std::vector<ArgSpec>& args = node.signature().*side;
    const auto arg = std::ranges::find(args, name, &ArgSpec::name);
    Require(arg != args.end(), "op {} has no such argument '{}'", node.op(), name);
    return SizeOf(*arg, node);
  });
}

bool TakesRef(Operation node, int index) {
  for (const ArgSpec& arg : node.signature().inputs) {
    index -= SizeOf(arg, node);
    if (index < 0) return arg.is_ref;
  }
  return false;
}

const std::string& AttrName(TF_Operation* operation, int index) {
  const Attrs& attrs = Unwrap(operation).attrs();
  if (index < 0 || index >= std::ssize(attrs))
    Fail(Code::kOutOfRange, "node '{}' has no attribute {}", Unwrap(operation).name(), index);
  return std::next(attrs.begin(), index)->first;
}

// Index -1 gives those of the control edges.
std::vector<Consumer> ConsumersOf(TF_Operation* operation, int index) {
  std::vector<Consumer> consumers = OrZero([&] { return Unwrap(operation).consumers(); });
  std::erase_if(consumers, [&](const Consumer& consumer) { return consumer.output != index; });
  return consumers;
}

}  // namespace

extern "C" {

const char* TF_OperationName(TF_Operation* operation) {
  return OrZero([&] { return Unwrap(operation).name().c_str(); });
}

const char* TF_OperationOpType(TF_Operation* operation) {
  return OrZero([&] { return Unwrap(operation).op().c_str(); });
}

const char* TF_OperationDevice(TF_Operation* operation) {
  return OrZero([&] { return Unwrap(operation).device().c_str(); });
}

void TF_OperationToNodeDef(TF_Operation* operation, TF_Buffer* node_def, TF_Status* status) {
  Guard(status, [&] { Fill(node_def, SerializeNodeDef(Unwrap(operation))); });
}

int TF_OperationNumInputs(TF_Operation* operation) {
  return OrZero([&] { return Unwrap(operation).input_count(); });
}

int TF_OperationNumOutputs(TF_Operation* operation) {
  return OrZero([&] { return Unwrap(operation).output_count(); });
}

TF_Output TF_OperationInput(TF_Input input) {
  return Wrap(OrZero([&] { return Unwrap(input.oper).input(input.index); }));
}

void TF_OperationAllInputs(TF_Operation* operation, TF_Output* inputs, int capacity) {
  OrZero([&] { WrapInto(Unwrap(operation).inputs(), inputs, capacity); });
}

int TF_OperationGetNumAttrs(TF_Operation* operation) {
  return OrZero([&] { return static_cast<int>(Unwrap(operation).attrs().size()); });
}

int TF_OperationGetAttrNameLength(TF_Operation* operation, int index) {
  TF_Status ignored;
  return GuardSize(&ignored, [&] { return static_cast<int>(AttrName(operation, index).size()); });
}

void TF_OperationGetAttrName(TF_Operation* operation, int index, char* name, TF_Status* status) {
  Guard(status, [&] { std::ranges::copy(AttrName(operation, index), name); });
}

TF_DataType TF_OperationInputType(TF_Input input) {
  return OrZero([&] {
    const Operation node = Unwrap(input.oper);
    return TypeOf(node.input(input.index).dtype(), TakesRef(node, input.index));
  });
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return OrZero([&] { return TypeOf(Unwrap(output).dtype(), Unwrap(output).is_ref()); });
}

int TF_OperationInputListLength(TF_Operation* operation, const char* argument, TF_Status* status) {
  return ListLength(operation, &Signature::inputs, argument, status);
}

int TF_OperationOutputListLength(TF_Operation* operation, const char* argument, TF_Status* status) {
  return ListLength(operation, &Signature::outputs, argument, status);
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return TF_OperationOutputConsumers(output, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity) {
  int count = 0;
  for (const Consumer& consumer : ConsumersOf(output.oper, output.index)) {
    if (count < capacity) consumers[count] = {Wrap(consumer.operation), consumer.input};
    ++count;
  }
  return count;
}

int TF_OperationNumControlInputs(TF_Operation* operation) {
  return TF_OperationGetControlInputs(operation, nullptr, 0);
}

int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int capacity) {
  return OrZero([&] { return WrapInto(Unwrap(operation).control_inputs(), inputs, capacity); });
}

int TF_OperationNumControlOutputs(TF_Operation* operation) {
  return TF_OperationGetControlOutputs(operation, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* operation, TF_Operation** outputs, int capacity) {
  int count = 0;
  for (const Consumer& consumer : ConsumersOf(operation, -1)) {
    if (count < capacity) outputs[count] = Wrap(consumer.operation);
    ++count;
  }
  return count;
}

}  // extern "C"
}  // namespace opdock::tf
