// AvgPool and its gradient. Padding does not count in a mean.
#include "launch.h"

namespace opencl {
namespace {

// Window (r, c) covers rows [TOP(r), BOTTOM(r)) and columns [LEFT(c), RIGHT(c)) of the input.
constexpr std::string_view kWindows = R"(
  #define TOP(r) max(r * stride1 - pad1, 0L)
  #define BOTTOM(r) min(r * stride1 - pad1 + window1, in1)
  #define LEFT(c) max(c * stride2 - pad2, 0L)
  #define RIGHT(c) min(c * stride2 - pad2 + window2, in2)
  #define CELLS(r, c) ((BOTTOM(r) - TOP(r)) * (RIGHT(c) - LEFT(c)))
  float sum = 0;
)";

constexpr std::string_view kForward = R"(
  const long c = i / channels % out2, r = i / channels / out2 % out1;
  x += i / channels / out2 / out1 * in1 * in2 * channels + i % channels;
  for (long row = TOP(r); row < BOTTOM(r); ++row) {
    for (long col = LEFT(c); col < RIGHT(c); ++col) sum += x[(row * in2 + col) * channels];
  }
  y[i] = sum / CELLS(r, c);
)";

// Each input cell collects from the windows over it, so no two work items write to one place.
constexpr std::string_view kBackward = R"(
  const long col = i / channels % in2, row = i / channels / in2 % in1;
  y += i / channels / in2 / in1 * out1 * out2 * channels + i % channels;
  for (long r = min((row + pad1) / stride1, out1 - 1); r >= 0 && row < BOTTOM(r); --r) {
    for (long c = min((col + pad2) / stride2, out2 - 1); c >= 0 && col < RIGHT(c); --c) {
      sum += y[(r * out2 + c) * channels] / CELLS(r, c);
    }
  }
  x[i] = sum;
)";

class AvgPool {
 public:
  // The op's shape function has checked that the lists hold four positive numbers.
  explicit AvgPool(const od::Node& node)
      : is_gradient_(node.op() == "AvgPoolGrad"),
        pads_(node.Str("padding") == "SAME"),
        window_(node.Ints("ksize")),
        strides_(node.Ints("strides")) {
    if (node.Str("data_format") != "NHWC" || window_[0] != 1 || window_[3] != 1 ||
        strides_[0] != 1 || strides_[3] != 1) {
      od::Decline("only NHWC pooling over rows and columns is supported");
    }
  }

  void operator()(od::Call& call, od::Tensor first) const {
    if (is_gradient_) first.RequireRank(1, "orig_input_shape");
    const od::DimVector in = is_gradient_ ? first.Indices() : od::DimVector(first.dims());
    od::Require(in.size() == 4, "the input must have rank 4, but has shape ", in);
    od::DimVector out = in;
    std::vector<Argument> arguments = {{"channels", in[3]}};
    for (const int axis : {1, 2}) {
      const int64_t window = window_[axis];
      const int64_t stride = strides_[axis];
      out[axis] = (in[axis] - (pads_ ? 1 : window) + stride) / stride;
      od::Require(out[axis] >= 0, "a window of ", window, " cells does not fit shape ", in);
      const int64_t excess = std::max<int64_t>((out[axis] - 1) * stride + window - in[axis], 0);
      arguments.insert(arguments.end(), {{od::Text("in", axis), in[axis]},
                                         {od::Text("out", axis), out[axis]},
                                         {od::Text("window", axis), window},
                                         {od::Text("stride", axis), stride},
                                         {od::Text("pad", axis), pads_ ? excess / 2 : 0}});
    }
    if (is_gradient_) RequireDims(call.input(1), out, "grad");
    const od::Tensor result = call.Output(0, is_gradient_ ? in : out);
    arguments.push_back({"x", is_gradient_ ? result : first});
    arguments.push_back({"y", is_gradient_ ? call.input(1) : result});
    Launch(call, result.size(), od::Text(kWindows, is_gradient_ ? kBackward : kForward), arguments);
  }

 private:
  bool is_gradient_;
  bool pads_;
  od::DimVector window_;
  od::DimVector strides_;
};

}  // namespace

void RegisterPooling(od::Plugin& plugin) {
  plugin.Kernel<AvgPool>("AvgPool", {kFloat}, kOnDevice);
  plugin.Kernel<AvgPool>("AvgPoolGrad", {kFloat},
                         {.device = kDeviceName, .host_inputs = od::Args(0)});
}

}  // namespace opencl
