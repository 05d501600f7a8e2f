// A program on the C++ API of release 0.1. In the given folder it resumes a model of y = 2x from
// its checkpoints, trains it 100 steps further, exports it, and serves the export.

#include <opdock/opdock.h>
#include <opdock/train.h>

#include <fstream>
#include <iostream>

int main(int argc, char** argv) try {
  namespace ops = opdock::ops;
  namespace train = opdock::train;
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  const opdock::Runtime runtime(opdock::Config::FromFile(folder / "config.toml"));
  const opdock::Scope scope{runtime};
  opdock::Graph graph = scope.graph();

  train::Variables variables;
  const train::Variable slope = variables.Add(scope, "slope", 0.0);
  const opdock::Output x =
      graph.NewOperation("Placeholder", "x").Attr("dtype", opdock::DType::kFloat32).Finish();
  const opdock::Output y = graph.Add("Mul", {slope, x}, {}, "y");
  const opdock::Output loss = ops::L2Loss(scope, ops::Sub(scope, y, {2, 6}));
  const train::Training training = train::Minimize(scope, loss, variables, {"Adam", {{"lr", 0.1}}});
  const train::Saver saver(scope, variables, folder / "checkpoints", {.keep = 2});

  opdock::Session session(graph, {.threads = 1});
  saver.RestoreOrInitialize(session);
  const opdock::Tensor inputs = opdock::Tensor::Of<float>({2}, {1, 3});
  for (int i = 0; i < 100; ++i) {
    session.Run({{x, inputs}}, {}, {training.update}, {.timeout = std::chrono::minutes(1)});
  }
  const auto step = session.Run({}, {training.step})[0].scalar<int64_t>();
  const std::filesystem::path prefix = saver.Save(session, step);
  std::ofstream(folder / "export.pb", std::ios::binary) << graph.Export();

  opdock::Model model(runtime, folder / "export.pb", {.checkpoint = prefix});
  runtime.Swap("cpu-portable");
  const opdock::Tensor result =
      model.session().Run({{model.graph().GetOutput("x"), opdock::Tensor::Scalar(10.0F)}},
                          {model.graph().GetOutput("y:0")})[0];
  std::cout.precision(3);
  std::cout << "step " << step << ": " << result.values<float>()[0] << '\n';
  return 0;
} catch (const opdock::Error& error) {
  std::cerr << opdock::NameOf(error.code()) << ": " << error.what() << '\n';
  return 1;
}
