#include "fixture.h"

#include "exec/host_table.h"
#include "passes/print.h"
#include "registry/complete_config.h"

namespace opdock::internal {
namespace {

std::shared_ptr<Registry> TheRegistry() {
  setenv("OPDOCK_PLUGIN_PATH", OPDOCK_PLUGIN_DIR, /*replace=*/0);
  static const auto kRegistry = std::make_shared<Registry>(
      Complete({.defaults = false, .plugins = {{"std-ops"}, {"cpu-portable"}}}), HostTable());
  return kRegistry;
}

}  // namespace

MinimalHost::MinimalHost()
    : graph_(std::make_shared<GraphState>(TheRegistry())),
      lock_(graph_->library.mutex),
      planner_{graph_->library, *TheRegistry()->current(), options_} {}

Edge MinimalHost::Add(const std::string& op, std::vector<Edge> inputs, Attrs attrs,
                      const std::string& name) {
  return {&graph_->nodes.Add({op, name, std::move(inputs), std::move(attrs)}), 0};
}

Edge MinimalHost::Input(const std::string& name, DType dtype) {
  return Add("Placeholder", {}, {{"dtype", dtype}}, name);
}

Edge MinimalHost::Constant(const std::string& name, float value) {
  return Add("Const", {}, {{"dtype", DType::kFloat32}, {"value", Tensor::Scalar(value)}}, name);
}

Edge MinimalHost::Variable(const std::string& name) {
  return Add("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, name);
}

Edge MinimalHost::Read(Edge variable) {
  return Add("ReadVariableOp", {variable}, {{"dtype", DType::kFloat32}});
}

Edge MinimalHost::SquareUntil(Edge x, Edge limit) {
  const Edge first = Add("Enter", {x}, {{"frame_name", "loop"}});
  const Edge bound = Add("Enter", {limit}, {{"frame_name", "loop"}, {"is_constant", true}});
  NodeSpec merge{.op = "Merge", .inputs = {first, NodeSet::OpenBackEdge()}};
  merge.attrs = {{"T", DType::kFloat32}, {"N", 2}};
  merge.options.infers = false;
  const Edge current{&graph_->nodes.Add(merge), 0};
  const Edge done = Add("Switch", {current, Add("Less", {current, bound})});
  const Edge next = Add("NextIteration", {Add("Square", {{done.node, 1}})});
  graph_->nodes.CloseLoop(*current.node, 1, next);
  return Add("Exit", {done});
}

WorkGraph MinimalHost::Run(const Request& request, std::initializer_list<PassFunction> passes) {
  WorkGraph graph{.request = request};
  Expand(planner_, graph);
  for (const PassFunction pass : passes) pass(planner_, graph);
  return graph;
}

std::string MinimalHost::After(const Request& request, std::initializer_list<PassFunction> passes) {
  return "\n" + Print(Run(request, passes));
}

}  // namespace opdock::internal
