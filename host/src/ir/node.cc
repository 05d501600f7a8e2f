#include "ir/node.h"

#include "base/errors.h"
#include "memory/tensor_access.h"

namespace opdock::internal {
namespace {

od_shape ToAbi(const Shape& shape) { return {shape.dims().data(), shape.rank()}; }

od_info ToAbi(const ValueInfo& info) {
  od_info raw{.struct_size = sizeof(od_info),
              .dtype = static_cast<od_dtype>(info.dtype),
              .is_ref = int32_t{info.is_ref},
              .shape = ToAbi(info.shape),
              .value_count = OD_UNKNOWN_SIZE,
              .held_dtype = static_cast<od_dtype>(info.held_dtype),
              .held_shape = ToAbi(info.held_shape)};
  if (info.constant) raw.constant = TensorAccess::Raw(info.constant);
  if (info.values) {
    raw.values = info.values->data();
    raw.value_count = static_cast<int32_t>(info.values->size());
  }
  return raw;
}

void ForgetValue(od_info& info) {
  info.constant = nullptr;
  info.values = nullptr;
  info.value_count = OD_UNKNOWN_SIZE;
}

template <class Raw, class Convert>
AttrValue Copy(const od_attr& attr, const Convert& convert) {
  const std::span raws(static_cast<const Raw*>(attr.values), attr.count);
  if (attr.is_list == 0) return convert(raws[0]);
  std::vector<decltype(convert(raws[0]))> values;
  values.reserve(raws.size());
  for (const Raw& raw : raws) values.push_back(convert(raw));
  return values;
}

}  // namespace

std::string Edge::name() const { return fmt::format("{}:{}", node->name, index); }

const FunctionRef& Node::FunctionAttr(std::string_view attr) const {
  const auto found = attrs.find(attr);
  Require(found != attrs.end() && found->second.functions().size() == 1,
          "attribute '{}' must be a function", attr);
  return found->second.functions()[0];
}

std::vector<ValueInfo> Node::InputInfos(size_t first) const {
  std::vector<ValueInfo> infos;
  for (size_t i = first; i < inputs.size(); ++i) infos.push_back(inputs[i].info());
  return infos;
}

std::string Label(std::string_view name, std::string_view op) {
  return fmt::format("node '{}' ({})", name, op);
}

std::vector<FunctionRef> BranchesOf(const Node& node) {
  if (node.role() == Role::kIf) {
    return {node.FunctionAttr("else_branch"), node.FunctionAttr("then_branch")};
  }
  const std::span<const FunctionRef> branches = node.attrs.at("branches").functions();
  Require(!branches.empty(), "attribute 'branches' must list at least one function");
  return {branches.begin(), branches.end()};
}

bool IsLoopConstant(const Node& node) {
  return node.role() == Role::kEnter &&
         std::ranges::count(node.attrs.at("is_constant").bools(), 1) > 0;
}

AttrValue AttrFromAbi(const od_attr& attr) {
  Require(attr.is_list != 0 || attr.count == 1, "attribute '{}' needs one value", attr.name);
  const auto text = [](od_string raw) { return std::string(raw.data, raw.size); };
  switch (attr.kind) {
    case OD_ATTR_INT: return Copy<int64_t>(attr, [](int64_t raw) { return raw; });
    case OD_ATTR_FLOAT: return Copy<float>(attr, [](float raw) { return raw; });
    case OD_ATTR_BOOL: return Copy<uint8_t>(attr, [](uint8_t raw) { return raw != 0; });
    case OD_ATTR_STRING: return Copy<od_string>(attr, text);
    case OD_ATTR_TYPE: return Copy<od_dtype>(attr, [](od_dtype raw) { return DType{raw}; });
    case OD_ATTR_SHAPE:
      return Copy<od_shape>(attr, [](od_shape raw) {
        return raw.rank < 0 ? Shape::Unknown() : Shape(Dims(raw.dims, raw.rank));
      });
    case OD_ATTR_TENSOR:
      return Copy<const od_tensor*>(attr,
                                    [](const od_tensor* raw) { return TensorAccess::Clone(*raw); });
    case OD_ATTR_FUNC:
      return Copy<od_string>(attr, [&](od_string raw) { return FunctionRef{text(raw), {}}; });
    default: Fail(Code::kInvalidArgument, "attribute '{}' is of an unknown kind", attr.name);
  }
}

NodeView::NodeView(const Node& node, const std::string* name, std::span<const int> overridden) {
  for (const Edge& input : node.inputs) infos_.push_back(ToAbi(input.info()));
  for (const ValueInfo& output : node.outputs) infos_.push_back(ToAbi(output));
  for (const int input : overridden) ForgetValue(infos_[input]);
  if (!overridden.empty())
    std::ranges::for_each(std::span(infos_).last(node.outputs.size()), ForgetValue);
  for (const od_info& info : infos_) pointers_.push_back(&info);
  for (const auto& [key, value] : node.attrs) attrs_.push_back(value.ToAbi(key.c_str()));
  raw_ = {
      .struct_size = sizeof(od_node),
      .name = (name != nullptr ? *name : node.name).c_str(),
      .op = node.op_name.c_str(),
      .inputs = pointers_.data(),
      .outputs = pointers_.data() + node.inputs.size(),
      .attrs = attrs_.data(),
      .input_count = static_cast<int32_t>(node.inputs.size()),
      .output_count = static_cast<int32_t>(node.outputs.size()),
      .attr_count = static_cast<int32_t>(attrs_.size()),
      .producer = node.producer,
  };
}

}  // namespace opdock::internal
