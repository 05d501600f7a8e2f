// Short ways to write the tensors and attributes of a table row.
#pragma once

#include "support/support.h"

namespace opdock::testing {

using List = std::vector<int64_t>;

inline Tensor Int(int32_t value) { return Tensor::Scalar(value); }
inline Tensor Ints(const Shape& shape, const std::vector<int32_t>& values) {
  return Tensor::Of(shape, values);
}
inline Tensor Ints(const std::vector<int32_t>& values) {
  return Ints({std::ssize(values)}, values);
}
inline Tensor Longs(const List& values) { return Tensor::Of({std::ssize(values)}, values); }

inline Attrs With(Attrs attrs, const Attrs& more) {
  for (const auto& [name, value] : more) attrs.insert_or_assign(name, value);
  return attrs;
}
inline Attrs Conv(int64_t stride, const char* padding) {
  return {{"strides", List{1, stride, stride, 1}}, {"padding", padding}};
}
inline Attrs Pool(int64_t size, int64_t stride, const char* padding) {
  return With(Conv(stride, padding), {{"ksize", List{1, size, size, 1}}});
}

inline Output Placeholder(Graph& graph, DType dtype, const Shape& shape) {
  return graph.Add("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}});
}

// Names a row of a table after its op.
template <class Row>
std::string RowName(const ::testing::TestParamInfo<Row>& info) {
  return info.param.op + "_" + std::to_string(info.index);
}

}  // namespace opdock::testing
