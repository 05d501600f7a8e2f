// The records that variants point to: optionals, lists and others. They are values, so a kernel
// changes only one that it has made or that the host let it edit, and none needs a lock.
#pragma once

#include "common/tensor_list.h"
#include "drivers/basics.h"

namespace portable {

using common::EditList, common::kListType, common::List, common::PartialShape, common::Refine;
using common::EditVariant, common::InputVariant, common::NewVariant, common::VariantAt;

// An optional's places are its tensors. One that holds nothing has no places.
inline constexpr const char* kOptionalType = "optional";
// A ragged tensor's places are its values, and then its row splits from the outermost on.
inline constexpr const char* kRaggedType = "ragged tensor";
inline constexpr int64_t kRaggedValues = 0;
inline constexpr int64_t kRaggedFirstSplits = 1;

}  // namespace portable
