// Comparisons and selection.
#include "common/broadcast.h"
#include "drivers/map.h"

namespace gpu {
namespace {

// The condition is a scalar, a vector that chooses rows, or as large as the branches.
void Select(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  RequireDims(e, t.dims(), "e");
  od::DimVector aligned(condition.dims());
  if (condition.rank() == 1 && t.rank() > 1) {
    RequireDims(condition, t.dims().first(1), "condition");
    aligned.append(od::DimVector(t.rank() - 1, 1));
  } else if (condition.rank() > 0) {
    RequireDims(condition, t.dims(), "condition");
  }
  Map(call, MapOp::kSelect, t.dtype(), {{condition, aligned}, t, e}, call.Output(0, t.dims()));
}

void SelectV2(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  const od::DimVector dims =
      common::BroadcastDims(condition.dims(), common::BroadcastDims(t.dims(), e.dims()));
  Map(call, MapOp::kSelect, t.dtype(), {condition, t, e}, call.Output(0, dims));
}

}  // namespace

void RegisterLogic(od::Plugin& plugin, const Settings& /*settings*/) {
  using enum MapOp;
  // clang-format off
  RegisterMaps(plugin, {
      {"Equal", kEqual, kWithInt64}, {"NotEqual", kNotEqual, kWithInt64}, {"Less", kLess},
      {"LessEqual", kLessEqual}, {"Greater", kGreater}, {"GreaterEqual", kGreaterEqual},
  });
  // clang-format on
  plugin.Kernel<Select>("Select", {kFloats}, OnGpu());
  plugin.Kernel<SelectV2>("SelectV2", {kFloats}, OnGpu());
}

}  // namespace gpu
