// TF_Graph: lookup, static shapes, import, export and gradients.

#include "handles.h"

using opdock::tf::Guard;
using opdock::tf::Unwrap;
using opdock::tf::Wrap;

struct TF_ImportGraphDefOptions {
  opdock::ImportOptions options;
};

namespace {

// The C API has no runtime of its own, so the process gets one. It is never destroyed: at exit,
// other threads may still be using it.
const opdock::Runtime& DefaultRuntime() {
  static const opdock::Runtime& runtime = *new opdock::Runtime();
  return runtime;
}

}  // namespace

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

const char* TF_OperationName(TF_Operation* operation) { return Unwrap(operation).name().c_str(); }
const char* TF_OperationOpType(TF_Operation* operation) { return Unwrap(operation).op().c_str(); }
int TF_OperationNumOutputs(TF_Operation* operation) { return Unwrap(operation).output_count(); }

int TF_GraphGetTensorNumDims(TF_Graph* /*graph*/, TF_Output output, TF_Status* status) {
  int rank = -1;
  Guard(status, [&] { rank = Unwrap(output).shape().rank(); });
  return rank;
}

void TF_GraphGetTensorShape(TF_Graph* /*graph*/, TF_Output output, int64_t* dims, int rank,
                            TF_Status* status) {
  Guard(status, [&] {
    const opdock::Shape& shape = Unwrap(output).shape();
    if (shape.rank() != rank) {
      throw opdock::Error(opdock::Code::kInvalidArgument,
                          "'" + Unwrap(output).name() + "' has shape " + shape.ToString() +
                              ", which is not of rank " + std::to_string(rank));
    }
    std::ranges::copy(shape.dims(), dims);
  });
}

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new TF_ImportGraphDefOptions; }
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  options->options.prefix = prefix;
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  Guard(status, [&] {
    graph->Get().Import({static_cast<const char*>(graph_def->data), graph_def->length},
                        options->options);
  });
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output, TF_Status* status) {
  Guard(status, [&] {
    if (output->data != nullptr) {
      throw opdock::Error(opdock::Code::kInvalidArgument, "the output buffer must be empty");
    }
    const std::string bytes = graph->Get().Export();
    char* copy = new char[bytes.size()];
    bytes.copy(copy, bytes.size());
    *output = {copy, bytes.size(),
               [](void* data, size_t /*length*/) { delete[] static_cast<char*>(data); }};
  });
}

void TF_AddGradients(TF_Graph* graph, TF_Output* ys, int y_count, TF_Output* xs, int x_count,
                     TF_Output* seeds, TF_Status* status, TF_Output* gradients) {
  Guard(status, [&] {
    const std::vector<opdock::Output> added = graph->Get().AddGradients(
        Unwrap(ys, y_count), Unwrap(xs, x_count), Unwrap(seeds, seeds != nullptr ? y_count : 0));
    std::ranges::transform(added, gradients, [](opdock::Output gradient) {
      return TF_Output{Wrap(gradient.operation()), gradient ? gradient.index() : -1};
    });
  });
}

}  // extern "C"
