#include "build.h"

#include <fmt/core.h>

namespace opdock::builders {
namespace {

// The dtype of the inputs that `type_attr` ties together.
DType TiedDType(std::initializer_list<Argument> arguments, std::string_view type_attr) {
  std::vector<Input> tied;
  for (const Argument& argument : arguments) {
    if (argument.type_attr != type_attr) continue;
    tied.insert(tied.end(), argument.inputs.begin(), argument.inputs.end());
  }
  return CommonDType(tied);
}

bool IsUnset(const AttrValue& value) {
  return value.kind() == AttrKind::kType && !value.is_list() && value.types()[0] == DType::kNone;
}

}  // namespace

Operation Build(const Scope& scope, const char* op, std::initializer_list<Argument> arguments,
                std::initializer_list<Attribute> attributes, std::string_view held_attr) {
  const Scope constants = scope.Named("");
  OperationBuilder builder = scope.NewOperation(op);
  DType held = DType::kNone;
  for (const Argument& argument : arguments) {
    std::vector<Output> values;
    try {
      DType dtype = argument.dtype;
      if (!argument.type_attr.empty()) {
        const bool is_held = argument.type_attr == held_attr && held != DType::kNone;
        dtype = is_held ? held : TiedDType(arguments, argument.type_attr);
      }
      for (const Input& input : argument.inputs) values.push_back(constants.Value(input, dtype));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("input {} of {}: {}", &argument - arguments.begin(), op,
                                            error.what()));
    }
    if (argument.is_list) {
      builder.InputList(values);
    } else {
      builder.Input(values[0]);
    }
    if (!held_attr.empty() && &argument == arguments.begin()) held = values[0].held_dtype();
  }
  if (held != DType::kNone) builder.Attr(std::string(held_attr), held);
  for (const Attribute& attribute : attributes) {
    if (!IsUnset(attribute.value)) builder.Attr(attribute.name, attribute.value);
  }
  return builder.Finish();
}

std::vector<Output> Results::NextList(const char* length_attr) {
  const AttrValue& length = operation_.attrs().at(length_attr);
  std::vector<Output> list(length.is_list() ? length.size() : length.ints()[0]);
  std::ranges::generate(list, [this] { return Next(); });
  return list;
}

}  // namespace opdock::builders
