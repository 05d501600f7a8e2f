// The text that the elements of a string tensor point to. It is one block, which the buffer owns.
#pragma once

#include <opdock/plugin.h>

#include <span>

#include "memory/buffer.h"

namespace opdock::internal {

// Copies the text of `elements`, which are those of `buffer`, into a new block. Much text counts
// against `budget`, if there is one.
void SealStrings(Buffer& buffer, std::span<od_string> elements,
                 const std::shared_ptr<MemoryBudget>& budget);

// Sets the elements from `first` on to copies of `strings`, which may be among them. Nothing else
// may hold the buffer. On average this costs only as much as those strings. At the memory limit it
// throws, and no element has changed.
void WriteStrings(Buffer& buffer, std::span<od_string> elements, size_t first,
                  std::span<const od_string> strings, const std::shared_ptr<MemoryBudget>& budget);

}  // namespace opdock::internal
