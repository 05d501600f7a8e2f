// A plan that is ready to run, on any number of threads at once: each run borrows a frame.
#pragma once

#include <thread>

#include "exec/frame.h"

namespace opdock::internal {

// Thread-safe.
class Executable {
 public:
  Executable(Planned planned, BufferPool& pool);

  const Plan& plan() const { return plan_; }
  void DropIdleFrames();

  // Borrows a frame for one run.
  class Lease {
   public:
    explicit Lease(Executable& owner);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();
    Frame* operator->() const { return frame_.get(); }

   private:
    Executable& owner_;
    std::unique_ptr<Frame> frame_;
  };

 private:
  struct IdleFrame {
    std::thread::id last_user;
    std::unique_ptr<Frame> frame;
  };

  std::unique_ptr<Frame> TakeIdleFrame();  // null if there is none

  const Plan plan_;
  MemoryCharge charge_;
  BufferPool& pool_;
  Mutex mutex_;
  std::vector<IdleFrame> idle_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
