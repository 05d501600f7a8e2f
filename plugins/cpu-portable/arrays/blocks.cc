// Ops that move blocks of a tensor about: between space, depth and batch, in mirrors and circles.
#include "arrays/families.h"
#include "drivers/combine.h"
#include "drivers/copy.h"
#include "drivers/rows.h"

namespace portable {
namespace {

class DepthAndSpace {
 public:
  explicit DepthAndSpace(const od::Node& node)
      : to_space_(node.op() == "DepthToSpace"),
        channels_first_(node.Str("data_format") == "NCHW"),
        block_(node.Int("block_size")) {
    if (node.Str("data_format") == "NCHW_VECT_C") od::Decline("NCHW_VECT_C is not supported");
  }

  void operator()(od::Call& call, od::Tensor x) const {
    x.RequireRank(4, "input");
    const int64_t b = block_;
    const int64_t area = CheckedMultiply(b, b);
    // These count blocks, and the channels of one pixel within a block.
    const int64_t n = x.dim(0);
    const int64_t h = x.dim(channels_first_ ? 2 : 1) / (to_space_ ? 1 : b);
    const int64_t w = x.dim(channels_first_ ? 3 : 2) / (to_space_ ? 1 : b);
    const int64_t c = x.dim(channels_first_ ? 1 : 3) / (to_space_ ? area : 1);
    const auto arrange = [&](int64_t height, int64_t width, int64_t depth) {
      return channels_first_ ? Sizes(n, depth, height, width) : Sizes(n, height, width, depth);
    };
    const auto wide = arrange(CheckedMultiply(h, b), CheckedMultiply(w, b), c);
    const auto deep = arrange(h, w, CheckedMultiply(c, area));
    od::Require(od::SameDims(x.dims(), to_space_ ? deep : wide), "shape ", x.dims(),
                " does not divide into blocks of ", b, " by ", b);
    const od::MutableTensor y = call.Output(0, to_space_ ? wide : deep);
    const auto move = [&](od::Dims dims, od::Dims order) {
      Permute(call, dims, order, ElementSize(x), x.bytes(), y.mutable_bytes());
    };
    if (!channels_first_) {
      move(to_space_ ? Sizes(n * h, w, b, b * c) : Sizes(n * h, b, w, b * c), Sizes(0, 2, 1, 3));
    } else if (to_space_) {
      move(Sizes(n, b, b, c, h, w), Sizes(0, 3, 4, 1, 5, 2));
    } else {
      move(Sizes(n, c, h, b, w, b), Sizes(0, 3, 5, 1, 2, 4));
    }
  }

 private:
  bool to_space_;
  bool channels_first_;
  int64_t block_;
};

// The older ops have a square block as an attribute; the ND ops have its sizes as input 1.
class BatchAndSpace {
 public:
  explicit BatchAndSpace(const od::Node& node)
      : to_space_(node.op().starts_with("BatchToSpace")),
        square_(node.Has("block_size") ? node.Int("block_size") : 0) {}

  void operator()(od::Call& call, od::Tensor x) const {
    const od::DimVector block =
        square_ > 0 ? od::DimVector(2, square_) : IndexVector(call.input(1), "block_shape");
    const od::Tensor margins = call.input(call.input_count() - 1);
    const od::DimVector dims = OutputDims(x, block, margins);
    const od::MutableTensor y = to_space_ ? call.Output(0, dims) : ZeroOutput(call, 0, dims);
    if (x.size() == 0 || y.size() == 0) return;

    // Each offset within the block is one box of the space, and one stretch of the batch.
    const od::Dims space = to_space_ ? y.dims() : x.dims();
    const od::Dims batch = to_space_ ? x.dims() : y.dims();
    for (int64_t offset = 0; offset < od::Product(block); ++offset) {
      Layout in_space{.strides = DenseStrides(space)};
      Layout in_batch{.strides = DenseStrides(batch)};
      in_batch.first = offset * space[0] * in_batch.strides[0];
      od::DimVector box(space);
      int64_t rest = offset;
      for (size_t axis = block.size(); axis > 0; --axis) {
        const int64_t step = block[axis - 1];
        const int64_t shift = rest % step - margins.Index(2 * (axis - 1));
        rest /= step;
        const int64_t first = CeilDiv(std::max<int64_t>(-shift, 0), step);
        box[axis] = CeilDiv(std::max<int64_t>(space[axis] - shift, 0), step) - first;
        in_batch.first += first * in_batch.strides[axis];
        in_space.first += (first * step + shift) * in_space.strides[axis];
        in_space.strides[axis] *= step;
      }
      CopyBox(call, box, ElementSize(x), x.bytes(), to_space_ ? in_batch : in_space,
              y.mutable_bytes(), to_space_ ? in_space : in_batch);
    }
  }

