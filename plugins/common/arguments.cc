#include "common/arguments.h"

namespace common {
namespace {

// Lists of sizes and axes live on the heap and appear in messages, so they may not be any length.
od::DimVector ShortList(od::Tensor tensor, std::string_view what) {
  constexpr int64_t kLongest = 1 << 16;
  od::Require(tensor.size() <= kLongest, what, " has ", tensor.size(),
              " elements, more than the limit of ", kLongest);
  return tensor.Indices();
}

}  // namespace

int Axis(int64_t axis, int rank, std::string_view what) {
  od::Require(axis >= -rank && axis < rank, what, " ", axis, " is not in [", -rank, ", ", rank,
              ")");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t OneIndex(od::Tensor tensor, std::string_view what) {
  od::Require(tensor.size() == 1, what, " must be a scalar, but has shape ", tensor.dims());
  return tensor.Index(0);
}

od::DimVector IndexVector(od::Tensor tensor, std::string_view what, int64_t count) {
  tensor.RequireRank(1, what);
  od::Require(count == od::kUnknown || tensor.size() == count, what, " must have ", count,
              " elements, but has ", tensor.size());
  return count == od::kUnknown ? ShortList(tensor, what) : tensor.Indices();
}

od::DimVector ShapeArgument(od::Tensor tensor, std::string_view what) {
  od::Require(tensor.rank() <= 1, what, " must be a vector, but has shape ", tensor.dims());
  od::DimVector dims = ShortList(tensor, what);
  int64_t bound = 1;
  for (const int64_t size : dims) {
    od::Require(size >= 0, what, " ", dims, " has a negative size");
    bound = CheckedMultiply(bound, size);
  }
  return dims;
}

od::Record LockVariable(od::Call& call, od::Access access) {
  const od::Record variable = call.Handle(0);
  call.Lock(variable, access);
  return variable;
}

od::Tensor ReadVariable(od::Record variable, od_dtype dtype) {
  const od::Tensor value = variable.Read();
  if (value.dtype() != dtype) {
    od::Fail(OD_INVALID_ARGUMENT, "variable '", variable.name(), "' holds ",
             od::NameOf(value.dtype()), ", not ", od::NameOf(dtype));
  }
  return value;
}

od::DimVector JoinDims(od::Dims front, od::Dims back) {
  od::DimVector dims(front);
  dims.append(back);
  return dims;
}

od::DimVector DenseStrides(od::Dims dims) {
  od::DimVector strides(dims.size(), 1);
  for (size_t i = dims.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * dims[i - 1];
  return strides;
}

bool BroadcastsTo(od::Dims dims, od::Dims target) {
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  return dims.size() <= target.size() && std::ranges::equal(dims, target.last(dims.size()), fits);
}

od::DimVector BroadcastStrides(od::Dims dims, size_t rank) {
  const od::DimVector dense = DenseStrides(dims);
  od::DimVector strides(rank - dims.size(), 0);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    strides.push_back(dims[axis] == 1 ? 0 : dense[axis]);
  return strides;
}

}  // namespace common
