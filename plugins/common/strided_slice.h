// StridedSlice's masks and Python-style bounds, reduced to a plain walk over each input axis.
#pragma once

#include <opdock/plugin/node.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace common {

// On input axis a, the slice takes cells begin[a] + i * stride[a] for i below length[a]. All of
// them exist, and an axis with fewer than two has stride 1.
struct SliceGeometry {
  od::DimVector begin;
  od::DimVector stride;
  od::DimVector length;
  od::DimVector shape;  // of the result: the lengths, less shrunk axes and plus new ones
};

// The five mask attributes. Bit i of each speaks of entry i of `begin`, `end` and `strides`.
class SliceMasks {
 public:
  explicit SliceMasks(const od::Attrs& node)
      : begin_(node.Int("begin_mask")),
        end_(node.Int("end_mask")),
        ellipsis_(node.Int("ellipsis_mask")),
        new_axis_(node.Int("new_axis_mask")),
        shrink_(node.Int("shrink_axis_mask")) {
    od::Require(std::popcount(ellipsis_) <= 1, "ellipsis_mask may have only one bit set");
  }

  // For a kernel. It stays off the heap up to DimVector's rank.
  SliceGeometry Resolve(od::Dims input, od::Tensor begin, od::Tensor end,
                        od::Tensor strides) const {
    const auto read = [](od::Tensor tensor, std::string_view what) {
      tensor.RequireRank(1, what);
      od::DimVector values = tensor.Indices();
      // The lowest int64 would read as unknown. Its neighbour is out of range just the same.
      for (int64_t& value : values) value = std::max(value, od::kUnknownValue + 1);
      return values;
    };
    return Resolve(input, read(begin, "begin"), read(end, "end"), read(strides, "strides"));
  }

  // For a shape function. Sizes may be od::kUnknown and values od::kUnknownValue; an axis that
  // depends on one gets od::kUnknown as its begin and, unless it is shrunk, as its length.
  SliceGeometry Resolve(od::Dims input, od::Dims begin, od::Dims end, od::Dims strides) const {
    od::Require(begin.size() == end.size() && begin.size() == strides.size(),
                "begin, end and strides must have one length, but have ", begin.size(), ", ",
                end.size(), " and ", strides.size());
    size_t indexed = 0;
    for (size_t i = 0; i < begin.size(); ++i) indexed += Has(ellipsis_ | new_axis_, i) ? 0 : 1;
    od::Require(indexed <= input.size(), "the slice indexes ", indexed,
                " axes, but the input has shape ", input);

    SliceGeometry slice;
    const auto take_whole = [&](size_t axes) {
      for (; axes > 0; --axes) {
        const int64_t size = input[slice.length.size()];
        Append(slice, {0, 1, size});
        slice.shape.push_back(size);
      }
    };
    for (size_t i = 0; i < begin.size(); ++i) {
      if (Has(ellipsis_, i)) {
        take_whole(input.size() - indexed);
      } else if (Has(new_axis_, i)) {
        slice.shape.push_back(1);
      } else {
        const int64_t size = input[slice.length.size()];
        od::Require(strides[i] != 0, "strides[", i, "] must not be 0");
        if (Has(shrink_, i)) {
          Append(slice, Index(i, size, begin[i], strides[i]));
        } else {
          Append(slice, Range(i, size, begin[i], end[i], strides[i]));
          slice.shape.push_back(slice.length.back());
        }
      }
    }
    take_whole(input.size() - slice.length.size());
    return slice;
  }

 private:
  struct Walk {
    int64_t begin;
    int64_t stride;
    int64_t length;
  };

  static bool Has(uint64_t mask, size_t i) { return i < 64 && (mask >> i & 1U) != 0; }

  static void Append(SliceGeometry& slice, Walk walk) {
    slice.begin.push_back(walk.begin);
    slice.stride.push_back(walk.stride);
    slice.length.push_back(walk.length);
  }

  static Walk Index(size_t i, int64_t size, int64_t index, int64_t stride) {
    od::Require(stride > 0 || stride == od::kUnknownValue, "strides[", i,
                "] must be positive, since that axis is shrunk");
    if (size == od::kUnknown || index == od::kUnknownValue) return {od::kUnknown, 1, 1};
    od::Require(index >= -size && index < size, "begin[", i, "] is ", index,
                ", which is out of bounds for an axis of size ", size);
    return {index < 0 ? index + size : index, 1, 1};
  }

  Walk Range(size_t i, int64_t size, int64_t begin, int64_t end, int64_t stride) const {
    const bool open_begin = Has(begin_, i);
    const bool open_end = Has(end_, i);
    if (size == od::kUnknown || stride == od::kUnknownValue ||
        (begin == od::kUnknownValue && !open_begin) || (end == od::kUnknownValue && !open_end)) {
      return {od::kUnknown, 1, od::kUnknown};
    }
    const bool forward = stride > 0;
    const int64_t low = forward ? 0 : -1;
    const int64_t high = size + low;
    const auto bound = [&](int64_t at) { return std::clamp(at < 0 ? at + size : at, low, high); };
    const int64_t first = open_begin ? (forward ? low : high) : bound(begin);
    const int64_t stop = open_end ? (forward ? high : low) : bound(end);
    const int64_t distance = forward ? stop - first : first - stop;
    if (distance <= 0) return {0, 1, 0};
    const int64_t length = (distance - 1) / (forward ? stride : -stride) + 1;
    return {first, length > 1 ? stride : 1, length};
  }

  uint64_t begin_;
  uint64_t end_;
  uint64_t ellipsis_;
  uint64_t new_axis_;
  uint64_t shrink_;
};

}  // namespace common
