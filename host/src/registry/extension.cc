#include "registry/extension.h"

namespace opdock::internal {
namespace {

template <class T>
bool Allows(const std::vector<T>& allowed, std::span<const T> values) {
  const auto is_allowed = [&](const T& value) { return std::ranges::count(allowed, value) > 0; };
  return allowed.empty() || std::ranges::all_of(values, is_allowed);
}

// An empty list allows all.
template <class T>
bool AllowsAsMuch(const std::vector<T>& newer, const std::vector<T>& older) {
  return older.empty() ? newer.empty() : Allows<T>(newer, older);
}

// Text tells all values apart but tensors.
bool AreEqual(const AttrValue& a, const AttrValue& b) {
  return a.ToString() == b.ToString() && std::ranges::equal(a.floats(), b.floats()) &&
         a.tensors().empty();
}

bool Extends(const AttrSpec& newer, const AttrSpec& older) {
  const bool keeps_default =
      !older.default_value ||
      (newer.default_value && AreEqual(*newer.default_value, *older.default_value));
  return newer.kind == older.kind && newer.is_list == older.is_list && keeps_default &&
         newer.minimum == older.minimum && AllowsAsMuch(newer.allowed_types, older.allowed_types) &&
         AllowsAsMuch(newer.allowed_strings, older.allowed_strings);
}

std::string ArgumentsOf(const Signature& signature) {
  return Signature{signature.name, signature.inputs, signature.outputs}.ToString();
}

}  // namespace

bool Extends(const Signature& newer, const Signature& older) {
  if (newer.ToString() == older.ToString()) return true;
  const auto is_kept = [&](const AttrSpec& attr) {
    const AttrSpec* kept = newer.FindAttr(attr.name);
    return kept != nullptr && Extends(*kept, attr);
  };
  const auto is_old_or_optional = [&](const AttrSpec& attr) {
    return attr.default_value || older.FindAttr(attr.name) != nullptr;
  };
  return ArgumentsOf(newer) == ArgumentsOf(older) && std::ranges::all_of(older.attrs, is_kept) &&
         std::ranges::all_of(newer.attrs, is_old_or_optional);
}

const AttrSpec* FindNewAttr(const Signature& newer, const Signature& older, const Attrs& attrs) {
  for (const AttrSpec& attr : newer.attrs) {
    const auto found = attrs.find(attr.name);
    if (found == attrs.end()) continue;
    const AttrValue& value = found->second;
    if (const AttrSpec* known = older.FindAttr(attr.name)) {
      if (!Allows(known->allowed_types, value.types())) return &attr;
      if (!Allows(known->allowed_strings, value.strings())) return &attr;
    } else if (!attr.default_value || !AreEqual(value, *attr.default_value)) {
      return &attr;
    }
  }
  return nullptr;
}

}  // namespace opdock::internal
