#include "network.h"

#include <opdock/plugin/window.hpp>

#include <cmath>

namespace xnnpack {
namespace {

constexpr float kNoLimit = INFINITY;

using Floats = std::vector<float>;

std::vector<int64_t> DimsOf(od::Info info) {
  const od::Shape shape = info.shape();
  if (!shape.is_known() || shape.rank() > XNN_MAX_TENSOR_DIMS || od::Product(shape.dims()) == 0) {
    od::Decline("XNNPACK takes no tensor of shape ", od::Dims(shape.dims()));
  }
  return shape.dims();
}

// A product or a convolution gives y = (x * filter) * scale + bias, with a value for each channel.
struct Epilogue {
  int last_node;  // of those that it stands for
  Floats scale;
  Floats bias;
};

class Translator {
 public:
  explicit Translator(const od::Compilation& task) : task_(task), is_done_(task.size()) {
    xnn_subgraph_t subgraph = nullptr;
    Check(xnn_create_subgraph(task.input_count() + task.outputs().size(), 0, &subgraph));
    subgraph_.reset(subgraph);
    for (int node = 0; node < task.size(); ++node) {
      for (int i = 0; i < task.node(node).input_count(); ++i)
        readers_[task.source(node, i).node] = node;
    }
  }

  Network Translate(pthreadpool_t threads) {
    for (int i = 0; i < std::ssize(task_.outputs()); ++i) {
      AddPort(network_.outputs, i, task_.outputs()[i], task_.input_count() + i,
              XNN_VALUE_FLAG_EXTERNAL_OUTPUT);
    }
    for (int node = 0; node < task_.size(); ++node) {
      if (!is_done_[node]) Check(AddNode(node));
    }
    xnn_runtime_t runtime = nullptr;
    Check(xnn_create_runtime_v2(subgraph_.get(), threads, XNN_FLAG_YIELD_WORKERS, &runtime));
    network_.runtime.reset(runtime);
    Check(xnn_setup_runtime(runtime, ports_.size(), ports_.data()));
    return std::move(network_);
  }

 private:
  // ---- Tensors

  float* Allocate(od::Dims dims) {
    return network_.memory.emplace_back(od::Product(dims) + XNN_EXTRA_BYTES / sizeof(float)).data();
  }

  uint32_t Define(od::Dims dims, const float* constant, uint32_t port = XNN_INVALID_VALUE_ID,
                  uint32_t flags = 0) {
    const std::vector<size_t> sizes(dims.begin(), dims.end());
    uint32_t id = 0;
    Check(xnn_define_tensor_value(subgraph_.get(), xnn_datatype_fp32, sizes.size(), sizes.data(),
                                  constant, port, flags, &id));
    return id;
  }

  void AddPort(std::vector<Port>& ports, int index, od_edge edge, uint32_t id, uint32_t flags) {
    const std::vector<int64_t> dims = DimsOf(task_.info(edge));
    ports.push_back({index, dims, Allocate(dims)});
    ports_.push_back({id, ports.back().data});
    ids_[{edge.node, edge.index}] = Define(dims, nullptr, id, flags);
  }

  // Each tensor is defined when it is first named.
  uint32_t IdOf(od_edge edge) {
    const std::pair key(edge.node, edge.index);
    if (ids_.contains(key)) return ids_[key];
    const od::Info info = task_.info(edge);
    if (edge.node >= 0) {
      ids_[key] = Define(DimsOf(info), nullptr);
    } else if (const std::optional<od::Tensor> constant = info.constant()) {
      float* copy = Allocate(constant->dims());
      CopyFinite(*constant, copy);
      ids_[key] = Define(DimsOf(info), copy);
    } else {
      AddPort(network_.inputs, edge.index, edge, edge.index, XNN_VALUE_FLAG_EXTERNAL_INPUT);
    }
    return ids_[key];
  }

  // The values of a frozen input, which the claimer has made sure of.
  static od::Tensor Frozen(const od::Node& node, int input) {
    return node.input(input).constant().value();
  }

  // ---- Products and convolutions

