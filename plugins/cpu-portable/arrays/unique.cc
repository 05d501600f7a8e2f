// Telling distinct elements apart. They keep the order in which they first appear.
#include "arrays/families.h"
#include "drivers/rows.h"

namespace portable {
namespace {

constexpr auto kTypes = kReals + od::Types<bool, od::String>{};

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

// An item that does not equal itself, as NaN, is a class of its own.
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
  Dispatch(dtype, kTypes, [&]<class T>() {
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

}  // namespace

void RegisterUnique(od::Plugin& plugin) {
  for (const char* op : {"Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"})
    plugin.Kernel<Unique>(op, {od::Where("T", kTypes)});
  plugin.Kernel<ListDiff>("ListDiff", {od::Where("T", kTypes)});
}

}  // namespace portable
