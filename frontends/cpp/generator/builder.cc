// Decides which attributes a builder asks for.
#include "generator.h"

namespace opdock::generator {
namespace {

bool IsInferred(const Signature& signature, const std::string& attr) {
  return std::ranges::any_of(signature.inputs, [&](const ArgSpec& arg) {
    return attr == arg.type_attr || attr == arg.type_list_attr || attr == arg.count_attr;
  });
}

// Signatures do not tie an attribute to a handle. By convention the tie goes by these two names.
std::string HeldAttr(const Signature& signature) {
  if (signature.inputs.empty()) return "";
  const ArgSpec& first = signature.inputs[0];
  if (first.dtype != DType::kResource || first.is_list()) return "";
  for (const char* name : {"dtype", "T"}) {
    const AttrSpec* attr = signature.FindAttr(name);
    if (attr != nullptr && attr->kind == AttrKind::kType && !attr->is_list) return name;
  }
  return "";
}

}  // namespace

Builder::Builder(OpInfo info) : op(std::move(info)), held_attr(HeldAttr(op.signature)) {
  for (AttrSpec attr : op.signature.attrs) {
    if (IsInferred(op.signature, attr.name)) continue;
    if (attr.name == held_attr) attr.default_value = DType::kNone;
    (attr.default_value ? optional : required).push_back(attr);
  }
}

}  // namespace opdock::generator
