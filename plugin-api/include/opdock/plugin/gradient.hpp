// What a gradient function works with: it adds nodes, as in
//
//   void TwiceGradient(od::Gradient& g) { g.Set(0, g.Add("AddV2", {g.dy(), g.dy()})); }
#pragma once

#include <opdock/plugin/node.hpp>

#include <memory>

namespace od {

// An output of a node in the graph under construction.
class Value {
 public:
  Value() = default;
  Value(od_builder* builder, od_edge edge) : builder_(builder), edge_(edge) {}

  explicit operator bool() const { return edge_.node >= 0; }
  od_builder* builder() const { return builder_; }
  od_edge edge() const { return edge_; }
  // Another output of the same node.
  Value output(int index) const { return {builder_, {edge_.node, index}}; }

  Info info() const {
    const od_node* node = Host().describe_node(builder_, edge_.node);
    if (node == nullptr || edge_.index >= node->output_count) Fail(OD_INTERNAL, "no such value");
    return Info(node->outputs[edge_.index]);
  }
  od_dtype dtype() const { return info().dtype(); }
  Shape shape() const { return info().shape(); }

 private:
  od_builder* builder_ = nullptr;
  od_edge edge_{-1, 0};
};

// Tells a dtype from an int in an Attr.
struct TypeValue {
  od_dtype dtype;
};

// An attribute of a new node, as in `{"axis", 1}`. Strings, lists and tensors are borrowed.
class Attr {
 public:
  Attr(const char* name, int64_t value) : Attr(name, OD_ATTR_INT, std::in_place, value) {}
  Attr(const char* name, int value) : Attr(name, int64_t{value}) {}
  Attr(const char* name, float value) : Attr(name, OD_ATTR_FLOAT, std::in_place, value) {}
  Attr(const char* name, bool value) : Attr(name, OD_ATTR_BOOL, std::in_place, value) {}
  Attr(const char* name, TypeValue value) : Attr(name, OD_ATTR_TYPE, std::in_place, value.dtype) {}
  Attr(const char* name, std::string_view value)
      : Attr(name, OD_ATTR_STRING, std::in_place, String(value)) {}
  Attr(const char* name, const char* value) : Attr(name, std::string_view(value)) {}
  Attr(const char* name, Tensor value) : Attr(name, OD_ATTR_TENSOR, std::in_place, value.raw()) {}
  Attr(const char* name, Dims values) : raw_{name, OD_ATTR_INT, 1, values.size(), values.data()} {}
  Attr(const od_attr& raw) : raw_(raw) {}

  const od_attr& raw() const { return raw_; }

 private:
  template <class T>
  Attr(const char* name, od_attr_kind kind, std::in_place_t /*tag*/, T value)
      : value_(std::make_shared<T>(value)), raw_{name, kind, 0, 1, value_.get()} {}

  std::shared_ptr<const void> value_;
  od_attr raw_;
};

// Adds a node, and returns its first output.
inline Value AddNode(od_builder* builder, const char* op, const std::vector<Value>& inputs,
                     const std::vector<Attr>& attrs = {}) {
  std::vector<od_edge> edges;
  edges.reserve(inputs.size());
  for (const Value& input : inputs) edges.push_back(input.edge());
  std::vector<od_attr> raws;
  raws.reserve(attrs.size());
  for (const Attr& attr : attrs) raws.push_back(attr.raw());
  int32_t node = 0;
  Check(Host().add_node(builder, op, edges.data(), static_cast<int32_t>(edges.size()), raws.data(),
                        static_cast<int32_t>(raws.size()), &node));
  return {builder, {node, 0}};
}

// The forward node, the gradients that arrive at it, and a place for those of its inputs.
class Gradient : public Node {
 public:
  explicit Gradient(const od_gradient* raw) : Node(raw->node), raw_(raw) {}

  Value x(int input = 0) const { return {raw_->builder, raw_->inputs[input]}; }
  Value y(int output = 0) const { return {raw_->builder, raw_->outputs[output]}; }
  bool has_dy(int output) const { return raw_->output_gradients[output].node >= 0; }
  // Zeros stand in where no gradient arrives.
  Value dy(int output = 0) const {
    if (!has_dy(output)) return Add("ZerosLike", {y(output)});
    return {raw_->builder, raw_->output_gradients[output]};
  }
  bool wants(int input) const { return raw_->wanted[input] != 0; }
  void Set(int input, Value gradient) const { raw_->input_gradients[input] = gradient.edge(); }

  Value Add(const char* op, const std::vector<Value>& inputs,
            const std::vector<Attr>& attrs = {}) const {
    return AddNode(raw_->builder, op, inputs, attrs);
  }
  template <class T>
  Value Constant(std::span<const T> values, Dims dims) const {
    Require(std::cmp_equal(values.size(), Product(dims)), "a constant does not fill its shape");
    od_tensor tensor{};
    tensor.struct_size = sizeof tensor;
    tensor.data = const_cast<T*>(values.data());
    tensor.dims = dims.data();
    tensor.count = Product(dims);
    tensor.rank = static_cast<int32_t>(dims.size());
    tensor.dtype = kDType<T>;
    return Add("Const", {}, {{"value", Tensor(&tensor)}, {"dtype", TypeValue{kDType<T>}}});
  }
  // Those of the named attributes that the forward node has, to hand on to a new node.
  std::vector<Attr> Copy(std::initializer_list<std::string_view> names) const {
    std::vector<Attr> copies;
    for (const std::string_view name : names) {
      if (const od_attr* attr = Find(name)) copies.emplace_back(*attr);
    }
    return copies;
  }

 private:
  const od_gradient* raw_;
};

}  // namespace od
