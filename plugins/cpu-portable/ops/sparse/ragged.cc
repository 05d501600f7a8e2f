// Ragged tensors: flat values, and for each ragged axis the splits that cut the next into rows.
#include <cmath>
#include <numeric>

#include <opdock/plugin/broadcast.hpp>
#include "drivers/copy.h"
#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

using Splits = std::span<const int64_t>;

// Of the ragged tensor in the first inputs: `levels` vectors of splits, and then its values.
std::span<Splits> NestedSplits(od::Call& call, int levels) {
  RequireMinRank(call.input(levels), 1, "the values");
  const std::span<Splits> nested = call.Scratch<Splits>(levels);
  for (int64_t level = levels - 1, count = call.input(levels).dim(0); level >= 0; --level) {
    nested[level] = RowSplits(call, call.input(static_cast<int>(level)), count);
    count = std::ssize(nested[level]) - 1;
  }
  return nested;
}

template <class T>
void RangeOf(od::Call& call, int64_t rows) {
  const std::array<const T*, 3> arguments = {ElementsAs<T>(call, call.input(0)),
                                             ElementsAs<T>(call, call.input(1)),
                                             ElementsAs<T>(call, call.input(2))};
  const auto at = [&](int input, int64_t row) {
    return arguments[input][call.input(input).rank() * row];
  };
  const std::span<int64_t> splits = ZeroScratch<int64_t>(call, rows + 1);
  for (int64_t row = 0; row < rows; ++row) {
    od::Require(at(2, row) != 0, "a delta is 0");
    using Fraction = std::conditional_t<std::is_integral_v<T>, double, T>;
    const double count = std::ceil(static_cast<Fraction>(at(1, row) - at(0, row)) /
                                   static_cast<Fraction>(at(2, row)));
    od::Require(count < 0x1p53, "row ", row, " is too long");
    splits[row + 1] = CheckedAdd(splits[row], static_cast<int64_t>(std::max(count, 0.0)));
  }
  OutputIndices(call, 0, Sizes(rows + 1), splits);
  const ResultAs<T> values(call, call.Output(1, Sizes(splits.back())));
  for (int64_t row = 0; row < rows; ++row) {
    T value = at(0, row);
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i, value += at(2, row)) values[i] = value;
  }
  values.Finish();
}

void Range(od::Call& call, od::Tensor starts, od::Tensor limits, od::Tensor deltas) {
  od::Dims rows;
  for (const od::Tensor argument : {starts, limits, deltas}) {
    if (rows.empty()) rows = argument.dims();
    if (argument.rank() > 0) RequireDims(argument, rows.first(1), "each input but a scalar");
  }
  const od_dtype dtype = starts.dtype();
  if (dtype == OD_INT32 || dtype == OD_INT64) return RangeOf<int64_t>(call, od::Product(rows));
  if (dtype == OD_FLOAT64) return RangeOf<double>(call, od::Product(rows));
  RangeOf<float>(call, od::Product(rows));
}

void Gather(od::Call& call) {
  const int levels = call.input_count() - 2;
  const std::span<Splits> nested = NestedSplits(call, levels);
  const od::Tensor indices = call.input(levels + 1);
  od::Require(call.output_count() == levels + indices.rank(),
              "OUTPUT_RAGGED_RANK does not suit indices of shape ", indices.dims());
  int output = 0;
  bool drops_level = indices.rank() == 0;  // one row has no splits of its own
  for (; output + 1 < indices.rank(); ++output) {
    const std::span<int64_t> even = Iota(call, od::Product(indices.dims().first(output + 1)) + 1);
    for (int64_t& split : even) split *= indices.dim(output + 1);
    OutputIndices(call, output, Sizes(even.size()), even);
  }
  Splits picks = IndicesBelow(call, indices, std::ssize(nested[0]) - 1, "indices");
  for (const Splits splits : nested) {
    const std::span<int64_t> ends = ZeroScratch<int64_t>(call, std::ssize(picks) + 1);
    for (size_t i = 0; i < picks.size(); ++i)
      ends[i + 1] = CheckedAdd(ends[i], splits[picks[i] + 1] - splits[picks[i]]);
    if (!std::exchange(drops_level, false)) OutputIndices(call, output++, Sizes(ends.size()), ends);
    const std::span<int64_t> inner = call.Scratch<int64_t>(ends.back());
    for (size_t i = 0; i < picks.size(); ++i)
      std::iota(inner.begin() + ends[i], inner.begin() + ends[i + 1], splits[picks[i]]);
    picks = inner;
  }
  OutputRows(call, output, call.input(levels), picks);
}

void ToSparse(od::Call& call) {
  const int levels = call.input_count() - 1;
  const std::span<Splits> nested = NestedSplits(call, levels);
  const od::Tensor values = call.input(levels);
  od::DimVector dims{std::ssize(nested[0]) - 1};
  for (const Splits splits : nested) {
    dims.push_back(0);
    for (size_t i = 1; i < splits.size(); ++i)
      dims.back() = std::max(dims.back(), splits[i] - splits[i - 1]);
  }
  const od::Dims inner = values.dims().subspan(1);
  dims.append(inner);
  const int64_t width = od::Product(inner);
  int64_t* next = call.Output<int64_t>(0, Sizes(values.size(), dims.size())).data();
  od::DimVector rows(levels, 0);  // the row of each level that the current value is in
  for (int64_t i = 0; i < values.size(); ++i, next += dims.size()) {
    int64_t item = i / width;
    for (int level = levels - 1; level >= 0; item = rows[level--]) {
      while (nested[level][rows[level] + 1] <= item) ++rows[level];
      next[level + 1] = item - nested[level][rows[level]];
    }
    next[0] = item;
    for (int64_t axis = std::ssize(dims) - 1, rest = i; axis > levels; rest /= dims[axis--])
      next[axis] = rest % dims[axis];
  }
  call.Share(1, values, Sizes(values.size()));
  OutputIndices(call, 2, Sizes(dims.size()), dims);
}

