#include "exec/claim_compiler.h"

#include "base/errors.h"
#include "exec/session_state.h"
#include "passes/compilation.h"

namespace opdock::internal {
namespace {

constexpr size_t kMostKept = 8;

// As many as a shape or its paddings have.
bool HoldsIndices(const Tensor& tensor) {
  constexpr int64_t kMostIndices = 16;
  return (tensor.dtype() == DType::kInt32 || tensor.dtype() == DType::kInt64) &&
         tensor.size() <= kMostIndices && DeviceOf(tensor) == nullptr;
}

}  // namespace

template <class Visit>
void ClaimCompiler::VisitKey(std::span<const Tensor> slots, const Visit& visit) const {
  const bool needs_indices = needs_indices_;
  visit(needs_indices ? 1 : 0);
  for (size_t i = 0; i < step_.inputs.size(); ++i) {
    const Tensor& input = slots[step_.inputs[i]];
    visit(input.rank());
    std::ranges::for_each(input.dims(), visit);
    const bool is_frozen = step_.fusion->is_frozen[i];
    if (HoldsIndices(input) && (is_frozen || needs_indices)) {
      for (const std::byte byte : input.bytes()) visit(static_cast<int64_t>(byte));
    } else if (is_frozen) {
      visit(static_cast<int64_t>(TensorAccess::BufferOf(input)->Stamp()));
    }
  }
}

std::shared_ptr<const ClaimCompiler::Compiled> ClaimCompiler::For(
    RunContext& run, std::span<const Tensor> slots, const std::shared_ptr<const Compiled>& last) {
  const auto fits = [&](const std::shared_ptr<const Compiled>& compiled) {
    size_t count = 0;
    bool is_equal = true;
    VisitKey(slots, [&](int64_t number) {
      is_equal &= count < compiled->key.size() && compiled->key[count] == number;
      ++count;
    });
    return is_equal && count == compiled->key.size();
  };
  if (last != nullptr && fits(last)) return last;

  run.turns.Take(step_.residence.device);  // turns come before locks
  const MutexLock lock(mutex_);
  if (const auto found = std::ranges::find_if(recent_, fits); found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  }
  const std::shared_ptr<Compiled> compiled = Compile(run, slots);
  VisitKey(slots, [&](int64_t number) { compiled->key.push_back(number); });
  // What was made of older weights will not serve again.
  const auto is_same = [](const Tensor& a, const Tensor& b) {
    return TensorAccess::BufferOf(a) == TensorAccess::BufferOf(b) || HoldsIndices(a);
  };
  std::erase_if(recent_, [&](const std::shared_ptr<const Compiled>& older) {
    return !std::ranges::equal(older->constants, compiled->constants, is_same);
  });
  if (recent_.size() == kMostKept) recent_.pop_back();
  return recent_.emplace_front(compiled);
}

std::shared_ptr<ClaimCompiler::Compiled> ClaimCompiler::Compile(RunContext& run,
                                                                std::span<const Tensor> slots) {
  const Fusion& fusion = *step_.fusion;
  auto compiled = std::make_shared<Compiled>();
  std::vector<ValueInfo> inputs;
  for (size_t i = 0; i < step_.inputs.size(); ++i) {
    const Tensor& input = slots[step_.inputs[i]];
    if (fusion.is_frozen[i]) {
      compiled->constants.push_back(CopyTo(input, nullptr, run.turns, nullptr));
      inputs.push_back(InfoOfConstant(compiled->constants.back()));
    } else {
      inputs.push_back({.dtype = input.dtype(), .shape = input.shape()});
    }
  }
  try {
    Library& library = run.session.graph().library;
    auto task = std::make_unique<Compilation>(library, fusion, *step_.kernel->plugin, inputs);
    if (!task->knows_all_shapes()) {
      needs_indices_ = true;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Tensor& input = slots[step_.inputs[i]];
        if (HoldsIndices(input)) inputs[i].values = InfoOfConstant(input).values;
      }
      task = std::make_unique<Compilation>(library, fusion, *step_.kernel->plugin, inputs);
    }
    void* data = step_.kernel->abi.data;
    void* result = nullptr;
    Check(fusion.abi.compile(data, task->get(), &result));
    compiled->result = {result, [data, release = fusion.abi.release_compiled](void* owned) {
                          if (release != nullptr) release(data, owned);
                        }};
  } catch (...) {
    compiled->failure = CurrentError();
  }
  return compiled;
}

}  // namespace opdock::internal
