// Shorthand for the small graphs of the host's tests.
#pragma once

#include "support/support.h"

namespace opdock::testing {

inline PluginConfig TestPlugin(const std::string& name, Attrs options = {}) {
  return {.name = name,
          .path = OPDOCK_BUILD_DIR "/tests/plugins/" + name + ".so",
          .options = std::move(options)};
}

inline Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

inline Output Input(Graph& graph, DType dtype = DType::kFloat32,
                    const Shape& shape = Shape::Unknown(), const std::string& name = "") {
  return graph.Add("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name);
}

template <class T>
Output Scalar(Graph& graph, const T& value) {
  return graph.Constant(Tensor::Scalar(value));
}

// A node that also waits for `before`.
inline Operation After(Graph& graph, Operation before, const std::string& op,
                       const std::vector<Output>& inputs, const Attrs& attrs = {}) {
  OperationBuilder builder = graph.NewOperation(op);
  for (const Output& input : inputs) builder.Input(input);
  for (const auto& [name, value] : attrs) builder.Attr(name, value);
  return builder.ControlInput(before).Finish();
}

inline Output Variable(Graph& graph, Session& session, const Tensor& value) {
  const Output handle =
      graph.Add("VarHandleOp", {}, {{"dtype", value.dtype()}, {"shape", value.shape()}});
  session.Run({}, {}, {graph.Add("AssignVariableOp", {handle, graph.Constant(value)})});
  return handle;
}

inline Output Read(Graph& graph, Output handle) {
  return graph.Add("ReadVariableOp", {handle}, {{"dtype", DType::kFloat32}});
}

inline Tensor Evaluate(const Graph& graph, Output fetch, const std::vector<Feed>& feeds = {}) {
  return Session(graph).Run(feeds, {fetch})[0];
}

inline Placement PlacementOf(const Graph& graph, Output fetch, const std::vector<Output>& feeds) {
  for (const Placement& placement : Session(graph).Explain(feeds, {fetch})) {
    if (placement.node == fetch.operation().name()) return placement;
  }
  return {};
}

}  // namespace opdock::testing
