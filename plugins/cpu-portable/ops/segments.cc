// Reductions of rows by segment. Each takes its rows in the order of the input.
#include <cmath>

#include "common/blocks.h"
#include "drivers/combine.h"
#include "drivers/sparse_tensor.h"
#include "drivers/wide.h"

namespace portable {
namespace {

constexpr auto kWideNumbers = kWideFloats + kIntegers + od::kComplex;

enum class Weight : uint8_t { kSum, kMean, kSqrtN };

// Row `sources[i]` of `data`, or row i if there are no sources, is added to row `targets[i]` of the
// output. A negative target drops it. Each row is divided by `divisors[i]`, if there are any.
struct Routes {
  std::span<const int64_t> sources;
  std::span<const int64_t> targets;
  std::span<const double> divisors;
};

template <class T>
void AddRows(const Routes& routes, const T* data, int64_t width, int64_t first_target,
             int64_t last_target, T* sums) {
  for (size_t i = 0; i < routes.targets.size(); ++i) {
    if (routes.targets[i] < first_target || routes.targets[i] >= last_target) continue;
    const T* row = data + (routes.sources.empty() ? i : routes.sources[i]) * width;
    T* sum = sums + routes.targets[i] * width;
    if (std::is_floating_point_v<T> && !routes.divisors.empty()) {
      const auto divisor = static_cast<T>(routes.divisors[i]);
#pragma omp simd
      for (int64_t k = 0; k < width; ++k) sum[k] += row[k] / divisor;
    } else {
#pragma omp simd
      for (int64_t k = 0; k < width; ++k) sum[k] += row[k];
    }
  }
}

// Outputs `count` sums of rows of shape `row`.
void SumRows(od::Call& call, od::Tensor data, od::Dims row, int64_t count, const Routes& routes) {
  const od::MutableTensor output = call.Output(0, JoinDims(Sizes(count), row));
  if (output.size() == 0) return;
  const WideResult sums(call, output);
  sums.Zero();
  const std::byte* rows = Widen(call, data);
  const int64_t width = od::Product(row);
  // Every task looks through all routes for those into its own rows, so tasks must be few.
  const int64_t most = std::min<int64_t>(call.threads(), CeilDiv(width, 4));
  const int64_t tasks =
      std::clamp<int64_t>(std::ssize(routes.targets) * width / kChunkCost, 1, most);
  call.ParallelFor(count, CeilDiv(count, tasks), [&](int64_t begin, int64_t end) {
    Dispatch(WideDType(data.dtype()), kWideNumbers, [&]<class T>() {
      AddRows(routes, reinterpret_cast<const T*>(rows), width, begin, end, sums.data<T>());
    });
  });
  sums.Finish();
}

// Input `given`, if the op has it, or else one more than the last id.
int64_t SegmentCount(od::Call& call, std::span<const int64_t> ids, bool is_sorted, int given) {
  od::Require(!is_sorted || (std::ranges::is_sorted(ids) && (ids.empty() || ids[0] >= 0)),
              "segment_ids must be sorted, and not negative");
  if (given >= call.input_count()) return ids.empty() ? 0 : CheckedAdd(ids.back(), 1);
  call.input(given).RequireRank(0, "num_segments");
  const int64_t count = CountArgument(call.input(given), "num_segments");
  for (size_t i = 0; i < ids.size(); ++i) {
    od::Require(ids[i] < count, "segment_ids[", i, "] = ", ids[i],
                " is not below num_segments = ", count);
  }
  return count;
}

void FillWithIdentity(od::Call& call, Combiner combiner, od::MutableTensor output) {
  Dispatch(output.dtype(), kNumbers, [&]<class T>() {
    T identity = static_cast<T>(1);
    if constexpr (std::is_arithmetic_v<T>) {
      if (combiner == Combiner::kMax) identity = std::numeric_limits<T>::lowest();
      if (combiner == Combiner::kMin) identity = std::numeric_limits<T>::max();
    } else if constexpr (!kIsComplex<T>) {
      const float most = std::is_same_v<T, od::Half> ? 0x1.ffcp15F : 0x1.fep127F;
      if (combiner != Combiner::kMultiply) identity = T(combiner == Combiner::kMax ? -most : most);
    }
    FillWith(call, reinterpret_cast<const std::byte*>(&identity), output);
  });
}

// The first two inputs are the data and its ids. A third, if any, is the number of segments.
struct Segments {
  Segments(od::Call& call, bool is_sorted) : ids(AllIndices(call, call.input(1))) {
    row = common::SegmentRowDims(call.input(0), call.input(1));
    if (is_sorted) call.input(1).RequireRank(1, "segment_ids");
    count = SegmentCount(call, ids, is_sorted, 2);
  }

