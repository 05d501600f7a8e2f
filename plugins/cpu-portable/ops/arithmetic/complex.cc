// Complex numbers and their parts.
#include <opdock/plugin/broadcast.hpp>
#include "drivers/elementwise.h"
#include "drivers/rows.h"

namespace portable {
namespace {

using Complex = std::complex<double>;

template <double (*kPart)(Complex)>
void ComplexPart(od::Call& call, od::Tensor x) {
  const Complex* z = ElementsAs<Complex>(call, x);
  const ResultAs<double> parts(call, call.Output(0, x.dims()));
  std::transform(z, z + x.size(), parts.data(), kPart);
  parts.Finish();
}
double Real(Complex z) { return z.real(); }
double Imaginary(Complex z) { return z.imag(); }
double Magnitude(Complex z) { return std::abs(z); }
double Angle(Complex z) { return std::arg(z); }

template <class T>
void JoinParts(const Run& run) {
  for (int64_t i = 0; i < run.count; ++i) {
    static_cast<std::complex<T>*>(run.output)[i] = {static_cast<const T*>(run.inputs[0])[i],
                                                    static_cast<const T*>(run.inputs[1])[i]};
  }
}

void MakeComplex(od::Call& call, od::Tensor real, od::Tensor imag) {
  const od::MutableTensor z = call.Output(0, od::BroadcastDims(real.dims(), imag.dims()));
  od::Require(ElementSize(z) == 2 * ElementSize(real), "Tout does not suit T");
  Map(call, real.dtype() == OD_FLOAT32 ? JoinParts<float> : JoinParts<double>, {{real}, {imag}}, z);
}

}  // namespace

void RegisterArithmeticComplex(od::Plugin& plugin) {
  plugin.Kernel<MakeComplex>("Complex");
  plugin.Kernel<ComplexPart<Real>>("Real");
  plugin.Kernel<ComplexPart<Imaginary>>("Imag");
  plugin.Kernel<ComplexPart<Magnitude>>("ComplexAbs");
  plugin.Kernel<ComplexPart<Angle>>("Angle");
  Elementwise<UnaryKernel>(plugin, "Conj", od::kComplex, [](auto x) { return std::conj(x); });
}

}  // namespace portable
