// Complex numbers and their parts.
#include "definitions.h"

namespace std_ops {
namespace {

void ComplexGradient(Gradient& g) {
  const std::vector<od::Attr> real = {{"Tout", od::TypeValue{g.Type("T")}}};
  if (g.wants(0)) g.Set(0, Unbroadcast(Apply("Real", {g.dy()}, real), g.x(0), g.x(1)));
  if (g.wants(1)) g.Set(1, Unbroadcast(Apply("Imag", {g.dy()}, real), g.x(1), g.x(0)));
}

void PartGradient(Gradient& g) {
  const Value zero = Scalar(g.dy(), 0);
  const bool is_along = g.op() == "Real" || g.op() == "ComplexAbs";
  const Value dy = Apply("Complex", {is_along ? g.dy() : zero, is_along ? zero : g.dy()},
                         {{"Tout", od::TypeValue{g.Type("T")}}});
  g.Set(0, g.op() == "ComplexAbs" ? dy * Apply("DivNoNan", {g.x(), Cast(g.y(), g.Type("T"))})
           : g.op() == "Angle"    ? dy / Conj(g.x())
                                  : dy);
}

void ConjGradient(Gradient& g) { g.Set(0, Conj(g.dy())); }

}  // namespace

void RegisterArithmeticComplex(od::Plugin& plugin) {
  plugin.Op(
      "Complex(real: T, imag: T) -> (out: Tout) {T: type in [float,double] = float; "
      "Tout: type in [complex] = complex64}",
      {"Complex numbers from their two parts.", BroadcastShape, ComplexGradient});
  plugin.Op(
      "Real(input: T) -> (output: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The real part of each element.", SameShape, PartGradient});
  plugin.Op(
      "Imag(input: T) -> (output: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The imaginary part of each element.", SameShape, PartGradient});
  plugin.Op(
      "ComplexAbs(x: T) -> (y: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The magnitude of each complex element.", SameShape, PartGradient});
  plugin.Op(
      "Angle(input: T) -> (output: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The argument of each complex element.", SameShape, PartGradient});
  plugin.Op("Conj(input: T) -> (output: T) {T: type in [complex,variant] = complex64}",
            {"Flips the sign of each imaginary part.", SameShape, ConjGradient});
}

}  // namespace std_ops
