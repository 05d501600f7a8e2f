#include "narrow/widening.h"

namespace tuned {

void Widen(const od::Call& call, const Context& context, od::Tensor x, float* y) {
  const auto widen = context.conversions.widen[x.dtype()];
  od::Require(widen != nullptr, od::NameOf(x.dtype()), " cannot be read as float");
  call.ParallelFor(x.size(), kGrainElements, [&](int64_t begin, int64_t end) {
    widen(x.bytes() + begin * od::SizeOf(x.dtype()), y + begin, end - begin);
  });
}

void Narrow(const od::Call& call, const Context& context, const float* x, od::MutableTensor y) {
  const auto narrow = context.conversions.narrow[y.dtype()];
  od::Require(narrow != nullptr, "float cannot be stored as ", od::NameOf(y.dtype()));
  call.ParallelFor(y.size(), kGrainElements, [&](int64_t begin, int64_t end) {
    narrow(x + begin, y.mutable_bytes() + begin * od::SizeOf(y.dtype()), end - begin);
  });
}

float ScalarOf(od::Tensor x) {
  if (x.dtype() == OD_FLOAT16) return od::In<od::Half>(x)[0];
  if (x.dtype() == OD_BFLOAT16) return od::In<od::BFloat16>(x)[0];
  return od::In<float>(x)[0];
}

}  // namespace tuned
