// AvgPool, MaxPool and their gradients.

#include "ops/pooling.h"

#include <limits>

#include "batch_slices.h"
#include "channels_last.h"
#include "narrow/widening.h"
#include "onednn.h"

namespace tuned {
namespace {

using dnn::PoolingKind;
using od::Interval;
using od::WindowAxis;
using od::WindowGeometry;
using Slices = BatchSlices<dnn::Primitive>;

// Cuts a row of outputs into strips, each as long as its inputs fit into two vectors.
std::vector<Strip> CutIntoStrips(const WindowAxis& cols, int64_t channels, int lanes) {
  const auto start_of = [&](int64_t output) {
    return cols.Start(output / channels) * channels + output % channels;
  };
  std::vector<Strip> strips;
  for (int64_t output = 0; output < cols.output * channels; ++output) {
    if (strips.empty() || strips.back().count == lanes ||
        start_of(output) - strips.back().input >= 2 * lanes) {
      strips.push_back(
          {.input = start_of(output), .output = output, .taps = cols.Taps(output / channels)});
      strips.back().cells.fill(1);
    }
    Strip& strip = strips.back();
    strip.lanes[strip.count] = static_cast<int32_t>(start_of(output) - strip.input);
    strip.cells[strip.count++] = static_cast<float>(cols.Cells(output / channels).size());
    strip.taps.begin = cols.Taps(output / channels).begin;
  }
  return strips;
}

std::optional<Slices> SliceForOneDnn(const Context& context, PoolingKind kind,
                                     const WindowGeometry& g) {
  // Our own gradient would have to transpose. Elsewhere oneDNN 2.6 measures no faster.
  const bool is_faster = kind == PoolingKind::kAverageGradient && g.channels_first;
  if (!context.UsesOneDnn(is_faster)) return std::nullopt;
  const int64_t images = CeilDiv(4 * kGrainElements, od::Product(g.InputDims()) / g.batch);
  return Slices::Make(
      g, images, [&](const auto& slice) { return dnn::MakePooling(context.load, kind, slice); });
}

void RunSlices(const od::Call& call, const Slices& slices, const float* source, int64_t source_step,
               float* result, int64_t result_step) {
  const WorkerScratch scratch(call, std::max(slices.kinds().front().scratch_floats(),
                                             slices.kinds().back().scratch_floats()));
  call.ParallelFor(slices.count(), 1, [&](int64_t slice, int64_t /*end*/, int worker) {
    slices[slice].Run({source + slice * source_step}, result + slice * result_step,
                      scratch[worker]);
  });
}

class PoolingKernel {
 public:
  PoolingKernel(const od::Node& node, const Context& context)
      : context_(context), window_(node), is_max_(node.op().starts_with("Max")) {
    if (node.op() == "MaxPool" && !window_.pools_spatially())
      od::Decline("it pools only rows and columns");
  }

 protected:
  const Context& context_;
  od::Window window_;
  bool is_max_;
};

class Forward : public PoolingKernel {
 public:
  using PoolingKernel::PoolingKernel;

  void operator()(od::Call& call, od::Tensor x) {
    const WindowGeometry g = window_.Pool(x.dims());
    OutputAsFloats(call, context_, g.OutputDims(),
                   [&](od::Out<float> y) { Compute(call, g, Widened(call, context_, x), y); });
  }

 private:
  void Compute(od::Call& call, const WindowGeometry& g, od::In<float> x, od::Out<float> y) {
    // Only MaxPool's explicit padding makes outputs of nothing.
    if (y.size() == 0 || x.size() == 0) {
      return std::fill(y.begin(), y.end(), -std::numeric_limits<float>::infinity());
    }
    const int64_t channels = g.channels_first ? 1 : g.in_channels;
    const Plan& plan = plans_.Get(g, [&] {
      Plan made;
      if (!is_max_) made.slices = SliceForOneDnn(context_, PoolingKind::kAverage, g);
      if (channels < context_.lanes) made.strips = CutIntoStrips(g.cols, channels, context_.lanes);
      return made;
    });
    if (const std::optional<Slices>& slices = plan.slices) {
      return RunSlices(call, *slices, x.data(), slices->input_floats(), y.data(),
                       slices->output_floats());
    }
    const Pooling pooling{g.rows, g.cols, channels, plan.strips};
    const Pool pool = is_max_ ? context_.pooling.max : context_.pooling.average;
    const int64_t row_cost = std::min(g.rows.window, g.rows.input) * g.cols.input * channels;
    call.ParallelFor(
        y.size() / (g.cols.output * channels),
        CeilDiv(2 * kGrainElements, kPooledRows * row_cost) * kPooledRows,
        [&](int64_t begin, int64_t end) { pool(pooling, x.data(), y.data(), {begin, end}); });
  }

