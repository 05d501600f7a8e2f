// How often each value occurs in each row, as a sparse tensor.
#include <bit>

#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

// Numbers the different values of one row at a time, by open addressing.
class Bins {
 public:
  struct Bin {
    int64_t value;
    int64_t number;
  };

  // There are at most `most` different values in a row.
  Bins(od::Call& call, int64_t most)
      : slots_(call.Scratch<Bin>(std::bit_ceil<size_t>(2 * most + 2))),
        shift_(std::countl_zero(slots_.size() - 1)) {
    std::ranges::fill(slots_, Bin{0, -1});
  }

  // The slot of `value`. Those with a number below `first` are left from earlier rows, and free.
  Bin& Find(int64_t value, int64_t first) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    size_t slot = value * kGoldenRatio >> shift_;
    while (slots_[slot].number >= first && slots_[slot].value != value)
      slot = (slot + 1) & (slots_.size() - 1);
    return slots_[slot];
  }

 private:
  std::span<Bin> slots_;
  unsigned shift_;
};

// The values of the three ops, and the row of each.
struct Rows {
  od::Tensor values;
  std::span<const int64_t> ids;
  std::optional<int64_t> count;  // nothing for a vector
};

Rows DenseRows(od::Call& call) {
  const od::Tensor values = call.input(0);
  od::Require(values.rank() == 1 || (values.rank() == 2 && values.dim(0) > 0),
              "values must be a vector, or a matrix with rows, but has shape ", values.dims());
  const std::span<int64_t> ids = call.Scratch<int64_t>(values.size());
  const int64_t width = values.dims().back();
  for (int64_t row = 0; row * width < values.size(); ++row)
    std::fill_n(ids.begin() + row * width, width, row);
  return {values, ids, values.rank() == 1 ? std::nullopt : std::optional(values.dim(0))};
}

Rows SparseRows(od::Call& call) {
  const SparseIndices entries(call, call.input(0), call.input(1), call.input(2));
  if (entries.rank() == 1) return {call.input(1), entries.Rows(call, 0), std::nullopt};
  od::Require(entries.rank() > 1 && entries.dims()[0] > 0, "dense_shape ", entries.dims(),
              " has no rows");
  return {call.input(1), entries.Rows(call, 1), entries.dims()[0]};
}

Rows RaggedRows(od::Call& call) {
  const std::span<const int64_t> splits = RowSplits(call, call.input(0), call.input(1).size());
  od::Require(splits.size() > 1, "splits must have at least 2 elements");
  return {call.input(1), RowIds(call, splits), std::ssize(splits) - 1};
}

class Count {
 public:
  using Reader = Rows (*)(od::Call&);

  Count(const od::Node& node, const Reader& read)
      : read_(read),
        dtype_(node.Type("output_type")),
        least_(node.Int("minlength")),
        limit_(node.Int("maxlength")),
        is_binary_(node.Bool("binary_output")) {}

  void operator()(od::Call& call) const {
    const Rows rows = read_(call);
    const od::Tensor weights = call.input(call.input_count() - 1);
    if (weights.size() > 0) RequireDims(weights, rows.values.dims(), "weights");
    const od_dtype sum_dtype = IsAmong(dtype_, kIntegers) ? OD_INT64 : OD_FLOAT64;
    Dispatch(sum_dtype, od::Types<int64_t, double>{}, [&]<class T>() {
      const T* addends = weights.size() > 0 ? ElementsAs<T>(call, weights) : nullptr;
      Output<T>(call, rows, Tally(call, rows, addends));
    });
  }

 private:
  template <class T>
  struct Total {
    int64_t row;
    int64_t value;
    T sum;
  };

  // In the order of rows, and then of values.
  template <class T>
  std::span<Total<T>> Tally(od::Call& call, const Rows& rows, const T* weights) const {
    const std::span<const int64_t> values = AllIndices(call, rows.values);
    const std::span<int64_t> order = RowMajorOrder(call, rows.ids.data(), rows.values.size(), 1);
    int64_t longest = 0;
    int64_t largest = 0;
    for (int64_t i = 0, start = 0; i < std::ssize(order); ++i) {
      od::Require(values[i] >= 0, "values must not be negative, but one is ", values[i]);
      if (rows.ids[order[i]] != rows.ids[order[start]]) start = i;
      longest = std::max(longest, i - start + 1);
      largest = std::max(largest, values[i]);
    }
    const Bins bins(call, std::min(longest, largest) + 1);
    Total<T>* totals = call.Scratch<Total<T>>(order.size()).data();
    int64_t count = 0;
    for (auto next = order.begin(); next != order.end();) {
      const int64_t row = rows.ids[*next];
      const int64_t first = count;
      for (; next != order.end() && rows.ids[*next] == row; ++next) {
        const int64_t value = values[*next];
        if (limit_ >= 0 && value >= limit_) continue;
        Bins::Bin& bin = bins.Find(value, first);
        if (bin.number < first) {
          bin = {value, count};
          totals[count++] = {row, value, 0};
        }
        totals[bin.number].sum += weights != nullptr ? weights[*next] : 1;
      }
      std::ranges::sort(totals + first, totals + count, {}, &Total<T>::value);
    }
    return {totals, totals + count};
  }

  template <class T>
  void Output(od::Call& call, const Rows& rows, std::span<const Total<T>> totals) const {
    int64_t* index = call.Output<int64_t>(0, Sizes(totals.size(), rows.count ? 2 : 1)).data();
    const ResultAs<T> sums(call, call.Output(1, Sizes(totals.size())));
    int64_t largest = 0;
    for (size_t i = 0; i < totals.size(); ++i) {
      if (rows.count) *index++ = totals[i].row;
      *index++ = totals[i].value;
      sums[i] = is_binary_ ? 1 : totals[i].sum;
      largest = std::max(largest, totals[i].value);
    }
    sums.Finish();
    od::DimVector shape;
    if (rows.count) shape.push_back(*rows.count);
    shape.push_back(limit_ >= 0 ? limit_ : std::max(CheckedAdd(largest, 1), least_));
    OutputVector(call, 2, shape);
  }

  Reader read_;
  od_dtype dtype_;
  int64_t least_;
  int64_t limit_;
  bool is_binary_;
};

}  // namespace

void RegisterSparseCounts(od::Plugin& plugin) {
  static constexpr std::array<std::pair<const char*, Count::Reader>, 3> kForms = {
      {{"Dense", DenseRows}, {"Sparse", SparseRows}, {"Ragged", RaggedRows}}};
  for (const auto& [form, read] : kForms)
    plugin.KernelWith<Count>(od::Text(form, "CountSparseOutput").c_str(), {}, &read);
}

}  // namespace portable
