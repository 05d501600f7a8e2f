// The functions of complex numbers that the standard library lacks. Both are accurate near 0.
#pragma once

#include <cmath>
#include <complex>

namespace portable {

inline std::complex<double> ComplexExpm1(std::complex<double> z) {
  if (!(std::norm(z) < 1)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

inline std::complex<double> ComplexLog1p(std::complex<double> z) {
  if (!(std::norm(z) < 0.25)) return std::log(z + 1.0);
  return {std::log1p(2 * z.real() + std::norm(z)) / 2, std::arg(z + 1.0)};
}

}  // namespace portable
