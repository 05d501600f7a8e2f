// The checks of inputs and the shapes of results, for ops that several backends have kernels for.
#pragma once

#include <opdock/plugin/broadcast.hpp>
#include <opdock/plugin/window.hpp>
#include "common/arguments.h"

namespace common {

// The condition of Select is a scalar, a vector that chooses rows, or as large as the branches.
// Gives the shape under which it broadcasts to them.
inline od::DimVector AlignCondition(od::Tensor condition, od::Tensor t, od::Tensor e) {
  RequireDims(e, t.dims(), "e");
  if (condition.rank() == 1 && t.rank() > 1) {
    RequireDims(condition, t.dims().first(1), "condition");
    return JoinDims(condition.dims(), od::DimVector(t.rank() - 1, 1));
  }
  if (condition.rank() > 0) RequireDims(condition, t.dims(), "condition");
  return condition.dims();
}

// Of BiasAdd: the shape under which the bias broadcasts to `value`.
inline od::DimVector AlignBias(od::Tensor value, od::Tensor bias, bool channels_first) {
  RequireMinRank(value, 2, "value");
  const int axis = channels_first ? 1 : value.rank() - 1;
  RequireDims(bias, value.dims().subspan(axis, 1), "bias");
  od::DimVector aligned(value.rank() - axis, 1);
  aligned[0] = bias.size();
  return aligned;
}

// BiasAddGrad sums over all axes but that of the channels.
struct BiasGradientShape {
  BiasGradientShape(od::Tensor gradient, bool channels_first) : reduced(gradient.rank(), 1) {
    RequireMinRank(gradient, 2, "out_backprop");
    const int axis = channels_first ? 1 : gradient.rank() - 1;
    reduced[axis] = 0;
    result = gradient.dims().subspan(axis, 1);
  }

  od::DimVector reduced;  // for each axis, 1 if it is summed
  od::Dims result;
};

// Of Gather, GatherV2 and ResourceGather. The first `batch_dims` axes of params and indices run in
// step.
struct GatherShape {
  GatherShape(const od::Call& call, od::Tensor params, od::Tensor indices, int64_t batch_dims) {
    RequireMinRank(params, 1, "params");
    od::Require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(), "batch_dims ",
                batch_dims, " does not suit indices of shape ", indices.dims());
    if (batch_dims < 0) batch_dims += indices.rank();
    const bool has_axis = call.input_count() > 2;
    axis = Axis(has_axis ? OneIndex(call.input(2), "axis") : batch_dims, params.rank());
    od::Require(batch_dims <= axis, "batch_dims ", batch_dims, " must not exceed axis ", axis);
    const od::Dims batch = indices.dims().first(batch_dims);
    od::Require(od::SameDims(params.dims().first(batch_dims), batch), "params, of shape ",
                params.dims(), ", must start with the batch sizes of the indices, ", batch);
    picks_per_batch = od::Product(indices.dims().subspan(batch_dims));
    slabs_per_batch = od::Product(params.dims().first(axis).subspan(batch_dims));
    result.append(params.dims().first(axis));
    result.append(indices.dims().subspan(batch_dims));
    result.append(params.dims().subspan(axis + 1));
  }

  int axis;
  int64_t picks_per_batch;
  int64_t slabs_per_batch;  // a slab is a slice of params in which the axes before `axis` are fixed
  od::DimVector result;
};

// Of MatMul and the BatchMatMul ops.
struct MatMulAttrs {
  explicit MatMulAttrs(const od::Node& node)
      : batched(node.op().starts_with("Batch")),
        broadcasts(node.op() != "BatchMatMul"),
        transpose_a(node.Bool(batched ? "adj_x" : "transpose_a")),
        transpose_b(node.Bool(batched ? "adj_y" : "transpose_b")) {}

  // Checks the inputs' ranks, and pairs their matrices.
  od::Broadcast<2> Batches(od::Tensor a, od::Tensor b) const {
    for (const od::Tensor input : {a, b}) {
      if (!batched) input.RequireRank(2, "each input");
      RequireMinRank(input, 2, "each input");
    }
    const od::Dims a_batch = a.dims().first(a.rank() - 2);
    const od::Dims b_batch = b.dims().first(b.rank() - 2);
    od::Require(broadcasts || od::SameDims(a_batch, b_batch), "the batch sizes ", a_batch, " and ",
                b_batch, " differ; BatchMatMulV2 broadcasts them");
    return od::Broadcast<2>({a_batch, b_batch});
  }

  bool batched;
  bool broadcasts;
  bool transpose_a;
  bool transpose_b;
};

struct ConvolutionShape {
  od::WindowGeometry geometry;
  od::DimVector result;
};

// Of Conv2D, DepthwiseConv2dNative and their backprop ops. The inputs are the forward op's input,
// filter and output, with the one whose gradient is wanted as a list of sizes.
class ConvolutionAttrs {
 public:
  explicit ConvolutionAttrs(const od::Node& node)
      : window_(node),
        depthwise_(node.op().starts_with("Depthwise")),
        by_input_(node.op().ends_with("Input")),
        by_filter_(node.op().ends_with("Filter")) {}

  ConvolutionShape Resolve(const od::Call& call) const {
    od::DimVector filter(call.input(1).dims());
    if (by_filter_) filter = od::Dims(od::ReadDims4(call.input(1), "filter_sizes"));
    const od::DimVector input = InputDims(call, filter);
    const od::WindowGeometry geometry =
        depthwise_ ? window_.Depthwise(input, filter) : window_.Conv(input, filter);
    if (!by_input_ && !by_filter_) return {geometry, od::Dims(geometry.OutputDims())};
    geometry.RequireOutput(call.input(2).dims(), "out_backprop");
    return {geometry, by_input_ ? input : filter};
  }

 private:
  // Conv2DBackpropInput may be given only the height and width.
  od::DimVector InputDims(const od::Call& call, od::Dims filter) const {
    const od::Tensor input = call.input(0);
    if (!by_input_) return input.dims();
    if (depthwise_ || input.size() != 2 || filter.size() != 4 || call.input(2).rank() != 4) {
      return od::Dims(od::ReadDims4(input, "input_sizes"));
    }
    const od::DimVector sizes = ShapeArgument(input, "input_sizes");
    const int64_t batch = call.input(2).dim(0);
    return window_.channels_first() ? od::DimVector{batch, filter[2], sizes[0], sizes[1]}
                                    : od::DimVector{batch, sizes[0], sizes[1], filter[2]};
  }

  od::Window window_;
  bool depthwise_;
  bool by_input_;
  bool by_filter_;
};

}  // namespace common
