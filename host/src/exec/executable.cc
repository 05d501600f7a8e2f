#include "exec/executable.h"

#include "exec/plan_set.h"

namespace opdock::internal {
namespace {

// Roughly. Each of a step's short lists takes a block of the heap.
size_t BytesOf(const Plan& plan) {
  constexpr size_t kListBytes = 256;
  size_t bytes = sizeof plan;
  for (const Step& step : plan.steps) {
    bytes += sizeof step + kListBytes + step.name.size() + step.inputs.size() * sizeof(int);
  }
  return bytes;
}

}  // namespace

Executable::Executable(Planned planned, BufferPool& pool)
    : plan_(std::move(planned.plan)), charge_(pool.budget(), BytesOf(plan_)), pool_(pool) {
  for (const Step& step : plan_.steps) {
    const bool compiles = step.fusion != nullptr && step.fusion->abi.compile != nullptr;
    if (compiles) compilers_.try_emplace(&step, step);
  }
  idle_.push_back({.frame = std::make_unique<Frame>(*this, pool_, std::move(planned.instances))});
}

ClaimCompiler* Executable::CompilerOf(const Step& claim) {
  const auto found = compilers_.find(&claim);
  return found != compilers_.end() ? &found->second : nullptr;
}

Executable& Executable::PlainNodes(PlanSet& plans, const Step& claim, const Error& cause) {
  const MutexLock lock(plain_mutex_);
  std::unique_ptr<Executable>& nodes = plain_nodes_[&claim];
  if (nodes == nullptr) nodes = plans.PlanPlainNodes(claim, cause);
  return *nodes;
}

std::string Executable::DescribeProgram() {
  const MutexLock lock(mutex_);
  if (idle_.empty() || idle_.back().frame->program() == nullptr) return "";
  return idle_.back().frame->program()->Describe(plan_);
}

void Executable::DropIdleFrames() {
  std::vector<IdleFrame> dropped;  // outlives the lock, since destroying kernels takes time
  const MutexLock lock(mutex_);
  std::swap(dropped, idle_);
}

std::unique_ptr<Frame> Executable::TakeIdleFrame() {
  const MutexLock lock(mutex_);
  if (idle_.empty()) return nullptr;
  // A thread's last frame is still in its core's cache.
  const auto own = std::ranges::find(idle_, std::this_thread::get_id(), &IdleFrame::last_user);
  if (own != idle_.end()) std::swap(*own, idle_.back());
  std::unique_ptr<Frame> frame = std::move(idle_.back().frame);
  idle_.pop_back();
  return frame;
}

Executable::Lease::Lease(Executable& owner) : owner_(owner), frame_(owner.TakeIdleFrame()) {
  if (frame_ != nullptr) return;
  frame_ = std::make_unique<Frame>(owner, owner.pool_, std::vector<KernelInstance>());
}

Executable::Lease::~Lease() {
  frame_->Reset();
  const MutexLock lock(owner_.mutex_);
  owner_.idle_.push_back({std::this_thread::get_id(), std::move(frame_)});
}

}  // namespace opdock::internal
