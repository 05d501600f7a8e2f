// Floats to and from narrower dtypes, and to the words that products multiply.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/conversions.cc"
#include <hwy/foreach_target.h>

#include "simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
template <class T>
using Lanes = hn::Rebind<T, hn::ScalableTag<float>>;

template <class Byte>
Vec FromBytes(hn::Vec<Lanes<Byte>> x) {
  return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, x));
}
Vec FromInts(Ints x) { return hn::ConvertTo(kFloats, x); }

// As the reference has it: the lowest int32 stands for all that do not fit, and bytes wrap around.
Ints ToInts(Vec x) {
  const Mask fits = hn::Abs(x) < Splat(0x1p31F);
  return hn::ConvertTo(kInts, hn::IfThenElse(fits, x, Splat(-0x1p31F)));
}
hn::Vec<Lanes<uint8_t>> ToBytes(Vec x) {
  return hn::TruncateTo(Lanes<uint8_t>(), hn::BitCast(kWords, ToInts(x)));
}

template <class From, class To, auto kConvert>
[[gnu::flatten]] void Convert(const From* x, To* y, int64_t count) {
  const auto convert = [](const From* source, To* target) {
    hn::StoreU(kConvert(hn::LoadU(Lanes<From>(), source)), Lanes<To>(), target);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) convert(x + i, y + i);
  if (i == count) return;
  std::array<From, kLanes> last{};
  std::array<To, kLanes> converted;
  std::copy(x + i, x + count, last.begin());
  convert(last.data(), converted.data());
  std::copy_n(converted.begin(), count - i, y + i);
}

template <class T, auto kConvert>
void Widen(const void* x, float* y, int64_t count) {
  Convert<T, float, kConvert>(static_cast<const T*>(x), y, count);
}
template <class T, auto kConvert>
void Narrow(const float* x, void* y, int64_t count) {
  Convert<float, T, kConvert>(x, static_cast<T*>(y), count);
}

[[gnu::flatten]] void PairRows(const float* first, const float* second, float* words,
                               int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) {
    const Words low =
        hn::ShiftRight<16>(hn::BitCast(kWords, RoundToBFloat16(access.Load(first + i))));
    const Vec high = second != nullptr ? RoundToBFloat16(access.Load(second + i)) : Zero();
    access.Store(words + i, hn::BitCast(kFloats, low) | high);
  });
}

#if HWY_TARGET == HWY_AVX3
// In assembly, like the products' instructions, since Highway has no target with AVX512-BF16.
Vec PairsOf(Vec first, Vec second) {
  Vec words;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words.raw) : "v"(first.raw), "v"(second.raw));
  return words;
}

[[gnu::flatten]] void PairColumns(Rows<const float> x, float* words, int64_t rows, int64_t cols) {
  // The pixels of a colour image, eight at a time, each with a zero after its three channels.
  for (; cols == 3 && x.stride == 3 && rows >= 8; rows -= 8, x.first += 24, words += kLanes) {
    const auto spread = [](const float* four_pixels) {
      return Vec{_mm512_maskz_expand_ps(0x7777, Part(12).Load(four_pixels).raw)};
    };
    Whole::Store(words, PairsOf(spread(x[0]), spread(x[4])));
  }
  if (cols % 2 == 0 && cols == x.stride) cols *= std::exchange(rows, 1);
  const int64_t whole = cols / (2 * kLanes) * (2 * kLanes);
  const Part first(cols - whole);
  const Part second(cols - whole - kLanes);
  const int64_t last_words = (cols - whole + 1) / 2;
  const Part last(last_words);
  for (int64_t row = 0; row < rows; ++row, words += last_words) {
    const float* source = x[row];
    for (const float* end = source + whole; source != end; source += 2 * kLanes, words += kLanes)
      Whole::Store(words, PairsOf(Whole::Load(source), Whole::Load(source + kLanes)));
    if (last_words > 0)
      last.Store(words, PairsOf(first.Load(source), second.Load(source + kLanes)));
  }
}
#endif

[[gnu::flatten]] void FinishSums(const float* sums, const float* offsets, bool gives_floats,
                                 float* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) {
    const Ints sum =
        hn::BitCast(kInts, access.Load(sums + i)) + hn::BitCast(kInts, access.Load(offsets + i));
    access.Store(y + i, gives_floats ? FromInts(sum) : hn::BitCast(kFloats, sum));
  });
}

}  // namespace

void AddConversionRoutines(Routines& routines) {
  ConversionRoutines& conversions = routines.conversions;
  conversions.widen[OD_FLOAT16] = Widen<uint16_t, FromHalf>;
  conversions.widen[OD_BFLOAT16] = Widen<uint16_t, FromBFloat16>;
  conversions.widen[OD_INT8] = Widen<int8_t, FromBytes<int8_t>>;
  conversions.widen[OD_UINT8] = conversions.widen[OD_BOOL] = Widen<uint8_t, FromBytes<uint8_t>>;
  conversions.widen[OD_INT32] = Widen<int32_t, FromInts>;
  conversions.narrow[OD_FLOAT16] = Narrow<uint16_t, ToHalf>;
  conversions.narrow[OD_BFLOAT16] = Narrow<uint16_t, ToBFloat16>;
  conversions.narrow[OD_INT8] = conversions.narrow[OD_UINT8] = Narrow<uint8_t, ToBytes>;
  conversions.narrow[OD_INT32] = Narrow<int32_t, ToInts>;
  conversions.pair_rows = PairRows;
#if HWY_TARGET == HWY_AVX3
  conversions.pair_columns = PairColumns;
#endif
  conversions.finish_sums = FinishSums;
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
