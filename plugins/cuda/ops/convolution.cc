// Conv2D, DepthwiseConv2dNative and their gradients.
#include "common/op_shapes.h"
#include "common/window_kinds.h"
#include "drivers/copy.h"
#include "drivers/cudnn_convolution.h"
#include "drivers/gemm.h"
#include "drivers/reduce.h"

namespace gpu {
namespace {

bool SameLayout(const od::Dims4& dims, const od::Dims4& strides, const od::Dims4& other_strides) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1 && strides[axis] != other_strides[axis]) return false;
  }
  return true;
}

// A tensor of the op, and the memory that cuDNN is given for it. They are the same unless cuDNN
// needs another layout, more padding or better alignment.
class Staged {
 public:
  Staged(const od::Call& call, od::Tensor tensor, const od::Dims4& dims, const od::Dims4& strides,
         const od::Dims4& cudnn_dims, bool channels_last, int64_t top = 0, int64_t left = 0)
      : tensor_(tensor), memory_(tensor), dims_(dims), own_{Address(tensor), od::Dims(strides)} {
    const od::Dims4 wanted = ImageStrides(cudnn_dims, channels_last);
    if (dims == cudnn_dims && IsAligned(own_.first, kCudnnAlignment) &&
        SameLayout(dims, strides, wanted))
      return;
    memory_ = call.Temporary(tensor.dtype(), cudnn_dims);
    copy_ = ViewOf(memory_, {top * wanted[2] + left * wanted[3], od::Dims(wanted)});
  }

  std::byte* memory() const { return Address(memory_); }

  void CopyIn(const od::Call& call) const {
    if (memory_.size() != tensor_.size()) Zero(call, memory_);
    if (copy_) CopyStrided(call, tensor_.dtype(), dims_, own_, *copy_);
  }
  void CopyOut(const od::Call& call) const {
    if (copy_) CopyStrided(call, tensor_.dtype(), dims_, *copy_, own_);
  }

 private:
  od::Tensor tensor_;
  od::Tensor memory_;
  od::Dims4 dims_;
  View own_;
  std::optional<View> copy_;
};

// A filter in cuDNN's layout. It is packed once for each version, and serves all nodes that read
// it.
class PackedFilter {
 public:
  void Update(const od::Call& call, od::Tensor w, const WindowProblem& problem, bool has_sum) {
    const od::Dims4 dims = problem.FilterDims();
    const Packed::Key key = {static_cast<int64_t>(BitsOf(Address(w))),
                             problem.dtype,
                             problem.channels_last,
                             dims[0],
                             dims[1],
                             dims[2],
                             dims[3],
                             has_sum};
    packed_ = StreamOf(call).FindPacked(key, kSumBytes + w.byte_size());
    if (packed_->stamp == od::Call::Stamp(w)) return;
    // A depthwise filter, [R, S, C, multiplier], has the layout of a grouped one.
    CopyStrided(call, w.dtype(), dims, {Address(w), od::Dims(FilterStrides(dims))},
                {weights(), od::Dims(ImageStrides(dims, problem.channels_last != 0))});
    if (has_sum) Reduce(call, {}, w, od::DimVector(w.rank(), 1), {packed_->memory, OD_FLOAT64});
    packed_->stamp = od::Call::Stamp(w);
  }

  std::byte* weights() const { return packed_->memory + kSumBytes; }
  // Of all weights, after an update with `has_sum`: if it is finite, each of them is.
  const double* sum() const { return reinterpret_cast<const double*>(packed_->memory); }

 private:
  static constexpr size_t kSumBytes = 256;  // which keeps the weights aligned

  std::shared_ptr<Packed> packed_;
};

Goal GoalOf(std::string_view op) {
  if (op.ends_with("Input")) return Goal::kInput;
  return op.ends_with("Filter") ? Goal::kFilter : Goal::kOutput;
}

