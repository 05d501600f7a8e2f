// Calling a kernel, and the host functions for its outputs, memory and threads.

#include "exec/call.h"

#include <unistd.h>

#include <bit>
#include <utility>

#include "base/errors.h"
#include "exec/session_state.h"

namespace opdock::internal {
namespace {

constexpr size_t kScratchAlignment = 64;
constexpr size_t kSmallestScratchBlock = 16 << 10;

Dims DimsOf(const int64_t* dims, int32_t rank) {
  Require(rank >= 0, "a tensor's rank cannot be negative");
  return {dims, static_cast<size_t>(rank)};
}

}  // namespace

void RunContext::CheckAliveSlowly() const {
  if (closing) Fail(Code::kCancelled, "the session is closed");
  if (cancel != nullptr && *cancel) Fail(Code::kCancelled, "the run was cancelled");
  if (deadline && Clock::now() >= *deadline) {
    Fail(Code::kDeadlineExceeded, "the run is past its timeout");
  }
}

std::optional<Error> Call::Run(RunContext& run, const Step& step, const Site& site) {
  assert(!needs_finish_ && locked_.empty());
  run_ = &run;
  step_ = &step;
  queue_ = site.queue;
  last_reads_ = site.last_reads;
  waits_ = made_record_ = has_effects_ = false;
  od_call& raw = handle_.raw;
  raw.inputs = site.inputs;
  raw.compiled = site.compiled;
  raw.input_count = static_cast<int32_t>(step.inputs.size());
  raw.output_count = static_cast<int32_t>(step.outputs.size());
  raw.threads = run.session.worker_limit();
  raw.stream = nullptr;
  if (step.residence.device != nullptr) raw.stream = step.residence.device->stream();

  od_status* status = nullptr;
  try {
    status = step.kernel->abi.compute(site.instance, &raw);
  } catch (...) {
    status = CurrentStatus();
  }
  if (needs_finish_) Finish();
  if (waits_) {
    FreeStatus(status);
    return std::nullopt;
  }
  if (*queue_ != nullptr) LeaveQueue(*queue_);
  if (status != nullptr && status->code == OD_UNIMPLEMENTED && MayDecline()) {
    const std::unique_ptr<od_status, void (*)(od_status*)> owned(status, FreeStatus);
    return Error(Code::kUnimplemented, status->message);
  }
  Check(status);
  for (int i = 0; i < raw.output_count; ++i) {
    if (!slots_[step.first_output + i] && step.output_is_read[i]) {
      Fail(Code::kInternal, "the kernel of plugin '{}' did not set output {}",
           step.kernel->plugin->name(), i);
    }
  }
  return std::nullopt;
}

bool Call::MayDecline() const {
  return step_->fusion != nullptr && !has_effects_ && step_->fusion->is_complete();
}

void Call::Finish() {
  // Strings may point into scratch memory, and a locked record must not be seen before it is whole.
  const bool may_be_stored = (is_exclusive_ && !locked_.empty()) || !opened_.empty();
  od_status* failure = Guard([&] {
    for (const Tensor& tensor : unsealed_) TensorAccess::Seal(tensor, may_be_stored);
  });
  unsealed_.clear();
  temporaries_.clear();
  Unlock();
  opened_.clear();
  open_spans_.clear();
  for (Buffer* buffer : scratch_) cache_.Give(buffer);
  scratch_.clear();
  scratch_left_ = {};
  needs_finish_ = false;
  Check(failure);
}

Tensor& Call::EmptyOutput(int index) {
  Require(index >= 0 && index < handle_.raw.output_count, "there is no output {}", index);
  has_effects_ = true;
  Tensor& output = slots_[step_->first_output + index];
  if (output) TensorAccess::Recycle(output, cache_);
  return output;
}

Tensor& Call::AllocateOutput(int index, Dims dims, uint64_t reusable) {
  Tensor& output = EmptyOutput(index);
  const DType dtype = step_->outputs[index];
  if (HasPointees(dtype)) {
    TensorAccess::Allocate(output, dtype, dims, &cache_);
    needs_finish_ = true;
    unsealed_.push_back(output);
    return output;
  }
  Device* device = nullptr;
  if (step_->residence.outputs[index] == Memory::kDevice) device = step_->residence.device;
  // An input that the kernel offers, and that nothing reads afterwards, can become the output.
  for (reusable &= last_reads_; reusable != 0; reusable &= reusable - 1) {
    const Tensor& input = slots_[step_->inputs[std::countr_zero(reusable)]];
    if (SizeOf(input.dtype()) == SizeOf(dtype) && input.size() == ElementCount(dims) &&
        DeviceOf(input) == device && TensorAccess::BufferOf(input)->BeginWrite()) {
      TensorAccess::Alias(output, input, dtype, dims);
      return output;
    }
  }
  const int seat = arena_ != nullptr ? seats_[step_->first_output + index] : kNone;
  if (seat != kNone && device == nullptr) {
    const int64_t count = ElementCount(dims);
    if (Buffer* buffer = arena_->Take(seat, BytesFor(dtype, dims, count))) {
      TensorAccess::Attach(output, buffer, dtype, dims, count);
      return output;
    }
  }
  TensorAccess::Allocate(output, dtype, dims, &cache_, device);
  return output;
}

void Call::ShareOutput(int index, const Tensor& source, Dims dims) {
  Tensor& output = EmptyOutput(index);
  Require(source.dtype() == step_->outputs[index], "output {} must be {}, but its value is {}",
          index, NameOf(step_->outputs[index]), NameOf(source.dtype()));
  if (ElementCount(dims) != source.size()) {
    Fail(Code::kInvalidArgument, "a tensor of shape {} cannot take shape {}",
         source.shape().ToString(), Shape(dims).ToString());
  }
  TensorAccess::Alias(output, source, source.dtype(), dims);
}

void* Call::AllocateScratch(size_t bytes) {
  if (bytes >= scratch_left_.size()) {
    needs_finish_ = true;
    scratch_.reserve(scratch_.size() + 1);
    Buffer* block = scratch_.emplace_back(cache_.Take(std::max(bytes, kSmallestScratchBlock)));
    scratch_left_ = {static_cast<std::byte*>(block->data()), block->capacity()};
  }
  void* memory = scratch_left_.data();
  const size_t taken = (bytes + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
  scratch_left_ = scratch_left_.subspan(std::min(taken, scratch_left_.size()));
  return memory;
}

void Call::ParallelFor(int64_t count, int64_t grain, od_chunk_fn chunk, void* context) {
  grain = std::max<int64_t>(grain, 1);
  if (count > grain) ++share_count_;
  if (run_->trace == nullptr || !run_->traces_tasks) {
    return run_->session.pool().ParallelFor(run_->session.threads(), count, grain, chunk, context);
  }
  using Clock = RunContext::Clock;
  const auto note = [&](const char* name, Clock::time_point start) {
    const auto duration = Clock::now() - start;
    FreeStatus(Guard(
        [&] { run_->trace->push_back({.name = name, .start = start, .duration = duration}); }));
  };
  const Clock::time_point first_start = Clock::now();
  for (int64_t begin = 0; begin < count;) {
    const int64_t end = begin + std::min(grain, count - begin);
    const Clock::time_point start = Clock::now();
    chunk(context, std::exchange(begin, end), end, 0);
    note("task", start);
  }
  note("tasks", first_start);
}

void AddCallEntries(od_host& host) {
  host.allocate_output = [](od_call* call, int32_t index, const int64_t* dims, int32_t rank,
                            uint64_t reusable, od_tensor** out_tensor) {
    return Guard([&] {
      Tensor& output = Call::Of(call).AllocateOutput(index, DimsOf(dims, rank), reusable);
      *out_tensor = TensorAccess::Raw(output);
    });
  };
  host.share_output = [](od_call* call, int32_t index, const od_tensor* source, const int64_t* dims,
                         int32_t rank) {
    return Guard([&] {
      Call::Of(call).ShareOutput(index, TensorAccess::FromRaw(source), DimsOf(dims, rank));
    });
  };
  host.output_is_read = [](od_call* call, int32_t index) -> int32_t {
    const bool exists = index >= 0 && index < call->output_count;
    return exists && Call::Of(call).step_->output_is_read[index];
  };
  host.allocate_scratch = [](od_call* call, size_t bytes, void** out_memory) {
    return Guard([&] { *out_memory = Call::Of(call).AllocateScratch(bytes); });
  };
  host.allocate_temporary = [](od_call* raw, od_dtype dtype, const int64_t* dims, int32_t rank,
                               od_tensor** out_tensor) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      call.needs_finish_ = true;
      Tensor& tensor = call.temporaries_.emplace_back();
      TensorAccess::Allocate(tensor, DType{dtype}, DimsOf(dims, rank), &call.cache_,
                             call.step_->residence.device);
      if (HasPointees(tensor.dtype())) call.unsealed_.push_back(tensor);
      *out_tensor = TensorAccess::Raw(tensor);
    });
  };
  host.tensor_stamp = [](const od_tensor* tensor) {
    return TensorAccess::BufferOf(TensorAccess::FromRaw(tensor))->Stamp();
  };
  host.parallel_for = [](od_call* call, int64_t count, int64_t grain, od_chunk_fn chunk,
                         void* context) {
    Call::Of(call).ParallelFor(count, grain, chunk, context);
  };
  host.check_cancelled = [](od_call* call) {
    return Guard([&] { Call::Of(call).run_->CheckAlive(); });
  };
  host.begin_span = [](od_call* raw, const char* name) {
    Call& call = Call::Of(raw);
    std::vector<Span>* trace = call.run_->trace;
    if (trace == nullptr) return;
    FreeStatus(Guard([&] {
      trace->push_back(
          {name, "", call.step_->kernel->plugin->name(), RunContext::Clock::now(), {}, gettid()});
      call.open_spans_.push_back(trace->size() - 1);
      call.needs_finish_ = true;
    }));
  };
  host.end_span = [](od_call* raw) {
    Call& call = Call::Of(raw);
    if (call.open_spans_.empty()) return;
    Span& span = (*call.run_->trace)[call.open_spans_.back()];
    span.duration = RunContext::Clock::now() - span.start;
    call.open_spans_.pop_back();
  };
}

}  // namespace opdock::internal
