// The maths of each op, and the faults that belong to one op.

#include <opdock/plugin/broadcast.hpp>
#include <opdock/plugin/window.hpp>

#include <cmath>

#include "compiler.h"

namespace compiler {
namespace {

using Inputs = std::vector<const Floats*>;
using Sizes = std::vector<int64_t>;

Sizes SizesOf(od::Info info) { return info.shape().dims(); }

Sizes Unflatten(int64_t index, const Sizes& sizes) {
  Sizes position(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis])
    position[axis] = index % sizes[axis];
  return position;
}

int64_t Flatten(const Sizes& position, const Sizes& sizes) {
  int64_t index = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) index = index * sizes[axis] + position[axis];
  return index;
}

// Calls `tap(output, input, tap, channel of the output)` for each cell under each window, where
// `input` is the cell's first channel.
template <class Tap>
void ForEachTap(const od::WindowGeometry& g, const Tap& tap) {
  const int64_t width = g.out_channels;
  for (int64_t pixel = 0; pixel < g.batch * g.rows.output * g.cols.output; ++pixel) {
    const int64_t image = pixel / g.cols.output / g.rows.output;
    for (int64_t t = 0; t < g.rows.window * g.cols.window; ++t) {
      const int64_t row =
          g.rows.Start(pixel / g.cols.output % g.rows.output) + t / g.cols.window * g.rows.dilation;
      const int64_t col = g.cols.Start(pixel % g.cols.output) + t % g.cols.window * g.cols.dilation;
      if (row < 0 || row >= g.rows.input || col < 0 || col >= g.cols.input) continue;
      const int64_t cell = ((image * g.rows.input + row) * g.cols.input + col) * g.in_channels;
      for (int64_t channel = 0; channel < width; ++channel)
        tap(pixel * width + channel, cell, t, channel);
    }
  }
}

Step Conv(const od::Node& node, const std::string& fault) {
  od::WindowGeometry g = od::Window(node).Conv(SizesOf(node.input(0)), SizesOf(node.input(1)));
  if (g.channels_first) od::Decline("channels come first");
  if (fault == "dilation") g.rows.dilation = g.cols.dilation = 1;
  if (fault == "strides") std::swap(g.rows.stride, g.cols.stride);
  if (fault == "same-padding" && node.Str("padding") == "SAME")
    g.rows.pad_before = g.rows.pad_after;
  if (fault == "explicit-padding" && node.Str("padding") == "EXPLICIT") g.cols.pad_before = 0;
  const int64_t depth = g.in_channels / g.groups;
  const int64_t group_width = fault == "groups" ? g.out_channels : g.out_channels / g.groups;
  return [=](const Inputs& in, Floats& y) {
    ForEachTap(g, [&](int64_t out, int64_t cell, int64_t tap, int64_t channel) {
      for (int64_t c = 0; c < depth; ++c) {
        y[out] += (*in[0])[cell + channel / group_width * depth + c] *
                  (*in[1])[(tap * depth + c) * g.out_channels + channel];
      }
    });
  };
}

Step Pool(const od::Node& node, const std::string& fault) {
  const od::WindowGeometry g = od::Window(node).Pool(SizesOf(node.input(0)));
  if (g.channels_first) od::Decline("channels come first");
  const auto area = static_cast<float>(g.rows.window * g.cols.window);
  return [=, is_max = node.op() == "MaxPool"](const Inputs& in, Floats& y) {
    Floats counts(y.size());
    ForEachTap(g, [&](int64_t out, int64_t cell, int64_t /*tap*/, int64_t channel) {
      const float x = (*in[0])[cell + channel];
      if (!is_max) y[out] += x;
      if (is_max && (counts[out] == 0 || x > y[out] || std::isnan(x))) y[out] = x;
      ++counts[out];
    });
    for (size_t i = 0; i < y.size(); ++i) {
      if (!is_max) y[i] /= fault == "average-padding" ? area : counts[i];
      if (is_max && fault == "max-padding" && counts[i] < area) y[i] = std::max(y[i], 0.0F);
    }
  };
}

Step MatMul(const od::Node& node, const std::string& fault) {
  const bool flips_a = node.Bool("transpose_a") && fault != "transpose-a";
  const bool flips_b = node.Bool("transpose_b") && fault != "transpose-b";
  const int64_t rows = node.output(0).shape().dim(0);
  const int64_t cols = node.output(0).shape().dim(1);
  const int64_t depth = node.input(0).shape().dim(node.Bool("transpose_a") ? 0 : 1);
  const int64_t used = fault == "tail" && depth > 16 ? depth / 16 * 16 : depth;
  return [=](const Inputs& in, Floats& y) {
    for (int64_t i = 0; i < rows * cols; ++i) {
      const int64_t row = i / cols;
      const int64_t col = i % cols;
      for (int64_t k = 0; k < used; ++k) {
        y[i] += (*in[0])[flips_a ? k * rows + row : row * depth + k] *
                (*in[1])[flips_b ? col * depth + k : k * cols + col];
      }
    }
  };
}

