// Conditional accumulators, which gather gradients from many runs until one run takes their sum.
#include "drivers/combine.h"
#include "drivers/rows.h"
#include "drivers/wide.h"

namespace portable {
namespace {

constexpr const char* kRecordType = "accumulator";

// The places of an accumulator's record.
constexpr int64_t kHandle = 0;  // the strings {container, name}, which a fetch of the ref reads
constexpr int64_t kShape = 1;   // the declared sizes; empty if the rank is unknown
constexpr int64_t kSum = 2;     // in the wide dtype; empty while the count is 0
// Only a sparse accumulator has this: for each row of the sum, its index and its number of addends.
constexpr int64_t kRows = 3;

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

void RequireKind(od::Record accumulator, bool is_sparse) {
  od::Require(accumulator.Find(kRows).has_value() == is_sparse, "accumulator '", accumulator.name(),
              "' is for ", is_sparse ? "dense" : "sparse", " gradients");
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
        is_sparse_(node.op().starts_with("Sparse")),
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
      RequireKind(accumulator, is_sparse_);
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
    if (is_sparse_) accumulator.Allocate(kRows, OD_INT64, Sizes(0, 2));
    accumulator.WriteState<State>() = {.dtype = dtype_, .averages = averages_};
  }

  od_dtype dtype_;
  bool averages_;
  bool is_sparse_;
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
  RequireKind(accumulator, false);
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

class ApplySparseGradient {
 public:
  explicit ApplySparseGradient(const od::Node& node) : has_shape_(node.Bool("has_known_shape")) {}

  void operator()(od::Call& call, od::Tensor /*handle*/, od::In<int64_t> local_step,
                  od::In<int64_t> indices, od::Tensor values, od::Tensor shape) const {
    const auto [accumulator, state] = LockAccumulator(call, od::Access::kWrite);
    RequireDType(accumulator, state, values.dtype());
    RequireKind(accumulator, true);
    if (local_step.Scalar("local_step") < state.step) return;
    indices.RequireRank(1, "gradient_indices");
    RequireMinRank(values, 1, "gradient_values");
    const od::Dims row = (state.count > 0 ? accumulator.Read(kSum) : values).dims().subspan(1);
    RequireDims(values, JoinDims(indices.dims(), row), "gradient_values");
    if (const std::optional<od::Dims> dims = DeclaredDims(accumulator); dims && !dims->empty()) {
      const auto starts_as_declared = [&](od::Dims sizes) {
        return sizes.size() >= dims->size() && Fits(sizes.first(dims->size()), *dims);
      };
      od::Require(starts_as_declared(JoinDims(dims->first(1), row)) &&
                      (!has_shape_ || starts_as_declared(shape.Indices())),
                  "the gradient does not fit the accumulator's shape ", *dims);
      if (dims->front() != od::kUnknown)
        IndicesBelow(call, indices, dims->front(), "gradient_indices");
    }
    Merge(call, accumulator, indices, values);
    ++accumulator.WriteState<State>().count;
  }

 private:
  // Both the sum's indices and the gradient's are taken to rise.
  static void Merge(od::Call& call, od::Record accumulator, od::In<int64_t> indices,
                    od::Tensor values) {
    const od::In<int64_t> old_rows = accumulator.Read(kRows);
    const std::span<int64_t> old_places = call.Scratch<int64_t>(old_rows.dim(0));
    const std::span<int64_t> new_places = call.Scratch<int64_t>(indices.size());
    int64_t count = 0;
    for (int64_t i = 0, j = 0; i < old_rows.dim(0) || j < indices.size(); ++count) {
      const bool has_both = i < old_rows.dim(0) && j < indices.size();
      const bool takes_old = has_both ? old_rows[2 * i] <= indices[j] : i < old_rows.dim(0);
      const bool takes_new = has_both ? indices[j] <= old_rows[2 * i] : !takes_old;
      if (takes_old) old_places[i++] = count;
      if (takes_new) new_places[j++] = count;
    }
    const od_dtype wide = WideDType(values.dtype());
    const od::Dims row = values.dims().subspan(1);
    const od::MutableTensor rows = call.Temporary(OD_INT64, Sizes(count, 2));
    const od::MutableTensor sum = call.Temporary(wide, JoinDims(Sizes(count), row));
    for (const od::MutableTensor fresh : {rows, sum})
      ZeroBytes(call, fresh.mutable_bytes(), fresh.size() * ElementSize(fresh));
    if (!old_places.empty()) {
      PlaceRows(old_rows.bytes(), old_places, RowBytes(rows), rows.mutable_bytes());
      PlaceRows(accumulator.Read(kSum).bytes(), old_places, RowBytes(sum), sum.mutable_bytes());
    }
    RowCombiner(Combiner::kAdd, wide, od::Product(row))
        .Scatter(Widen(call, values), new_places, sum.mutable_bytes());
    for (int64_t j = 0; j < indices.size(); ++j) {
      int64_t* index_and_count = MutableElements<int64_t>(rows) + 2 * new_places[j];
      index_and_count[0] = indices[j];
      ++index_and_count[1];
    }
    accumulator.Store(kSum, sum);
    accumulator.Store(kRows, rows);
  }

  bool has_shape_;
};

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
    const bool is_sparse = call.output_count() > 1;
    RequireKind(accumulator, is_sparse);
    if (state.count < required || call.WaitingAhead(accumulator) > 0) return call.Wait(accumulator);

    if (is_sparse) {
      OutputSparse(call, accumulator, state);
      accumulator.Allocate(kRows, OD_INT64, Sizes(0, 2));
    } else {
      OutputDense(call, accumulator, state);
    }
    accumulator.Clear(kSum);
    accumulator.WriteState<State>() = {state.dtype, state.averages, 0, state.step + 1};
  }

 private:
  static void OutputDense(od::Call& call, od::Record accumulator, const State& state) {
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
  }

  // A row's mean is over the gradients that had it.
  static void OutputSparse(od::Call& call, od::Record accumulator, const State& state) {
    const od::In<int64_t> rows = accumulator.Read(kRows);
    const od::Tensor sum = accumulator.Read(kSum);
    const od::Out<int64_t> indices = call.Output(0, Sizes(sum.dim(0)));
    const WideResult result(call, call.Output(1, sum.dims()));
    const int64_t width = od::Product(sum.dims().subspan(1));
    Dispatch(sum.dtype(), kWideFloats, [&]<class T>() {
      for (int64_t row = 0; row < indices.size(); ++row) {
        indices[row] = rows[2 * row];
        const auto divisor = static_cast<T>(state.averages ? rows[2 * row + 1] : 1);
#pragma omp simd
        for (int64_t i = row * width; i < (row + 1) * width; ++i)
          result.data<T>()[i] = Elements<T>(sum)[i] / divisor;
      }
    });
    result.Finish();
    od::DimVector shape = sum.dims();
    const od::Dims declared = DeclaredDims(accumulator).value_or(od::Dims());
    shape[0] = declared.empty() ? od::kUnknown : declared[0];
    OutputVector(call, 2, shape);
  }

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
  plugin.Kernel<OpenAccumulator>("SparseConditionalAccumulator", {floats});
  plugin.Kernel<ApplySparseGradient>("SparseAccumulatorApplyGradient");
  plugin.Kernel<TakeGradient>("SparseAccumulatorTakeGradient");
}

}  // namespace portable