  // Takes on the nodes after `node` that scale or shift each channel by a frozen value, as batch
  // norms and biases do. XNNPACK itself then fuses a Relu after them, and a Pad before.
  Epilogue TakeEpilogue(int node) {
    const std::vector<int64_t> dims = DimsOf(task_.node(node).output(0));
    const int64_t channels = dims.back();
    Epilogue epilogue{node, Floats(channels, 1), Floats(channels, 0)};
    while (task_.use_count({node, 0}) == 1 && readers_.contains(node)) {
      const int next = readers_[node];
      const od::Node reader = task_.node(next);
      const bool scales = reader.op() == "Mul";
      if (!scales && reader.op() != "AddV2" && reader.op() != "BiasAdd") break;
      const auto operand = reader.input(task_.source(next, 0).node == node ? 1 : 0).constant();
      const bool is_per_channel = operand && operand->rank() > 0 && operand->size() == channels &&
                                  operand->dims().back() == channels;
      if (!is_per_channel || DimsOf(reader.output(0)) != dims) break;
      Floats values(channels);
      CopyFinite(*operand, values.data());
      for (int64_t c = 0; c < channels; ++c) {
        if (scales) epilogue.scale[c] *= values[c];
        epilogue.bias[c] = scales ? epilogue.bias[c] * values[c] : epilogue.bias[c] + values[c];
      }
      is_done_[next] = true;
      epilogue.last_node = node = next;
    }
    return epilogue;
  }

  // Copies a filter whose output channels are its first axis or its last, and scales each of them.
  uint32_t DefineFilter(od::Tensor filter, bool from_first, bool to_first, const Floats& scale,
                        od::Dims dims) {
    const int64_t channels = std::ssize(scale);
    const int64_t depth = filter.size() / channels;
    Floats source(filter.size());
    CopyFinite(filter, source.data());
    float* copy = Allocate(dims);
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t k = 0; k < depth; ++k) {
        const float weight = source[from_first ? c * depth + k : k * channels + c];
        copy[to_first ? c * depth + k : k * channels + c] = weight * scale[c];
      }
    }
    return Define(dims, copy);
  }

  xnn_status AddContraction(int index) {
    const od::Node node = task_.node(index);
    const od::Tensor filter = Frozen(node, 1);
    const std::vector<int64_t> input = DimsOf(node.input(0));
    const Epilogue epilogue = TakeEpilogue(index);
    const int64_t channels = std::ssize(epilogue.bias);
    float* biases = Allocate(std::array{channels});
    std::ranges::copy(epilogue.bias, biases);
    const uint32_t bias = Define(std::array{channels}, biases);
    const uint32_t x = IdOf(task_.source(index, 0));
    const uint32_t y = IdOf({epilogue.last_node, 0});

    if (node.op() == "MatMul") {
      const uint32_t weights = DefineFilter(filter, node.Bool("transpose_b"), true, epilogue.scale,
                                            std::array{channels, input[1]});
      return xnn_define_fully_connected(subgraph_.get(), -kNoLimit, kNoLimit, x, weights, bias, y,
                                        0);
    }
    if (node.op() == "Conv2D") {
      const od::WindowGeometry g = od::Window(node).Conv(input, filter.dims());
      const uint32_t weights =
          DefineFilter(filter, false, true, epilogue.scale,
                       std::array{channels, g.rows.window, g.cols.window, filter.dim(2)});
      return xnn_define_convolution_2d(
          subgraph_.get(), g.rows.pad_before, g.cols.pad_after, g.rows.pad_after, g.cols.pad_before,
          g.rows.window, g.cols.window, g.rows.stride, g.cols.stride, g.rows.dilation,
          g.cols.dilation, g.groups, filter.dim(2), channels / g.groups, -kNoLimit, kNoLimit, x,
          weights, bias, y, 0);
    }
    const od::WindowGeometry g = od::Window(node).Depthwise(input, filter.dims());
    const uint32_t weights =
        DefineFilter(filter, false, false, epilogue.scale,
                     std::array{int64_t{1}, g.rows.window, g.cols.window, channels});
    return xnn_define_depthwise_convolution_2d(
        subgraph_.get(), g.rows.pad_before, g.cols.pad_after, g.rows.pad_after, g.cols.pad_before,
        g.rows.window, g.cols.window, g.rows.stride, g.cols.stride, g.rows.dilation,
        g.cols.dilation, filter.dim(3), g.in_channels, -kNoLimit, kNoLimit, x, weights, bias, y, 0);
  }

  // ---- Other ops

