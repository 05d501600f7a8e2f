// What a shape function works with.
#pragma once

#include <opdock/plugin/node.hpp>

namespace od {

// The node, and a place for what is known of its outputs. Outputs left alone have unknown shapes.
class Inference : public Node {
 public:
  Inference(const od_node* node, od_inference* raw) : Node(node), raw_(raw) {}

  Shape shape(int input_index) const { return input(input_index).shape(); }

  void Set(int output, const Shape& shape) const { SetInfo(output, Describe(shape)); }
  // For a small index tensor whose elements are known, if only in part.
  void Set(int output, const Shape& shape, Dims values) const {
    od_info info = Describe(shape);
    info.values = values.data();
    info.value_count = static_cast<int32_t>(values.size());
    SetInfo(output, info);
  }
  // For a scalar resource or variant.
  void SetHandle(int output, od_dtype held_dtype, const Shape& held_shape) const {
    const Shape scalar = Shape::Scalar();
    od_info info = Describe(scalar);
    info.held_dtype = held_dtype;
    info.held_shape = held_shape.raw();
    SetInfo(output, info);
  }
  // The output is that input: shape, values and what it holds.
  void Forward(int output, int input_index) const { SetInfo(output, *input(input_index).raw()); }

 private:
  static od_info Describe(const Shape& shape) {
    od_info info{};
    info.struct_size = sizeof info;
    info.shape = shape.raw();
    info.value_count = OD_UNKNOWN_SIZE;
    info.held_shape.rank = OD_UNKNOWN_SIZE;
    return info;
  }
  void SetInfo(int output, const od_info& info) const {
    Check(Host().set_output_info(raw_, output, &info));
  }

  od_inference* raw_;
};

// The shape function of an op whose output is shaped like its first input.
inline void SameShape(Inference& node) { node.Set(0, node.shape(0)); }

}  // namespace od