 private:
  od::DimVector OutputDims(od::Tensor x, od::Dims block, od::Tensor margins) const {
    const char* what = to_space_ ? "crops" : "paddings";
    RequireMinRank(x, std::ssize(block) + 1, "input");
    RequireDims(margins, Sizes(block.size(), 2), what);
    od::DimVector dims(x.dims());
    int64_t cells = 1;
    for (size_t i = 0; i < block.size(); ++i) {
      od::Require(block[i] > 0, "block_shape ", block, " must be positive");
      od::Require(margins.Index(2 * i) >= 0 && margins.Index(2 * i + 1) >= 0, what,
                  " must not be negative");
      cells = CheckedMultiply(cells, block[i]);
      const int64_t margin = CheckedAdd(margins.Index(2 * i), margins.Index(2 * i + 1));
      int64_t& size = dims[i + 1];
      size = to_space_ ? CheckedMultiply(size, block[i]) - margin : CheckedAdd(size, margin);
      od::Require(to_space_ ? size >= 0 : size % block[i] == 0, "the ", what, " of axis ", i + 1,
                  " do not suit shape ", x.dims(), " and block_shape ", block);
      if (!to_space_) size /= block[i];
    }
    od::Require(!to_space_ || dims[0] % cells == 0, "a batch of ", dims[0],
                " does not divide into blocks of shape ", block);
    dims[0] = to_space_ ? dims[0] / cells : CheckedMultiply(dims[0], cells);
    return dims;
  }

  bool to_space_;
  int64_t square_;
};

class Mirror {
 public:
  explicit Mirror(const od::Node& node) : edge_(node.Str("mode") == "REFLECT" ? 1 : 0) {}

 protected:
  // The other shape: `x` with its paddings added, or with `sign` -1 taken away.
  od::DimVector Resize(od::Tensor x, od::Tensor paddings, int sign) const {
    RequireDims(paddings, Sizes(x.rank(), 2), "paddings");
    od::DimVector dims;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t before = paddings.Index(2 * axis);
      const int64_t after = paddings.Index(2 * axis + 1);
      od::Require(before >= 0 && after >= 0, "paddings must not be negative");
      dims.push_back(CheckedAdd(x.dim(axis), sign * CheckedAdd(before, after)));
      const int64_t most = std::min(x.dim(axis), dims.back()) - edge_;
      od::Require(before + after == 0 || std::max(before, after) <= most, "the paddings of axis ",
                  axis, ", ", before, " and ", after, ", must not exceed ", most);
    }
    return dims;
  }

  int64_t edge_;  // 1 if the mirror stands on the last element, which then is not repeated
};

// The middle is copied first. Then each axis mirrors what the axes after it have already filled.
struct MirrorPad : Mirror {
  using Mirror::Mirror;
  void operator()(od::Call& call, od::Tensor x, od::Tensor paddings) const {
    const od::MutableTensor y = call.Output(0, Resize(x, paddings, 1));
    if (y.size() == 0) return;
    Layout middle{.strides = DenseStrides(y.dims())};
    for (int axis = 0; axis < x.rank(); ++axis)
      middle.first += paddings.Index(2 * axis) * middle.strides[axis];
    CopyBox(call, x.dims(), ElementSize(x), x.bytes(), {.strides = DenseStrides(x.dims())},
            y.mutable_bytes(), middle);
    od::DimVector box(x.dims());
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      for (const int side : {0, 1}) {
        const int64_t outward = side == 0 ? -middle.strides[axis] : middle.strides[axis];
        const int64_t last = middle.first + side * (x.dim(axis) - 1) * middle.strides[axis];
        Layout from{last - edge_ * outward, middle.strides};
        Layout to{last + outward, middle.strides};
        from.strides[axis] = -outward;
        to.strides[axis] = outward;
        box[axis] = paddings.Index(2 * axis + side);
        CopyBox(call, box, ElementSize(x), y.bytes(), from, y.mutable_bytes(), to);
      }
      box[axis] = y.dim(axis);
      middle.first -= paddings.Index(2 * axis) * middle.strides[axis];
    }
  }
};

// Folds the margins back, one axis at a time.
struct MirrorPadGrad : Mirror {
  using Mirror::Mirror;
  void operator()(od::Call& call, od::Tensor padded, od::Tensor paddings) const {
    const od::MutableTensor y = call.Output(0, Resize(padded, paddings, -1));
    if (y.size() == 0) return;
    od::DimVector dims(padded.dims());
    const std::byte* source = padded.bytes();
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (dims[axis] == y.dim(axis)) continue;
      const AroundAxis shape(dims, axis);
      const int64_t size = dims[axis] = y.dim(axis);
      const std::span<int64_t> rows = call.Scratch<int64_t>(shape.size);
      for (int64_t i = 0; i < shape.size; ++i) {
        const int64_t at = i - paddings.Index(2 * axis);
        rows[i] = at < 0 ? edge_ - 1 - at : at >= size ? 2 * size - 1 - edge_ - at : at;
      }
      const int64_t width = shape.inner * ElementSize(y);
      std::byte* sums = ZeroScratch<std::byte>(call, shape.outer * size * width).data();
      const RowCombiner add(Combiner::kAdd, y.dtype(), shape.inner);
      for (int64_t slab = 0; slab < shape.outer; ++slab)
        add.Scatter(source + slab * shape.size * width, rows, sums + slab * size * width);
      source = sums;
    }
    std::copy_n(source, y.byte_size(), y.mutable_bytes());
  }
};

