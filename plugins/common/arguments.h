// What the kernels of every backend check and work out on the host: sizes, axes and variables.
#pragma once

#include <opdock/plugin/call.hpp>

namespace common {

// Arithmetic on sizes that come from a tensor's values, and so may overflow.
inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  od::Require(!__builtin_add_overflow(a, b, &sum), "the size ", a, " + ", b, " is too large");
  return sum;
}
inline int64_t CheckedMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  od::Require(!__builtin_mul_overflow(a, b, &product), "the size ", a, " * ", b, " is too large");
  return product;
}

od::DimVector JoinDims(od::Dims front, od::Dims back);
// The strides of a dense tensor.
od::DimVector DenseStrides(od::Dims dims);
// Whether each size of `dims` is 1 or that of `target`, when both are aligned at the back.
bool BroadcastsTo(od::Dims dims, od::Dims target);
// The strides under which a dense tensor repeats itself to fill a shape of this rank.
od::DimVector BroadcastStrides(od::Dims dims, size_t rank);

// In all of these, `what` names the argument for the message. A tensor whose elements are read must
// be in the host's memory.

// `axis` counted from the front. A negative one counts from the back.
int Axis(int64_t axis, int rank, std::string_view what = "axis");
// The value of an index tensor with one element.
int64_t OneIndex(od::Tensor tensor, std::string_view what);
// The elements of an index vector, which must be `count` if that is given.
od::DimVector IndexVector(od::Tensor tensor, std::string_view what, int64_t count = od::kUnknown);
// A shape given as a vector. A scalar counts as a vector of one.
od::DimVector ShapeArgument(od::Tensor tensor, std::string_view what);

inline void RequireDims(od::Tensor tensor, od::Dims wanted, std::string_view what) {
  od::Require(od::SameDims(tensor.dims(), wanted), what, " must have shape ", wanted,
              ", but has shape ", tensor.dims());
}
inline void RequireMinRank(od::Tensor tensor, int64_t rank, std::string_view what) {
  od::Require(tensor.rank() >= rank, what, " must have at least rank ", rank, ", but has shape ",
              tensor.dims());
}

// The variable behind input 0.
od::Record LockVariable(od::Call& call, od::Access access);
// A variable's value, which must have the dtype that the node expects. The record must be locked.
od::Tensor ReadVariable(od::Record variable, od_dtype dtype);
// The ref form of an op outputs its variable; the resource form has no output.
inline void ForwardRef(od::Call& call) {
  if (call.output_count() > 0) call.Share(0, call.input(0));
}

}  // namespace common
