#include "autodiff/builder.h"

#include <set>

namespace opdock::internal {

DType GradientType(const ValueInfo& info) {
  if (info.dtype != DType::kResource) return info.dtype;
  if (info.held_dtype == DType::kNone) return DType::kFloat32;
  return info.held_dtype;
}

Edge ZerosFor(const od_builder& builder, Edge edge) {
  if (edge.info().dtype == DType::kResource) {
    edge = builder.Add("ReadVariableOp", {edge}, {{"dtype", GradientType(edge.info())}});
  }
  return builder.Add("ZerosLike", {edge});
}

bool IsDifferentiable(DType dtype) {
  using enum DType;
  static const std::set kTypes = {kFloat32,   kFloat64,    kFloat16,  kBFloat16,
                                  kComplex64, kComplex128, kResource, kVariant};
  return kTypes.contains(dtype);
}

Edges OutputsOf(const Node& node) {
  Edges outputs(node.outputs.size());
  for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = {&node, i};
  return outputs;
}

}  // namespace opdock::internal
