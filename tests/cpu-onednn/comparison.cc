#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

Mode MakeMode(const std::string& engine, const std::string& isa) {
  const PluginConfig plugin{.name = "cpu-onednn", .options = {{"engine", engine}, {"isa", isa}}};
  return {engine + "/" + isa, Runtime(Config{.threads = 3, .plugins = {plugin}}),
          Runtime(Config{.threads = 1, .plugins = {plugin}})};
}

std::string PluginOf(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attrs) {
  Graph graph(Tuned());
  std::vector<Output> fed;
  fed.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    fed.emplace_back(graph.Add("Placeholder", {}, {{"dtype", input.dtype()}}));
  }
  const Operation node = graph.Add(op, fed, attrs, "node");
  const std::vector<Placement> placements = Session(graph).Explain(fed, node.outputs());
  return std::ranges::find(placements, "node", &Placement::node)->plugin;
}

}  // namespace

const std::vector<Mode>& Modes() {
  static const std::vector<Mode> kModes = {MakeMode("auto", "avx512"), MakeMode("onednn", "avx512"),
                                           MakeMode("simd", "avx512"), MakeMode("simd", "avx2"),
                                           MakeMode("simd", "baseline")};
  return kModes;
}

Tensor Floats(const Shape& shape, unsigned seed) { return Random(DType::kFloat32, shape, seed); }

Tensor Sizes(const Shape& shape) {
  return Tensor::Of({shape.rank()}, std::vector<int32_t>(shape.dims().begin(), shape.dims().end()));
}

Tensor ExpectAgreement(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attrs,
                       double tolerance) {
  std::string node = op;
  for (const Tensor& input : inputs) node += " " + input.shape().ToString();
  for (const auto& [name, value] : attrs) node += " " + name + "=" + value.ToString();
  SCOPED_TRACE(node);

  EXPECT_EQ(PluginOf(op, inputs, attrs), "cpu-onednn");
  const std::vector<Tensor> wanted = RunOp(op, inputs, attrs);
  for (const Mode& mode : Modes()) {
    const std::vector<Tensor> got = RunOp(op, inputs, attrs, mode.runtime);
    const std::vector<Tensor> alone = RunOp(op, inputs, attrs, mode.single_threaded);
    for (size_t i = 0; i < wanted.size(); ++i) {
      EXPECT_TRUE(Near(got[i], wanted[i], tolerance)) << mode.name;
      EXPECT_TRUE(Same(alone[i], got[i])) << mode.name;
    }
  }
  return wanted[0];
}

void ExpectRefusal(const std::vector<std::string>& words, const std::string& op,
                   const std::vector<Tensor>& inputs, const Attrs& attrs) {
  EXPECT_TRUE(Fails(Code::kInvalidArgument, words, [&] { RunOp(op, inputs, attrs, Tuned()); }));
}

}  // namespace opdock::testing
