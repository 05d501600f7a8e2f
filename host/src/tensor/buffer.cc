#include "tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/errors.h"

namespace opdock::internal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20U;
constexpr size_t kLargestBuffer = size_t{1} << 46U;

// A buffer that this many requests have passed over is no part of a repeating run.
constexpr uint64_t kStaleAfterTakes = 256;

}  // namespace

Buffer* Buffer::New(size_t bytes) {
  // Huge pages make first touches and random rows several times cheaper.
  const bool is_huge = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (bytes > kLargestBuffer ||
      posix_memalign(&memory, is_huge ? kHugePage : alignof(Buffer), sizeof(Buffer) + bytes) != 0) {
    Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
  }
  if (is_huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return new (memory) Buffer(bytes);
}

void Buffer::Release() {
  if (!is_unique() && references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  const std::shared_ptr<BufferPool> pool = home_.lock();
  if (pool == nullptr) return Free();
  references_.store(1, std::memory_order_relaxed);
  is_exposed.store(false, std::memory_order_relaxed);
  pointees.reset();
  pool->Give(this);
}

void Buffer::Free() {
  this->~Buffer();
  std::free(this);
}

BufferPool::~BufferPool() {
  for (const Idle& idle : idle_) idle.buffer->Free();
}

Buffer* BufferPool::Take(size_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    ++takes_;
    const auto fit = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) {
      return idle.buffer->capacity() >= bytes && idle.buffer->capacity() - bytes <= bytes / 4;
    });
    if (fit != idle_.rend()) {
      Buffer* buffer = fit->buffer;
      idle_.erase(std::next(fit).base());
      return buffer;
    }
    // A run that needs different sizes in turn must find them all again, so a little slack stays.
    size_t idle_bytes = 0;
    for (const Idle& idle : idle_) idle_bytes += idle.buffer->capacity();
    constexpr size_t kSlack = size_t{128} << 20U;
    auto kept = idle_.begin();
    for (; kept != idle_.end(); ++kept) {
      if (idle_bytes <= kSlack && takes_ - kept->since < kStaleAfterTakes) break;
      idle_bytes -= kept->buffer->capacity();
      kept->buffer->Free();
    }
    idle_.erase(idle_.begin(), kept);
  }
  Buffer* buffer = Buffer::New(bytes);
  buffer->home_ = weak_from_this();
  return buffer;
}

void BufferPool::Give(Buffer* buffer) {
  const std::lock_guard lock(mutex_);
  idle_.push_back({buffer, takes_});
}

BufferCache::~BufferCache() {
  for (const SizeClass& size_class : classes_) {
    for (Buffer* buffer : size_class.idle) buffer->Free();
  }
}

Buffer* BufferCache::Take(size_t bytes) {
  if (bytes > size_t{1} << kLargestShift) return pool_.Take(bytes);
  const auto shift = std::bit_width(std::max(bytes, size_t{1} << kSmallestShift) - 1);
  SizeClass& size_class = classes_[shift];
  ++size_class.lent;
  if (size_class.idle.empty()) return Buffer::New(size_t{1} << shift);
  Buffer* buffer = size_class.idle.back();
  size_class.idle.pop_back();
  return buffer;
}

void BufferCache::Give(Buffer* buffer) {
  const size_t capacity = buffer->capacity();
  if (capacity > size_t{1} << kLargestShift || !std::has_single_bit(capacity)) {
    return buffer->Release();
  }
  SizeClass& size_class = classes_[std::countr_zero(capacity)];
  if (size_class.lent == 0 || !buffer->is_unique()) return buffer->Release();
  --size_class.lent;
  buffer->is_exposed.store(false, std::memory_order_relaxed);
  buffer->pointees.reset();
  size_class.idle.push_back(buffer);
}

}  // namespace opdock::internal
