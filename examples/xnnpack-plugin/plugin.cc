// A graph compiler over XNNPACK. docs/graph-compiler.md walks through it.

#include <mutex>

#include "network.h"

namespace xnnpack {
namespace {

// Static shapes may be unknown, or even wrong, so this goes by ops, attributes and what is frozen.
bool Supports(od::Subgraph graph, int index) {
  const od::Node node = graph.node(index);
  const std::string_view op = node.op();
  const auto is_any = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, op) > 0;
  };
  if (node.output_count() != 1 || node.output(0).dtype() != OD_FLOAT32) return false;
  if (node.Has("data_format") && node.Str("data_format") != "NHWC") return false;

  if (is_any({"AddV2", "BiasAdd", "Mul", "Sub", "Relu", "Relu6", "Sigmoid", "Softmax"}))
    return true;
  if (is_any({"Conv2D", "DepthwiseConv2dNative", "Pad"})) return graph.is_frozen(index, 1);
  if (op == "MatMul") return graph.is_frozen(index, 1) && !node.Bool("transpose_a");
  if (is_any({"AvgPool", "MaxPool"})) return od::Product(node.Ints("ksize")) > 1;
  if (op != "Mean") return false;
  const std::optional<od::Tensor> axes = node.input(1).constant();
  return axes && od::SameDims(axes->Indices(), od::DimVector{1, 2});
}

class Program : public od::Compiled {
 public:
  Program(const od::Compilation& task, pthreadpool_t threads)
      : network_(Translate(task, threads)) {}

  void Run(od::Call& call) override {
    const std::lock_guard lock(mutex_);
    for (const Port& input : network_.inputs) CopyFinite(call.input(input.index), input.data);
    od::Host().begin_span(call.raw(), "xnn_invoke_runtime");
    const xnn_status status = xnn_invoke_runtime(network_.runtime.get());
    od::Host().end_span(call.raw());
    Check(status);
    for (const Port& output : network_.outputs) {
      const od::Out<float> y = call.Output<float>(output.index, output.dims);
      std::copy_n(output.data, y.size(), y.data());
    }
  }

 private:
  std::mutex mutex_;  // the network holds the tensors of one run
  Network network_;
};

void Register(od::Plugin& plugin) {
  if (xnn_initialize(nullptr) != xnn_status_success)
    od::Fail(OD_UNAVAILABLE, "XNNPACK does not run on this CPU");
  const std::shared_ptr<pthreadpool> threads(pthreadpool_create(plugin.load()->threads),
                                             pthreadpool_destroy);
  const auto compile = [threads](const od::Compilation& task) {
    return std::make_unique<Program>(task, threads.get());
  };
  od::RegisterCompiler(plugin, {.label = "xnnpack", .supports = Supports, .compile = compile});
}

}  // namespace
}  // namespace xnnpack

OD_PLUGIN("xnnpack", "1.0", xnnpack::Register)
