// Finding and ranking elements, and telling distinct ones apart in the order in which they appear.
#include <cmath>

#include "common/approximate_top_k.h"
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

class Bucketize {
 public:
  explicit Bucketize(const od::Node& node)
      : boundaries_(node.Floats("boundaries").begin(), node.Floats("boundaries").end()) {
    od::Require(std::is_sorted(boundaries_.begin(), boundaries_.end()),
                "boundaries must be sorted");
  }

  void operator()(od::Call& call, od::Tensor input) const {
    const od::Out<int32_t> buckets = call.Output<int32_t>(0, input.dims());
    Dispatch(input.dtype(), od::Types<float, double, int32_t, int64_t>{}, [&]<class T>() {
      call.ParallelFor(input.size(), Grain(kFunctionCost), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          buckets[i] =
              std::upper_bound(boundaries_.begin(), boundaries_.end(), Elements<T>(input)[i]) -
              boundaries_.begin();
        }
      });
    });
  }

 private:
  std::vector<float> boundaries_;
};

constexpr auto kHashable = kReals + od::Types<bool, od::String>{};

// Equal values give equal results, whose high bits are well mixed.
template <class T>
uint64_t Hash(T value) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  if constexpr (std::is_same_v<T, od::String>) {
    return std::hash<std::string_view>()(value.view()) * kGoldenRatio;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value) * kGoldenRatio;
  } else {
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);  // -0 becomes 0
    return (bits ^ bits >> 32U) * kGoldenRatio;
  }
}

struct Classes {
  std::span<int64_t> of_item;
  std::span<int64_t> firsts;  // the first item of each class
};

// Numbers the classes of equal items in the order in which they appear, with a hash table that is
// at most half full and probed linearly. An item that does not equal itself, as NaN, is a class of
// its own.
template <class HashItem, class Equal>
Classes Classify(od::Call& call, int64_t items, const HashItem& hash, const Equal& equal) {
  const Classes classes{call.Scratch<int64_t>(items), call.Scratch<int64_t>(items)};
  const int bits = std::bit_width(static_cast<uint64_t>(items)) + 1;
  const std::span<int64_t> table = call.Scratch<int64_t>(size_t{1} << bits);
  std::fill(table.begin(), table.end(), -1);
  int64_t count = 0;
  for (int64_t i = 0; i < items; ++i) {
    int64_t unlisted = -1;  // NaNs stay out of the table, where they would pile up in one place
    int64_t* entry = &unlisted;
    if (equal(i, i)) {
      size_t slot = hash(i) >> (64 - bits);
      while (table[slot] >= 0 && !equal(classes.firsts[table[slot]], i))
        slot = (slot + 1) & (table.size() - 1);
      entry = &table[slot];
    }
    if (*entry < 0) {
      classes.firsts[count] = i;
      *entry = count++;
    }
    classes.of_item[i] = *entry;
  }
  return {classes.of_item, classes.firsts.first(count)};
}

Classes ClassifyElements(od::Call& call, od_dtype dtype, const void* elements, int64_t count) {
  Classes classes;
  Dispatch(dtype, kHashable, [&]<class T>() {
    const T* x = static_cast<const T*>(elements);
    classes = Classify(
        call, count, [x](int64_t i) { return Hash(x[i]); },
        [x](int64_t i, int64_t j) { return x[i] == x[j]; });
  });
  return classes;
}

// Slices are compared by the classes of their elements.
Classes ClassifySlices(od::Call& call, const int64_t* ids, const AroundAxis& shape) {
  const int64_t slabs = shape.inner == 0 ? 0 : shape.outer;
  const auto at = [&](int64_t slab, int64_t i) {
    return std::span(ids + (slab * shape.size + i) * shape.inner, shape.inner);
  };
  const auto hash = [&](int64_t i) {
    uint64_t sum = 0;
    for (int64_t slab = 0; slab < slabs; ++slab) {
      for (const int64_t id : at(slab, i)) sum = Hash((sum ^ sum >> 32U) + id);
    }
    return sum;
  };
  return Classify(call, shape.size, hash, [&](int64_t i, int64_t j) {
    for (int64_t slab = 0; slab < slabs; ++slab) {
      if (!std::ranges::equal(at(slab, i), at(slab, j))) return false;
    }
    return true;
  });
}

