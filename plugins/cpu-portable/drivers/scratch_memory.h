// For containers whose size an input decides: the memory limit covers scratch, but not the heap.
#pragma once

#include <opdock/plugin/call.hpp>

#include <memory_resource>

namespace portable {

// What it gives stays valid until the kernel returns, also after the container has ended.
class ScratchMemory : public std::pmr::memory_resource {
 public:
  explicit ScratchMemory(od::Call& call) : call_(call) {}

 private:
  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    return call_.Scratch<std::byte>(bytes).data();
  }
  void do_deallocate(void* /*memory*/, size_t /*bytes*/, size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  od::Call& call_;
};

}  // namespace portable
