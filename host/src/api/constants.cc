// Values that a graph fixes by itself.

#include <opdock/session.h>

#include <set>

#include "ir/graph_state.h"

namespace opdock {
namespace {

using internal::Edge;
using internal::Role;

// An index tensor that shape inference has followed in full, such as a static shape.
std::optional<Tensor> InferredValue(const internal::ValueInfo& info) {
  if (!info.values || std::ranges::count(*info.values, OD_UNKNOWN_VALUE) > 0) return {};
  if (info.dtype == DType::kInt64) return Tensor::Of(info.shape, *info.values);
  if (info.dtype != DType::kInt32) return {};
  return Tensor::Of(info.shape, std::vector<int32_t>(info.values->begin(), info.values->end()));
}

bool IsPure(const internal::Node& node) {
  const Role role = node.role();
  return (role == Role::kKernel || role == Role::kConst || role == Role::kForward) &&
         !node.op->Has(OD_OP_STATEFUL) && node.controls.empty();
}

}  // namespace

std::optional<Tensor> Graph::EvaluateConstant(Output output) const {
  const Edge wanted = internal::EdgeOf(output);
  state_->nodes.RequireOwn(wanted);
  if (wanted.info().constant) return wanted.info().constant;
  std::vector<Feed> feeds;
  std::set<Edge> seen;
  for (std::vector<Edge> pending = {wanted}; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    if (!seen.insert(edge).second) continue;
    if (std::optional<Tensor> value = InferredValue(edge.info())) {
      feeds.push_back({{Operation(edge.node), edge.index}, std::move(*value)});
    } else if (IsPure(*edge.node)) {
      pending.insert(pending.end(), edge.node->inputs.begin(), edge.node->inputs.end());
    } else {
      return std::nullopt;
    }
  }
  return Session(*this).Run(feeds, {output})[0];
}

}  // namespace opdock
