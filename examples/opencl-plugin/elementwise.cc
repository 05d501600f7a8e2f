#include "elementwise.h"

#include "launch.h"

namespace opencl {
namespace {

// To add an op, add a line. The claimer then fuses it too.
constexpr auto kOps = std::to_array<ElementwiseOp>({
    {"AddV2", "a + b"},
    {"Sub", "a - b"},
    {"Mul", "a * b"},
    {"RealDiv", "a / b"},
    {"Pow", "pow(a, b)"},
    {"Neg", "-a"},
    {"Square", "a * a"},
    {"Exp", "exp(a)"},
    {"OnesLike", "1"},
    {"Relu", "a < 0 ? 0 : a"},
    {"Tanh", "tanh(a)"},
    {.name = "ReluGrad", .expression = "b > 0 ? a : 0", .broadcasts = false},
    {.name = "TanhGrad", .expression = "b * (1 - a * a)", .broadcasts = false},
});

od::DimVector BroadcastDims(od::Dims a, od::Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  od::DimVector result(a);
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    od::Require(size == b[i] || size == 1 || b[i] == 1, "shapes ", a, " and ", b,
                " do not broadcast");
    if (size == 1) size = b[i];
  }
  return result;
}

od::DimVector DimsOf(const od::Call& call, const Formula& formula) {
  if (formula.op == nullptr) return call.input(formula.input).dims();
  od::DimVector a = DimsOf(call, formula.operands[0]);
  if (formula.operands.size() == 1) return a;
  const od::DimVector b = DimsOf(call, formula.operands[1]);
  od::Require(formula.op->broadcasts || od::SameDims(a, b), formula.op->name,
              " needs equal shapes, but has ", a, " and ", b);
  return BroadcastDims(a, b);
}

// Statements that leave the formula's value in the variable `target`.
std::string Statements(const Formula& formula, const std::string& target) {
  if (formula.op == nullptr) {
    return od::Text(target, " = x", formula.input, "[offset(layout", formula.input, ", i)];\n");
  }
  std::string operands;
  std::string names;
  for (char name = 'a'; const Formula& operand : formula.operands) {
    const std::string value = target + name;
    operands += od::Text("T ", value, ";\n", Statements(operand, value));
    names += od::Text("const T ", std::string(1, name++), " = ", value, "; ");
  }
  return od::Text(operands, "{ ", names, target, " = ", formula.op->expression, "; }\n");
}

class Elementwise {
 public:
  explicit Elementwise(const od::Node& node) : formula_{.op = FindElementwiseOp(node.op())} {
    for (int i = 0; i < node.input_count(); ++i) formula_.operands.push_back({.input = i});
  }
  void operator()(od::Call& call) const { Evaluate(call, formula_); }

 private:
  Formula formula_;
};

void Cast(od::Call& call, od::Tensor x) {
  Launch(call, x.size(), "y[i] = x[i];", {{"x", x}, {"y", call.Output(0, x.dims())}});
}

void BroadcastTo(od::Call& call, od::Tensor x, od::Tensor shape) {
  shape.RequireRank(1, "shape");
  const od::Tensor y = call.Output(0, shape.Indices());
  RequireDims(y, BroadcastDims(x.dims(), y.dims()), "the result");
  Launch(call, y.size(), "y[i] = x[offset(layout, i)];",
         {{"x", x}, {"y", y}, {"layout", Layout::Broadcast(x.dims(), y.dims())}});
}

}  // namespace

const ElementwiseOp* FindElementwiseOp(std::string_view name) {
  const auto* op = std::ranges::find(kOps, name, &ElementwiseOp::name);
  return op != kOps.end() ? op : nullptr;
}

void Evaluate(const od::Call& call, const Formula& formula) {
  const od::Tensor y = call.Output(0, DimsOf(call, formula));
  std::vector<Argument> arguments = {{"y", y}};
  for (int i = 0; i < call.input_count(); ++i) {
    arguments.push_back({od::Text("x", i), call.input(i)});
    arguments.push_back({od::Text("layout", i), Layout::Broadcast(call.input(i).dims(), y.dims())});
  }
  const std::string body = od::Text("typedef ", y.dtype() == OD_FLOAT32 ? "float" : "long",
                                    " T;\nT v;\n", Statements(formula, "v"), "y[i] = v;");
  Launch(call, y.size(), body, arguments);
}

void RegisterElementwise(od::Plugin& plugin) {
  for (const ElementwiseOp& op : kOps) plugin.Kernel<Elementwise>(op.name, {kFloat}, kOnDevice);
  // An optimizer counts its steps in int64.
  plugin.Kernel<Elementwise>("AddV2", {od::Where<int64_t>("T")}, kOnDevice);
  plugin.Kernel<Cast>("Cast", {od::Where<int64_t>("SrcT"), od::Where<float>("DstT")}, kOnDevice);
  // The kernel needs the shape before it can launch anything, so that input stays on the host.
  plugin.Kernel<BroadcastTo>("BroadcastTo", {kFloat},
                             {.device = kDeviceName, .host_inputs = od::Args(1)});
}

}  // namespace opencl
