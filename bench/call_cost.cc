// The C++ side of python_cost.py: prints the nanoseconds of a session's run and of a model's call.

#include <opdock/model.h>

#include <cstdio>

namespace {

// The best of 40 batches, as in python_cost.py.
template <class Call>
double Nanoseconds(const Call& call) {
  constexpr int kBatch = 2000;
  auto best = std::chrono::steady_clock::duration::max();
  for (int batch = 0; batch < 40; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kBatch; ++i) call();
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>(best).count() / kBatch;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace opdock;
  if (argc != 2) return std::fputs("usage: call-cost MODEL\n", stderr), 2;
  Model model(Runtime(), argv[1]);
  const Tensor value = Tensor::Of<float>({4}, {1, 2, 3, 4});
  const std::vector<Feed> feeds = {{model.graph().GetOutput("x"), value}};
  const std::vector<Output> fetches = {model.graph().GetOutput("y")};
  const std::map<std::string, Tensor> inputs = {{"x", value}};
  const std::string signature = "serving_default";
  std::printf("%f %f\n", Nanoseconds([&] { model.session().Run(feeds, fetches); }),
              Nanoseconds([&] { model.Call(signature, inputs); }));
}
