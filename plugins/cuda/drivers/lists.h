// Lists of tensors, whose elements may be on the device or on the host.
#pragma once

#include "common/tensor_list.h"
#include "drivers/basics.h"

namespace gpu {

using common::List;

inline od::Tensor OnDevice(const od::Call& call, od::Tensor element) {
  return element.raw()->device != 0 ? element : Upload(call, element);
}

}  // namespace gpu
