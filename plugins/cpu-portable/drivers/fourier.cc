#include "drivers/fourier.h"

#include <unsupported/Eigen/FFT>

#include <numbers>

#include "drivers/cancellable.h"

namespace portable {
namespace {

using Complex = std::complex<double>;
using Engine = Eigen::FFT<double>;  // it keeps tables and buffers, so each thread needs its own

// Eigen's time grows with the length's prime factors, and it cannot take a length of 1.
bool SuitsEigen(int64_t size) {
  constexpr int64_t kLargestFactor = 50;  // about where Bluestein's method overtakes
  if (size == 1) return false;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (size % factor == 0) size /= factor;
  }
  return size == 1;
}

void Transform(Engine& engine, const Fourier& fourier, const Complex* x, Complex* y) {
  if (fourier.is_real && fourier.is_inverse)
    return engine.inv(reinterpret_cast<double*>(y), x, fourier.size);
  if (fourier.is_real) return engine.fwd(y, reinterpret_cast<const double*>(x), fourier.size);
  if (fourier.is_inverse) return engine.inv(y, x, fourier.size);
  engine.fwd(y, x, fourier.size);
}

// Bluestein's method. As jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution between two
// multiplications by the chirp exp(-i pi j^2 / size). The convolution may be padded to any length,
// so it is computed by transforms at a power of two.
class Bluestein {
 public:
  // `room` is for `padded` numbers.
  Bluestein(od::Call& call, const Fourier& fourier, int64_t padded, Engine& engine, Complex* room)
      : fourier_(fourier),
        padded_(padded),
        chirp_(call.Scratch<Complex>(fourier.size)),
        response_(call.Scratch<Complex>(padded)) {
    const auto size = static_cast<double>(fourier.size);
    const double turn = (fourier.is_inverse ? 1 : -1) * std::numbers::pi / size;
    const double scale = fourier.is_inverse ? 1 / size : 1;
    std::fill_n(room, padded, 0);
    for (int64_t j = 0; j < fourier.size; ++j) {
      chirp_[j] = std::polar(1.0, turn * static_cast<double>(j * j % (2 * fourier.size)));
      room[j] = room[(padded - j) % padded] = std::conj(chirp_[j]) * scale;
    }
    engine.fwd(response_.data(), room, padded);
  }

  // Both have room for `padded` numbers. This overwrites `x`, which must end in zeros.
  void Transform(Engine& engine, Complex* x, Complex* y) const {
    const int64_t size = fourier_.size;
    if (fourier_.is_real && fourier_.is_inverse) {
      for (int64_t j = size / 2 + 1; j < size; ++j) x[j] = std::conj(x[size - j]);
    } else if (fourier_.is_real) {
      for (int64_t j = size - 1; j >= 0; --j) x[j] = Complex(reinterpret_cast<double*>(x)[j]);
    }
    for (int64_t j = 0; j < size; ++j) x[j] *= chirp_[j];
    engine.fwd(y, x, padded_);
    for (int64_t j = 0; j < padded_; ++j) x[j] = y[j] * response_[j];
    engine.inv(y, x, padded_);
    for (int64_t j = 0; j < size; ++j) y[j] *= chirp_[j];
    if (fourier_.is_real && fourier_.is_inverse) {
      for (int64_t j = 0; j < size; ++j) reinterpret_cast<double*>(y)[j] = y[j].real();
    }
  }

 private:
  Fourier fourier_;
  int64_t padded_;
  std::span<Complex> chirp_;
  std::span<Complex> response_;  // the spectrum of what the convolution slides
};

}  // namespace

void TransformRows(od::Call& call, const Fourier& fourier, int64_t rows,
                   const std::function<void(int64_t, double*)>& fill,
                   const std::function<void(int64_t, const double*)>& take) {
  const bool is_direct = SuitsEigen(fourier.size);
  const int64_t padded = is_direct ? fourier.size : std::bit_ceil<uint64_t>(2 * fourier.size);
  const PerWorker<Complex> room(call, 2 * padded);
  // An engine keeps up to three arrays on the heap. The memory limit must first grant room for
  // them.
  call.Scratch<Complex>(3 * padded * std::min<int64_t>(rows, call.threads()));
  constexpr int64_t kLongest = (int64_t{1} << 30) - 1;  // Eigen doubles a length in an int
  if (padded > kLongest)
    od::Fail(OD_RESOURCE_EXHAUSTED, "a transform of length ", fourier.size, " is too long");

  std::vector<Engine> engines(call.threads(), Engine({}, Engine::HalfSpectrum));
  std::optional<Bluestein> bluestein;
  if (!is_direct) bluestein.emplace(call, fourier, padded, engines[0], room.Of(0));
  const int64_t grain = Grain(padded * kFunctionCost);
  CancellableFor(call, rows, grain, [&](int64_t begin, int64_t end, int worker) {
    Complex* x = room.Of(worker);
    Complex* y = x + padded;
    for (int64_t row = begin; row < end; ++row) {
      std::fill_n(reinterpret_cast<double*>(x), 2 * padded, 0.0);
      fill(row, reinterpret_cast<double*>(x));
      if (bluestein) {
        bluestein->Transform(engines[worker], x, y);
      } else {
        Transform(engines[worker], fourier, x, y);
      }
      take(row, reinterpret_cast<const double*>(y));
    }
  });
}

}  // namespace portable
