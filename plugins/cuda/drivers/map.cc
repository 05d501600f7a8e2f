#include "drivers/map.h"

#include <bit>

#include <opdock/plugin/broadcast.hpp>

namespace gpu {
namespace {

class Elementwise {
 public:
  Elementwise(const od::Node& node, const MapEntry& entry)
      : op_(entry.op),
        broadcasts_(!node.op().ends_with("Grad")),
        alpha_(node.Has("alpha") ? node.Float("alpha") : 0) {
    if (node.Has("incompatible_shape_error") && !node.Bool("incompatible_shape_error")) {
      od::Decline("incompatible_shape_error is off");
    }
  }

  void operator()(od::Call& call, od::Tensor x) const {
    if (call.input_count() == 1) {
      return Map(call, op_, x.dtype(), {x}, call.Output(0, x.dims(), od::Reuse(0)), alpha_);
    }
    const od::Tensor y = call.input(1);
    if (!broadcasts_) RequireDims(y, x.dims(), "the second input");
    const od::DimVector dims = od::BroadcastDims(x.dims(), y.dims());
    Map(call, op_, x.dtype(), {x, y}, call.Output(0, dims, od::Reuse(0, 1)), alpha_);
  }

 private:
  MapOp op_;
  bool broadcasts_;
  float alpha_;
};

}  // namespace

void Map(const od::Call& call, MapOp op, od_dtype dtype, std::initializer_list<Operand> operands,
         od::Tensor output, float alpha) {
  if (output.size() == 0) return;
  MapArgs args{.op = op,
               .alpha_bits = std::bit_cast<uint32_t>(alpha),
               .output = ArrayOf(output),
               .count = output.size()};
  Walk<3>::Offsets passed = {1, 1, 1};
  for (int axis = output.rank() - 1; axis >= 0; --axis) {
    Walk<3>::Offsets strides{};
    for (size_t i = 0; const Operand& operand : operands) {
      const int64_t size = od::AlignedSize(operand.dims, output.rank(), axis);
      if (size != 1) strides[i] = passed[i];
      passed[i++] *= size;
    }
    AddAxis(args.walk, output.dim(axis), strides);
  }
  bool vectors = HasVectorKernels(dtype) && args.walk.rank > 0 && args.walk.dims[0] % kLanes == 0 &&
                 AllowsVectors(args.output);
  for (size_t i = 0; const Operand& operand : operands) {
    vectors = vectors && (args.walk.strides[0][i] == 0 || AllowsVectors(operand.array));
    args.inputs[i++] = operand.array;
  }
  Launch(call, MapKernel(dtype, vectors), BlocksFor(args.count / (vectors ? kLanes : 1)), args);
}

void RegisterMaps(od::Plugin& plugin, std::initializer_list<MapEntry> entries) {
  for (const MapEntry& entry : entries) {
    plugin.KernelWith<Elementwise>(entry.name, {{"T", entry.dtypes}}, &plugin.Keep(entry), OnGpu());
  }
}

}  // namespace gpu
