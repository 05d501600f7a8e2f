// Complex numbers and their parts.
#include "definitions.h"

namespace std_ops {
namespace {

void ComplexGradient(Gradient& g) {
  const std::vector<od::Attr> real = {{"Tout", od::TypeValue{g.Type("T")}}};
  if (g.wants(0)) g.Set(0, Unbroadcast(Apply("Real", {g.dy()}, real), g.x(0), g.x(1)));
  if (g.wants(1)) g.Set(1, Unbroadcast(Apply("Imag", {g.dy()}, real), g.x(1), g.x(0)));
}

// The output's gradient as a complex number that points along the real or the imaginary axis.
Value Along(const Gradient& g, bool real_axis) {
  std::vector<Value> parts = {Scalar(g.dy(), 0), g.dy()};
  if (real_axis) std::swap(parts[0], parts[1]);
  return Apply("Complex", parts, {{"Tout", od::TypeValue{g.Type("T")}}});
}

void RealGradient(Gradient& g) { g.Set(0, Along(g, /*real_axis=*/true)); }
void ImagGradient(Gradient& g) { g.Set(0, Along(g, /*real_axis=*/false)); }
void AngleGradient(Gradient& g) { g.Set(0, Along(g, /*real_axis=*/false) / Conj(g.x())); }
void MagnitudeGradient(Gradient& g) {
  const Value dy = Along(g, /*real_axis=*/true);
  g.Set(0, dy * Apply("DivNoNan", {g.x(), Cast(g.y(), g.Type("T"))}));
}

void ConjGradient(Gradient& g) { g.Set(0, Conj(g.dy())); }

}  // namespace

void RegisterArithmeticComplex(od::Plugin& plugin) {
  plugin.Op(
      "Complex(real: T, imag: T) -> (out: Tout) {T: type in [float,double] = float; "
      "Tout: type in [complex] = complex64}",
      {"Complex numbers from their two parts.", BroadcastShape, ComplexGradient});
  const std::string types =
      " {T: type in [complex] = complex64; Tout: type in [float,double] = float}";
  plugin.Op("Real(input: T) -> (output: Tout)" + types,
            {"The real part of each element.", SameShape, RealGradient});
  plugin.Op("Imag(input: T) -> (output: Tout)" + types,
            {"The imaginary part of each element.", SameShape, ImagGradient});
  plugin.Op("ComplexAbs(x: T) -> (y: Tout)" + types,
            {"The magnitude of each complex element.", SameShape, MagnitudeGradient});
  plugin.Op("Angle(input: T) -> (output: Tout)" + types,
            {"The argument of each complex element.", SameShape, AngleGradient});
  plugin.Op("Conj(input: T) -> (output: T) {T: type in [complex,variant] = complex64}",
            {"Flips the sign of each imaginary part.", SameShape, ConjGradient});
}

}  // namespace std_ops