void Roll(od::Call& call, od::Tensor x, od::Tensor shift, od::Tensor axes) {
  od::Require(shift.rank() <= 1, "shift must be a scalar or a vector");
  RequireDims(axes, shift.dims(), "axis");
  od::DimVector shifts(x.rank(), 0);
  od::DimVector rolled;
  for (int64_t i = 0; i < axes.size(); ++i) {
    const int axis = Axis(axes.Index(i), x.rank());
    const int64_t size = std::max<int64_t>(x.dim(axis), 1);
    shifts[axis] = (shifts[axis] + shift.Index(i) % size + size) % size;
  }
  for (int axis = 0; axis < x.rank() && x.size() > 0; ++axis) {
    if (shifts[axis] != 0) rolled.push_back(axis);
  }
  if (rolled.empty()) return call.Share(0, x);
  std::byte* target = call.Output(0, x.dims()).mutable_bytes();
  // Each rolled axis is cut in two, and the halves change places.
  for (uint64_t corner = 0; corner < uint64_t{1} << rolled.size(); ++corner) {
    Layout from{.strides = DenseStrides(x.dims())};
    Layout to = from;
    od::DimVector box(x.dims());
    for (size_t i = 0; i < rolled.size(); ++i) {
      const int64_t axis = rolled[i];
      const bool wraps = (corner >> i & 1U) != 0;
      box[axis] = wraps ? shifts[axis] : x.dim(axis) - shifts[axis];
      (wraps ? from : to).first += (x.dim(axis) - box[axis]) * from.strides[axis];
    }
    CopyBox(call, box, ElementSize(x), x.bytes(), from, target, to);
  }
}

void ReverseFlagged(od::Call& call, od::Tensor x, od::In<bool> flags) {
  RequireDims(flags, Sizes(x.rank()), "dims");
  const Layout to{.strides = DenseStrides(x.dims())};
  Layout from = to;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!flags[axis]) continue;
    from.first += (x.dim(axis) - 1) * from.strides[axis];
    from.strides[axis] *= -1;
  }
  CopyBox(call, x.dims(), ElementSize(x), x.bytes(), from, call.Output(0, x.dims()).mutable_bytes(),
          to);
}

class ReverseSequence {
 public:
  explicit ReverseSequence(const od::Node& node)
      : time_axis_(node.Int("seq_dim")), batch_axis_(node.Int("batch_dim")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor seq_lengths) const {
    const int time = Axis(time_axis_, x.rank(), "seq_dim");
    const int batch = Axis(batch_axis_, x.rank(), "batch_dim");
    od::Require(time != batch, "seq_dim and batch_dim are both ", time);
    RequireDims(seq_lengths, Sizes(x.dim(batch)), "seq_lengths");
    const std::span<const int64_t> lengths =
        IndicesBelow(call, seq_lengths, x.dim(time) + 1, "seq_lengths");
    const od::MutableTensor y = call.Output(0, x.dims());
    if (y.size() == 0) return;
    const od::Dims outer = x.dims().first(std::max(time, batch) + 1);
    const od::DimVector strides = DenseStrides(outer);
    const std::span<int64_t> rows = Iota(call, od::Product(outer));
    for (int64_t& row : rows) {
      const int64_t step = row / strides[time] % x.dim(time);
      const int64_t length = lengths[row / strides[batch] % x.dim(batch)];
      if (step < length) row += (length - 1 - 2 * step) * strides[time];
    }
    PickRows(call, x.bytes(), rows, RowBytes(x, std::ssize(outer)), y.mutable_bytes());
  }

 private:
  int64_t time_axis_;
  int64_t batch_axis_;
};

}  // namespace

void RegisterBlocks(od::Plugin& plugin) {
  plugin.Kernel<DepthAndSpace>("DepthToSpace");
  plugin.Kernel<DepthAndSpace>("SpaceToDepth");
  for (const char* op : {"BatchToSpace", "BatchToSpaceND", "SpaceToBatch", "SpaceToBatchND"})
    plugin.Kernel<BatchAndSpace>(op);
  plugin.Kernel<MirrorPad>("MirrorPad");
  plugin.Kernel<MirrorPadGrad>("MirrorPadGrad", {od::Where("T", kNumbers)});
  plugin.Kernel<Roll>("Roll");
  plugin.Kernel<ReverseFlagged>("Reverse");
  plugin.Kernel<ReverseSequence>("ReverseSequence");
}

}  // namespace portable
