// The handles of cuBLAS and cuDNN. None is ever destroyed, for at exit those libraries may be gone
// before the CUDA runtime says that it is unloading. A stream leaves its handles to the next.
#pragma once

#include <map>
#include <mutex>

namespace gpu {

template <class Handle>
class SpareHandles {
 public:
  // Handles are alike if one function made them, on one GPU.
  using Kind = std::pair<const void*, int>;

  // Null if there is none.
  static Handle Take(Kind kind) {
    const std::lock_guard lock(All().mutex_);
    const auto entry = All().handles_.extract(kind);
    return entry ? entry.mapped() : nullptr;
  }
  static void Leave(Kind kind, Handle handle) {
    const std::lock_guard lock(All().mutex_);
    if (handle != nullptr) All().handles_.emplace(kind, handle);
  }

 private:
  static SpareHandles& All() {
    static auto* all = new SpareHandles;
    return *all;
  }

  std::mutex mutex_;
  std::multimap<Kind, Handle> handles_;
};

}  // namespace gpu
