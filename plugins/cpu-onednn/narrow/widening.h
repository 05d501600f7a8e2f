// Lets a kernel that is written for float32 serve narrower dtypes: it reads widened copies, and its
// results are rounded at the end. Tensors of float32 pass through without a copy.
#pragma once

#include "context.h"

namespace tuned {

inline constexpr od_constraint kAnyFloat = od::Where<float, od::Half, od::BFloat16>("T");

constexpr bool IsAnyFloat(od_dtype dtype) {
  return dtype == OD_FLOAT32 || dtype == OD_FLOAT16 || dtype == OD_BFLOAT16;
}

// The dtypes are among those of ConversionRoutines.
void Widen(const od::Call& call, const Context& context, od::Tensor x, float* y);
void Narrow(const od::Call& call, const Context& context, const float* x, od::MutableTensor y);

// The result is valid until the kernel returns.
inline od::In<float> Widened(const od::Call& call, const Context& context, od::Tensor x) {
  if (x.dtype() == OD_FLOAT32) return x;
  const od::Out<float> copy = call.Temporary(OD_FLOAT32, x.dims());
  Widen(call, context, x, copy.data());
  return od::Tensor(copy);
}

// Room to compute an output as floats. Finish rounds them into it.
class WideOutput : public od::Out<float> {
 public:
  WideOutput(const od::Call& call, od::MutableTensor output)
      : Typed(output.dtype() == OD_FLOAT32 ? output : call.Temporary(OD_FLOAT32, output.dims())),
        output_(output) {}

  bool is_narrow() const { return output_.dtype() != OD_FLOAT32; }
  void Finish(const od::Call& call, const Context& context) const {
    if (is_narrow()) Narrow(call, context, data(), output_);
  }

 private:
  od::MutableTensor output_;
};

// Sets output 0, of any of the three floats, to what `compute(od::Out<float>)` writes.
template <class Compute>
void OutputAsFloats(const od::Call& call, const Context& context, od::Dims dims,
                    const Compute& compute) {
  const WideOutput output(call, call.Output(0, dims));
  compute(output);
  output.Finish(call, context);
}

// The value of a scalar of any of the three floats.
float ScalarOf(od::Tensor x);

}  // namespace tuned
