// The host's side of one kernel call.
#pragma once

#include "exec/run_context.h"
#include "memory/arena.h"
#include "memory/tensor_access.h"
#include "memory/transfer.h"

namespace opdock::internal {

// A frame has one, which its kernel steps use in turn.
class Call {
 public:
  Call(std::span<Tensor> slots, BufferCache& cache) : slots_(slots), cache_(cache) {}

  static Call& Of(od_call* raw) { return *reinterpret_cast<Handle*>(raw)->call; }

  // What a frame has for one step.
  struct Site {
    void* instance;
    const od_tensor* const* inputs;
    std::shared_ptr<Record>* queue;  // on which the kernel waits, if any, before and after
    uint64_t last_reads;             // see Step
    void* compiled = nullptr;
  };

  // Runs the step's kernel. Returns the reason if it is a claim that declines these inputs.
  std::optional<Error> Run(RunContext& run, const Step& step, const Site& site);
  // From now on, new outputs go to these seats, of which there is one or kNone for each slot.
  void UseArena(Arena* arena, std::span<const int> seats) {
    arena_ = arena;
    seats_ = seats;
  }
  // How often kernels have shared out work.
  uint64_t share_count() const { return share_count_; }
  // Whether the last call made a record that only its handles reach.
  bool made_record() const { return made_record_; }
  // Takes a call off the queue on which it waits.
  static void LeaveQueue(std::shared_ptr<Record>& queue);

 private:
  friend void AddCallEntries(od_host& host);
  friend void AddFileEntries(od_host& host);
  friend void AddRecordEntries(od_host& host);

  struct Handle {
    od_call raw;
    Call* call;
  };

  Tensor& EmptyOutput(int index);
  Tensor& AllocateOutput(int index, Dims dims, uint64_t reusable);
  void ShareOutput(int index, const Tensor& source, Dims dims);
  void* AllocateScratch(size_t bytes);
  void ParallelFor(int64_t count, int64_t grain, od_chunk_fn chunk, void* context);
  void Finish();
  bool MayDecline() const;

  void Lock(std::span<Record* const> records, bool exclusive);
  void Acquire(bool exclusive);
  // Brings the locked variables into the kernel's memory.
  void MoveVariables();
  void Unlock();
  // Checks that this call may change the record, and counts the change.
  Record& Change(Record* record);
  Tensor& Place(Record* record, int64_t index);
  Record* EditVariant(int index);

  Handle handle_{{.struct_size = sizeof(od_call)}, this};
  std::span<Tensor> slots_;
  BufferCache& cache_;
  RunContext* run_ = nullptr;
  const Step* step_ = nullptr;
  std::shared_ptr<Record>* queue_ = nullptr;  // its address identifies the call across retries
  uint64_t last_reads_ = 0;
  Arena* arena_ = nullptr;
  std::span<const int> seats_;
  uint64_t share_count_ = 0;
  bool has_effects_ = false;  // the kernel has set an output, or changed a record

  // What must be undone or completed when the kernel returns.
  bool needs_finish_ = false;
  std::vector<Tensor> unsealed_;
  std::deque<Tensor> temporaries_;
  std::vector<Buffer*> scratch_;
  std::span<std::byte> scratch_left_;
  std::vector<std::shared_ptr<Record>> opened_;
  std::vector<Record*> locked_;
  bool is_exclusive_ = false;
  bool waits_ = false;
  bool made_record_ = false;
  std::vector<size_t> open_spans_;
};

// These fill in the ABI's functions for kernels: in call.cc, file_access.cc and record_calls.cc.
void AddCallEntries(od_host& host);
void AddFileEntries(od_host& host);
void AddRecordEntries(od_host& host);

}  // namespace opdock::internal
