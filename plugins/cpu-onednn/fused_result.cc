#include "fused_result.h"

namespace tuned {
namespace {

// It leaves all that is unusual to the Reshape's own kernel.
od::DimVector Reshape(od::Dims dims, od::Tensor shape) {
  if (shape.rank() != 1) od::Decline("the shape is no vector");
  od::DimVector sizes = shape.Indices();
  int64_t* open = nullptr;
  int64_t left = od::Product(dims);
  for (int64_t& size : sizes) {
    if (size == -1 && open == nullptr) {
      open = &size;
    } else if (size > 0 && left % size == 0) {
      left /= size;
    } else {
      od::Decline("the shape does not fit");
    }
  }
  if (open != nullptr) *open = std::exchange(left, 1);
  if (left != 1) od::Decline("the shape does not fit");
  return sizes;
}

}  // namespace

od::DimVector FusedResult::Prepare(const od::Call& call, od::Dims dims, int64_t width) {
  od::DimVector result = shape ? Reshape(dims, call.input(*shape)) : od::DimVector(dims);
  epilogue.Prepare(call, result, width);
  return result;
}

uint64_t FusedResult::Reusable(std::initializer_list<int> operands) const {
  const std::optional<int> addend = epilogue.lone_addend();
  if (!addend || *addend >= 64 || std::ranges::count(operands, *addend) > 0) return 0;
  return od::Reuse(*addend);
}

void FusedResult::FillWithZeros(Rows<float> y, int64_t rows, int64_t width) const {
  for (int64_t row = 0; row < rows; ++row) std::fill_n(y[row], width, 0.F);
  epilogue.Apply({0, width, rows, width, {y.first, y.stride}, y});
}

}  // namespace tuned