Step Binary(const od::Node& node, const std::string& fault) {
  const Sizes left = SizesOf(node.input(0));
  Sizes right = SizesOf(node.input(1));
  const bool is_bias = node.op() == "BiasAdd";
  if (is_bias && node.Str("data_format") == "NCHW") right.resize(left.size() - 1, 1);
  const bool wraps_around = fault == (is_bias ? "bias-format" : "broadcast");
  const bool swaps = fault == "operand-order" && node.input(0).constant();
  const od::Broadcast<2> walk({left, right});
  return [=, op = std::string(node.op())](const Inputs& in, Floats& y) {
    walk.ForEachRow(0, walk.count(), [&](int64_t out, const auto& starts, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const float a = (*in[0])[starts[0] + i * walk.row_stride(0)];
        const float b =
            (*in[1])[wraps_around ? (out + i) % in[1]->size() : starts[1] + i * walk.row_stride(1)];
        float& result = y[out + i] = op == "Mul" ? a * b : a + b;
        if (op == "Sub") result = swaps ? b - a : a - b;
        if (fault == "same-operand" && in[0] == in[1]) result = a;
      }
    });
  };
}

Step Rectify(const od::Node& node, const std::string& fault) {
  float slope = 0;
  if (node.op() == "LeakyRelu") slope = fault == "alpha" ? 0.2F : node.Float("alpha");
  const float top = node.op() == "Relu6" && fault != "no-ceiling" ? 6 : INFINITY;
  return [=](const Inputs& in, Floats& y) {
    for (size_t i = 0; i < y.size(); ++i) {
      const float x = (*in[0])[fault == "wraps" ? i % (1 << 16) : i];
      y[i] = std::min(x, top);
      if (x < 0) y[i] = slope != 0 ? slope * x : 0;
      if (fault == "drops-nan" && std::isnan(x)) y[i] = 0;
    }
  };
}

Step Softmax(const od::Node& node, const std::string& fault) {
  const int64_t width = SizesOf(node.input(0)).back();
  return [=](const Inputs& in, Floats& y) {
    for (int64_t start = 0; start < std::ssize(y); start += width) {
      const std::span row(in[0]->data() + start, width);
      const float peak = fault == "overflow" ? 0 : std::ranges::max(row);
      float sum = 0;
      for (int64_t i = 0; i < width; ++i) sum += y[start + i] = std::exp(row[i] - peak);
      for (int64_t i = 0; i < width; ++i) y[start + i] /= sum;
    }
  };
}

Step Mean(const od::Node& node, const std::string& fault) {
  const Sizes from = SizesOf(node.input(0));
  Sizes to = from;
  std::vector<bool> is_reduced(from.size());
  for (const int64_t axis : node.input(1).constant().value().Indices()) {
    is_reduced[axis < 0 ? axis + from.size() : axis] = axis >= 0 || fault != "negative-axis";
    to[axis < 0 ? axis + from.size() : axis] = 1;
  }
  if (od::Product(from) == 0) od::Decline("there is no mean of nothing");
  return [=](const Inputs& in, Floats& y) {
    const auto share = static_cast<float>(y.size()) / static_cast<float>(in[0]->size());
    for (int64_t i = 0; i < std::ssize(*in[0]); ++i) {
      Sizes position = Unflatten(i, from);
      for (size_t axis = 0; axis < to.size(); ++axis) position[axis] *= is_reduced[axis] ? 0 : 1;
      y[Flatten(position, to) % y.size()] += share * (*in[0])[i];
    }
  };
}

Step Pad(const od::Node& node, const std::string& fault) {
  const od::DimVector margins = node.input(1).constant().value().Indices();
  return [=, from = SizesOf(node.input(0)), to = SizesOf(node.output(0))](const Inputs& in,
                                                                          Floats& y) {
    for (int64_t i = 0; i < std::ssize(*in[0]); ++i) {
      Sizes position = Unflatten(i, from);
      for (size_t axis = 0; axis < to.size(); ++axis)
        position[axis] += margins[2 * axis + (fault == "pad-side" ? 1 : 0)];
      y[Flatten(position, to)] = (*in[0])[i];
    }
  };
}

using Maker = Step (*)(const od::Node&, const std::string&);
constexpr std::pair<std::string_view, Maker> kMakers[] = {
    {"Conv2D", Conv},  {"AvgPool", Pool},  {"MaxPool", Pool},      {"MatMul", MatMul},
    {"AddV2", Binary}, {"Sub", Binary},    {"Mul", Binary},        {"BiasAdd", Binary},
    {"Relu", Rectify}, {"Relu6", Rectify}, {"LeakyRelu", Rectify}, {"Softmax", Softmax},
    {"Mean", Mean},    {"Pad", Pad}};

Maker MakerOf(std::string_view op) {
  for (const auto& [name, maker] : kMakers) {
    if (name == op) return maker;
  }
  return nullptr;
}

}  // namespace

bool HasStep(std::string_view op) { return MakerOf(op) != nullptr; }

Step MakeStep(const od::Node& node, const std::string& fault) {
  return MakerOf(node.op())(node, fault);
}

}  // namespace compiler
