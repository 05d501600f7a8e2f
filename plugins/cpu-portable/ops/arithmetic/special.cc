// Special functions. Most are Eigen's, as TensorFlow's are. The few that it lacks have short
// series.
#include <unsupported/Eigen/SpecialFunctions>

#include <cmath>
#include <numbers>

#include "drivers/elementwise.h"
#include "drivers/wide.h"

namespace portable {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

constexpr int64_t kSeriesCost = 8 * kFunctionCost;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Where a series may stop, for a result of type T.
template <class T>
constexpr double kNegligible = std::numeric_limits<T>::epsilon() / 8;

// The power series of the integral has only positive terms. Far out, the asymptotic series is exact
// before it begins to diverge.
double Dawson(double x, double negligible) {
  constexpr double kFarOut = 42;
  const double square = x * x;
  double sum = 1;
  double term = 1;
  if (!(square < kFarOut)) {
    for (int k = 1; term > negligible; k += 2) sum += term *= k / (2 * square);
    return sum / x / 2;
  }
  for (int k = 1; term > negligible * sum; ++k) {
    term *= square / k;
    sum += term / (2 * k + 1);
  }
  return x * sum * std::exp(-square);
}

// The integral of exp(i pi t^2 / 2): near 0 by its power series, and else by the continued fraction
// of the complementary error function (DLMF 7.6.4, 7.6.6 and 7.9.2).
Complex Fresnel(double x, double negligible) {
  const double angle = pi / 2 * x * x;
  if (std::abs(x) < 2) {
    Complex sum = 1;
    Complex term = 1;
    for (int k = 1; std::norm(term) > negligible * negligible * angle * angle; ++k) {
      term = Complex(-term.imag(), term.real()) * (angle / k);
      sum += term / (2.0 * k + 1);
    }
    return x * sum;
  }
  if (std::isnan(x)) return {x, x};
  const Complex limit = Complex(0.5, 0.5) * std::copysign(1.0, x);
  if (std::abs(x) * negligible > 1) return limit;
  Complex fraction = 1;
  for (int k = 6 + static_cast<int>(200 / angle); k >= 0; --k) {
    const double numerator = (2 * k + 1) * (2 * k + 2);
    fraction = Complex(4 * k + 1, -2 * angle) - numerator / std::norm(fraction) * conj(fraction);
  }
  return limit - std::polar(1.0, angle) * conj(fraction) * (x / std::norm(fraction));
}

// A smooth function below some end, as the cubic through the nearest four of its tabled values.
// That is as exact as a float needs, and many times faster than a series.
class Table {
 public:
  // `function` is called from just below 0 to just above `end`, but never at 0.
  Table(double end, double (*function)(double)) : steps_per_unit_(kSteps / end) {
    for (int i = 0; i < std::ssize(values_); ++i)
      values_[i] = function((i - 1.5) / steps_per_unit_);
  }

  // `x` is from 0 to below the end.
  double At(double x) const {
    const double place = x * steps_per_unit_ + 0.5;
    const auto first = static_cast<int>(place);
    const double t = place - first;
    const double* y = &values_[first];
    const double outer = (y[0] * (2 - t) + y[3] * (1 + t)) * (t * (t - 1) * (1.0 / 6));
    return outer + (y[1] * (1 - t) + y[2] * t) * ((1 + t) * (2 - t) * 0.5);
  }

 private:
  static constexpr int kSteps = 4096;

