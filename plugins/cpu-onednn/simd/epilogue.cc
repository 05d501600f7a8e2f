// An epilogue for values that are in memory.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/epilogue.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

template <int kRows>
[[gnu::flatten]] void ApplyEpilogueToBand(Rows<const float> x, const Epilogue epilogue,
                                          Rows<float> y, int64_t row, int64_t width) {
  // Without the attribute, GCC keeps the array in memory.
  ForEachVector(width, [&](int64_t i, auto access) __attribute__((always_inline)) {
    Vec values[kRows];
    Unrolled<kRows>([&](int r) { values[r] = access.Load(x[row + r] + i); });
    ApplyEpilogue<kRows>(
        epilogue, [&](const auto& visit) { visit(values, i, access); },
        [&](int r) { return (row + r) * epilogue.addend_stride; });
    Unrolled<kRows>([&](int r) { access.Store(y[row + r] + i, values[r]); });
  });
}

}  // namespace

void ApplyEpilogueToRows(Rows<const float> x, const Epilogue& epilogue, Rows<float> y, int64_t rows,
                         int64_t width) {
  int64_t row = 0;
  for (; row + 6 <= rows; row += 6) ApplyEpilogueToBand<6>(x, epilogue, y, row, width);
  for (; row + 2 <= rows; row += 2) ApplyEpilogueToBand<2>(x, epilogue, y, row, width);
  if (row < rows) ApplyEpilogueToBand<1>(x, epilogue, y, row, width);
}

void AddEpilogueRoutines(Routines& routines) {
  routines.elementwise.apply_epilogue = ApplyEpilogueToRows;
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
