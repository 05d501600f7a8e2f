// The gradient of a convolution's input, on the plugin's own loops.

#include "common/convolution.h"
#include "convolvers/convolver.h"

namespace tuned {
namespace {

using od::WindowGeometry;

WindowGeometry Reversed(WindowGeometry g) {
  std::swap(g.in_channels, g.out_channels);
  for (od::WindowAxis* axis : {&g.rows, &g.cols}) {
    std::swap(axis->input, axis->output);
    axis->pad_before = (axis->window - 1) * axis->dilation - axis->pad_before;
  }
  return g;
}

// Without strides it is a convolution too: of dy, with the filter turned around.
class ByConvolving : public Convolver {
 public:
  ByConvolving(const Context& context, const WindowGeometry& geometry)
      : context_(context),
        geometry_(geometry),
        reversed_(MakeForward(context, Reversed(geometry))) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const float* filter = operands.second;
    const WindowGeometry& g = geometry_;
    const int64_t taps = g.rows.window * g.cols.window;
    const int64_t tap_floats = FilterFloats(g) / taps;
    const int64_t in = g.in_channels / g.groups;
    const int64_t out = g.out_channels / g.groups;
    float* turned = call.Scratch<float>(FilterFloats(g)).data();
    call.ParallelFor(taps, CeilDiv(kGrainElements, tap_floats), [&](int64_t tap, int64_t end) {
      for (; tap < end; ++tap) {
        if (IsDepthwise(g)) {
          std::copy_n(filter + tap * tap_floats, tap_floats,
                      turned + (taps - 1 - tap) * tap_floats);
          continue;
        }
        for (int64_t group = 0; group < g.groups; ++group) {
          context_.matrix.transpose(filter + tap * tap_floats + group * out, g.out_channels,
                                    turned + (taps - 1 - tap) * tap_floats + group * in,
                                    g.in_channels, in, out);
        }
      }
    });
    reversed_->Run(call, {.first = operands.first,
                          .second = turned,
                          .result = operands.result,
                          .filter_is_finite = operands.filter_is_finite});
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  std::unique_ptr<Convolver> reversed_;
};

// dy times the transposed filter is the gradient of each patch, which is then added to its cells.
class ByScattering : public Convolver {
 public:
  ByScattering(const Context& context, const WindowGeometry& geometry)
      : context_(context),
        geometry_(geometry),
        in_(geometry.in_channels / geometry.groups),
        depth_(geometry.rows.window * geometry.cols.window * in_),
        block_(std::clamp<int64_t>(kGrainElements / depth_, 32, 256)) {}

  void Run(const od::Call& call, const Operands& operands) override {
    float* dx = operands.result.first;
    const WindowGeometry& g = geometry_;
    const int64_t pixels = g.rows.output * g.cols.output;
    const int64_t image_floats = g.rows.input * g.cols.input * g.in_channels;
    const WorkerScratch patches(call, block_ * depth_);
    // A task takes whole images, so that no two add to one cell.
    call.ParallelFor(g.batch, CeilDiv(block_, pixels), [&](int64_t begin, int64_t end, int worker) {
      std::fill(dx + begin * image_floats, dx + end * image_floats, 0.F);
      for (int64_t first = begin * pixels; first < end * pixels; first += block_) {
        const od::Interval block{first, std::min(first + block_, end * pixels)};
        for (int64_t group = 0; group < g.groups; ++group)
          AddBlock(operands.first.first, operands.second, block, group, patches[worker], dx);
      }
    });
  }

 private:
  void AddBlock(const float* dy, const float* filter, od::Interval block, int64_t group,
                float* patches, float* dx) const {
    const WindowGeometry& g = geometry_;
    const int64_t out = g.out_channels / g.groups;
    context_.matrix.multiply({.m = block.size(),
                              .n = depth_,
                              .k = out,
                              .a = dy + block.begin * g.out_channels + group * out,
                              .a_rows = {g.out_channels},
                              .a_cols = {1},
                              .b = filter + group * out,
                              .b_stride = g.out_channels,
                              .b_transposed = true,
                              .c = patches,
                              .c_stride = depth_});
    const Binary add = context_.elementwise[Operation::kAdd];
    common::ForEachTapRun(
        g, block.begin, block.end, [&](int64_t pixel, int64_t tap, int64_t cell, int64_t run) {
          float* cells = dx + cell * g.in_channels + group * in_;
          add(cells, patches + (pixel - block.begin) * depth_ + tap * in_, cells, run * in_);
        });
  }

  const Context& context_;
  WindowGeometry geometry_;
  int64_t in_;     // the channels of one group
  int64_t depth_;  // of a patch
  int64_t block_;  // in pixels
};

}  // namespace

std::unique_ptr<Convolver> MakeInputGradient(const Context& context, const WindowGeometry& g) {
  // Convolving takes a whole window for each cell of the input, however few outputs there are.
  const bool is_mostly_padding = g.rows.input * g.cols.input > 2 * g.rows.output * g.cols.output;
  if (g.rows.stride * g.cols.stride == 1 && !is_mostly_padding)
    return std::make_unique<ByConvolving>(context, g);
  if (IsDepthwise(g)) return MakeDepthwiseInputGradient(context, g);
  return std::make_unique<ByScattering>(context, g);
}

}  // namespace tuned
