// Padding with one value.
#include "drivers/copy.h"
#include "drivers/map.h"

namespace gpu {
namespace {

void Pad(od::Call& call, od::Tensor x) {
  const common::PaddedShape shape(call);
  if (od::SameDims(shape.result, x.dims())) return call.Share(0, x);
  const od::Tensor output = call.Output(0, shape.result);
  if (call.input_count() > 2) {
    Map(call, MapOp::kCopy, {call.input(2)}, output);
  } else {
    Zero(call, output);
  }
  if (x.size() == 0) return;
  CopyStrided(call, x.dtype(), x.dims(), {Address(x), DenseStrides(x.dims())},
              ViewOf(output, common::Within(shape.result, shape.begin)));
}

}  // namespace

void RegisterPadding(od::Plugin& plugin, const Settings& /*settings*/) {
  for (const char* op : {"Pad", "PadV2"}) plugin.Kernel<Pad>(op, {kFloats}, OnGpu(od::Args(1)));
}

}  // namespace gpu