// The V2 ops have a second input, a vector of at most one axis. Some ops output counts too.
void Unique(od::Call& call, od::Tensor x) {
  const od::DimVector axes =
      call.input_count() > 1 ? IndexVector(call.input(1), "axis") : od::DimVector();
  od::Require(axes.size() <= 1, "axis must have at most one element, but is ", axes);
  if (axes.empty()) x.RequireRank(1, "x");
  const int axis = axes.empty() ? 0 : Axis(axes[0], x.rank());
  const AroundAxis shape(x.dims(), axis);
  Classes classes = ClassifyElements(call, x.dtype(), x.bytes(), x.size());
  if (x.rank() > 1) classes = ClassifySlices(call, classes.of_item.data(), shape);

  od::DimVector dims(x.dims());
  dims[axis] = std::ssize(classes.firsts);
  const od::MutableTensor y = call.Output(0, dims);
  const int64_t width = shape.inner * ElementSize(x);
  for (int64_t slab = 0; slab < shape.outer && y.size() > 0; ++slab) {
    PickRows(call, x.bytes() + slab * shape.size * width, classes.firsts, width,
             y.mutable_bytes() + slab * dims[axis] * width);
  }
  OutputIndices(call, 1, Sizes(shape.size), classes.of_item);
  if (call.output_count() < 3) return;
  const std::span<int64_t> counts = ZeroScratch<int64_t>(call, dims[axis]);
  for (const int64_t id : classes.of_item) ++counts[id];
  OutputIndices(call, 2, Sizes(dims[axis]), counts);
}

void ListDiff(od::Call& call, od::Tensor x, od::Tensor y) {
  x.RequireRank(1, "x");
  y.RequireRank(1, "y");
  std::byte* both = call.Scratch<std::byte>(y.byte_size() + x.byte_size()).data();
  std::copy_n(x.bytes(), x.byte_size(), std::copy_n(y.bytes(), y.byte_size(), both));
  const Classes classes = ClassifyElements(call, x.dtype(), both, y.size() + x.size());
  const std::span<int64_t> kept = call.Scratch<int64_t>(x.size());
  int64_t count = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (classes.firsts[classes.of_item[y.size() + i]] >= y.size()) kept[count++] = i;
  }
  OutputRows(call, 0, x, kept.first(count));
  OutputIndices(call, 1, Sizes(count), kept.first(count));
}

// The result is exact.
class ApproxTopK {
 public:
  explicit ApproxTopK(const od::Node& node)
      : count_(node),
        axis_(node.Int("reduction_dimension")),
        sign_(node.Bool("is_max_k") ? -1 : 1) {}

