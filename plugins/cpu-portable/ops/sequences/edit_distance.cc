// The Levenshtein distances between the rows of two sparse tensors.
#include <numeric>

#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

// `costs` has room for one more number than `b` has elements. It is one row of the usual table.
template <class T>
int64_t Distance(od::Call& call, std::span<const T> a, std::span<const T> b, int64_t* costs) {
  std::iota(costs, costs + b.size() + 1, 0);
  const int64_t rows_per_check = Grain(std::ssize(b), 64 * kChunkCost);
  for (int64_t i = 1; i <= std::ssize(a); ++i) {
    if (i % rows_per_check == 0) call.CheckCancelled();
    int64_t diagonal = std::exchange(costs[0], i);
    int64_t left = i;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t above = costs[j + 1];
      left = std::min({diagonal + (a[i - 1] == b[j] ? 0 : 1), above + 1, left + 1});
      costs[j + 1] = left;
      diagonal = above;
    }
  }
  return costs[b.size()];
}

// The entries of one argument, which are used up row by row.
class Sequences {
 public:
  Sequences(od::Call& call, int first)
      : values_(call.input(first + 1)),
        entries_(call, call.input(first)),
        shape_(IndexVector(call.input(first + 2), "the sparse shape", entries_.rank())) {
    RequireDims(values_, Sizes(entries_.size()), "the sparse values");
    od::Require(shape_.size() >= 2, "sequences must have at least rank 2, but have shape ", shape_);
  }

  od::Tensor values() const { return values_; }
  od::Dims batch() const { return od::Dims(shape_).first(shape_.size() - 1); }

  // For each element of a result of shape `dims`, where its sequence begins among the values.
  std::span<const int64_t> Splits(od::Call& call, od::Dims dims) const {
    const od::DimVector strides = JoinDims(DenseStrides(dims), Sizes(0));
    const std::span<int64_t> splits = ZeroScratch<int64_t>(call, od::Product(dims) + 1);
    for (int64_t i = 0, last = 0; i < entries_.size(); ++i) {
      const auto is_within = [](int64_t at, int64_t size) { return at >= 0 && at < size; };
      od::Require(std::ranges::equal(entries_[i].first(dims.size()), dims, is_within), "indices[",
                  i, "] = ", entries_[i], " is outside the batch, of shape ", dims);
      const int64_t row = entries_.Offset(i, strides);
      od::Require(row >= last, "indices[", i, "] = ", entries_[i], " is out of order");
      last = row;
      ++splits[row + 1];
    }
    std::partial_sum(splits.begin(), splits.end(), splits.begin());
    return splits;
  }

 private:
  od::Tensor values_;
  SparseIndices entries_;
  od::DimVector shape_;
};

class EditDistance {
 public:
  explicit EditDistance(const od::Node& node) : normalizes_(node.Bool("normalize")) {}

  void operator()(od::Call& call) const {
    const Sequences hypothesis(call, 0);
    const Sequences truth(call, 3);
    od::DimVector dims = truth.batch();
    od::Require(hypothesis.batch().size() == dims.size(), "hypothesis and truth differ in rank");
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = std::max(dims[i], hypothesis.batch()[i]);
    const od::Out<float> distances = call.Output(0, dims);
    const od::Dims a_splits = hypothesis.Splits(call, dims);
    const od::Dims b_splits = truth.Splits(call, dims);
    int64_t* costs = call.Scratch<int64_t>(truth.values().size() + 1).data();
    od_dtype dtype = truth.values().dtype();
    if (dtype != OD_STRING) dtype = IsAmong(dtype, kFractions) ? OD_COMPLEX128 : OD_INT64;
    Dispatch(dtype, od::Types<od::String, int64_t, std::complex<double>>{}, [&]<class T>() {
      const T* a = ElementsAs<T>(call, hypothesis.values());
      const T* b = ElementsAs<T>(call, truth.values());
      for (int64_t i = 0; i < distances.size(); ++i) {
        const std::span wanted(b + b_splits[i], b + b_splits[i + 1]);
        const int64_t edits =
            Distance<T>(call, {a + a_splits[i], a + a_splits[i + 1]}, wanted, costs);
        distances[i] = static_cast<float>(edits);
        if (normalizes_ && edits > 0) distances[i] /= static_cast<float>(wanted.size());
      }
    });
  }

 private:
  bool normalizes_;
};

}  // namespace

void RegisterSequencesEditDistance(od::Plugin& plugin) {
  plugin.Kernel<EditDistance>("EditDistance");
}

}  // namespace portable