  struct Plan {
    std::optional<Slices> slices;
    std::vector<Strip> strips;
  };
  PlanCache<Plan> plans_;
};

class AvgPoolGrad : public PoolingKernel {
 public:
  using PoolingKernel::PoolingKernel;

  void operator()(od::Call& call) {
    const WindowGeometry g = AverageGradient::Resolve(window_, call);
    const od::In<float> dy = call.input(1);
    const od::Out<float> dx = call.Output<float>(0, g.InputDims());
    if (dy.size() == 0) return std::fill(dx.begin(), dx.end(), 0.F);
    const Plan& plan = plans_.Get(g, [&] {
      return Plan{SliceForOneDnn(context_, PoolingKind::kAverageGradient, g), AverageGradient(g)};
    });
    if (const std::optional<Slices>& slices = plan.slices) {
      return RunSlices(call, *slices, dy.data(), slices->output_floats(), dx.data(),
                       slices->input_floats());
    }
    const ChannelsLast layout(call, context_, g.channels_first);
    const float* source = layout.Read(dy);
    layout.Write(dx, [&](float* target) {
      const int64_t row_floats = g.cols.input * g.in_channels;
      const int64_t grain = CeilDiv(kGrainElements, row_floats);
      call.ParallelFor(g.batch * g.rows.input, grain, [&](int64_t begin, int64_t end) {
        plan.own.Compute(context_, source, target + begin * row_floats, {begin, end});
      });
    });
  }

 private:
  struct Plan {
    std::optional<Slices> slices;
    AverageGradient own;
  };
  PlanCache<Plan> plans_;
};

// oneDNN's wants a record of the forward pass, which the op does not have.
class MaxPoolGrad : public PoolingKernel {
 public:
  using PoolingKernel::PoolingKernel;

  void operator()(od::Call& call, od::In<float> x, od::Tensor y, od::In<float> dy) const {
    const WindowGeometry g = window_.Pool(x.dims());
    g.RequireOutput(y.dims(), "orig_output");
    g.RequireOutput(dy.dims(), "grad");
    const od::Out<float> dx = call.Output<float>(0, x.dims());
    if (dy.size() == 0 || dx.size() == 0) return std::fill(dx.begin(), dx.end(), 0.F);
    const Pooling pooling{g.rows, g.cols, g.in_channels};
    const ChannelsLast layout(call, context_, g.channels_first);
    const float* images = layout.Read(x);
    const float* source = layout.Read(dy);
    const int64_t x_step = x.size() / g.batch;
    const int64_t y_step = dy.size() / g.batch;
    layout.Write(dx, [&](float* target) {
      call.ParallelFor(g.batch, CeilDiv(kGrainElements, x_step), [&](int64_t image, int64_t end) {
        for (; image < end; ++image) {
          context_.pooling.max_grad(pooling, images + image * x_step, source + image * y_step,
                                    target + image * x_step);
        }
      });
    });
  }
};

}  // namespace

WindowGeometry AverageGradient::Resolve(const od::Window& window, const od::Call& call) {
  const WindowGeometry geometry = window.Pool(od::ReadDims4(call.input(0), "orig_input_shape"));
  geometry.RequireOutput(call.input(1).dims(), "grad");
  return geometry;
}

AverageGradient::Coverage::Coverage(const WindowAxis& axis) : windows(axis.input) {
  for (int64_t output = 0; output < axis.output; ++output) {
    const Interval cells = axis.Cells(output);
    weights.push_back(1.F / static_cast<float>(cells.size()));
    for (int64_t cell = cells.begin; cell < cells.end; ++cell) {
      windows[cell] = {windows[cell].size() > 0 ? windows[cell].begin : output, output + 1};
    }
  }
}

void AverageGradient::Compute(const Context& context, const float* dy, float* dx,
                              Interval rows) const {
  context.pooling.average_grad({.rows = geometry_.rows,
                                .cols = geometry_.cols,
                                .channels = geometry_.in_channels,
                                .row_windows = rows_.windows,
                                .col_windows = cols_.windows,
                                .row_weights = rows_.weights,
                                .col_weights = cols_.weights},
                               dy, dx, rows);
}

void RegisterPooling(od::Plugin& plugin, const Context& context) {
  plugin.KernelWith<Forward>("AvgPool", {kAnyFloat}, &context);
  plugin.KernelWith<Forward>("MaxPool", {kAnyFloat}, &context);
  plugin.KernelWith<AvgPoolGrad>("AvgPoolGrad", {kFloat32}, &context);
  plugin.KernelWith<MaxPoolGrad>("MaxPoolGrad", {kFloat32}, &context);
}

}  // namespace tuned
