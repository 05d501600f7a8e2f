// Conditional accumulators, which gather gradients from many runs until one run takes their sum.
#include "drivers/combine.h"
#include "drivers/wide.h"

namespace portable {
namespace {

constexpr const char* kRecordType = "accumulator";

// The places of an accumulator's record.
constexpr int64_t kHandle = 0;  // the strings {container, name}, which a fetch of the ref reads
constexpr int64_t kShape = 1;   // the declared sizes; empty if the rank is unknown
constexpr int64_t kSum = 2;     // in the wide dtype; empty while the count is 0

struct State {
  od_dtype dtype;
  bool averages;
  int32_t count;
  int64_t step;
};

std::optional<od::Dims> DeclaredDims(od::Record accumulator) {
  const std::optional<od::Tensor> shape = accumulator.Find(kShape);
  if (!shape) return std::nullopt;
  return od::Dims(Elements<int64_t>(*shape), shape->size());
}

bool IsContainerName(std::string_view name) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
  };
  return is_plain(name.front()) && std::all_of(name.begin(), name.end(), [&](char c) {
           return is_plain(c) || c == '_' || c == '-' || c == '/';
         });
}

class OpenAccumulator {
 public:
  explicit OpenAccumulator(const od::Node& node)
      : dtype_(node.Type("dtype")),
        averages_(node.Str("reduction_type") == "MEAN"),
        shape_(node.ShapeAttr("shape")),
        container_(node.Str("container").empty() ? "localhost" : node.Str("container")),
        name_(node.Str("shared_name")) {
    od::Require(IsContainerName(container_), "'", container_, "' is no valid container name");
    od::Require(!name_.starts_with('_'), "shared_name '", name_, "' must not start with '_'");
    if (name_.empty()) name_ = od::Text("_0_", node.name());
  }

  void operator()(od::Call& call) const {
    const od::Record accumulator = call.Open(kRecordType, container_, name_);
    call.Lock(accumulator, od::Access::kWrite);
    if (const auto* state = accumulator.FindState<State>()) {
      const std::optional<od::Dims> dims = DeclaredDims(accumulator);
      const bool same_shape =
          dims ? shape_.has_rank() && od::SameDims(*dims, shape_.dims()) : !shape_.has_rank();
      od::Require(state->dtype == dtype_ && state->averages == averages_ && same_shape,
                  "accumulator '", name_,
                  "' already exists with another dtype, shape or reduction_type");
    } else {
      Create(accumulator);
    }
    call.OutputHandle(0, accumulator);
  }

 private:
  void Create(od::Record accumulator) const {
    const od::Out<od::String> handle =
        accumulator.Allocate(kHandle, OD_STRING, std::array<int64_t, 1>{2});
    handle[0] = std::string_view(container_);
    handle[1] = std::string_view(name_);
    if (shape_.has_rank()) {
      const od::Out<int64_t> sizes =
          accumulator.Allocate(kShape, OD_INT64, std::array<int64_t, 1>{shape_.rank()});
      std::copy(shape_.dims().begin(), shape_.dims().end(), sizes.begin());
    }
    accumulator.WriteState<State>() = {.dtype = dtype_, .averages = averages_};
  }

  od_dtype dtype_;
  bool averages_;
  od::Shape shape_;
  std::string container_;
  std::string name_;
};

// The locked accumulator in input 0, and its state at that moment.
std::pair<od::Record, State> LockAccumulator(od::Call& call, od::Access access) {
  const od::Record accumulator = call.Handle(0, kRecordType);
  call.Lock(accumulator, access);
  const auto* state = accumulator.FindState<State>();
  if (state == nullptr)
    od::Fail(OD_FAILED_PRECONDITION, "accumulator '", accumulator.name(), "' is not set up");
  return {accumulator, *state};
}

void RequireDType(od::Record accumulator, const State& state, od_dtype dtype) {
  od::Require(state.dtype == dtype, "accumulator '", accumulator.name(), "' holds ",
              od::NameOf(state.dtype), ", not ", od::NameOf(dtype));
}

