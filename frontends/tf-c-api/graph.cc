// TF_Graph: lookup, static shapes, export and gradients.

#include <google/protobuf/unknown_field_set.h>

#include "attr_values.h"
#include "runtime.h"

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

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank,
                            TF_Status* status) {
  Guard(status, [&] { graph->Get().RefineShape(Unwrap(output), ShapeOf(dims, rank)); });
}

TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* /*graph*/, TF_Output handle) {
  return OrZero([&]() -> TF_Buffer* {
    const Output output = Unwrap(handle);
    if (output.held_dtype() == DType::kNone) return nullptr;
    // HandleData {1: is_set, 2: HandleShapeAndType {1: shape, 2: dtype}}
    google::protobuf::UnknownFieldSet held;
    held.AddLengthDelimited(1, SerializeTensorShape(output.held_shape()));
    held.AddVarint(2, static_cast<uint64_t>(output.held_dtype()));
    google::protobuf::UnknownFieldSet data;
    data.AddVarint(1, 1);
    held.SerializeToString(data.AddLengthDelimited(2));
    std::string bytes;
    data.SerializeToString(&bytes);
    return NewBuffer(bytes);
  });
}

// These two only tell TensorFlow's own inference more, and opdock relies on no static type or
// shape.
void TF_SetFullType(TF_Graph* /*graph*/, TF_Operation* /*operation*/, const TF_Buffer* /*proto*/) {}
void TF_SetRequireShapeInferenceFns(TF_Graph* /*graph*/, bool /*requires_them*/) {}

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
