// Ops that reorder or repeat elements. Most describe a box by its strides, and have it copied.
#include "drivers/copy.h"
#include "drivers/reduce.h"
#include "drivers/rows.h"

namespace portable {
namespace {

void Transpose(od::Call& call, od::Tensor x, od::Tensor perm) {
  const od::DimVector order = IndexVector(perm, "perm", x.rank());
  const od::DimVector strides = DenseStrides(x.dims());
  od::DimVector seen(x.rank(), 0);
  od::DimVector dims;
  Layout from;
  for (const int64_t listed : order) {
    const int axis = Axis(listed, x.rank(), "perm entry");
    od::Require(seen[axis]++ == 0, "perm ", order, " is no permutation");
    dims.push_back(x.dim(axis));
    from.strides.push_back(strides[axis]);
  }
  OutputBox(call, x, from, dims, dims);
}

void ConjugateTranspose(od::Call& call, od::Tensor x, od::Tensor perm) {
  if (!IsAmong(x.dtype(), od::kComplex)) return Transpose(call, x, perm);
  const od::MutableTensor conjugates = call.Temporary(x.dtype(), x.dims());
  Dispatch(x.dtype(), od::kComplex, [&]<class T>() {
    std::transform(Elements<T>(x), Elements<T>(x) + x.size(), MutableElements<T>(conjugates),
                   [](T value) { return std::conj(value); });
  });
  Transpose(call, conjugates, perm);
}

void InvertPermutation(od::Call& call, od::Tensor x) {
  x.RequireRank(1, "x");
  const std::span<int64_t> inverse = call.Scratch<int64_t>(x.size());
  std::fill(inverse.begin(), inverse.end(), -1);
  for (int64_t i = 0; const int64_t value : IndicesBelow(call, x, x.size(), "x")) {
    od::Require(inverse[value] < 0, "x is no permutation: it holds ", value, " twice");
    inverse[value] = i++;
  }
  OutputVector(call, 0, inverse);
}

void Reverse(od::Call& call, od::Tensor x, od::Tensor axes) {
  od::DimVector begin(x.rank(), 0);
  od::DimVector steps(x.rank(), 1);
  for (const int64_t listed : IndexVector(axes, "axis")) {
    const int axis = Axis(listed, x.rank());
    od::Require(steps[axis] == 1, "axis ", axis, " is listed twice");
    begin[axis] = x.dim(axis) - 1;
    steps[axis] = -1;
  }
  OutputBox(call, x, Within(x.dims(), begin, steps), x.dims(), x.dims());
}

void ReverseFlagged(od::Call& call, od::Tensor x, od::In<bool> flags) {
  RequireDims(flags, Sizes(x.rank()), "dims");
  od::DimVector begin;
  od::DimVector steps;
  for (int axis = 0; axis < x.rank(); ++axis) {
    begin.push_back(flags[axis] ? x.dim(axis) - 1 : 0);
    steps.push_back(flags[axis] ? -1 : 1);
  }
  OutputBox(call, x, Within(x.dims(), begin, steps), x.dims(), x.dims());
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

void Tile(od::Call& call, od::Tensor x, od::Tensor multiples) {
  const auto [from, box, result] = common::ExcerptOfTile(x, multiples);
  OutputBox(call, x, from, box, result);
}

// Each axis is seen as [copies, size], and the copies are summed.
void TileGrad(od::Call& call, od::Tensor x, od::Tensor multiples) {
  const od::DimVector copies = IndexVector(multiples, "multiples", x.rank());
  od::DimVector dims;
  od::DimVector reduced;
  od::DimVector result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    od::Require(copies[axis] > 0 && x.dim(axis) % copies[axis] == 0, "multiples ", copies,
                " must be positive and divide the input's shape ", x.dims());
    result.push_back(x.dim(axis) / copies[axis]);
    dims.append(od::DimVector{copies[axis], result.back()});
    reduced.append(od::DimVector{1, 0});
  }
  Reduce(call, ReduceRule::kSum, x, dims, reduced, result);
}

void BroadcastTo(od::Call& call, od::Tensor x, od::Tensor shape) {
  const od::DimVector dims = ShapeArgument(shape, "shape");
  od::Require(BroadcastsTo(x.dims(), dims), "shape ", x.dims(), " does not broadcast to ", dims);
  OutputBox(call, x, {.strides = BroadcastStrides(x.dims(), dims.size())}, dims, dims);
}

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

}  // namespace

void RegisterRearrange(od::Plugin& plugin) {
  plugin.Kernel<Transpose>("Transpose");
  plugin.Kernel<ConjugateTranspose>("ConjugateTranspose");
  plugin.Kernel<InvertPermutation>("InvertPermutation");
  plugin.Kernel<Reverse>("ReverseV2");
  plugin.Kernel<ReverseFlagged>("Reverse");
  plugin.Kernel<ReverseSequence>("ReverseSequence");
  plugin.Kernel<Roll>("Roll");
  plugin.Kernel<Tile>("Tile");
  plugin.Kernel<TileGrad>("TileGrad", {od::Where("T", kNumbers)});
  plugin.Kernel<BroadcastTo>("BroadcastTo");
  plugin.Kernel<DepthAndSpace>("DepthToSpace");
  plugin.Kernel<DepthAndSpace>("SpaceToDepth");
  for (const char* op : {"BatchToSpace", "BatchToSpaceND", "SpaceToBatch", "SpaceToBatchND"})
    plugin.Kernel<BatchAndSpace>(op);
}

}  // namespace portable
