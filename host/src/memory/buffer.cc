#include "memory/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/errors.h"
#include "memory/device.h"

namespace opdock::internal {
namespace {

constexpr size_t kLargestBuffer = size_t{1} << 46U;

// A buffer that this many requests have passed over is no part of a repeating run.
constexpr uint64_t kStaleAfterTakes = 256;

// Null if the system has no more.
void* AllocateAlone(size_t bytes) {
  // Huge pages make first touches and random rows several times cheaper.
  const bool is_huge = bytes >= 2 * kHugePage;
  const size_t alignment = is_huge ? kHugePage : alignof(Buffer);
  void* memory = nullptr;
  if (bytes > kLargestBuffer || posix_memalign(&memory, alignment, sizeof(Buffer) + bytes) != 0)
    return nullptr;
  if (is_huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

bool IsOnHeap(size_t bytes, const std::shared_ptr<MemoryBudget>& budget) {
  return budget != nullptr && HugePageHeap::Serves(bytes);
}

}  // namespace

Buffer* Buffer::New(size_t bytes, const std::shared_ptr<MemoryBudget>& budget) {
  if (budget != nullptr) budget->Charge(bytes);
  void* memory = IsOnHeap(bytes, budget) ? budget->heap().Allocate(sizeof(Buffer) + bytes)
                                         : AllocateAlone(bytes);
  if (memory == nullptr) {
    if (budget != nullptr) budget->Refund(bytes);
    Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
  }
  auto* buffer = new (memory) Buffer(bytes);
  buffer->budget_ = budget;
  return buffer;
}

Buffer* Buffer::OnDevice(Device& device, size_t bytes) {
  Buffer* buffer = New(0);
  try {
    buffer->data_ = device.Allocate(bytes);
  } catch (...) {
    buffer->Free();
    throw;
  }
  buffer->pointees = device.shared_from_this();
  buffer->device_ = &device;
  buffer->device_number_ = 1 + device.info().ordinal;
  buffer->device_bytes_ = bytes;
  return buffer;
}

Buffer* Buffer::Borrow(const void* data, std::shared_ptr<void> owner) {
  Buffer* buffer = New(0);
  buffer->data_ = const_cast<void*>(data);
  buffer->pointees = std::move(owner);
  buffer->is_borrowed_ = true;
  buffer->is_exposed = true;
  return buffer;
}

Buffer* Buffer::NewPinned() {
  Buffer* buffer = New(0);
  buffer->references_ = kPinned;
  return buffer;
}

void Buffer::Unpin() {
  if (references_.fetch_sub(kPinned, std::memory_order_acq_rel) == kPinned) Free();
}

void Buffer::Release() {
  assert(references_ > 0 && !is_idle());
  const uint32_t references = references_.load(std::memory_order_acquire);
  // Copies that lasted into the next run would change where a device puts that run's tensors.
  if (references == kPinned + 1) Forget();
  if (references != 1 && references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  const std::shared_ptr<BufferPool> pool = home_.lock();
  if (pool == nullptr) return Free();
  references_.store(1, std::memory_order_relaxed);
  Clear();
  pool->Give(this);
}

uint64_t Buffer::NewStamp() {
  // Tensors pass between runtimes, so stamps count for the whole process.
  static std::atomic<uint64_t> last = 0;
  const uint64_t fresh = last.fetch_add(1, std::memory_order_relaxed) + 1;
  if (is_exposed) return fresh;  // the program may have written to it since the last look
  uint64_t earlier = 0;
  if (stamp_.compare_exchange_strong(earlier, fresh)) return fresh;
  return earlier;
}

Buffer* Buffer::FindCopy(const Device* device) const {
  Buffer* copy = first_copy_.load(std::memory_order_acquire);
  while (copy != nullptr && copy->device_ != device) copy = copy->next_copy_;
  return copy;
}

void Buffer::AddCopy(Buffer& copy) {
  copy.Retain();
  copy.next_copy_ = first_copy_;
  while (!first_copy_.compare_exchange_weak(copy.next_copy_, &copy)) {
  }
}

void Buffer::DropCopies() {
  for (Buffer* copy = first_copy_.exchange(nullptr); copy != nullptr;) {
    std::exchange(copy, copy->next_copy_)->Release();
  }
}

void Buffer::Clear() {
  Forget();
  is_exposed.store(false, std::memory_order_relaxed);
  pointees.reset();
}

void Buffer::Free() {
  Forget();
  if (device_ != nullptr) device_->Release(data_, device_bytes_);
  const std::shared_ptr<MemoryBudget> budget = std::move(budget_);
  const size_t bytes = capacity_;
  this->~Buffer();
  if (IsOnHeap(bytes, budget)) {
    budget->heap().Free(this, sizeof(Buffer) + bytes);
  } else {
    std::free(this);
  }
  if (budget != nullptr) budget->Refund(bytes);
}

BufferPool::BufferPool(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {
  budget_->Add(*this);
}

BufferPool::~BufferPool() {
  budget_->Remove(*this);
  DropIdle();
}

void BufferPool::DropIdle() {
  const MutexLock lock(mutex_);
  for (const Idle& idle : idle_) idle.buffer->Free();
  idle_.clear();
}

Buffer* BufferPool::TakeIdle(size_t bytes) {
  const MutexLock lock(mutex_);
  ++takes_;
  const auto fit = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) {
    return idle.buffer->capacity() >= bytes && idle.buffer->capacity() - bytes <= bytes / 4;
  });
  if (fit == idle_.rend()) {
    FreeSurplus();
    return nullptr;
  }
  Buffer* buffer = fit->buffer;
  idle_.erase(std::next(fit).base());
  return buffer;
}

// A run that needs different sizes in turn must find them all again, so a little slack stays.
void BufferPool::FreeSurplus() {
  constexpr size_t kSlack = size_t{128} << 20U;
  size_t idle_bytes = 0;
  for (const Idle& idle : idle_) idle_bytes += idle.buffer->capacity();
  auto kept = idle_.begin();
  for (; kept != idle_.end(); ++kept) {
    if (idle_bytes <= kSlack && takes_ - kept->since < kStaleAfterTakes) break;
    idle_bytes -= kept->buffer->capacity();
    kept->buffer->Free();
  }
  idle_.erase(idle_.begin(), kept);
}

Buffer* BufferPool::Take(size_t bytes) {
  if (Buffer* idle = TakeIdle(bytes)) return idle;
  Buffer* buffer = Buffer::New(bytes, budget_);
  buffer->home_ = weak_from_this();
  return buffer;
}

void BufferPool::Give(Buffer* buffer) {
  assert(buffer->is_unique() && buffer->device() == nullptr);
  const MutexLock lock(mutex_);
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
  if (size_class.idle.empty()) return Buffer::New(size_t{1} << shift, pool_.budget());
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
  buffer->Clear();
  size_class.idle.push_back(buffer);
}

}  // namespace opdock::internal
