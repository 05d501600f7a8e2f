// The floating-point mode that kernels run in. It is TensorFlow's: denormals count as zero, results
// round to the nearest, and nothing traps.
#pragma once

#include <cstdint>

namespace opdock::internal {

// Puts the calling thread in that mode, and gives it its own back at the end.
class KernelFloatMode {
 public:
  KernelFloatMode() : callers_(Get()) { Set(kMode); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;
  ~KernelFloatMode() { Set(callers_); }

 private:
#ifdef __aarch64__
  static constexpr uint64_t kMode = 1U << 24U;  // FPCR with FZ alone
  static uint64_t Get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t kMode = 0x9fc0;  // MXCSR with FTZ, DAZ and every exception masked
  static uint64_t Get() { return __builtin_ia32_stmxcsr(); }
  static void Set(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#endif

  const uint64_t callers_;
};

}  // namespace opdock::internal
