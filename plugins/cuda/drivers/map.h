// Element-wise ops with broadcasting. kernels/map.cu has the maths of each MapOp.
#pragma once

#include "drivers/basics.h"

namespace gpu {

struct Operand {
  Operand(od::Tensor tensor) : array(ArrayOf(tensor)), dims(tensor.dims()) {}
  Operand(od::Tensor tensor, od::Dims seen_as) : array(ArrayOf(tensor)), dims(seen_as) {}
  Array array;
  od::Dims dims;
};

// The operands must broadcast to the output. `dtype` decides the type to compute in.
void Map(const od::Call& call, MapOp op, od_dtype dtype, std::initializer_list<Operand> operands,
         od::Tensor output, float alpha = 0);

// An op of one or two inputs that is nothing but a MapOp.
struct MapEntry {
  const char* name;
  MapOp op;
  uint64_t dtypes = kFloats.dtypes;
};

// Enough of int64 for counters of steps and for labels.
inline constexpr uint64_t kWithInt64 = kFloats.dtypes | OD_DTYPE_BIT(OD_INT64);

void RegisterMaps(od::Plugin& plugin, std::initializer_list<MapEntry> entries);

}  // namespace gpu
