// Gathers each target's routines into one table, and chooses the table for this CPU.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/routines.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/routines.h"

namespace tuned::HWY_NAMESPACE {

void AddConversionRoutines(Routines& routines);
void AddDepthwiseRoutines(Routines& routines);
void AddDepthwiseGradientRoutines(Routines& routines);
void AddElementwiseRoutines(Routines& routines);
void AddEpilogueRoutines(Routines& routines);
void AddMatrixRoutines(Routines& routines);
void AddNormalizationRoutines(Routines& routines);
void AddOptimizerRoutines(Routines& routines);
void AddPoolingRoutines(Routines& routines);
void AddRowFoldRoutines(Routines& routines);

static Routines MakeRoutines() {
  Routines routines{.lanes = HWY_LANES(float)};
  AddConversionRoutines(routines);
  AddDepthwiseRoutines(routines);
  AddDepthwiseGradientRoutines(routines);
  AddElementwiseRoutines(routines);
  AddEpilogueRoutines(routines);
  AddMatrixRoutines(routines);
  AddNormalizationRoutines(routines);
  AddOptimizerRoutines(routines);
  AddPoolingRoutines(routines);
  AddRowFoldRoutines(routines);
  return routines;
}

}  // namespace tuned::HWY_NAMESPACE

#if HWY_ONCE
namespace tuned {

// Highway's own dispatch makes one choice for the whole process, but each load has its own limit.
// It also needs libhwy.so, whose version 1.0.3 spends 4 ms in its initializers.
std::optional<Routines> ChooseRoutines([[maybe_unused]] Isa limit) {
#if HWY_TARGETS & HWY_AVX3
  if (limit >= Isa::kAvx512 && __builtin_cpu_supports("x86-64-v4")) return N_AVX3::MakeRoutines();
#endif
#if HWY_TARGETS & HWY_AVX2
  if (limit >= Isa::kAvx2 && __builtin_cpu_supports("x86-64-v3")) return N_AVX2::MakeRoutines();
#endif
#if HWY_TARGETS & HWY_SSSE3
  if (!__builtin_cpu_supports("ssse3")) return std::nullopt;
#endif
  return HWY_STATIC_DISPATCH(MakeRoutines)();
}

}  // namespace tuned
#endif
