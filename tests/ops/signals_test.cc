#include <complex>
#include <numbers>

#include "support/support.h"

namespace opdock::testing {
namespace {

// Lengths take different ways, by their prime factors and by whether 4 divides them.
TEST(Signals, TransformsOfEveryLengthMatchTheirDefinition) {
  for (int size = 1; size <= 110; ++size) {
    SCOPED_TRACE(size);
    const Tensor signal = Random(DType::kFloat64, {size}, size);
    std::vector<double> sums;
    for (int k = 0; k < size; ++k) {
      std::complex<double> sum;
      for (int j = 0; const double x : ToDoubles(signal))
        sum += x * std::polar(1.0, -2 * std::numbers::pi * k * j++ / size);
      sums.insert(sums.end(), {sum.real(), sum.imag()});
    }
    const Tensor spectrum = FromDoubles(DType::kComplex128, {size}, sums);
    const Tensor complex = RunOp("Cast", {signal}, {{"DstT", DType::kComplex128}})[0];
    EXPECT_TRUE(Near(RunOp("FFT", {complex})[0], spectrum, 1e-11));
    EXPECT_TRUE(Near(RunOp("IFFT", {spectrum})[0], complex, 1e-11));

    sums.resize(2 * (size / 2 + 1));
    const Tensor half = FromDoubles(DType::kComplex128, {size / 2 + 1}, sums);
    const Tensor length = Tensor::Of({1}, std::vector{size});
    EXPECT_TRUE(
        Near(RunOp("RFFT", {signal, length}, {{"Tcomplex", DType::kComplex128}})[0], half, 1e-11));
    EXPECT_TRUE(
        Near(RunOp("IRFFT", {half, length}, {{"Treal", DType::kFloat64}})[0], signal, 1e-11));
  }
}

}  // namespace
}  // namespace opdock::testing
