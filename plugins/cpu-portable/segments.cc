// Sums of rows by segment. Each sum adds its rows in the order of the input.
#include <cmath>

#include "drivers/wide.h"
#include "families.h"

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
  od::DimVector dims{count};
  dims.append(row);
  const od::MutableTensor output = call.Output(0, dims);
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

void UnsortedSegmentSum(od::Call& call, od::Tensor data, od::Tensor segment_ids,
                        od::Tensor num_segments) {
  const int64_t count = OneIndex(num_segments, "num_segments");
  od::Require(count >= 0, "num_segments ", count, " is negative");
  od::Require(data.rank() >= segment_ids.rank() &&
                  od::SameDims(data.dims().first(segment_ids.rank()), segment_ids.dims()),
              "the shape of data, ", data.dims(), ", must start with that of segment_ids, ",
              segment_ids.dims());
  const std::span<const int64_t> ids = AllIndices(call, segment_ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    od::Require(ids[i] < count, "segment_ids[", i, "] = ", ids[i],
                " is not below num_segments = ", count);
  }
  SumRows(call, data, data.dims().subspan(segment_ids.rank()), count, {.targets = ids});
}

// For each entry, what its segment's sum is divided by.
std::span<const double> Divisors(od::Call& call, Weight weight, std::span<const int64_t> ids,
                                 int64_t segments) {
  if (weight == Weight::kSum) return {};
  const std::span<double> sizes = call.Scratch<double>(segments);
  std::fill(sizes.begin(), sizes.end(), 0);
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
  od::Require(std::is_sorted(ids.begin(), ids.end()) && (ids.empty() || ids[0] >= 0),
              "segment_ids must be sorted, and not negative");
  const int64_t count = ids.empty() ? 0 : CheckedAdd(ids.back(), 1);
  SumRows(call, data, data.dims().subspan(1), count,
          {IndicesBelow(call, indices, data.dim(0), "indices"), ids,
           Divisors(call, kWeight, ids, count)});
}

template <Weight kWeight>
void SparseSegmentGrad(od::Call& call, od::Tensor gradient, od::Tensor indices,
                       od::Tensor segment_ids, od::Tensor output_dim0) {
  RequireSparseShapes(gradient, indices, segment_ids);
  const int64_t count = OneIndex(output_dim0, "output_dim0");
  od::Require(count >= 0, "output_dim0 ", count, " is negative");
  const std::span<const int64_t> ids =
      IndicesBelow(call, segment_ids, gradient.dim(0), "segment_ids");
  SumRows(call, gradient, gradient.dims().subspan(1), count,
          {ids, IndicesBelow(call, indices, count, "indices"),
           Divisors(call, kWeight, ids, gradient.dim(0))});
}

}  // namespace

void RegisterSegments(od::Plugin& plugin) {
  const od_constraint floats = od::Where("T", od::kFloats);
  plugin.Kernel<UnsortedSegmentSum>("UnsortedSegmentSum", {od::Where("T", kNumbers)});
  plugin.Kernel<SparseSegment<Weight::kSum>>("SparseSegmentSum", {od::Where("T", kReals)});
  plugin.Kernel<SparseSegment<Weight::kMean>>("SparseSegmentMean", {floats});
  plugin.Kernel<SparseSegment<Weight::kSqrtN>>("SparseSegmentSqrtN", {floats});
  plugin.Kernel<SparseSegmentGrad<Weight::kSum>>("SparseSegmentSumGrad", {floats});
  plugin.Kernel<SparseSegmentGrad<Weight::kMean>>("SparseSegmentMeanGrad", {floats});
  plugin.Kernel<SparseSegmentGrad<Weight::kSqrtN>>("SparseSegmentSqrtNGrad", {floats});
}

}  // namespace portable
