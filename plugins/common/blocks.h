// The checks and the geometry of the ops that only move elements: those that cut, join, pad and
// repeat tensors.
#pragma once

#include "common/arguments.h"

namespace common {

// Where the elements of a box lie in an array, in elements. A stride may be zero or negative.
struct Layout {
  int64_t first = 0;
  od::DimVector strides;
};

// The box that starts at `begin` in a dense tensor of shape `dims`, and takes these steps.
Layout Within(od::Dims dims, od::Dims begin, od::Dims steps = {});

// An output that is a box of the input, read in order.
struct Excerpt {
  Layout from;
  od::DimVector box;
  od::DimVector result;
};
Excerpt ExcerptOfSlice(od::Tensor x, od::Tensor begin, od::Tensor size);
Excerpt ExcerptOfTile(od::Tensor x, od::Tensor multiples);

// Of Pad, and of PadV2, whose third input is the value to pad with.
struct PaddedShape {
  explicit PaddedShape(const od::Call& call);

  od::DimVector begin;  // of the input within the result
  od::DimVector result;
};

// Some neighbouring inputs lie side by side along an axis of the result.
struct Joint {
  int first_input;
  int count;
  int axis;
  od::DimVector result;
};
// Of Concat and ConcatV2. The axis is the first input or the last.
Joint JointOfConcat(const od::Call& call, bool axis_comes_first);
Joint JointOfPack(const od::Call& call, int64_t axis);

// The outputs lie side by side along an axis of one input.
class Cut {
 public:
  static Cut OfSplit(const od::Call& call);
  static Cut OfSplitV(const od::Call& call);
  static Cut OfUnpack(const od::Call& call, int64_t axis);

  od::Tensor whole() const { return whole_; }
  int axis() const { return axis_; }
  // Valid until the next call.
  od::Dims DimsOf(int output);

 private:
  Cut(od::Tensor whole, int axis) : whole_(whole), axis_(axis), dims_(whole.dims()) {}

  od::Tensor whole_;
  int axis_;
  od::DimVector dims_;
  od::DimVector sizes_;  // along the axis, if they differ
};

// Of UnsortedSegmentSum and its kin: the shape of the rows of `data` to which `ids` belong.
od::Dims SegmentRowDims(od::Tensor data, od::Tensor ids);

// Of OneHot, whose inputs are the indices, the depth, and the values for on and off.
struct OneHotShape {
  OneHotShape(const od::Call& call, int64_t listed_axis);

  int axis;
  od::DimVector result;
};

}  // namespace common
