// The C++ text of the builders.
#include <fmt/format.h>

#include <cmath>

#include "escape.h"
#include "generator.h"

namespace opdock::generator {
namespace {

using Texts = std::vector<std::string>;

constexpr std::string_view kNotice = "// Generated from the signatures of the ops. Do not edit.\n";

std::string Join(const Texts& texts) { return fmt::to_string(fmt::join(texts, ", ")); }

// Types are qualified, since ops such as Shape hide them.
std::string ElementType(AttrKind kind) {
  switch (kind) {
    case AttrKind::kInt: return "int64_t";
    case AttrKind::kFloat: return "float";
    case AttrKind::kBool: return "bool";
    case AttrKind::kString: return "std::string";
    case AttrKind::kType: return "DType";
    case AttrKind::kShape: return "opdock::Shape";
    case AttrKind::kTensor: return "Tensor";
    case AttrKind::kFunction: return "FunctionRef";
  }
  throw std::logic_error("an attribute has no kind");
}

std::string MemberType(const AttrSpec& attr) {
  return attr.is_list ? "std::vector<" + ElementType(attr.kind) + ">" : ElementType(attr.kind);
}

std::string ParameterType(const AttrSpec& attr) {
  using enum AttrKind;
  const bool is_small = !attr.is_list && (attr.kind == kInt || attr.kind == kFloat ||
                                          attr.kind == kBool || attr.kind == kType);
  return is_small ? MemberType(attr) : "const " + MemberType(attr) + "&";
}

std::string Literal(DType dtype) {
  switch (dtype) {
    case DType::kNone: return "DType::kNone";
    case DType::kFloat32: return "DType::kFloat32";
    case DType::kInt32: return "DType::kInt32";
    case DType::kInt64: return "DType::kInt64";
    default: return fmt::format("DType{{{}}} /* {} */", static_cast<int>(dtype), NameOf(dtype));
  }
}

std::string Literal(float number) {
  if (std::isnan(number)) return "NAN";
  if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
  return fmt::format("{:#}F", number);
}

std::string Quote(std::string_view text) { return '"' + Escape(text, "\"") + '"'; }

std::string Literal(const AttrValue& value) {
  if (!value.tensors().empty() || !value.functions().empty()) {
    throw std::runtime_error("a tensor or a function cannot be an attribute's default");
  }
  Texts items;
  for (const int64_t number : value.ints()) items.push_back(fmt::to_string(number));
  for (const float number : value.floats()) items.push_back(Literal(number));
  for (const uint8_t flag : value.bools()) items.emplace_back(flag != 0 ? "true" : "false");
  for (const std::string& text : value.strings()) items.push_back(Quote(text));
  for (const DType dtype : value.types()) items.push_back(Literal(dtype));
  for (const Shape& shape : value.shapes()) {
    items.push_back(shape.has_rank()
                        ? fmt::format("opdock::Shape{{{}}}", fmt::join(shape.dims(), ", "))
                        : "opdock::Shape::Unknown()");
  }
  return value.is_list() ? "{" + Join(items) + "}" : items[0];
}

std::string OutputType(const ArgSpec& output) {
  return output.is_list() ? "std::vector<Output>" : "Output";
}

std::string ResultType(const Signature& signature) {
  if (signature.outputs.empty()) return "Operation";
  if (signature.outputs.size() == 1) return OutputType(signature.outputs[0]);
  return Identifier(signature.name + "Outputs");
}

std::string Prototype(const Builder& builder, std::string_view options_default) {
  const Signature& signature = builder.op.signature;
  Texts parameters = {"const Scope& scope"};
  for (const ArgSpec& input : signature.inputs) {
    parameters.push_back((input.is_list() ? "const InputList& " : "const Input& ") +
                         Identifier(input.name));
  }
  for (const AttrSpec& attr : builder.required) {
    parameters.push_back(ParameterType(attr) + " " + Identifier(attr.name));
  }
  if (!builder.optional.empty()) {
    parameters.push_back(fmt::format("const {}& options{}", Identifier(signature.name + "Options"),
                                     options_default));
  }
  return fmt::format("{} {}({})", ResultType(signature), Identifier(signature.name),
                     Join(parameters));
}

std::string Declaration(const Builder& builder) {
  const Signature& signature = builder.op.signature;
  std::string text = "\n";
  if (!builder.optional.empty()) {
    text += fmt::format("struct {} {{\n", Identifier(signature.name + "Options"));
    for (const AttrSpec& attr : builder.optional) {
      text += fmt::format("  {} {} = {};{}\n", MemberType(attr), Identifier(attr.name),
                          Literal(*attr.default_value),
                          attr.name == builder.held_attr ? "  // that of the variable" : "");
    }
    text += "};\n";
  }
  if (signature.outputs.size() > 1) {
    text += fmt::format("struct {} {{\n", ResultType(signature));
    for (const ArgSpec& output : signature.outputs) {
      text += fmt::format("  {} {};\n", OutputType(output), Identifier(output.name));
    }
    text += "};\n";
  }
  if (!builder.op.summary.empty()) text += "// " + Escape(builder.op.summary) + "\n";
  return text + Prototype(builder, " = {}") + ";\n";
}

std::string BuildCall(const Builder& builder) {
  Texts arguments;
  for (const ArgSpec& input : builder.op.signature.inputs) {
    arguments.push_back(fmt::format("{{{}, {}, {:?}}}", Identifier(input.name),
                                    Literal(input.dtype), input.type_attr));
  }
  Texts attributes;
  for (const AttrSpec& attr : builder.required) {
    attributes.push_back(fmt::format("{{{:?}, {}}}", attr.name, Identifier(attr.name)));
  }
  for (const AttrSpec& attr : builder.optional) {
    attributes.push_back(fmt::format("{{{:?}, options.{}}}", attr.name, Identifier(attr.name)));
  }
  return fmt::format("builders::Build(scope, {:?}, {{{}}}, {{{}}}, {:?})",
                     builder.op.signature.name, Join(arguments), Join(attributes),
                     builder.held_attr);
}

std::string Definition(const Builder& builder) {
  const std::string head = "\n" + Prototype(builder, "") + " {\n";
  Texts results;
  for (const ArgSpec& output : builder.op.signature.outputs) {
    results.push_back(output.is_list() ? fmt::format("results.NextList({:?})",
                                                     output.count_attr + output.type_list_attr)
                                       : "results.Next()");
  }
  if (results.empty()) return head + "  return " + BuildCall(builder) + ";\n}\n";
  return fmt::format("{}  builders::Results results({});\n  return {};\n}}\n", head,
                     BuildCall(builder),
                     results.size() == 1 ? results[0] : "{" + Join(results) + "}");
}

std::string File(std::string_view preamble, const std::vector<Builder>& builders,
                 std::string (*entry)(const Builder&)) {
  std::string text = fmt::format("{}{}\nnamespace opdock::ops {{\n", kNotice, preamble);
  for (const Builder& builder : builders) text += entry(builder);
  return text + "\n}  // namespace opdock::ops\n";
}

}  // namespace

std::string Header(const std::vector<Builder>& builders) {
  return File("#pragma once\n\n#include <opdock/scope.h>\n", builders, Declaration);
}

std::string Source(const std::vector<Builder>& builders) {
  return File("#include <opdock/ops.h>\n\n#include \"build.h\"\n", builders, Definition);
}

}  // namespace opdock::generator