  xnn_status AddPool(const od::Node& node, uint32_t x, uint32_t y) {
    const od::WindowGeometry g = od::Window(node).Pool(DimsOf(node.input(0)));
    const od::WindowAxis& rows = g.rows;
    const od::WindowAxis& cols = g.cols;
    if (node.op() == "MaxPool") {
      return xnn_define_max_pooling_2d(
          subgraph_.get(), rows.pad_before, cols.pad_after, rows.pad_after, cols.pad_before,
          rows.window, cols.window, rows.stride, cols.stride, 1, 1, -kNoLimit, kNoLimit, x, y, 0);
    }
    return xnn_define_average_pooling_2d(subgraph_.get(), rows.pad_before, cols.pad_after,
                                         rows.pad_after, cols.pad_before, rows.window, cols.window,
                                         rows.stride, cols.stride, -kNoLimit, kNoLimit, x, y, 0);
  }

  xnn_status AddPad(const od::Node& node, uint32_t x, uint32_t y) {
    const od::DimVector margins = Frozen(node, 1).Indices();
    std::array<size_t, XNN_MAX_TENSOR_DIMS> before{};
    std::array<size_t, XNN_MAX_TENSOR_DIMS> after{};
    for (size_t axis = 0; axis < margins.size() / 2; ++axis) {
      before[axis] = margins[2 * axis];
      after[axis] = margins[2 * axis + 1];
    }
    return xnn_define_static_constant_pad(subgraph_.get(), before.data(), after.data(), 0, x, y, 0);
  }

  xnn_status AddNode(int index) {
    const od::Node node = task_.node(index);
    const std::string_view op = node.op();
    if (op == "MatMul" || op == "Conv2D" || op == "DepthwiseConv2dNative")
      return AddContraction(index);
    xnn_subgraph_t subgraph = subgraph_.get();
    const uint32_t x = IdOf(task_.source(index, 0));
    const uint32_t y = IdOf({index, 0});
    const int rank = node.input(0).shape().rank();
    if (rank == 0 && node.output(0).shape().rank() == 0) od::Decline("XNNPACK takes no scalars");
    if (op == "Relu") return xnn_define_clamp(subgraph, 0, kNoLimit, x, y, 0);
    if (op == "Relu6") return xnn_define_clamp(subgraph, 0, 6, x, y, 0);
    if (op == "Sigmoid") return xnn_define_sigmoid(subgraph, x, y, 0);
    if (op == "Softmax") return xnn_define_softmax(subgraph, x, y, 0);
    if (op == "MaxPool" || op == "AvgPool") return AddPool(node, x, y);
    if (op == "Pad") return AddPad(node, x, y);
    if (op == "Mean") {
      if (rank != 4) od::Decline("XNNPACK takes the mean only of images");
      return xnn_define_global_average_pooling_2d(subgraph, -kNoLimit, kNoLimit, x, y, 0);
    }
    const uint32_t other = IdOf(task_.source(index, 1));
    if (op == "Mul") return xnn_define_multiply2(subgraph, -kNoLimit, kNoLimit, x, other, y, 0);
    if (op == "Sub") return xnn_define_subtract(subgraph, -kNoLimit, kNoLimit, x, other, y, 0);
    return xnn_define_add2(subgraph, -kNoLimit, kNoLimit, x, other, y, 0);
  }

  const od::Compilation& task_;
  std::unique_ptr<xnn_subgraph, decltype(&xnn_delete_subgraph)> subgraph_{nullptr,
                                                                          xnn_delete_subgraph};
  Network network_;
  std::vector<xnn_external_value> ports_;
  std::map<std::pair<int, int>, uint32_t> ids_;  // XNNPACK's, by edge
  std::map<int, int> readers_;                   // the last of each node
  std::vector<bool> is_done_;                    // as part of an earlier node
};

}  // namespace

void Check(xnn_status status) {
  if (status != xnn_status_success) od::Decline("XNNPACK gives status ", static_cast<int>(status));
}

void CopyFinite(od::In<float> from, float* to) {
  int unfit = 0;
  for (const float value : from) {
    unfit |= std::isfinite(value) ? 0 : 1;
    *to++ = value;
  }
  if (unfit != 0) od::Decline("a value is not finite");
}

Network Translate(const od::Compilation& task, pthreadpool_t threads) {
  return Translator(task).Translate(threads);
}

}  // namespace xnnpack