  void operator()(od::Call& call, od::Tensor input) const {
    const int axis = Axis(axis_, input.rank(), "reduction_dimension");
    const AroundAxis around(input.dims(), axis);
    od::Require(std::in_range<int32_t>(around.size), "the axis is too long for indices of int32");
    od::DimVector dims = input.dims();
    const int64_t k = dims[axis] = count_.Of(around.size, input.rank());
    const ResultAs<float> values(call, call.Output(0, dims));
    const od::Out<int32_t> indices = call.Output(1, dims);
    if (values.size() == 0) return;
    const float* x = ElementsAs<float>(call, input);
    using Ranked = std::pair<float, int32_t>;  // the best are the least
    const PerWorker<Ranked> heaps(call, k);
    call.ParallelFor(
        values.size() / k, Grain(around.size), [&](int64_t begin, int64_t end, int worker) {
          const std::span<Ranked> best(heaps.Of(worker), k);
          for (int64_t line = begin; line < end; ++line) {
            const int64_t outer = line / around.inner;
            const float* row = x + outer * around.size * around.inner + line % around.inner;
            const auto ranked = [&](int32_t i) {
              const float value = row[i * around.inner];
              return Ranked(sign_ * (std::isnan(value) ? INFINITY : value), i);
            };
            for (int32_t i = 0; i < k; ++i) best[i] = ranked(i);
            std::ranges::make_heap(best);
            for (auto i = static_cast<int32_t>(k); i < around.size; ++i) {
              if (sign_ * row[i * around.inner] >= best[0].first || ranked(i) > best[0]) continue;
              std::ranges::pop_heap(best);
              best.back() = ranked(i);
              std::ranges::push_heap(best);
            }
            std::ranges::sort_heap(best);
            for (int64_t i = 0; i < k; ++i) {
              const int64_t at = (outer * k + i) * around.inner + line % around.inner;
              indices[at] = best[i].second;
              values[at] = row[best[i].second * around.inner];
            }
          }
        });
    values.Finish();
  }

 private:
  common::ApproximateCount count_;
  int64_t axis_;
  float sign_;
};

// The nearest row that never rises, by pooling adjacent violators: each element starts a block, and
// a block joins the one before it for as long as its mean is above that one's.
void IsotonicRegression(od::Call& call, od::Tensor input) {
  struct Block {
    double sum;
    int64_t size;

    double mean() const { return sum / static_cast<double>(size); }
  };
  RequireMinRank(input, 1, "input");
  const ResultAs<double> fit(call, call.Output(0, input.dims()));
  const od::Out<int32_t> segments = call.Output(1, input.dims());
  if (input.size() == 0) return;
  const double* x = ElementsAs<double>(call, input);
  const int64_t width = input.dims().back();
  const PerWorker<Block> stacks(call, width);
  call.ParallelFor(input.size() / width, Grain(width * kFunctionCost),
                   [&](int64_t begin, int64_t end, int worker) {
                     Block* blocks = stacks.Of(worker);
                     for (int64_t at = begin * width; at < end * width;) {
                       int32_t count = 0;
                       for (const double value : std::span(x + at, width)) {
                         Block block{value, 1};
                         for (; count > 0 && block.mean() > blocks[count - 1].mean(); --count)
                           block = {block.sum + blocks[count - 1].sum,
                                    block.size + blocks[count - 1].size};
                         blocks[count++] = block;
                       }
                       for (int32_t i = 0; i < count; at += blocks[i++].size) {
                         std::fill_n(fit.data() + at, blocks[i].size, blocks[i].mean());
                         std::fill_n(segments.data() + at, blocks[i].size, i);
                       }
                     }
                   });
  fit.Finish();
}

}  // namespace

void RegisterSearch(od::Plugin& plugin) {
  const od_constraint reals = od::Where("T", kReals);
  plugin.Kernel<Where>("Where", {od::Where("T", kNumbers + kBool)});
  plugin.Kernel<TopK>("TopK");
  plugin.Kernel<TopK>("TopKV2");
  plugin.Kernel<InTopK>("InTopK");
  plugin.Kernel<InTopK>("InTopKV2");
  plugin.Kernel<NthElement>("NthElement");
  plugin.Kernel<Bound<false>>("LowerBound", {reals});
  plugin.Kernel<Bound<true>>("UpperBound", {reals});
  plugin.Kernel<Bucketize>("Bucketize");
  for (const char* op : {"Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"})
    plugin.Kernel<Unique>(op, {od::Where("T", kHashable)});
  plugin.Kernel<ListDiff>("ListDiff", {od::Where("T", kHashable)});
  plugin.Kernel<ApproxTopK>("ApproxTopK");
  plugin.Kernel<IsotonicRegression>("IsotonicRegression");
}

}  // namespace portable
