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
  // That of the frame that was used last. Empty if it has none.
  std::string DescribeProgram();

  // What the frames share for a step that is a claim. The first is null if it does not compile.
  ClaimCompiler* CompilerOf(const Step& claim);
  Executable& PlainNodes(PlanSet& plans, const Step& claim, const Error& cause);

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
  std::map<const Step*, ClaimCompiler> compilers_;  // constant but for its values
  Mutex plain_mutex_;
  std::map<const Step*, std::unique_ptr<Executable>> plain_nodes_ OPDOCK_GUARDED_BY(plain_mutex_);
  Mutex mutex_;
  std::vector<IdleFrame> idle_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
