// Importing a GraphDef.

#include "handles.h"

struct TF_ImportGraphDefOptions : opdock::ImportOptions {};

struct TF_ImportGraphDefResults {
  opdock::ImportResults results;
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;
  std::vector<const char*> unknown_names;
  std::vector<int> unknown_indices;
};

namespace opdock::tf {
namespace {

ImportResults Import(TF_Graph* graph, const TF_Buffer* graph_def, const ImportOptions* options) {
  return graph->Get().Import(BytesOf(graph_def), options != nullptr ? *options : ImportOptions());
}

template <class Value>
void Lend(std::vector<Value>& values, int* count, Value** data) {
  *count = static_cast<int>(values.size());
  *data = values.data();
}

}  // namespace

extern "C" {

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new TF_ImportGraphDefOptions; }
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  options->prefix = prefix;
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device) {
  options->default_device = device;
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                              unsigned char uniquify) {
  options->uniquify_names = uniquify != 0;
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                               unsigned char uniquify) {
  options->uniquify_prefix = uniquify != 0;
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                             int index, TF_Output replacement) {
  options->input_map[{name, index}] = Unwrap(replacement);
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* name, TF_Operation* replacement) {
  options->input_map[{name, -1}] = {Unwrap(replacement), -1};
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* operation) {
  options->control_inputs.push_back(Unwrap(operation));
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                             int index) {
  options->return_outputs.emplace_back(name, index);
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* name) {
  options->return_operations.emplace_back(name);
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options) {
  return static_cast<int>(options->return_outputs.size());
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options) {
  return static_cast<int>(options->return_operations.size());
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  Guard(status, [&] { Import(graph, graph_def, options); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int count, TF_Status* status) {
  Guard(status, [&] {
    Require(count == std::ssize(options->return_outputs),
            "the options return {} outputs, but there is room for {}",
            options->return_outputs.size(), count);
    WrapInto(Import(graph, graph_def, options).outputs, outputs, count);
  });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return Guard(status, [&] {
    auto* made = new TF_ImportGraphDefResults{Import(graph, graph_def, options)};
    for (const Output output : made->results.outputs) made->outputs.push_back(Wrap(output));
    for (const Operation node : made->results.operations) made->operations.push_back(Wrap(node));
    for (const auto& [name, index] : made->results.unknown_inputs) {
      made->unknown_names.push_back(name.c_str());
      made->unknown_indices.push_back(index);
    }
    return made;
  });
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs) {
  Lend(results->outputs, count, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** operations) {
  Lend(results->operations, count, operations);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** names,
                                                        int** indices) {
  Lend(results->unknown_names, count, names);
  Lend(results->unknown_indices, count, indices);
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }

}  // extern "C"
}  // namespace opdock::tf
