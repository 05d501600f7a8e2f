// The loss and the updates. Locking a variable moves it to the device, where it stays.
#include "launch.h"

namespace opencl {
namespace {

// The labels are on the device, so a bad one shows only when the kernel runs.
void SparseCrossEntropy(od::Call& call, od::Tensor logits, od::Tensor labels) {
  logits.RequireRank(2, "features");
  RequireDims(labels, logits.dims().first(1), "labels");
  od::Require(logits.dim(1) > 0, "features must have at least one class");
  Launch(call, labels.size(), R"(
    const long label = labels[i];
    if (label < 0 || label >= classes) FAULT(label, classes);
    logits += i * classes;
    gradient += i * classes;
    float largest = logits[0], total = 0;
    for (long k = 1; k < classes; ++k) largest = fmax(largest, logits[k]);
    for (long k = 0; k < classes;) {
      float block = 0;
      for (const long end = min(k + 256, classes); k < end; ++k) block += exp(logits[k] - largest);
      total += block;
    }
    for (long k = 0; k < classes; ++k) gradient[k] = exp(logits[k] - largest) / total - (k == label);
    loss[i] = log(total) - (logits[label] - largest);)",
         {{"logits", logits},
          {"labels", labels},
          {"classes", logits.dim(1)},
          {"loss", call.Output(0, labels.dims())},
          {"gradient", call.Output(1, logits.dims())}});
}

void RequireLike(od::Record variable, od::Tensor wanted) {
  const od::Tensor value = variable.Read();
  od::Require(value.dtype() == wanted.dtype() && od::SameDims(value.dims(), wanted.dims()),
              "variable '", variable.name(), "' holds ", od::NameOf(value.dtype()), value.dims(),
              ", but the update is ", od::NameOf(wanted.dtype()), wanted.dims());
}

void AssignAdd(od::Call& call, od::Tensor /*handle*/, od::Tensor value) {
  const od::Record variable = call.Handle(0);
  call.Lock(variable, od::Access::kWrite);
  RequireLike(variable, value);
  Launch(call, value.size(), "var[i] += value[i];", {{"var", variable.Write()}, {"value", value}});
}

class Adam {
 public:
  explicit Adam(const od::Node& node) : nesterov_(node.Bool("use_nesterov")) {}

  // It checks everything before it writes anything.
  void operator()(od::Call& call) const {
    const std::array state = {call.Handle(0), call.Handle(1), call.Handle(2)};
    call.Lock(state, od::Access::kWrite);
    const od::Tensor gradient = call.input(9);
    for (const od::Record& variable : state) RequireLike(variable, gradient);
    std::vector<Argument> arguments = {{"g", gradient}, {"nesterov", int64_t{nesterov_}}};
    int input = 3;
    for (const char* name : {"beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"}) {
      call.input(input).RequireRank(0, name);
      arguments.push_back({name, call.input(input++)});
    }
    arguments.push_back({"var", state[0].Write()});
    arguments.push_back({"m", state[1].Write()});
    arguments.push_back({"v", state[2].Write()});
    Launch(call, gradient.size(), R"(
      const float rate = *lr * sqrt(1 - *beta2_power) / (1 - *beta1_power);
      m[i] += (g[i] - m[i]) * (1 - *beta1);
      v[i] += (g[i] * g[i] - v[i]) * (1 - *beta2);
      const float direction = nesterov ? (1 - *beta1) * g[i] + *beta1 * m[i] : m[i];
      var[i] -= rate * direction / (sqrt(v[i]) + *epsilon);)",
           arguments);
  }

 private:
  bool nesterov_;
};

}  // namespace

void RegisterTraining(od::Plugin& plugin) {
  plugin.Kernel<SparseCrossEntropy>("SparseSoftmaxCrossEntropyWithLogits", {kFloat}, kOnDevice);
  plugin.Kernel<AssignAdd>("AssignAddVariableOp", {od::Where<float, int64_t>("dtype")}, kOnDevice);
  plugin.Kernel<Adam>("ResourceApplyAdam", {kFloat}, kOnDevice);
}

}  // namespace opencl