// Works from the outermost level in. The place of each item follows from that of its row and from
// its position in the row, and the values then go to the places of the last level.
class ToTensor {
 public:
  explicit ToTensor(const od::Node& node) {
    const auto types = node.Strs("row_partition_types");
    od::Require(std::ssize(types) + kFirstPartition == node.input_count(),
                "there must be one type for each partition");
    has_row_count_ = types[0].view() == "FIRST_DIM_SIZE";
    for (const od::String type : types.subspan(has_row_count_ ? 1 : 0)) {
      od::Require(type.view() == "ROW_SPLITS" || type.view() == "VALUE_ROWIDS",
                  "a partition cannot be '", type.view(), "'");
      are_splits_.push_back(type.view() == "ROW_SPLITS" ? 1 : 0);
    }
    od::Require(!are_splits_.empty() && (has_row_count_ || are_splits_[0] != 0),
                "row ids need FIRST_DIM_SIZE before them");
  }

  void operator()(od::Call& call, od::Tensor shape, od::Tensor values, od::Tensor fallback) const {
    RequireMinRank(values, 1, "values");
    const int64_t levels = std::ssize(are_splits_);
    od::DimVector dims = shape.rank() == 0 ? od::DimVector(levels + values.rank(), od::kUnknown)
                                           : IndexVector(shape, "shape", levels + values.rank());
    const od::Tensor first = call.input(kFirstPartition);
    const int64_t rows = has_row_count_ ? CountArgument(first, "the number of rows")
                                        : std::max<int64_t>(first.size() - 1, 0);
    if (dims[0] < 0) dims[0] = rows;
    // Where each item of a level lands among the output's axes so far, or -1 if it is cut off.
    std::span<int64_t> places = Iota(call, rows);
    std::fill(places.begin() + std::min(rows, dims[0]), places.end(), -1);
    for (int level = 0; level < levels; ++level) {
      const Splits parents = Parents(call, level, std::ssize(places),
                                     level + 1 == levels ? values.dim(0) : od::kUnknown);
      const std::span<int64_t> columns = call.Scratch<int64_t>(parents.size());
      for (size_t i = 0; i < parents.size(); ++i)
        columns[i] = i > 0 && parents[i] == parents[i - 1] ? columns[i - 1] + 1 : 0;
      int64_t& width = dims[level + 1];
      if (width < 0) width = columns.empty() ? 0 : std::ranges::max(columns) + 1;
      for (size_t i = 0; i < parents.size(); ++i) {
        const bool is_cut_off = places[parents[i]] < 0 || columns[i] >= width;
        columns[i] = is_cut_off ? -1 : places[parents[i]] * width + columns[i];
      }
      places = columns;
    }
    od::DimVector box(values.dims().subspan(1));
    for (size_t axis = 0; axis < box.size(); ++axis) {
      int64_t& size = dims[levels + 1 + axis];
      if (size < 0) size = box[axis];
      box[axis] = std::min(box[axis], size);
    }
    const od::MutableTensor dense = call.Output(0, dims);
    Fill(call, fallback, dense);
    const od::Dims row = dense.dims().subspan(levels + 1);
    if (dense.size() == 0) return;
    if (od::SameDims(row, values.dims().subspan(1)))
      return PlaceRows(values.bytes(), places, RowBytes(values), dense.mutable_bytes());
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] < 0) continue;
      CopyBox(call, box, ElementSize(values), values.bytes() + i * RowBytes(values),
              {0, DenseStrides(values.dims().subspan(1))}, dense.mutable_bytes(),
              {places[i] * od::Product(row), DenseStrides(row)});
    }
  }

 private:
  static constexpr int kFirstPartition = 3;

  // For each item of a level, its row among `rows`. There must be `count` items, if that is known.
  Splits Parents(od::Call& call, int level, int64_t rows, int64_t count) const {
    const od::Tensor partition = call.input(kFirstPartition + level + (has_row_count_ ? 1 : 0));
    if (are_splits_[level] == 0) {
      RequireDims(partition, Sizes(count < 0 ? partition.size() : count), "the row ids");
      return IndicesBelow(call, partition, rows, "the row ids");
    }
    RequireDims(partition, Sizes(rows + 1), "the row splits");
    return RowIds(call, RowSplits(call, partition, count < 0 ? partition.Index(rows) : count));
  }

  static void Fill(od::Call& call, od::Tensor fallback, od::MutableTensor dense) {
    if (fallback.size() == 1) return FillWith(call, fallback.bytes(), dense);
    od::Require(od::SameDims(od::BroadcastDims(fallback.dims(), dense.dims()), dense.dims()),
                "default_value does not broadcast to shape ", dense.dims());
    const Layout from{.strides = BroadcastStrides(fallback.dims(), dense.rank())};
    CopyBox(call, dense.dims(), ElementSize(dense), fallback.bytes(), from, dense.mutable_bytes(),
            {0, DenseStrides(dense.dims())});
  }

  bool has_row_count_;
  od::DimVector are_splits_;
};

}  // namespace

void RegisterSparseRagged(od::Plugin& plugin) {
  plugin.Kernel<Range>("RaggedRange");
  plugin.Kernel<Gather>("RaggedGather");
  plugin.Kernel<ToSparse>("RaggedTensorToSparse");
  plugin.Kernel<ToTensor>("RaggedTensorToTensor");
}

}  // namespace portable
