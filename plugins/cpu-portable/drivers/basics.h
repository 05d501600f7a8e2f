// What most kernels need: dtype dispatch, checked arguments, and plain blocks of memory.
#pragma once

#include <opdock/plugin/registration.hpp>

#include <cstring>

#include "common/arguments.h"

namespace portable {

using common::Axis, common::IndexVector, common::OneIndex, common::ShapeArgument;
using common::BroadcastStrides, common::BroadcastsTo, common::DenseStrides, common::JoinDims;
using common::CheckedAdd, common::CheckedMultiply;
using common::ForwardRef, common::LockVariable, common::ReadVariable;
using common::RequireDims, common::RequireMinRank;

inline constexpr auto kIntegers = od::kSigned + od::kUnsigned;
inline constexpr auto kReals = od::kFloats + kIntegers;
inline constexpr auto kNumbers = kReals + od::kComplex;
inline constexpr auto kFractions = od::kFloats + od::kComplex;
inline constexpr od::Types<bool> kBool;

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

// Calls `body.operator()<T>()` for the T among `types` that `dtype` names.
template <class... Ts, class Body>
void Dispatch(od_dtype dtype, od::Types<Ts...> /*types*/, const Body& body) {
  if (!((dtype == od::kDType<Ts> && (body.template operator()<Ts>(), true)) || ...)) {
    od::Fail(OD_INVALID_ARGUMENT, "tensors of ", od::NameOf(dtype), " are not supported");
  }
}

// Whether `dtype` is that of one of `types`.
template <class... Ts>
constexpr bool IsAmong(od_dtype dtype, od::Types<Ts...> /*types*/) {
  return ((dtype == od::kDType<Ts>) || ...);
}

// For a tensor whose dtype is already known to be T.
template <class T>
const T* Elements(od::Tensor tensor) {
  return static_cast<const T*>(tensor.raw()->data);
}
template <class T>
T* MutableElements(od::MutableTensor tensor) {
  return static_cast<T*>(tensor.raw()->data);
}
inline int64_t ElementSize(od::Tensor tensor) {
  return static_cast<int64_t>(od::SizeOf(tensor.dtype()));
}

// About this many simple operations repay waking another thread.
inline constexpr int64_t kChunkCost = 1 << 16;
// The same for bytes copied, and for calls of a function like exp.
inline constexpr int64_t kChunkBytes = 4 * kChunkCost;
inline constexpr int64_t kFunctionCost = 8;

// How many items of this cost make a chunk for ParallelFor.
constexpr int64_t Grain(int64_t cost, int64_t chunk = kChunkCost) {
  return std::max<int64_t>(1, chunk / std::max<int64_t>(1, cost));
}
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

// The elements of an index tensor of any size, valid until the kernel returns.
std::span<const int64_t> AllIndices(od::Call& call, od::Tensor tensor);
// The same, after checking that each is in [0, limit). `what` names the argument for the message.
std::span<const int64_t> IndicesBelow(od::Call& call, od::Tensor tensor, int64_t limit,
                                      std::string_view what);
// Outputs `values` in the node's integer dtype, which must be able to hold them.
void OutputIndices(od::Call& call, int index, od::Dims dims, std::span<const int64_t> values);
void OutputVector(od::Call& call, int index, std::span<const int64_t> values);

// Whether `dims` agrees with `declared`, in which any size may be unknown.
bool Fits(od::Dims dims, od::Dims declared);

// A shape seen as three axes: those before `axis`, that one, and those after it.
struct AroundAxis {
  AroundAxis(od::Dims dims, int axis)
      : outer(od::Product(dims.first(axis))),
        size(dims[axis]),
        inner(od::Product(dims.subspan(axis + 1))) {}

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Scratch for each worker of ParallelFor, on cache lines of its own.
template <class T>
class PerWorker {
 public:
  PerWorker(od::Call& call, int64_t count)
      : stride_(count + CeilDiv(kCacheLine, sizeof(T))),
        data_(call.Scratch<T>(CheckedMultiply(stride_, call.threads())).data()) {}
  T* Of(int worker) const { return data_ + worker * stride_; }

 private:
  static constexpr int64_t kCacheLine = 64;
  int64_t stride_;
  T* data_;
};

// Zero bytes are also the empty string.
void ZeroBytes(od::Call& call, void* target, int64_t bytes);
od::MutableTensor ZeroOutput(od::Call& call, int index, od::Dims dims);
// Writes `count` copies of an element of `size` bytes, on the calling thread.
void Repeat(const std::byte* element, int64_t size, std::byte* target, int64_t count);
// Sets every element of `target` to the one at `element`.
void FillWith(od::Call& call, const std::byte* element, od::MutableTensor target);

// Calls `body` with a `Bytes<N>` whose size is that of an element, so that moves compile to loads
// and stores.
template <size_t kSize>
struct Bytes {
  std::array<std::byte, kSize> bytes;
};
template <class Body>
void DispatchSize(int64_t size, const Body& body) {
  switch (size) {
    case 1: return body(Bytes<1>{});
    case 2: return body(Bytes<2>{});
    case 4: return body(Bytes<4>{});
    case 8: return body(Bytes<8>{});
    case 16: return body(Bytes<16>{});
    default: od::Fail(OD_INTERNAL, "no dtype has elements of ", size, " bytes");
  }
}

// Calls `body(width)` with a width in bytes that the compiler knows, if it is a common short one.
// For an empty one it does nothing.
template <class Body>
void WithWidth(int64_t bytes, const Body& body) {
  switch (bytes) {
    case 0: return;
    case 1: return body(std::integral_constant<int64_t, 1>());
    case 2: return body(std::integral_constant<int64_t, 2>());
    case 4: return body(std::integral_constant<int64_t, 4>());
    case 8: return body(std::integral_constant<int64_t, 8>());
    case 12: return body(std::integral_constant<int64_t, 12>());
    case 16: return body(std::integral_constant<int64_t, 16>());
    case 32: return body(std::integral_constant<int64_t, 32>());
    case 64: return body(std::integral_constant<int64_t, 64>());
    default: return body(bytes);
  }
}

}  // namespace portable
