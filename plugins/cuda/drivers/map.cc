#include "drivers/map.h"

#include <opdock/plugin/broadcast.hpp>

namespace gpu {
namespace {

class Elementwise {
 public:
  Elementwise(const od::Node& node, const MapOp& op) : broadcasts_(Broadcasts(node)) {
    if (IgnoresBadShapes(node)) od::Decline("incompatible_shape_error is off");
    Formula formula;
    std::vector<Formula::Value> inputs(node.input_count());
    for (Formula::Value& input : inputs) input = formula.Input();
    formula.Output(ApplyNode(formula, op, node, inputs));
    program_ = formula.CompileSmall();
  }

  void operator()(od::Call& call, od::Tensor x) const {
    if (call.input_count() == 1)
      return Evaluate(call, program_, {x}, {call.Output(0, x.dims(), od::Reuse(0))});
    const od::Tensor y = call.input(1);
    if (!broadcasts_) RequireDims(y, x.dims(), "the second input");
    const od::DimVector dims = od::BroadcastDims(x.dims(), y.dims());
    Evaluate(call, program_, {x, y}, {call.Output(0, dims, od::Reuse(0, 1))});
  }

 private:
  bool broadcasts_;
  Program program_;
};

}  // namespace

void Map(const od::Call& call, MapOp op, std::initializer_list<Operand> operands,
         od::Tensor output) {
  Formula formula;
  std::array<Formula::Value, 3> inputs{};
  for (size_t i = 0; i < operands.size(); ++i) inputs[i] = formula.Input();
  formula.Output(formula.Apply(op, inputs[0], inputs[1], inputs[2]));
  Evaluate(call, formula.CompileSmall(), operands, {output});
}

void FillWith(const od::Call& call, float number, od::Tensor output) {
  Formula formula;
  formula.Output(formula.Constant(number));
  Evaluate(call, formula.CompileSmall(), {}, {output});
}

Formula::Value ApplyNode(Formula& formula, MapOp op, const od::Node& node,
                         std::span<const Formula::Value> inputs) {
  std::array<Formula::Value, 3> operands{};
  std::ranges::copy(inputs, operands.begin());
  if (node.Has("alpha")) operands[inputs.size()] = formula.Constant(node.Float("alpha"));
  return formula.Apply(op, operands[0], operands[1], operands[2]);
}

void RegisterMaps(od::Plugin& plugin, const Settings& settings,
                  std::initializer_list<std::pair<const char*, MapOp>> entries) {
  for (const auto& [name, op] : entries) {
    const MapOp& kept = (*settings.map_ops)[name] = op;
    plugin.KernelWith<Elementwise>(name, {kFloats}, &kept, OnGpu());
  }
}

}  // namespace gpu
