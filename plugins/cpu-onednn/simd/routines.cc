#include "simd/vector.h"

namespace tuned::OPDOCK_ISA {

Routines MakeRoutines() {
  return {kLanes,
          UpdateBindings(),
          MakeElementwiseRoutines(),
          MakeMatrixRoutines(),
          MakePoolingRoutines(),
          ConvolveDepthwise};
}

}  // namespace tuned::OPDOCK_ISA
