// Memory that a kernel keeps between calls, and that counts against the runtime's limit.
#pragma once

#include <opdock/plugin/error.hpp>

#include <memory>

namespace tuned {

// Uninitialized, and aligned to 64 bytes. Null if the limit leaves no room: a cache is optional.
inline std::shared_ptr<float> AllocateCache(const od_load* load, int64_t floats) {
  const size_t bytes = floats * sizeof(float);
  void* memory = nullptr;
  if (od_status* full = od::Host().allocate_cache(load, bytes, &memory)) {
    od::Host().free_status(full);
    return nullptr;
  }
  return {static_cast<float*>(memory),
          [load, bytes](float* owned) { od::Host().release_cache(load, owned, bytes); }};
}

}  // namespace tuned
