// Finding and ranking elements.
#include <cmath>
#include <numeric>

#include "arrays/families.h"
#include "drivers/rows.h"

namespace portable {
namespace {

// Calls `body(elements)` with the tensor as one of a few types that keep all others' order.
template <class Body>
void WithOrdered(od::Call& call, od::Tensor tensor, const Body& body) {
  switch (tensor.dtype()) {
    case OD_FLOAT16:
    case OD_BFLOAT16:
    case OD_FLOAT32: return body(ElementsAs<float>(call, tensor));
    case OD_FLOAT64: return body(Elements<double>(tensor));
    case OD_UINT64: {
      const std::span<int64_t> shifted = call.Scratch<int64_t>(tensor.size());
      for (int64_t i = 0; i < tensor.size(); ++i)
        shifted[i] = Elements<int64_t>(tensor)[i] ^ std::numeric_limits<int64_t>::min();
      return body(static_cast<const int64_t*>(shifted.data()));
    }
    default: return body(ElementsAs<int64_t>(call, tensor));
  }
}

void Where(od::Call& call, od::Tensor input) {
  const std::span flags(ElementsAs<bool>(call, input), input.size());
  const int64_t rank = input.rank();
  int64_t* next = call.Output<int64_t>(0, Sizes(std::ranges::count(flags, true), rank)).data();
  if (rank == 0 || input.size() == 0) return;
  const int64_t width = input.dims().back();
  od::DimVector at(rank, 0);
  for (const bool* row = flags.data(); row != flags.data() + flags.size(); row += width) {
    for (int64_t i = 0; i < width; ++i) {
      if (!row[i]) continue;
      for (int64_t axis = 0; axis + 1 < rank; ++axis) *next++ = at[axis];
      *next++ = i;
    }
    for (int64_t axis = rank - 2; axis >= 0 && ++at[axis] == input.dim(axis); --axis) at[axis] = 0;
  }
}

// For each row, the places of its `k` largest elements, from the largest down. NaN counts as the
// largest, and of equal elements the first comes first.
std::span<int64_t> Largest(od::Call& call, od::Tensor input, int64_t k) {
  const int64_t width = input.dims().back();
  const int64_t rows = k == 0 ? 0 : input.size() / width;
  const std::span<int64_t> places = call.Scratch<int64_t>(rows * k);
  WithOrdered(call, input, [&]<class T>(const T* elements) {
    struct Entry {
      T value;
      int64_t place;
    };
    const auto before = [](const Entry& a, const Entry& b) {
      if (a.value > b.value || a.value < b.value) return a.value > b.value;
      return std::isnan(a.value) != std::isnan(b.value) ? std::isnan(a.value) : a.place < b.place;
    };
    const PerWorker<Entry> heaps(call, rows == 0 ? 0 : k);
    call.ParallelFor(rows, Grain(width + 32 * k), [&](int64_t begin, int64_t end, int worker) {
      Entry* heap = heaps.Of(worker);  // its front is the weakest
      for (int64_t row = begin; row < end; ++row) {
        const T* x = elements + row * width;
        for (int64_t i = 0; i < k; ++i) heap[i] = {x[i], i};
        if (k < width) std::make_heap(heap, heap + k, before);
        for (int64_t i = k; i < width; ++i) {
          if (x[i] <= heap[0].value || !before({x[i], i}, heap[0])) continue;
          std::pop_heap(heap, heap + k, before);
          heap[k - 1] = {x[i], i};
          std::push_heap(heap, heap + k, before);
        }
        std::sort(heap, heap + k, before);
        for (int64_t i = 0; i < k; ++i) places[row * k + i] = heap[i].place;
      }
    });
  });
  return places;
}

// `k` is an attribute in an op's first version, and its last input after that.
class WithK {
 public:
  explicit WithK(const od::Node& node)
      : k_(node.Has("k") ? std::optional(node.Int("k")) : std::nullopt) {}
  int64_t K(od::Call& call) const {
    return k_ ? *k_ : OneIndex(call.input(call.input_count() - 1), "k");
  }

 private:
  std::optional<int64_t> k_;
};

struct TopK : WithK {
  using WithK::WithK;
  void operator()(od::Call& call, od::Tensor input) const {
    RequireMinRank(input, 1, "input");
    const int64_t k = K(call);
    const int64_t width = input.dims().back();
    od::Require(k >= 0 && k <= width, "k is ", k, ", but the input has shape ", input.dims());
    od::DimVector dims(input.dims());
    dims.back() = k;
    const std::span<int64_t> places = Largest(call, input, k);
    OutputIndices(call, 1, dims, places);
    for (int64_t i = 0; i < std::ssize(places); ++i) places[i] += i / k * width;
    PickRows(call, input.bytes(), places, ElementSize(input), call.Output(0, dims).mutable_bytes());
  }
};

struct InTopK : WithK {
  using WithK::WithK;
  void operator()(od::Call& call, od::In<float> predictions, od::Tensor targets) const {
    predictions.RequireRank(2, "predictions");
    RequireDims(targets, predictions.dims().first(1), "targets");
    const int64_t k = K(call);
    const int64_t width = predictions.dim(1);
    const od::Out<bool> found = call.Output<bool>(0, targets.dims());
    for (int64_t i = 0; i < found.size(); ++i) {
      const std::span row(predictions.data() + i * width, width);
      const int64_t target = targets.Index(i);
      found[i] = target >= 0 && target < width &&
                 std::ranges::all_of(
                     row, [](float x) { return std::isfinite(x); }) &&
                 std::ranges::count_if(row, [&](float x) { return x > row[target]; }) < k;
    }
  }
};

class NthElement {
 public:
  explicit NthElement(const od::Node& node) : from_largest_(node.Bool("reverse")) {}

