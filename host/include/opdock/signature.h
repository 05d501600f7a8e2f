// What an op takes and gives, parsed from the text that its plugin registered.
#pragma once

#include <opdock/attr.h>

#include <optional>

namespace opdock {

// Exactly one of `dtype`, `type_attr` and `type_list_attr` is set.
struct ArgSpec {
  std::string name;
  DType dtype = DType::kNone;
  std::string type_attr;
  std::string type_list_attr;
  std::string count_attr;  // for a list of one type, the attribute that holds its length
  bool is_ref = false;

  bool is_list() const { return !count_attr.empty() || !type_list_attr.empty(); }
};

struct AttrSpec {
  std::string name;
  AttrKind kind = AttrKind::kInt;
  bool is_list = false;
  std::optional<AttrValue> default_value;
  std::optional<int64_t> minimum;    // of an int, or of a list's length
  std::vector<DType> allowed_types;  // empty allows all
  std::vector<std::string> allowed_strings;
};

struct Signature {
  // See od_op in <opdock/plugin.h> for the form.
  static Signature Parse(std::string_view text);

  const AttrSpec* FindAttr(std::string_view attr_name) const;
  std::string ToString() const;

  std::string name;
  std::vector<ArgSpec> inputs;
  std::vector<ArgSpec> outputs;
  std::vector<AttrSpec> attrs;
};

}  // namespace opdock