class Convolution {
 public:
  Convolution(const od::Node& node, const Settings& settings)
      : attrs_(node), goal_(GoalOf(node.op())), tf32_(CheckPrecision(node, settings)) {}

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) {
    const auto [geometry, result_dims] = attrs_.Resolve(call);
    const od::Tensor result = call.Output(0, result_dims);
    const od::Tensor x = goal_ == Goal::kInput ? result : input;
    const od::Tensor w = goal_ == Goal::kFilter ? result : filter;
    const od::Tensor y = goal_ == Goal::kOutput ? result : call.input(2);
    if (x.size() == 0 || w.size() == 0 || y.size() == 0) return Zero(call, result);
    if (!geometry.channels_first && common::IsPointwise(geometry))
      return MultiplyPixels(call, geometry, x, w, y);
    Convolve(call, geometry, x, w, y);
  }

 private:
  // A filter of one cell is a matrix, by which each pixel is multiplied.
  void MultiplyPixels(const od::Call& call, const od::WindowGeometry& geometry, od::Tensor x,
                      od::Tensor w, od::Tensor y) const {
    const int64_t in = geometry.in_channels;
    const int64_t out = geometry.out_channels;
    const int64_t pixels = x.size() / in;
    const Matrices xs{Address(x), 0, in, 1};
    const Matrices ws{Address(w), 0, out, 1};
    const Matrices ys{Address(y), 0, out, 1};
    switch (goal_) {
      case Goal::kOutput: return Multiply(call, {x.dtype(), tf32_, 1, pixels, out, in, xs, ws, ys});
      case Goal::kInput:
        return Multiply(call, {x.dtype(), tf32_, 1, pixels, in, out, ys, ws.Transposed(), xs});
      case Goal::kFilter:
        return Multiply(call, {x.dtype(), tf32_, 1, in, out, pixels, xs.Transposed(), ys, ws});
    }
  }

  void Convolve(od::Call& call, const od::WindowGeometry& geometry, od::Tensor x, od::Tensor w,
                od::Tensor y) {
    const auto [problem, top, left] = PlanConvolution(geometry, x.dtype());
    const bool is_nhwc = !geometry.channels_first;
    const bool wants_nhwc = problem.channels_last != 0;
    const od::Dims4 x_dims{geometry.batch, geometry.in_channels, geometry.rows.input,
                           geometry.cols.input};
    const od::Dims4 w_dims = problem.FilterDims();
    const od::Dims4 y_dims = problem.OutputDims();
    const Staged xs(call, x, x_dims, ImageStrides(x_dims, is_nhwc), problem.InputDims(), wants_nhwc,
                    top, left);
    const Staged ys(call, y, y_dims, ImageStrides(y_dims, is_nhwc), y_dims, wants_nhwc);
    if (goal_ != Goal::kInput) xs.CopyIn(call);
    if (goal_ != Goal::kOutput) ys.CopyIn(call);
    if (goal_ == Goal::kFilter) {
      const Staged ws(call, w, w_dims, FilterStrides(w_dims), w_dims, wants_nhwc);
      CallCudnn(call, problem, xs.memory(), ws.memory(), ys.memory());
      ws.CopyOut(call);
    } else {
      filter_.Update(call, w, problem, /*has_sum=*/common::HasPadding(geometry));
      CallCudnn(call, problem, xs.memory(), filter_.weights(), ys.memory());
      (goal_ == Goal::kInput ? xs : ys).CopyOut(call);
    }

    if (goal_ != Goal::kInput && !common::HasPadding(geometry)) return;
    const od::Dims4 dims = std::array{x_dims, w_dims, y_dims}[static_cast<size_t>(goal_)];
    const ResumArgs resum{.goal = goal_,
                          .x = {ArrayOf(x), ImageStrides(x_dims, is_nhwc)},
                          .w = {ArrayOf(w), FilterStrides(w_dims)},
                          .y = {ArrayOf(y), ImageStrides(y_dims, is_nhwc)},
                          .rows = ExtentOf(geometry.rows),
                          .cols = ExtentOf(geometry.cols),
                          .batch = geometry.batch,
                          .group_inputs = geometry.in_channels / geometry.groups,
                          .group_outputs = geometry.out_channels / geometry.groups,
                          .dims = dims,
                          .count = od::Product(dims),
                          .witness = goal_ == Goal::kOutput ? filter_.sum() : nullptr};
    // With a witness the kernel nearly always returns at once, and fewer blocks do that sooner.
    const int64_t most_blocks = resum.witness != nullptr ? 128 : kMaxBlocks;
    Launch(call, ResumKernel(x.dtype()), std::min(BlocksFor(resum.count), most_blocks), resum);
  }

  void CallCudnn(const od::Call& call, const WindowProblem& whole, std::byte* x, std::byte* w,
                 std::byte* y) {
    const size_t element = od::SizeOf(static_cast<od_dtype>(whole.dtype));
    const size_t x_image = od::Product(whole.InputDims()) / whole.batch * element;
    const size_t y_image = od::Product(whole.OutputDims()) / whole.batch * element;
    for (int64_t first = 0; first < whole.batch; first += kMaxLibraryBatch) {
      WindowProblem part = whole;
      part.batch = std::min(whole.batch - first, kMaxLibraryBatch);
      CudnnConvolution cudnn = Prepared(call, part);
      if (cudnn.workspace_bytes > 0) {
        const auto bytes = static_cast<int64_t>(cudnn.workspace_bytes);
        cudnn.workspace = Address(call.Temporary(OD_UINT8, {&bytes, 1}));
      }
      cudnn.tensors = {x + first * x_image, w, y + first * y_image};
      cudnn.accumulates = goal_ == Goal::kFilter && first > 0 ? 1 : 0;
      Defer(call, cudnn);
    }
  }

  CudnnConvolution Prepared(const od::Call& call, const WindowProblem& problem) {
    constexpr size_t kMostRemembered = 16;
    const Dnn& dnn = StreamOf(call).dnn();
    const auto known = std::ranges::find(prepared_, problem, &CudnnConvolution::problem);
    if (known != prepared_.end()) return *known;
    CudnnConvolution cudnn{&dnn, goal_, problem};
    cudnn.ChooseAlgorithm(tf32_);
    if (prepared_.size() == kMostRemembered) prepared_.erase(prepared_.begin());
    return prepared_.emplace_back(cudnn);
  }

  common::ConvolutionAttrs attrs_;
  Goal goal_;
  bool tf32_;
  PackedFilter filter_;
  std::vector<CudnnConvolution> prepared_;  // with the algorithms for the latest shapes
};

}  // namespace

void RegisterConvolution(od::Plugin& plugin, const Settings& settings) {
  for (const char* family : {"Conv2D", "DepthwiseConv2dNative"}) {
    for (const auto& [suffix, sizes] : {std::pair{"", uint64_t{0}},
                                        {"BackpropInput", od::Args(0)},
                                        {"BackpropFilter", od::Args(1)}}) {
      plugin.KernelWith<Convolution>(od::Text(family, suffix).c_str(), {kFloats}, &settings,
                                     OnGpu(sizes));
    }
  }
}

}  // namespace gpu