  void operator()(od::Call& call, od::Tensor input, od::Tensor n) const {
    RequireMinRank(input, 1, "input");
    const int64_t width = input.dims().back();
    const int64_t rank = CountArgument(n, "n");
    od::Require(rank < width, "n is ", rank, ", but the input has shape ", input.dims());
    const int64_t k = from_largest_ ? rank + 1 : width - rank;
    const std::span<int64_t> places = Largest(call, input, k);
    const od::MutableTensor output = call.Output(0, input.dims().first(input.rank() - 1));
    for (int64_t i = 0; i < output.size(); ++i) places[i] = i * width + places[i * k + k - 1];
    PickRows(call, input.bytes(), places.first(output.size()), ElementSize(input),
             output.mutable_bytes());
  }

 private:
  bool from_largest_;
};

template <bool kUpper>
void Bound(od::Call& call, od::Tensor sorted, od::Tensor values) {
  sorted.RequireRank(2, "sorted_inputs");
  values.RequireRank(2, "values");
  od::Require(sorted.dim(0) == values.dim(0), "sorted_inputs has ", sorted.dim(0),
              " rows, but values has ", values.dim(0));
  const std::span<int64_t> places = call.Scratch<int64_t>(values.size());
  const void* wanted = nullptr;
  WithOrdered(call, values, [&](const void* elements) { wanted = elements; });
  WithOrdered(call, sorted, [&]<class T>(const T* elements) {
    for (int64_t i = 0; i < values.size(); ++i) {
      const T* row = elements + i / values.dim(1) * sorted.dim(1);
      const T* end = row + sorted.dim(1);
      const T value = static_cast<const T*>(wanted)[i];
      places[i] =
          (kUpper ? std::upper_bound(row, end, value) : std::lower_bound(row, end, value)) - row;
    }
  });
  OutputIndices(call, 0, values.dims(), places);
}

void DynamicPartition(od::Call& call, od::Tensor data, od::Tensor partitions) {
  RequireMinRank(data, partitions.rank(), "data");
  RequireDims(partitions, data.dims().first(partitions.rank()), "partitions");
  const std::span<const int64_t> parts =
      IndicesBelow(call, partitions, call.output_count(), "partitions");
  const std::span<int64_t> ends = ZeroScratch<int64_t>(call, call.output_count() + 1);
  for (const int64_t part : parts) ++ends[part + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const std::span<int64_t> rows = call.Scratch<int64_t>(parts.size());
  for (int64_t i = 0; i < std::ssize(parts); ++i) rows[ends[parts[i]]++] = i;
  for (int part = 0; part < call.output_count(); ++part) {
    const int64_t begin = part == 0 ? 0 : ends[part - 1];
    const od::MutableTensor output = call.Output(
        part, JoinDims(Sizes(ends[part] - begin), data.dims().subspan(partitions.rank())));
    PickRows(call, data.bytes(), rows.subspan(begin, ends[part] - begin), RowBytes(output),
             output.mutable_bytes());
  }
}

void UnravelIndex(od::Call& call, od::Tensor indices, od::Tensor shape) {
  od::Require(indices.rank() <= 1, "indices must be a scalar or a vector");
  shape.RequireRank(1, "dims");
  const od::DimVector dims = ShapeArgument(shape, "dims");
  const std::span<const int64_t> flat = IndicesBelow(call, indices, od::Product(dims), "indices");
  const std::span<int64_t> coordinates = call.Scratch<int64_t>(dims.size() * flat.size());
  for (size_t i = 0; i < flat.size(); ++i) {
    int64_t rest = flat[i];
    for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis])
      coordinates[axis * flat.size() + i] = rest % dims[axis];
  }
  OutputIndices(call, 0, JoinDims(shape.dims(), indices.dims()), coordinates);
}

}  // namespace

void RegisterSearches(od::Plugin& plugin) {
  const od_constraint reals = od::Where("T", kReals);
  plugin.Kernel<Where>("Where", {od::Where("T", kNumbers + kBool)});
  plugin.Kernel<TopK>("TopK");
  plugin.Kernel<TopK>("TopKV2");
  plugin.Kernel<InTopK>("InTopK");
  plugin.Kernel<InTopK>("InTopKV2");
  plugin.Kernel<NthElement>("NthElement");
  plugin.Kernel<Bound<false>>("LowerBound", {reals});
  plugin.Kernel<Bound<true>>("UpperBound", {reals});
  plugin.Kernel<DynamicPartition>("DynamicPartition");
  plugin.Kernel<UnravelIndex>("UnravelIndex");
}

}  // namespace portable
