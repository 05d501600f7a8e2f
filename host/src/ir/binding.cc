// A node's inputs are one flat list, while its signature has arguments, some of them lists. Binding
// first splits the inputs among the arguments, then infers the attributes that the inputs imply and
// fills in defaults, and last checks each input against the type that the attributes give it.

#include "ir/binding.h"

#include <utility>

#include "base/errors.h"
#include "base/limits.h"

namespace opdock::internal {
namespace {

const std::string& LengthAttr(const ArgSpec& arg) {
  return arg.count_attr.empty() ? arg.type_list_attr : arg.count_attr;
}

std::string ArgumentNames(const Signature& signature) {
  std::vector<std::string> names;
  names.reserve(signature.inputs.size());
  for (const ArgSpec& arg : signature.inputs) {
    names.push_back(arg.is_list() ? arg.name + "..." : arg.name);
  }
  return "(" + Join(names) + ")";
}

// A GraphDef's empty list has no kind.
AttrValue EmptyList(AttrKind kind) {
  const od_attr empty{"", static_cast<od_attr_kind>(kind), 1, 0, nullptr};
  return AttrFromAbi(empty);
}

const char* ListOfIf(bool is_list) { return is_list ? "a list of " : ""; }

void CheckAttr(const AttrSpec& spec, AttrValue& value) {
  if (spec.is_list && value.is_list() && value.size() == 0) value = EmptyList(spec.kind);
  Require(value.kind() == spec.kind && value.is_list() == spec.is_list,
          "attribute '{}' must be {}{}, but is {}{}", spec.name, ListOfIf(spec.is_list),
          NameOf(spec.kind), ListOfIf(value.is_list()), NameOf(value.kind()));
  if (spec.minimum && spec.is_list) {
    Require(std::cmp_greater_equal(value.size(), *spec.minimum),
            "attribute '{}' needs at least {} values, but has {}", spec.name, *spec.minimum,
            value.size());
  } else if (spec.minimum && spec.kind == AttrKind::kInt) {
    Require(value.ints()[0] >= *spec.minimum, "attribute '{}' must be at least {}, but is {}",
            spec.name, *spec.minimum, value.ints()[0]);
  }
  for (const DType dtype : value.types()) {
    Require(SizeOf(dtype) != 0, "attribute '{}' holds dtype {}, which opdock does not support",
            spec.name, static_cast<int>(dtype));
    if (!spec.allowed_types.empty() && std::ranges::count(spec.allowed_types, dtype) == 0) {
      Fail(Code::kInvalidArgument, "type '{}' is {}, but must be one of {}", spec.name,
           NameOf(dtype), AttrValue(spec.allowed_types).ToString());
    }
  }
  for (const std::string& text : value.strings()) {
    if (!spec.allowed_strings.empty() && std::ranges::count(spec.allowed_strings, text) == 0) {
      Fail(Code::kInvalidArgument, "attribute '{}' is '{}', but must be one of {}", spec.name, text,
           AttrValue(spec.allowed_strings).ToString());
    }
  }
  for (const Shape& shape : value.shapes()) {
    Require(shape.rank() <= Tensor::kMaxRank &&
                std::ranges::all_of(shape.dims(), [](int64_t size) { return size >= -1; }),
            "attribute '{}' is no valid shape", spec.name);
  }
  for (const Tensor& tensor : value.tensors()) {
    Require(static_cast<bool>(tensor), "attribute '{}' is a tensor that holds nothing", spec.name);
  }
}

std::vector<int> GivenSizes(const Signature& signature, std::vector<int> sizes) {
  if (sizes.size() != signature.inputs.size()) {
    Fail(Code::kInvalidArgument, "it takes {} inputs {}, but got {}", signature.inputs.size(),
         ArgumentNames(signature), sizes.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const ArgSpec& arg = signature.inputs[i];
    Require(arg.is_list() == (sizes[i] >= 0), "input '{}' must be {}", arg.name,
            arg.is_list() ? "a list" : "a single tensor, not a list");
    if (!arg.is_list()) sizes[i] = 1;
  }
  return sizes;
}

// Lists of an unknown length share the inputs that are left over, if one attribute rules them all.
std::vector<int> FlatSizes(const Signature& signature, const Attrs& attrs, int input_count) {
  std::vector<int> sizes;
  std::string_view open_attr;
  int64_t left = input_count;
  for (const ArgSpec& arg : signature.inputs) {
    if (arg.is_list() && !attrs.contains(LengthAttr(arg))) {
      Require(open_attr.empty() || open_attr == LengthAttr(arg),
              "its inputs form several lists; set attribute '{}' or '{}'", open_attr,
              LengthAttr(arg));
      open_attr = LengthAttr(arg);
      sizes.push_back(-1);
    } else {
      sizes.push_back(ArgumentSize(arg, attrs));
      left -= sizes.back();
    }
  }
  const int64_t open_lists = std::ranges::count(sizes, -1);
  const bool fits = left == 0 || (left > 0 && open_lists > 0 && left % open_lists == 0);
  if (!fits) {
    Fail(Code::kInvalidArgument, "{} inputs do not fit its arguments {}", input_count,
         ArgumentNames(signature));
  }
  if (open_lists > 0) std::ranges::replace(sizes, -1, static_cast<int>(left / open_lists));
  return sizes;
}

void InferAttrs(const ArgSpec& arg, std::span<const ValueInfo* const> inputs, Attrs& attrs) {
  if (!arg.count_attr.empty()) attrs.emplace(arg.count_attr, std::ssize(inputs));
  if (!arg.type_attr.empty() && !inputs.empty()) attrs.emplace(arg.type_attr, inputs[0]->dtype);
  if (!arg.type_list_attr.empty()) {
    std::vector<DType> types;
    types.reserve(inputs.size());
    for (const ValueInfo* input : inputs) types.push_back(input->dtype);
    attrs.emplace(arg.type_list_attr, types);
  }
}

void AppendTypes(const ArgSpec& arg, const Attrs& attrs, std::vector<ValueInfo>& infos) {
  const int size = ArgumentSize(arg, attrs);
  for (int i = 0; i < size; ++i) {
    DType dtype = arg.dtype;
    if (!arg.type_attr.empty()) dtype = attrs.at(arg.type_attr).types()[0];
    if (!arg.type_list_attr.empty()) dtype = attrs.at(arg.type_list_attr).types()[i];
    infos.push_back({.dtype = dtype, .is_ref = arg.is_ref});
  }
}

void CheckInput(const ArgSpec& arg, const ValueInfo& given, DType wanted) {
  if (given.dtype == DType::kNone) return;
  if (given.dtype != wanted) {
    std::string cure;
    if (!arg.type_attr.empty()) cure = fmt::format(", the type '{}'; add a Cast", arg.type_attr);
    Fail(Code::kInvalidArgument, "input '{}' is {}, but must be {}{}", arg.name,
         NameOf(given.dtype), NameOf(wanted), cure);
  }
  Require(given.is_ref || !arg.is_ref, "input '{}' must be a reference, such as a VariableV2",
          arg.name);
}

}  // namespace

int ArgumentSize(const ArgSpec& arg, const Attrs& attrs) {
  if (!arg.is_list()) return 1;
  const AttrValue& length = attrs.at(LengthAttr(arg));
  if (arg.count_attr.empty()) return static_cast<int>(length.size());
  const std::span<const int64_t> count = length.ints();
  Require(count.size() == 1 && count[0] >= 0 && count[0] <= kLongestList,
          "attribute '{}' must be an int from 0 to {}", arg.count_attr, kLongestList);
  return static_cast<int>(count[0]);
}

Binding Bind(const Signature& signature, std::span<const ValueInfo* const> inputs, Attrs& attrs,
             const BindOptions& options) {
  const auto complete_attrs = [&] {
    for (const AttrSpec& spec : signature.attrs) {
      if (spec.default_value) attrs.emplace(spec.name, *spec.default_value);
      const auto found = attrs.find(spec.name);
      Require(found != attrs.end(), "attribute '{}' is missing", spec.name);
      CheckAttr(spec, found->second);
    }
  };
  if (!options.infers) complete_attrs();
  const std::vector<int> sizes = options.argument_sizes != nullptr
                                     ? GivenSizes(signature, *options.argument_sizes)
                                     : FlatSizes(signature, attrs, static_cast<int>(inputs.size()));
  if (options.infers) {
    for (size_t i = 0, first = 0; i < sizes.size(); first += sizes[i++]) {
      InferAttrs(signature.inputs[i], inputs.subspan(first, sizes[i]), attrs);
    }
    complete_attrs();
  }

  Binding binding;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const ArgSpec& arg = signature.inputs[i];
    Require(ArgumentSize(arg, attrs) == sizes[i],
            "input '{}' has {} tensors, but attribute '{}' calls for {}", arg.name, sizes[i],
            LengthAttr(arg), ArgumentSize(arg, attrs));
    const size_t first = binding.inputs.size();
    AppendTypes(arg, attrs, binding.inputs);
    for (size_t j = first; j < binding.inputs.size(); ++j) {
      CheckInput(arg, *inputs[j], binding.inputs[j].dtype);
    }
  }
  for (const ArgSpec& arg : signature.outputs) AppendTypes(arg, attrs, binding.outputs);
  return binding;
}

}  // namespace opdock::internal
