// The parts of one instruction set's table.
#pragma once

#include "simd/routines.h"

#ifndef OPDOCK_ISA
#define OPDOCK_ISA baseline
#endif

namespace tuned::OPDOCK_ISA {

std::span<const update::Binding> UpdateBindings();
ElementwiseRoutines MakeElementwiseRoutines();
MatrixRoutines MakeMatrixRoutines();
PoolingRoutines MakePoolingRoutines();
void ConvolveDepthwise(const Depthwise& d, const float* x, float* y, common::Interval rows);

}  // namespace tuned::OPDOCK_ISA
