// `opdock export`.

#include "job.h"

namespace opdock::cli {
namespace {

// Each argument is KEY=NAME, or a name that is its own key.
std::map<std::string, Output> TensorsByKey(const Graph& graph,
                                           const std::vector<std::string>& arguments) {
  std::map<std::string, Output> tensors;
  for (const std::string& argument : arguments) {
    const size_t sign = argument.find('=');
    const std::string key = argument.substr(0, sign);
    const std::string name = sign == std::string::npos ? argument : argument.substr(sign + 1);
    if (!tensors.emplace(key, graph.GetOutput(name)).second) {
      throw Error(Code::kInvalidArgument, "the key '" + key + "' is given twice");
    }
  }
  return tensors;
}

}  // namespace

int Export(const Runtime& runtime, const ModelOptions& options) {
  if (options.fetches.empty() && !options.feeds.empty()) {
    throw Error(Code::kInvalidArgument, "a new signature needs an --output too");
  }
  Model model(runtime, options.model, LoadOptionsOf(options));
  std::map<std::string, ModelSignature> signatures;
  if (!options.fetches.empty()) {
    const std::string name = options.signature.empty() ? "serving_default" : options.signature;
    signatures[name] = {.inputs = TensorsByKey(model.graph(), options.feeds),
                        .outputs = TensorsByKey(model.graph(), options.fetches)};
  } else if (!options.signature.empty()) {
    signatures[options.signature] = model.signature(options.signature);
  }
  model.Export(options.out, signatures);
  return 0;
}

}  // namespace opdock::cli