  double steps_per_unit_;
  std::array<double, kSteps + 4> values_{};
};

// The tables leave out a power of x or a logarithm, to stay exact near 0.
template <class T>
double DawsonOf(T x) {
  constexpr double kEnd = 16;
  if (std::is_same_v<T, double> || !(std::abs(x) < kEnd)) return Dawson(x, kNegligible<T>);
  static const Table table(kEnd, [](double u) { return Dawson(u, kNegligible<double>) / u; });
  return table.At(std::abs(x)) * x;
}

template <class T>
double ExponentialIntegralOf(T x) {
  constexpr double kEnd = 32;
  if (x < 0) return kNaN;
  if (std::is_same_v<T, double> || !(x < kEnd)) return std::expint(double{x});
  static const Table table(kEnd, [](double u) { return std::expint(u) - std::log(std::abs(u)); });
  return table.At(x) + std::log(double{x});
}

template <class T>
double FresnelCosOf(T x) {
  constexpr double kEnd = 8;
  if (std::is_same_v<T, double> || !(std::abs(x) < kEnd)) return Fresnel(x, kNegligible<T>).real();
  static const Table table(kEnd,
                           [](double u) { return Fresnel(u, kNegligible<double>).real() / u; });
  return table.At(std::abs(x)) * x;
}

template <class T>
double FresnelSinOf(T x) {
  constexpr double kEnd = 8;
  if (std::is_same_v<T, double> || !(std::abs(x) < kEnd)) return Fresnel(x, kNegligible<T>).imag();
  static const Table table(
      kEnd, [](double u) { return Fresnel(u, kNegligible<double>).imag() / (u * u * u); });
  return table.At(std::abs(x)) * x * x * x;
}

// Between 1/2 and 2 it is a series in u = -log(x), with Bernoulli's numbers. Two reflections bring
// all other numbers there (DLMF 25.12.4 and 25.12.6).
double Spence(double x) {
  const auto series = [](double u) {
    constexpr std::array kFromLast = {8.9216910204564526e-13,
                                      -4.0647616451442255e-11,
                                      1.0 / 526901760,
                                      -1.0 / 10886400,
                                      1.0 / 211680,
                                      -1.0 / 3600,
                                      1.0 / 36};
    double sum = 0;
    for (const double coefficient : kFromLast) sum = (sum + coefficient) * u * u;
    return u * (1 - u / 4 + sum);
  };
  if (x == 0) return pi * pi / 6;
  const double logarithm = std::log(x);
  if (x > 2) return -logarithm * logarithm / 2 - Spence(1 / x);
  if (!(x < 0.5)) return series(-logarithm);
  const double of_complement = std::log1p(-x);
  return pi * pi / 6 - logarithm * of_complement - series(-of_complement);
}

// Eigen would add the terms below 0 one by one, however many there are.
double Zeta(double x, double q) {
  const double fraction = q - std::floor(q);
  if (!(q < 0 && fraction > 0 && x > 1 && x == std::floor(x))) return Eigen::numext::zeta(x, q);
  const double below_zero = Zeta(x, 1 - fraction) - Zeta(x, 1 - q);
  return Zeta(x, fraction) + std::pow(-1, x) * below_zero;
}

double Polygamma(double order, double x) {
  if (order < 0 || order != std::floor(order)) return kNaN;
  if (order == 0) return Eigen::numext::digamma(x);
  return -std::pow(-1, order) * std::tgamma(order + 1) * Zeta(order + 1, x);
}

template <class T>
void IncompleteBetaLoop(const Run& run) {
  const auto input = [&](int k, int64_t i) { return static_cast<const T*>(run.inputs[k])[i]; };
  for (int64_t i = 0; i < run.count; ++i) {
    static_cast<T*>(run.output)[i] = Eigen::numext::betainc(input(0, i), input(1, i), input(2, i));
  }
}

void IncompleteBeta(od::Call& call, od::Tensor a, od::Tensor b, od::Tensor x) {
  od::Dims dims;
  for (const od::Tensor input : {a, b, x}) {
    if (input.rank() == 0) continue;
    if (dims.empty()) dims = input.dims();
    RequireDims(input, dims, "each input that is no scalar");
  }
  const Loop loop =
      x.dtype() == OD_FLOAT32 ? IncompleteBetaLoop<float> : IncompleteBetaLoop<double>;
  Map(call, loop, {{a}, {b}, {x}}, call.Output(0, dims), Grain(kSeriesCost));
}

// `Function` takes one of Eigen's vectors of floats or doubles.
template <class Function>
void OnPackets(od::Call& call, od::Tensor x) {
  const std::byte* source = Widen(call, x);
  const WideResult y(call, call.Output(0, x.dims(), od::Reuse(0)));
  call.ParallelFor(x.size(), Grain(kFunctionCost), [&](int64_t begin, int64_t end) {
    Dispatch(WideDType(x.dtype()), kWideFloats, [&]<class T>() {
      using Packet = typename Eigen::internal::packet_traits<T>::type;
      constexpr auto kLanes = static_cast<int64_t>(sizeof(Packet) / sizeof(T));
      const auto apply = [&](int64_t first, auto count) {
        Packet lanes{};
        std::memcpy(&lanes, source + first * sizeof(T), count * sizeof(T));
        lanes = Function{}(lanes);
        std::memcpy(y.data<T>() + first, &lanes, count * sizeof(T));
      };
      // A copy of a constant size is one instruction, and one of any other size a call.
      int64_t i = begin;
      for (; i + kLanes <= end; i += kLanes) apply(i, std::integral_constant<int64_t, kLanes>());
      if (i < end) apply(i, end - i);
    });
  });
  y.Finish();
}

template <class Function>
void Vectorized(od::Plugin& plugin, const char* name, Function /*function*/) {
  plugin.Kernel<OnPackets<Function>>(name);
}
template <class Function>
void OfOne(od::Plugin& plugin, const char* name, Function function) {
  Elementwise<UnaryKernel, kSeriesCost>(plugin, name, od::kFloats, function);
}
template <class Types, class Function>
void OfTwo(od::Plugin& plugin, const char* name, Types types, Function function) {
  Elementwise<BinaryKernel, kSeriesCost>(plugin, name, types, function);
}

}  // namespace