void ApplyGradient(od::Call& call, od::Tensor /*handle*/, od::In<int64_t> local_step,
                   od::Tensor gradient) {
  const auto [accumulator, state] = LockAccumulator(call, od::Access::kWrite);
  RequireDType(accumulator, state, gradient.dtype());
  if (local_step.Scalar("local_step") < state.step) return;
  const od_dtype wide = WideDType(state.dtype);
  if (state.count > 0) {
    RequireDims(gradient, accumulator.Read(kSum).dims(), "like those before it, the gradient");
    const std::byte* addend = Widen(call, gradient);
    const od::MutableTensor sum = accumulator.Write(kSum);
    MapDense(call, AddLoop(wide), sum.bytes(), addend, sum.mutable_bytes(), sum.size(),
             ElementSize(sum));
  } else {
    if (const std::optional<od::Dims> dims = DeclaredDims(accumulator)) {
      od::Require(Fits(gradient.dims(), *dims), "a gradient of shape ", gradient.dims(),
                  " does not fit the accumulator's shape ", *dims);
    }
    Convert(call, state.dtype, gradient.bytes(), wide,
            accumulator.Allocate(kSum, wide, gradient.dims()).mutable_bytes(), gradient.size());
  }
  ++accumulator.WriteState<State>().count;
}

void NumAccumulated(od::Call& call) {
  call.Output<int32_t>(0, {})[0] = LockAccumulator(call, od::Access::kRead).second.count;
}

void SetGlobalStep(od::Call& call, od::Tensor /*handle*/, od::In<int64_t> new_step) {
  const int64_t step = new_step.Scalar("new_global_step");
  LockAccumulator(call, od::Access::kWrite).first.WriteState<State>().step = step;
}

class TakeGradient {
 public:
  explicit TakeGradient(const od::Node& node) : dtype_(node.Type("dtype")) {}

  void operator()(od::Call& call, od::Tensor /*handle*/, od::In<int32_t> num_required) const {
    const int32_t required = num_required.Scalar("num_required");
    od::Require(required > 0, "num_required must be positive, but is ", required);
    const auto [accumulator, state] = LockAccumulator(call, od::Access::kWrite);
    RequireDType(accumulator, state, dtype_);
    if (state.count < required || call.WaitingAhead(accumulator) > 0) return call.Wait(accumulator);

    const od::Tensor sum = accumulator.Read(kSum);
    const WideResult result(call, call.Output(0, sum.dims()));
    const int32_t divisor = state.averages ? state.count : 1;
    Dispatch(sum.dtype(), kWideFloats, [&]<class T>() {
      const T* sums = Elements<T>(sum);
      T* results = result.data<T>();
      call.ParallelFor(sum.size(), kChunkCost, [&](int64_t begin, int64_t end) {
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) results[i] = sums[i] / static_cast<T>(divisor);
      });
    });
    result.Finish();
    accumulator.Clear(kSum);
    accumulator.WriteState<State>() = {state.dtype, state.averages, 0, state.step + 1};
  }

 private:
  od_dtype dtype_;
};

}  // namespace

void RegisterAccumulators(od::Plugin& plugin) {
  const od_constraint floats = od::Where("dtype", od::kFloats);
  for (const char* form : {"", "Resource"}) {
    plugin.Kernel<OpenAccumulator>(od::Text(form, "ConditionalAccumulator").c_str(), {floats});
    plugin.Kernel<ApplyGradient>(od::Text(form, "AccumulatorApplyGradient").c_str());
    plugin.Kernel<NumAccumulated>(od::Text(form, "AccumulatorNumAccumulated").c_str());
    plugin.Kernel<SetGlobalStep>(od::Text(form, "AccumulatorSetGlobalStep").c_str());
    plugin.Kernel<TakeGradient>(od::Text(form, "AccumulatorTakeGradient").c_str());
  }
}

}  // namespace portable
