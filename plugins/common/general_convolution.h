// The op Conv, which has one to three spatial axes, any number of batch axes, and groups. Any size
// may be od::kUnknown.
#pragma once

#include <opdock/plugin/node.hpp>

#include "common/arguments.h"
#include "common/volume.h"

namespace common {

struct GeneralShape {
  Volume volume;  // with one batch axis and three spatial ones
  int64_t out_channels;
  od::DimVector result;
};

class GeneralConvolution {
 public:
  explicit GeneralConvolution(const od::Node& node)
      : channels_first_(node.Str("data_format") == "CHANNELS_FIRST"),
        is_same_(node.Str("padding") == "SAME"),
        batch_axes_(node.Int("batch_dims")),
        groups_(node.Int("groups")),
        strides_(node.Ints("strides")),
        dilations_(node.Ints("dilations")),
        paddings_(node.Ints("explicit_paddings")) {
    const size_t rank = strides_.size();
    od::Require(rank >= 3 && rank <= 5, "strides must have 3 to 5 entries, but is ", strides_);
    od::Require(batch_axes_ >= 0 && groups_ >= 1, "batch_dims or groups is too small");
    if (dilations_.empty()) dilations_ = od::DimVector(rank, 1);
    od::Require(dilations_.size() == rank, "dilations must have ", rank, " entries");
    const size_t pads = node.Str("padding") == "EXPLICIT" ? 2 * rank : 0;
    od::Require(paddings_.size() == pads, "explicit_paddings must have ", pads, " entries");
    if (pads == 0) paddings_ = od::DimVector(2 * rank, 0);
    for (size_t i = 0; i < 2 * rank; ++i) {
      const int64_t most = IsSpatial(i / 2) ? std::numeric_limits<int32_t>::max() : 0;
      od::Require(paddings_[i] >= 0 && paddings_[i] <= most, "explicit_paddings[", i,
                  "] must be from 0 to ", most);
    }
  }

  int spatial_axes() const { return static_cast<int>(strides_.size()) - 2; }
  bool channels_first() const { return channels_first_; }

  GeneralShape Resolve(od::Dims input, od::Dims filter) const {
    const int spatial = spatial_axes();
    od::Require(std::ssize(input) - spatial - 1 == batch_axes_ && filter.size() == strides_.size(),
                "an input of shape ", input, " and a filter of shape ", filter, " do not suit ",
                batch_axes_, " batch axes and ", spatial, " spatial ones");
    const od::Dims batch = input.first(batch_axes_);
    const od::Dims image = input.subspan(batch_axes_);
    const size_t first_spatial = channels_first_ ? 2 : 1;
    // The missing spatial axes come first, with size 1.
    const auto as_volume = [&](od::Dims list) {
      od::DimVector five(list.first(first_spatial));
      five.append(od::DimVector(3 - spatial, 1));
      five.append(list.subspan(first_spatial));
      return five;
    };
    od::DimVector padded{std::ranges::count(batch, od::kUnknown) > 0 ? od::kUnknown : 1};
    for (const int64_t size : batch) {
      if (padded[0] != od::kUnknown) padded[0] = CheckedMultiply(padded[0], size);
    }
    padded.append(image);
    od::DimVector window(padded.size(), 1);
    for (size_t i = first_spatial; IsSpatial(i); ++i) {
      window[i] = filter[i - first_spatial];
      if (padded[i] != od::kUnknown) padded[i] = CheckedAdd(padded[i], Margin(i));
    }
    GeneralShape shape{Volume(as_volume(padded), as_volume(window), as_volume(strides_),
                              as_volume(dilations_), is_same_, channels_first_),
                       filter.back(), batch};
    if (channels_first_) shape.result.push_back(filter.back());
    for (size_t i = first_spatial; IsSpatial(i); ++i) {
      auto& axis = shape.volume.axes[3 - spatial + i - first_spatial];
      if (axis.input != od::kUnknown) axis.input -= Margin(i);
      axis.pad_before += paddings_[2 * i];
      shape.result.push_back(axis.output);
    }
    if (!channels_first_) shape.result.push_back(filter.back());
    const int64_t groups = GroupCount(shape.volume.channels, filter);
    od::Require(groups == od::kUnknown || groups == groups_, "the input's channels make ", groups,
                " groups for a filter of shape ", filter, ", but groups is ", groups_);
    return shape;
  }

 private:
  bool IsSpatial(size_t axis) const {
    const size_t first = channels_first_ ? 2 : 1;
    return axis >= first && axis < first + spatial_axes();
  }
  int64_t Margin(size_t axis) const { return paddings_[2 * axis] + paddings_[2 * axis + 1]; }

  bool channels_first_;
  bool is_same_;
  int64_t batch_axes_;
  int64_t groups_;
  od::DimVector strides_;
  od::DimVector dilations_;
  od::DimVector paddings_;
};

}  // namespace common