void RegisterArithmeticSpecial(od::Plugin& plugin) {
  namespace packets = Eigen::internal;
  Vectorized(plugin, "BesselI0", [](auto x) { return packets::pbessel_i0(x); });
  Vectorized(plugin, "BesselI0e", [](auto x) { return packets::pbessel_i0e(x); });
  Vectorized(plugin, "BesselI1", [](auto x) { return packets::pbessel_i1(x); });
  Vectorized(plugin, "BesselI1e", [](auto x) { return packets::pbessel_i1e(x); });
  Vectorized(plugin, "BesselK0", [](auto x) { return packets::pbessel_k0(x); });
  Vectorized(plugin, "BesselK0e", [](auto x) { return packets::pbessel_k0e(x); });
  Vectorized(plugin, "BesselK1", [](auto x) { return packets::pbessel_k1(x); });
  Vectorized(plugin, "BesselK1e", [](auto x) { return packets::pbessel_k1e(x); });

  namespace numbers = Eigen::numext;
  OfOne(plugin, "BesselJ0", [](auto x) { return numbers::bessel_j0(x); });
  OfOne(plugin, "BesselJ1", [](auto x) { return numbers::bessel_j1(x); });
  OfOne(plugin, "BesselY0", [](auto x) { return numbers::bessel_y0(x); });
  OfOne(plugin, "BesselY1", [](auto x) { return numbers::bessel_y1(x); });
  OfOne(plugin, "Dawsn", [](auto x) { return DawsonOf(x); });
  OfOne(plugin, "Expint", [](auto x) { return ExponentialIntegralOf(x); });
  OfOne(plugin, "FresnelCos", [](auto x) { return FresnelCosOf(x); });
  OfOne(plugin, "FresnelSin", [](auto x) { return FresnelSinOf(x); });
  OfOne(plugin, "Spence", [](double x) { return Spence(x); });

  OfTwo(plugin, "Igamma", od::kFloats, [](auto a, auto x) { return numbers::igamma(a, x); });
  OfTwo(plugin, "Igammac", od::kFloats, [](auto a, auto x) { return numbers::igammac(a, x); });
  OfTwo(plugin, "IgammaGradA", kWideFloats,
        [](auto a, auto x) { return numbers::igamma_der_a(a, x); });
  OfTwo(plugin, "RandomGammaGrad", kWideFloats,
        [](auto alpha, auto x) { return numbers::gamma_sample_der_alpha(alpha, x); });
  OfTwo(plugin, "Zeta", kWideFloats, [](double x, double q) { return Zeta(x, q); });
  OfTwo(plugin, "Polygamma", kWideFloats, [](double a, double x) { return Polygamma(a, x); });
  plugin.Kernel<IncompleteBeta>("Betainc");
}

}  // namespace portable
