// TF_Graph: lookup, static shapes, export and gradients.

#include "handles.h"
#include "runtime.h"
#include "tensor.h"

namespace opdock::tf {
extern "C" {

TF_Graph* TF_NewGraph() {
  auto* graph = new TF_Graph;
  TF_Status status;
  Guard(&status, [&] { graph->graph.emplace(DefaultRuntime()); });
  if (!graph->graph) graph->failure.emplace(status.code, status.message);
  return graph;
}

void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  return graph->graph ? Wrap(graph->graph->FindOperation(name)) : nullptr;
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  const Operation operation = graph->graph ? graph->graph->OperationAt(*position) : Operation();
  if (operation) ++*position;
  return Wrap(operation);
}

int TF_GraphGetTensorNumDims(TF_Graph* /*graph*/, TF_Output output, TF_Status* status) {
  return GuardSize(status, [&] { return Unwrap(output).shape().rank(); });
}

void TF_GraphGetTensorShape(TF_Graph* /*graph*/, TF_Output output, int64_t* dims, int rank,
                            TF_Status* status) {
  Guard(status, [&] {
    const Shape& shape = Unwrap(output).shape();
    Require(shape.rank() == rank, "'{}' has shape {}, which is not of rank {}",
            Unwrap(output).name(), shape.ToString(), rank);
    std::ranges::copy(shape.dims(), dims);
  });
}

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status) {
  *result = Guard(status, [&] {
    std::optional<Tensor> value = graph->Get().EvaluateConstant(Unwrap(output));
    return value ? new TF_Tensor(std::move(*value)) : nullptr;
  });
  return *result != nullptr ? 1 : 0;
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  Guard(status, [&] { Fill(graph_def, graph->Get().Export()); });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op, TF_Buffer* op_def, TF_Status* status) {
  Guard(status, [&] { Fill(op_def, SerializeOpDef(DescribeOp(graph->Get(), op))); });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  Guard(status, [&] { Fill(version_def, SerializeVersionDef(graph->Get())); });
}

void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* ys, int y_count,
                               TF_Output* xs, int x_count, TF_Output* seeds, TF_Status* status,
                               TF_Output* gradients) {
  Guard(status, [&] {
    WrapInto(graph->Get().AddGradients(Unwrap(ys, y_count), Unwrap(xs, x_count),
                                       Unwrap(seeds, seeds != nullptr ? y_count : 0),
                                       prefix != nullptr ? prefix : ""),
             gradients, x_count);
  });
}

void TF_AddGradients(TF_Graph* graph, TF_Output* ys, int y_count, TF_Output* xs, int x_count,
                     TF_Output* seeds, TF_Status* status, TF_Output* gradients) {
  TF_AddGradientsWithPrefix(graph, nullptr, ys, y_count, xs, x_count, seeds, status, gradients);
}

}  // extern "C"
}  // namespace opdock::tf
