// Comparisons and selection.
#include "common/op_shapes.h"
#include "drivers/map.h"

namespace gpu {
namespace {

void Select(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  const od::DimVector aligned = common::AlignCondition(condition, t, e);
  Map(call, MapOp::kSelect, {{condition, aligned}, t, e}, call.Output(0, t.dims()));
}

void SelectV2(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  const od::DimVector dims =
      od::BroadcastDims(condition.dims(), od::BroadcastDims(t.dims(), e.dims()));
  Map(call, MapOp::kSelect, {condition, t, e}, call.Output(0, dims));
}

}  // namespace

void RegisterLogic(od::Plugin& plugin, const Settings& settings) {
  using enum MapOp;
  // clang-format off
  RegisterMaps(plugin, settings, {
      {"Equal", kEqual}, {"NotEqual", kNotEqual}, {"Less", kLess}, {"IsNan", kIsNan},
      {"LessEqual", kLessEqual}, {"Greater", kGreater}, {"GreaterEqual", kGreaterEqual},
  });
  // clang-format on
  plugin.Kernel<Select>("Select", {kFloats}, OnGpu());
  plugin.Kernel<SelectV2>("SelectV2", {kFloats}, OnGpu());
}

}  // namespace gpu
