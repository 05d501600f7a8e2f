// The server's decoders of requests. A request that they take is run, and its reply is encoded.

#include "serve/rest/json_requests.h"
#include "serve/rest/url.h"
#include "serve/rpc/inference.h"
#include "targets.h"

namespace opdock::fuzz {
namespace {

// It has a signature that echoes each dtype, one of two inputs, and one that takes examples.
void WriteModel(const std::filesystem::path& folder) {
  Graph graph(Confined());
  SavedModelSpec spec;
  for (int number = OD_FLOAT32; number <= OD_UINT4; ++number) {
    const auto dtype = static_cast<DType>(number);
    const Output x = graph.Add("Placeholder", {}, {{"dtype", dtype}});
    spec.signatures[std::string(NameOf(dtype))] = {{{"x", x}}, {{"y", graph.Add("Identity", {x})}}};
  }
  const Output numbers = spec.signatures["float"].inputs["x"];
  const Output texts = spec.signatures["string"].inputs["x"];
  const Output lengths =
      graph.Add("Cast", {graph.Add("StringLength", {texts})}, {{"DstT", DType::kFloat32}});
  const Output column = graph.Add("ExpandDims", {lengths, graph.Constant(Tensor::Scalar(1))});
  spec.signatures["serving_default"] = {{{"x", numbers}, {"s", texts}},
                                        {{"y", numbers}, {"s_bytes", texts}}};
  spec.signatures["regress"] = {{{"inputs", texts}}, {{"outputs", lengths}}};
  spec.signatures["classify"] = {{{"inputs", texts}}, {{"scores", column}}};
  WriteSavedModel(folder, graph, Session(graph), spec);
}

std::shared_ptr<serve::Servable> TheServable(const serve::ModelSpec& /*any*/) {
  static serve::Metrics metrics;
  static const auto kServable = [] {
    const std::filesystem::path folder = Folder().path() / "served";
    WriteModel(folder);
    return std::make_shared<serve::Servable>(serve::Servable::Identity{"m", 1, folder}, Confined(),
                                             LoadOptions(), std::nullopt, metrics.unnamed());
  }();
  return kServable;
}

const serve::Settings kSettings = {.limits = {.request_bytes = 1 << 20}};

void Run(const serve::Job& job) { job.encode(job.servable->session().Run(job.feeds, job.fetches)); }

}  // namespace

// The parts are a path and a body.
void RestRequest(std::string_view input) {
  std::vector<std::string> parts = PartsOf(input, 2);
  const auto [api, model] = serve::ParseEndpoint("POST", parts[0]);
  if (api == serve::Api::kPredict) {
    return Run(serve::DecodePredictJson(parts[1], TheServable(model), kSettings));
  }
  Run(serve::DecodeExamplesJson(api, parts[1], TheServable(model), kSettings));
}

// The first byte picks the method, and the rest is its message.
void GrpcRequest(std::string_view input) {
  using enum serve::Api;
  if (input.empty()) return;
  const serve::Api api = std::array{kPredict, kClassify, kRegress, kMultiInference}[input[0] & 3];
  Run(serve::DecodeInference(api, input.substr(1), TheServable, kSettings));
}

}  // namespace opdock::fuzz
