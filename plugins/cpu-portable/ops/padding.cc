// Adding margins to a tensor.
#include "drivers/combine.h"
#include "drivers/copy.h"
#include "drivers/rows.h"

namespace portable {
namespace {

// PadV2 has a third input, the value to pad with.
void Pad(od::Call& call, od::Tensor x) {
  const auto [begin, dims] = common::PaddedShape(call);
  const bool has_value = call.input_count() > 2;
  if (od::SameDims(dims, x.dims())) return call.Share(0, x);
  const od::MutableTensor padded = call.Output(0, dims);
  if (padded.size() == 0) return;
  // Only the margins are filled: two slabs for each axis, within what the earlier axes leave.
  alignas(16) static constexpr std::array<std::byte, 16> kZero{};
  const std::byte* value = has_value ? call.input(2).bytes() : kZero.data();
  od::DimVector slab = dims;
  od::DimVector corner(dims.size(), 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const bool is_after : {false, true}) {
      corner[axis] = is_after ? begin[axis] + x.dim(axis) : 0;
      slab[axis] = is_after ? dims[axis] - corner[axis] : begin[axis];
      if (od::Product(slab) == 0) continue;
      CopyBox(call, slab, ElementSize(x), value, {.strides = od::DimVector(dims.size(), 0)},
              padded.mutable_bytes(), Within(dims, corner));
    }
    corner[axis] = begin[axis];
    slab[axis] = x.dim(axis);
  }
  CopyBox(call, x.dims(), ElementSize(x), x.bytes(), {.strides = DenseStrides(x.dims())},
          padded.mutable_bytes(), Within(dims, begin));
}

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
        rows[i] = at;
        if (at < 0) rows[i] = edge_ - 1 - at;
        if (at >= size) rows[i] = 2 * size - 1 - edge_ - at;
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

}  // namespace

void RegisterPadding(od::Plugin& plugin) {
  plugin.Kernel<Pad>("Pad");
  plugin.Kernel<Pad>("PadV2");
  plugin.Kernel<MirrorPad>("MirrorPad");
  plugin.Kernel<MirrorPadGrad>("MirrorPadGrad", {od::Where("T", kNumbers)});
}

}  // namespace portable
