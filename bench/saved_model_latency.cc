// A plain client of TensorFlow's C API, for whichever library LD_LIBRARY_PATH leads to. It prints
// the median time of a run in microseconds, and the sum of the magnitudes of its result.
//
//   saved-model-latency FOLDER INPUT_NODE OUTPUT_NODE SIZE...

#include <tensorflow/c/c_api.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <span>
#include <vector>

namespace {

void Require(bool condition, const char* problem) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", problem);
  std::exit(1);
}

std::span<float> FloatsOf(const TF_Tensor* tensor) {
  return {static_cast<float*>(TF_TensorData(tensor)), TF_TensorByteSize(tensor) / sizeof(float)};
}

}  // namespace

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  Require(argc > 4, "usage: saved-model-latency FOLDER INPUT_NODE OUTPUT_NODE SIZE...");
  TF_Status* status = TF_NewStatus();
  const auto check = [&] { Require(TF_GetCode(status) == TF_OK, TF_Message(status)); };
  TF_Graph* graph = TF_NewGraph();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), nullptr, argv[1], &tag,
                                                     1, graph, nullptr, status);
  check();
  const TF_Output input{TF_GraphOperationByName(graph, argv[2]), 0};
  const TF_Output output{TF_GraphOperationByName(graph, argv[3]), 0};
  Require(input.oper != nullptr && output.oper != nullptr, "the model has no such nodes");

  std::vector<int64_t> dims(argc - 4);
  std::transform(argv + 4, argv + argc, dims.begin(),
                 [](const char* size) { return std::strtoll(size, nullptr, 10); });
  TF_Tensor* x =
      TF_AllocateTensor(TF_FLOAT, dims.data(), static_cast<int>(dims.size()),
                        std::reduce(dims.begin(), dims.end(), sizeof(float), std::multiplies()));
  std::ranges::generate(FloatsOf(x),
                        [i = 0]() mutable { return static_cast<float>(i++ % 101) / 101; });

  std::vector<double> times;
  double magnitude = 0;
  Clock::time_point end = Clock::time_point::max();
  while (times.size() < 9 || Clock::now() < end) {
    // The first runs plan, and pack weights.
    if (times.size() == 3) end = Clock::now() + std::chrono::milliseconds(500);
    TF_Tensor* y = nullptr;
    const Clock::time_point start = Clock::now();
    TF_SessionRun(session, nullptr, &input, &x, 1, &output, &y, 1, nullptr, 0, nullptr, status);
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    check();
    magnitude = 0;
    for (const float value : FloatsOf(y)) magnitude += std::abs(value);
    TF_DeleteTensor(y);
  }
  std::ranges::sort(times);
  std::printf("%f %.9g\n", times[times.size() / 2], magnitude);
  TF_DeleteTensor(x);
  TF_DeleteSession(session, status);
}
