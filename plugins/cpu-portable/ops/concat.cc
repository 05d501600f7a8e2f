// Joining tensors along an axis, and cutting them apart.
#include "drivers/basics.h"

namespace portable {
namespace {

// Copies `rows` rows of `width` bytes, which start `*_pitch` bytes apart.
void CopyRows(od::Call& call, int64_t rows, int64_t width, const std::byte* source,
              int64_t source_pitch, std::byte* target, int64_t target_pitch) {
  call.ParallelFor(rows * width, kChunkBytes, [&](int64_t begin, int64_t end) {
    int64_t column = begin % width;
    for (int64_t row = begin / width; begin < end; ++row, column = 0) {
      const int64_t count = std::min(width - column, end - begin);
      std::memcpy(target + row * target_pitch + column, source + row * source_pitch + column,
                  count);
      begin += count;
    }
  });
}

// Lays `count` inputs, from `first` on, side by side along `axis` of an output of shape `dims`.
void Join(od::Call& call, int first, int count, od::Dims dims, int axis) {
  if (count == 1) return call.Share(0, call.input(first), dims);
  const od::MutableTensor output = call.Output(0, dims);
  if (output.size() == 0) return;
  const int64_t rows = od::Product(dims.first(axis));
  const int64_t pitch = output.byte_size() / rows;
  std::byte* target = output.mutable_bytes();
  for (int i = first; i < first + count; ++i) {
    const int64_t width = call.input(i).byte_size() / rows;
    CopyRows(call, rows, width, call.input(i).bytes(), width, target, pitch);
    target += width;
  }
}

void Concatenate(od::Call& call, int first, od::Tensor axis_input) {
  const int count = call.input_count() - 1;
  const int axis = Axis(OneIndex(axis_input, "axis"), call.input(first).rank());
  od::DimVector dims(call.input(first).dims());
  int64_t total = 0;
  for (int i = 0; i < count; ++i) {
    const od::Tensor piece = call.input(first + i);
    if (piece.rank() > axis) dims[axis] = piece.dim(axis);
    od::Require(od::SameDims(piece.dims(), dims), "values[", i, "] has shape ", piece.dims(),
                ", which must match ", call.input(first).dims(), " on all axes but ", axis);
    total = CheckedAdd(total, dims[axis]);
  }
  dims[axis] = total;
  Join(call, first, count, dims, axis);
}

void Concat(od::Call& call, od::Tensor axis) { Concatenate(call, 1, axis); }
void ConcatV2(od::Call& call) { Concatenate(call, 0, call.input(call.input_count() - 1)); }

void ConcatOffset(od::Call& call, od::Tensor concat_dim, od::Tensor first) {
  od::DimVector wanted = IndexVector(first, "each shape");
  const int axis = Axis(OneIndex(concat_dim, "concat_dim"), first.size(), "concat_dim");
  od::DimVector offset(wanted.size(), 0);
  for (int i = 1; i < call.input_count(); ++i) {
    const od::DimVector shape = IndexVector(call.input(i), "each shape", first.size());
    wanted[axis] = shape[axis];
    od::Require(od::SameDims(shape, wanted), "shape ", i - 1, " is ", shape, ", but must be ",
                wanted);
    OutputVector(call, i - 1, offset);
    offset[axis] = CheckedAdd(offset[axis], shape[axis]);
  }
}

class Pack {
 public:
  explicit Pack(const od::Node& node) : axis_(node.Int("axis")) {}

  void operator()(od::Call& call, od::Tensor first) const {
    const int axis = Axis(axis_, first.rank() + 1);
    for (int i = 1; i < call.input_count(); ++i)
      RequireDims(call.input(i), first.dims(), "each value");
    od::DimVector dims(first.dims().first(axis));
    dims.push_back(call.input_count());
    dims.append(first.dims().subspan(axis));
    Join(call, 0, call.input_count(), dims, axis);
  }

 private:
  int64_t axis_;
};

// Makes output `index`, of shape `dims`, from the part of `value` that starts at `start` on `axis`.
void Cut(od::Call& call, int index, od::Dims dims, od::Tensor value, int axis, int64_t start) {
  if (call.output_count() == 1) return call.Share(0, value, dims);
  if (!call.IsRead(index)) return;
  const od::MutableTensor piece = call.Output(index, dims);
  if (piece.size() == 0) return;
  const AroundAxis shape(value.dims(), axis);
  const int64_t step = shape.inner * ElementSize(value);
  const int64_t width = piece.byte_size() / shape.outer;
  CopyRows(call, shape.outer, width, value.bytes() + start * step, shape.size * step,
           piece.mutable_bytes(), width);
}

void Split(od::Call& call, od::Tensor split_dim, od::Tensor value) {
  const int axis = Axis(OneIndex(split_dim, "split_dim"), value.rank(), "split_dim");
  od::Require(value.dim(axis) % call.output_count() == 0, "axis ", axis, " of shape ", value.dims(),
              " does not divide into ", call.output_count(), " equal parts");
  od::DimVector dims(value.dims());
  dims[axis] /= call.output_count();
  for (int i = 0; i < call.output_count(); ++i) Cut(call, i, dims, value, axis, i * dims[axis]);
}

void SplitV(od::Call& call, od::Tensor value, od::Tensor size_splits, od::Tensor split_dim) {
  const int axis = Axis(OneIndex(split_dim, "split_dim"), value.rank(), "split_dim");
  const od::DimVector sizes = IndexVector(size_splits, "size_splits", call.output_count());
  int64_t rest = value.dim(axis);
  bool takes_rest = false;
  for (const int64_t size : sizes) {
    od::Require(size >= 0 || (size == -1 && !takes_rest), "size_splits ", sizes,
                " may hold one -1, and no other negative size");
    takes_rest = takes_rest || size == -1;
    if (size > 0) rest = CheckedAdd(rest, -size);
  }
  od::Require(takes_rest ? rest >= 0 : rest == 0, "size_splits ", sizes, " do not add up to ",
              value.dim(axis));
  od::DimVector dims(value.dims());
  int64_t start = 0;
  for (int i = 0; i < call.output_count(); ++i) {
    dims[axis] = sizes[i] == -1 ? rest : sizes[i];
    Cut(call, i, dims, value, axis, start);
    start += dims[axis];
  }
}

class Unpack {
 public:
  explicit Unpack(const od::Node& node) : axis_(node.Int("axis")) {}

  void operator()(od::Call& call, od::Tensor value) const {
    const int axis = Axis(axis_, value.rank());
    od::Require(value.dim(axis) == call.output_count(), "axis ", axis, " of shape ", value.dims(),
                " must have size num = ", call.output_count());
    const od::DimVector dims = JoinDims(value.dims().first(axis), value.dims().subspan(axis + 1));
    for (int i = 0; i < call.output_count(); ++i) Cut(call, i, dims, value, axis, i);
  }

 private:
  int64_t axis_;
};

}  // namespace

void RegisterConcat(od::Plugin& plugin) {
  plugin.Kernel<Concat>("Concat");
  plugin.Kernel<ConcatV2>("ConcatV2");
  plugin.Kernel<ConcatOffset>("ConcatOffset");
  plugin.Kernel<Pack>("Pack");
  plugin.Kernel<Split>("Split");
  plugin.Kernel<SplitV>("SplitV");
  plugin.Kernel<Unpack>("Unpack");
}

}  // namespace portable
