// Counting how often each value occurs.
#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

constexpr od::Types<int32_t, int64_t, float, double> kCounts;

// An op's last two inputs are the number of bins and the weights, which may be empty.
class Bincount {
 public:
  explicit Bincount(const od::Node& node)
      : is_binary_(node.Has("binary_output") && node.Bool("binary_output")) {}

 protected:
  // Value i counts in row `rows[i]` of the output, or in its only row if `rows` is empty.
  void Count(od::Call& call, od::Tensor values, od::Dims batch,
             std::span<const int64_t> rows) const {
    call.input(call.input_count() - 2).RequireRank(0, "size");
    const int64_t bins = CountArgument(call.input(call.input_count() - 2), "size");
    const od::Tensor weights = call.input(call.input_count() - 1);
    if (weights.size() > 0) RequireDims(weights, values.dims(), "weights");
    const std::span<const int64_t> ids = AllIndices(call, values);
    const od::MutableTensor output = ZeroOutput(call, 0, JoinDims(batch, Sizes(bins)));
    Dispatch(output.dtype(), kCounts, [&]<class T>() {
      for (size_t i = 0; i < ids.size(); ++i) {
        od::Require(ids[i] >= 0, "the value ", ids[i], " is negative");
        if (ids[i] >= bins) continue;
        T& count = MutableElements<T>(output)[(rows.empty() ? 0 : rows[i] * bins) + ids[i]];
        count = is_binary_ ? 1 : count + (weights.size() > 0 ? Elements<T>(weights)[i] : 1);
      }
    });
  }

 private:
  bool is_binary_;
};

struct Flat : Bincount {
  using Bincount::Bincount;
  void operator()(od::Call& call, od::Tensor values) const { Count(call, values, {}, {}); }
};

struct Dense : Bincount {
  using Bincount::Bincount;
  void operator()(od::Call& call, od::Tensor values) const {
    od::Require(values.rank() <= 2, "input must have at most rank 2, but has shape ",
                values.dims());
    if (values.rank() < 2) return Count(call, values, {}, {});
    const std::span<int64_t> rows = Iota(call, values.size());
    for (int64_t& row : rows) row /= values.dim(1);
    Count(call, values, values.dims().first(1), rows);
  }
};

struct Sparse : Bincount {
  using Bincount::Bincount;
  void operator()(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape) const {
    const SparseIndices entries(call, indices, values, shape);
    if (entries.rank() < 2) return Count(call, values, {}, {});
    const std::span<int64_t> rows = Iota(call, values.size());
    for (int64_t& row : rows) row = entries[row][0];
    Count(call, values, entries.dims().first(1), rows);
  }
};

struct Ragged : Bincount {
  using Bincount::Bincount;
  void operator()(od::Call& call, od::Tensor row_splits, od::Tensor values) const {
    const std::span<const int64_t> splits = RowSplits(call, row_splits, values.size());
    Count(call, values, Sizes(splits.size() - 1), RowIds(call, splits));
  }
};

// Values outside the range count in the first or the last bin.
void Histogram(od::Call& call, od::Tensor values, od::Tensor value_range, od::Tensor nbins) {
  RequireDims(value_range, Sizes(2), "value_range");
  const double* range = ElementsAs<double>(call, value_range);
  const int64_t bins = OneIndex(nbins, "nbins");
  od::Require(bins > 0 && range[0] < range[1], "nbins must be positive, and value_range must rise");
  const double step = (range[1] - range[0]) / static_cast<double>(bins);
  const std::span<int64_t> counts = ZeroScratch<int64_t>(call, bins);
  for (const double value : std::span(ElementsAs<double>(call, values), values.size())) {
    const double bin = std::clamp((value - range[0]) / step, 0.0, static_cast<double>(bins - 1));
    od::Require(bin >= 0, "a value is NaN, or value_range is infinite");
    ++counts[static_cast<int64_t>(bin)];
  }
  OutputIndices(call, 0, Sizes(bins), counts);
}

}  // namespace

void RegisterHistograms(od::Plugin& plugin) {
  plugin.Kernel<Flat>("Bincount");
  plugin.Kernel<Dense>("DenseBincount");
  plugin.Kernel<Sparse>("SparseBincount");
  plugin.Kernel<Ragged>("RaggedBincount");
  plugin.Kernel<Histogram>("HistogramFixedWidth");
}

}  // namespace portable
