// Dense layers and sums. One work item computes one element of the result: plain, not fast.
#include "launch.h"

namespace opencl {
namespace {

class MatMul {
 public:
  explicit MatMul(const od::Node& node)
      : transpose_a_(node.Bool("transpose_a")), transpose_b_(node.Bool("transpose_b")) {}

  void operator()(od::Call& call, od::Tensor a, od::Tensor b) const {
    a.RequireRank(2, "a");
    b.RequireRank(2, "b");
    const int64_t rows = a.dim(transpose_a_ ? 1 : 0);
    const int64_t depth = a.dim(transpose_a_ ? 0 : 1);
    const int64_t columns = b.dim(transpose_b_ ? 0 : 1);
    od::Require(b.dim(transpose_b_ ? 1 : 0) == depth, "the inner sizes of shapes ", a.dims(),
                " and ", b.dims(), " differ");
    const od::Tensor c = call.Output(0, std::array{rows, columns});
    Launch(call, c.size(), R"(
      a += i / columns * a_row;
      b += i % columns * b_column;
      float sum = 0;
      for (long k = 0; k < depth; ++k) sum += a[k * a_step] * b[k * b_step];
      c[i] = sum;)",
           {{"a", a},
            {"b", b},
            {"c", c},
            {"columns", columns},
            {"depth", depth},
            {"a_row", transpose_a_ ? 1 : depth},
            {"a_step", transpose_a_ ? rows : 1},
            {"b_column", transpose_b_ ? depth : 1},
            {"b_step", transpose_b_ ? 1 : columns}});
  }

 private:
  bool transpose_a_;
  bool transpose_b_;
};

// Sums `x` into `y` over the axes that `reduced` marks.
void Reduce(const od::Call& call, od::Tensor x, od::Dims reduced, od::Tensor y, bool averages) {
  Layout kept;
  Layout summed;
  int64_t terms = 1;
  for (int64_t axis = x.rank() - 1, stride = 1; axis >= 0; stride *= x.dim(axis--)) {
    (reduced[axis] != 0 ? summed : kept).AddAxis(x.dim(axis), stride);
    if (reduced[axis] != 0) terms *= x.dim(axis);
  }
  // Summing in blocks keeps the rounding error of a long sum small.
  Launch(call, y.size(), R"(
    x += offset(kept, i);
    float total = 0;
    for (long k = 0; k < terms;) {
      float block = 0;
      for (const long end = min(k + 256, terms); k < end; ++k) block += x[offset(summed, k)];
      total += block;
    }
    y[i] = total / divisor;)",
         {{"x", x},
          {"y", y},
          {"kept", kept},
          {"summed", summed},
          {"terms", terms},
          {"divisor", averages ? terms : 1}});
}

class Reduction {
 public:
  explicit Reduction(const od::Node& node)
      : averages_(node.op() == "Mean"), keep_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor axes) const {
    od::DimVector reduced(x.rank(), 0);
    for (const int64_t axis : axes.Indices()) {
      od::Require(axis >= -x.rank() && axis < x.rank(), "shape ", x.dims(), " has no axis ", axis);
      od::Require(reduced[(axis + x.rank()) % x.rank()]++ == 0, "axis ", axis, " is listed twice");
    }
    od::DimVector dims;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (reduced[axis] == 0 || keep_dims_) dims.push_back(reduced[axis] == 0 ? x.dim(axis) : 1);
    }
    Reduce(call, x, reduced, call.Output(0, dims), averages_);
  }

 private:
  bool averages_;
  bool keep_dims_;
};

// A node that a constructor declines goes to the next plugin.
struct ChannelsLast {
  explicit ChannelsLast(const od::Node& node) {
    if (node.Str("data_format") != "NHWC") od::Decline("only NHWC is supported");
  }
  static od::Dims Channels(od::Tensor x) {
    od::Require(x.rank() >= 2, "the input must have at least rank 2, but has shape ", x.dims());
    return x.dims().last(1);
  }
};

struct BiasAdd : ChannelsLast {
  using ChannelsLast::ChannelsLast;
  void operator()(od::Call& call, od::Tensor x, od::Tensor bias) const {
    RequireDims(bias, Channels(x), "bias");
    const od::Tensor y = call.Output(0, x.dims(), od::Reuse(0));
    Launch(call, y.size(), "y[i] = x[i] + bias[i % channels];",
           {{"x", x}, {"bias", bias}, {"y", y}, {"channels", bias.size()}});
  }
};

struct BiasAddGrad : ChannelsLast {
  using ChannelsLast::ChannelsLast;
  void operator()(od::Call& call, od::Tensor dy) const {
    const od::Tensor sums = call.Output(0, Channels(dy));
    od::DimVector reduced(dy.rank(), 1);
    reduced.back() = 0;
    Reduce(call, dy, reduced, sums, false);
  }
};

}  // namespace

void RegisterLayers(od::Plugin& plugin) {
  plugin.Kernel<MatMul>("MatMul", {kFloat}, kOnDevice);
  plugin.Kernel<BiasAdd>("BiasAdd", {kFloat}, kOnDevice);
  plugin.Kernel<BiasAddGrad>("BiasAddGrad", {kFloat}, kOnDevice);
  for (const char* op : {"Sum", "Mean"}) {
    plugin.Kernel<Reduction>(op, {kFloat}, {.device = kDeviceName, .host_inputs = od::Args(1)});
  }
}

}  // namespace opencl
