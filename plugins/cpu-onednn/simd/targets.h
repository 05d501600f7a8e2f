// The instruction sets that Highway compiles this folder for. Each costs build time, so there are
// three on x86, and on Arm there is NEON alone: tiles of registers need vectors of a known size.
#pragma once

#ifdef __x86_64__
#define HWY_WANT_SSSE3 1  // as the baseline, which in Highway 1.0 would otherwise be scalar
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSSE3))
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif

#include <hwy/detect_targets.h>