  std::span<const int64_t> ids;
  od::Dims row;
  int64_t count;
};

template <bool kSorted>
void SegmentSum(od::Call& call, od::Tensor data) {
  const Segments segments(call, kSorted);
  SumRows(call, data, segments.row, segments.count, {.targets = segments.ids});
}

// An empty segment gives the combiner's identity, but 0 in the first versions of Max and Min.
template <Combiner kCombiner, bool kSorted>
void SegmentFold(od::Call& call, od::Tensor data) {
  const Segments segments(call, kSorted);
  const od::MutableTensor output =
      ZeroOutput(call, 0, JoinDims(Sizes(segments.count), segments.row));
  if (kCombiner == Combiner::kMultiply || call.input_count() > 2)
    FillWithIdentity(call, kCombiner, output);
  const RowCombiner combine(kCombiner, data.dtype(), od::Product(segments.row));
  const int64_t width = RowBytes(output);
  for (size_t i = 0; i < segments.ids.size(); ++i) {
    if (segments.ids[i] < 0) continue;
    std::byte* target = output.mutable_bytes() + segments.ids[i] * width;
    if (kSorted && (i == 0 || segments.ids[i] != segments.ids[i - 1])) {
      std::copy_n(data.bytes() + i * width, width, target);
    } else {
      combine(target, data.bytes() + i * width);
    }
  }
}

void SegmentMean(od::Call& call, od::Tensor data) {
  const Segments segments(call, true);
  const od::MutableTensor output = call.Output(0, JoinDims(Sizes(segments.count), segments.row));
  const int64_t width = od::Product(segments.row);
  const std::span<double> sizes = ZeroScratch<double>(call, segments.count);
  for (const int64_t id : segments.ids) ++sizes[id];
  const od_dtype wide = IsAmong(data.dtype(), od::kComplex) ? OD_COMPLEX128 : OD_FLOAT64;
  Dispatch(wide, od::Types<double, std::complex<double>>{}, [&]<class T>() {
    const ResultAs<T> means(call, output);
    means.Zero();
    AddRows({.targets = segments.ids}, ElementsAs<T>(call, data), width, 0, segments.count,
            means.data());
    for (int64_t i = 0; i < means.size(); ++i) means[i] /= std::max(sizes[i / width], 1.0);
    means.Finish();
  });
}

// For each entry, what its segment's sum is divided by.
std::span<const double> Divisors(od::Call& call, Weight weight, std::span<const int64_t> ids,
                                 int64_t segments) {
  if (weight == Weight::kSum) return {};
  const std::span<double> sizes = ZeroScratch<double>(call, segments);
  for (const int64_t id : ids) ++sizes[id];
  const std::span<double> divisors = call.Scratch<double>(ids.size());
  std::transform(ids.begin(), ids.end(), divisors.begin(), [&](int64_t id) {
    return weight == Weight::kMean ? sizes[id] : std::sqrt(sizes[id]);
  });
  return divisors;
}

void RequireSparseShapes(od::Tensor data, od::Tensor indices, od::Tensor segment_ids) {
  RequireMinRank(data, 1, "the first input");
  indices.RequireRank(1, "indices");
  RequireDims(segment_ids, indices.dims(), "segment_ids");
}

template <Weight kWeight>
void SparseSegment(od::Call& call, od::Tensor data, od::Tensor indices, od::Tensor segment_ids) {
  RequireSparseShapes(data, indices, segment_ids);
  const std::span<const int64_t> ids = AllIndices(call, segment_ids);
  const int64_t count = SegmentCount(call, ids, true, 3);
  SumRows(call, data, data.dims().subspan(1), count,
          {IndicesBelow(call, indices, data.dim(0), "indices"), ids,
           Divisors(call, kWeight, ids, count)});
}

template <Weight kWeight>
void SparseSegmentGrad(od::Call& call, od::Tensor gradient, od::Tensor indices,
                       od::Tensor segment_ids, od::Tensor output_dim0) {
  RequireSparseShapes(gradient, indices, segment_ids);
  int64_t count = CountArgument(output_dim0, "output_dim0");
  const std::span<const int64_t> ids =
      IndicesBelow(call, segment_ids, gradient.dim(0), "segment_ids");
  std::span<const int64_t> targets = IndicesBelow(call, indices, count, "indices");
  // V2 gives only the rows that are picked, and their indices.
  if (call.output_count() > 1) {
    const std::span<int64_t> rows = call.Scratch<int64_t>(targets.size());
    const std::span<int64_t> picked = call.Scratch<int64_t>(targets.size());
    count = 0;
    for (const int64_t i : RowMajorOrder(call, targets.data(), indices.size(), 1)) {
      if (count == 0 || picked[count - 1] != targets[i]) picked[count++] = targets[i];
      rows[i] = count - 1;
    }
    OutputVector(call, 1, picked.first(count));
    targets = rows;
  }
  SumRows(call, gradient, gradient.dims().subspan(1), count,
          {ids, targets, Divisors(call, kWeight, ids, gradient.dim(0))});
}

}  // namespace

void RegisterSegments(od::Plugin& plugin) {
  const od_constraint floats = od::Where("T", od::kFloats);
  const od_constraint numbers = od::Where("T", kNumbers);
  plugin.Kernel<SegmentSum<false>>("UnsortedSegmentSum", {numbers});
  plugin.Kernel<SegmentFold<Combiner::kMultiply, false>>("UnsortedSegmentProd", {numbers});
  plugin.Kernel<SegmentFold<Combiner::kMax, false>>("UnsortedSegmentMax");
  plugin.Kernel<SegmentFold<Combiner::kMin, false>>("UnsortedSegmentMin");
  plugin.Kernel<SegmentMean>("SegmentMean", {numbers});
  for (const char* version : {"", "V2"}) {
    const auto name = [&](const char* kind) { return od::Text("Segment", kind, version); };
    plugin.Kernel<SegmentSum<true>>(name("Sum").c_str(), {numbers});
    plugin.Kernel<SegmentFold<Combiner::kMultiply, true>>(name("Prod").c_str(), {numbers});
    plugin.Kernel<SegmentFold<Combiner::kMax, true>>(name("Max").c_str());
    plugin.Kernel<SegmentFold<Combiner::kMin, true>>(name("Min").c_str());
  }
  for (const char* version : {"", "WithNumSegments"}) {
    const auto name = [&](const char* kind) { return od::Text("SparseSegment", kind, version); };
    plugin.Kernel<SparseSegment<Weight::kSum>>(name("Sum").c_str(), {od::Where("T", kReals)});
    plugin.Kernel<SparseSegment<Weight::kMean>>(name("Mean").c_str(), {floats});
    plugin.Kernel<SparseSegment<Weight::kSqrtN>>(name("SqrtN").c_str(), {floats});
  }
  for (const char* version : {"Grad", "GradV2"}) {
    const auto name = [&](const char* kind) { return od::Text("SparseSegment", kind, version); };
    plugin.Kernel<SparseSegmentGrad<Weight::kSum>>(name("Sum").c_str(), {floats});
    plugin.Kernel<SparseSegmentGrad<Weight::kMean>>(name("Mean").c_str(), {floats});
    plugin.Kernel<SparseSegmentGrad<Weight::kSqrtN>>(name("SqrtN").c_str(), {floats});
  }
}

}  // namespace portable
