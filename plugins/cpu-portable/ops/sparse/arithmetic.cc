// Arithmetic on sparse tensors.
#include <cmath>
#include <numeric>

#include "drivers/combine.h"
#include "drivers/copy.h"
#include "drivers/sparse_tensor.h"
#include "drivers/wide.h"

namespace portable {
namespace {

// The place of each entry in a dense tensor of shape `dims`, which broadcasts to the sparse one.
std::span<int64_t> Places(od::Call& call, const SparseIndices& entries, od::Dims dims) {
  od::Require(BroadcastsTo(dims, entries.dims()), "shape ", dims, " does not broadcast to ",
              entries.dims());
  const od::DimVector strides = BroadcastStrides(dims, entries.rank());
  const std::span<int64_t> places = call.Scratch<int64_t>(entries.size());
  for (int64_t i = 0; i < entries.size(); ++i) places[i] = entries.Offset(i, strides);
  return places;
}

// Entries with equal keys form a group, and groups are numbered in order of their keys.
struct Groups {
  Groups(od::Call& call, const int64_t* keys, int64_t count, int64_t rank)
      : of_entry(call.Scratch<int64_t>(count)), firsts(call.Scratch<int64_t>(count)) {
    const auto key = [&](int64_t i) { return od::Dims(keys + i * rank, rank); };
    int64_t found = 0;
    for (const int64_t i : RowMajorOrder(call, keys, count, rank)) {
      if (found == 0 || !od::SameDims(key(i), key(firsts[found - 1]))) firsts[found++] = i;
      of_entry[i] = found - 1;
    }
    firsts = firsts.first(found);
  }

  std::byte* Fold(od::Call& call, Combiner combiner, od_dtype dtype,
                  const std::byte* values) const {
    const int64_t size = od::SizeOf(dtype);
    std::byte* results = call.Scratch<std::byte>(firsts.size() * size).data();
    PickRows(call, values, firsts, size, results);
    const RowCombiner combine(combiner, dtype, 1);
    for (int64_t i = 0; i < std::ssize(of_entry); ++i) {
      if (firsts[of_entry[i]] != i) combine(results + of_entry[i] * size, values + i * size);
    }
    return results;
  }

  std::span<int64_t> of_entry;
  std::span<int64_t> firsts;
};

std::byte* Both(od::Call& call, od::Tensor a, od::Tensor b) {
  std::byte* both = call.Scratch<std::byte>(a.byte_size() + b.byte_size()).data();
  std::copy_n(b.bytes(), b.byte_size(), std::copy_n(a.bytes(), a.byte_size(), both));
  return both;
}

// A sum of entries from both sides is dropped if its magnitude is below the threshold.
void Add(od::Call& call, od::Tensor a_indices, od::Tensor a_values, od::Tensor a_shape,
         od::Tensor b_indices, od::Tensor b_values, od::Tensor b_shape, od::Tensor thresh) {
  const SparseIndices a(call, a_indices, a_values, a_shape);
  const SparseIndices b(call, b_indices, b_values, b_shape);
  od::Require(od::SameDims(a.dims(), b.dims()), "shapes ", a.dims(), " and ", b.dims(), " differ");
  const double threshold = RealScalar(call, thresh, "thresh");
  const std::byte* indices = Both(call, a_indices, b_indices);
  const Groups groups(call, reinterpret_cast<const int64_t*>(indices), a.size() + b.size(),
                      a.rank());
  const std::byte* sums =
      groups.Fold(call, Combiner::kAdd, a_values.dtype(), Both(call, a_values, b_values));
  const std::span<int64_t> kept = Iota(call, std::ssize(groups.firsts));
  const auto wide = call.Scratch<std::complex<double>>(kept.size());
  Convert(call, a_values.dtype(), sums, OD_COMPLEX128, wide.data(), std::ssize(kept));
  for (const int64_t group : groups.of_entry.subspan(a.size())) {
    if (groups.firsts[group] < a.size() && std::abs(wide[group]) < threshold) kept[group] = -1;
  }
  const std::span<int64_t> picks =
      kept.first(std::remove(kept.begin(), kept.end(), -1) - kept.begin());
  PickRows(call, sums, picks, ElementSize(a_values),
           call.Output(1, Sizes(picks.size())).mutable_bytes());
  for (int64_t& pick : picks) pick = groups.firsts[pick];
  PickRows(call, indices, picks, RowBytes(a_indices),
           call.Output(0, Sizes(picks.size(), a.rank())).mutable_bytes());
  call.Share(2, a_shape);
}

// An entry that only one side has is combined with 0.
template <Combiner kCombiner>
void Extremum(od::Call& call, od::Tensor a_indices, od::Tensor a_values, od::Tensor a_shape,
              od::Tensor b_indices, od::Tensor b_values, od::Tensor b_shape) {
  const SparseIndices a(call, a_indices, a_values, a_shape);
  const SparseIndices b(call, b_indices, b_values, b_shape);
  od::Require(a.rank() > 0, "the sparse tensors must have at least rank 1");
  od::Require(od::SameDims(a.dims(), b.dims()), "shapes ", a.dims(), " and ", b.dims(), " differ");
  const std::span<int64_t> a_places = call.Scratch<int64_t>(a.size());
  const std::span<int64_t> b_places = call.Scratch<int64_t>(b.size());
  int64_t count = 0;
  for (int64_t i = 0, j = 0; i < a.size() || j < b.size(); ++count) {
    const bool has_both = i < a.size() && j < b.size();
    const bool takes_a =
        has_both ? !std::ranges::lexicographical_compare(b[j], a[i]) : i < a.size();
    const bool takes_b = has_both ? !std::ranges::lexicographical_compare(a[i], b[j]) : !takes_a;
    if (takes_a) a_places[i++] = count;
    if (takes_b) b_places[j++] = count;
  }
  std::byte* indices = call.Output(0, Sizes(count, a.rank())).mutable_bytes();
  PlaceRows(a_indices.bytes(), a_places, RowBytes(a_indices), indices);
  PlaceRows(b_indices.bytes(), b_places, RowBytes(b_indices), indices);
  const int64_t size = ElementSize(a_values);
  std::byte* left = ZeroOutput(call, 1, Sizes(count)).mutable_bytes();
  std::byte* right = ZeroScratch<std::byte>(call, count * size).data();
  PlaceRows(a_values.bytes(), a_places, size, left);
  PlaceRows(b_values.bytes(), b_places, size, right);
  MapDense(call, CombinerLoop(kCombiner, a_values.dtype()), left, right, left, count, size);
}

void AddGrad(od::Call& call, od::Tensor gradient, od::Tensor /*a*/, od::Tensor /*b*/,
             od::Tensor sum_indices) {
  const SparseIndices sum(call, sum_indices);
  RequireDims(gradient, Sizes(sum.size()), "backprop_val_grad");
  for (const int side : {0, 1}) {
    const SparseIndices own(call, call.input(1 + side));
    const std::span<int64_t> picks = call.Scratch<int64_t>(own.size());
    for (int64_t i = 0, next = 0; i < own.size(); ++i) {
      while (next < sum.size() && std::ranges::lexicographical_compare(sum[next], own[i])) ++next;
      picks[i] = next < sum.size() && od::SameDims(sum[next], own[i]) ? next : -1;
    }
    PickRows(call, gradient.bytes(), picks, ElementSize(gradient),
             ZeroOutput(call, side, Sizes(own.size())).mutable_bytes());
  }
}

void DenseAdd(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape,
              od::Tensor dense) {
  const SparseIndices entries(call, indices, values, shape);
  RequireDims(dense, entries.dims(), "b");
  std::byte* sum = call.Output(0, dense.dims()).mutable_bytes();
  std::copy_n(dense.bytes(), dense.byte_size(), sum);
  RowCombiner(Combiner::kAdd, values.dtype(), 1)
      .Scatter(values.bytes(), Places(call, entries, dense.dims()), sum);
}

template <Combiner kCombiner>
void WithDense(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape,
               od::Tensor dense) {
  const SparseIndices entries(call, indices, values, shape);
  const od::MutableTensor output = call.Output(0, values.dims());
  PickRows(call, dense.bytes(), Places(call, entries, dense.dims()), ElementSize(dense),
           output.mutable_bytes());
  if (kCombiner == Combiner::kDivide) RequireDivisors(output);
  MapDense(call, CombinerLoop(kCombiner, values.dtype()), values.bytes(), output.bytes(),
           output.mutable_bytes(), values.size(), ElementSize(values));
}

constexpr auto kOtherFactors = od::kComplex + od::Types<int32_t>{};

template <class T>
const T* Conjugates(od::Call& call, const T* values, int64_t count) {
  T* conjugates = call.Scratch<T>(count).data();
  for (int64_t i = 0; i < count; ++i) conjugates[i] = std::conj(values[i]);
  return conjugates;
}

class DenseProduct {
 public:
  explicit DenseProduct(const od::Node& node)
      : turns_a_(node.Bool("adjoint_a")), turns_b_(node.Bool("adjoint_b")) {}

  void operator()(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape,
                  od::Tensor dense) const {
    const SparseIndices a(call, indices, values, shape);
    RequireDims(shape, Sizes(2), "a_shape");
    dense.RequireRank(2, "b");
    const int row = turns_a_ ? 1 : 0;
    const int64_t width = dense.dim(turns_b_ ? 0 : 1);
    od::Require(a.dims()[1 - row] == dense.dim(turns_b_ ? 1 : 0), "the inner sizes of shapes ",
                a.dims(), " and ", dense.dims(), " differ");
    const WideResult product(call, call.Output(0, Sizes(a.dims()[row], width)));
    product.Zero();
    Dispatch(WideDType(values.dtype()), kWideFloats + kOtherFactors, [&]<class T>() {
      const T* weights = Widen<T>(call, values);
      const T* b = Widen<T>(call, dense);
      if constexpr (kIsComplex<T>) {
        if (turns_a_) weights = Conjugates(call, weights, values.size());
        if (turns_b_) b = Conjugates(call, b, dense.size());
      }
      if (turns_b_) {
        T* turned = call.Scratch<T>(dense.size()).data();
        Permute(call, dense.dims(), Sizes(1, 0), sizeof(T), std::exchange(b, turned), turned);
      }
      for (int64_t i = 0; i < a.size(); ++i) {
        T* sum = product.data<T>() + a[i][row] * width;
        const T* source = b + a[i][1 - row] * width;
#pragma omp simd
        for (int64_t k = 0; k < width; ++k) sum[k] += weights[i] * source[k];
      }
    });
    product.Finish();
  }

 private:
  bool turns_a_;
  bool turns_b_;
};

// Only entries take part. The ops that end in Sparse output a sparse tensor.
class Reduce {
 public:
  explicit Reduce(const od::Node& node)
      : combiner_(node.op().starts_with("SparseReduceSum") ? Combiner::kAdd : Combiner::kMax),
        keeps_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape,
                  od::Tensor axes) const {
    const SparseIndices entries(call, indices, values, shape);
    od::DimVector stays(entries.rank(), 1);
    for (const int64_t axis : axes.Indices())
      stays[Axis(axis, static_cast<int>(entries.rank()))] = 0;
    od::DimVector dims;
    for (size_t axis = 0; axis < stays.size(); ++axis) {
      if (stays[axis] != 0 || keeps_dims_)
        dims.push_back(stays[axis] != 0 ? entries.dims()[axis] : 1);
    }
    const int64_t rank = std::ssize(dims);
    int64_t* keys = call.Scratch<int64_t>(entries.size() * rank).data();
    for (int64_t i = 0, next = 0; i < entries.size(); ++i) {
      for (size_t axis = 0; axis < stays.size(); ++axis) {
        if (stays[axis] != 0 || keeps_dims_) keys[next++] = stays[axis] * entries[i][axis];
      }
    }
    const Groups groups(call, keys, entries.size(), rank);
    const std::byte* results = groups.Fold(call, combiner_, values.dtype(), values.bytes());
    const int64_t count = std::ssize(groups.firsts);
    if (call.output_count() > 1) {
      PickRows(call, reinterpret_cast<std::byte*>(keys), groups.firsts, rank * sizeof(int64_t),
               call.Output(0, Sizes(count, rank)).mutable_bytes());
      std::copy_n(results, count * ElementSize(values),
                  call.Output(1, Sizes(count)).mutable_bytes());
      return OutputIndices(call, 2, Sizes(rank), dims);
    }
    const od::MutableTensor dense = ZeroOutput(call, 0, dims);
    const od::DimVector strides = DenseStrides(dims);
    for (int64_t& first : groups.firsts)
      first = std::inner_product(strides.begin(), strides.end(), keys + first * rank, int64_t{0});
    PlaceRows(results, groups.firsts, ElementSize(values), dense.mutable_bytes());
  }

 private:
  Combiner combiner_;
  bool keeps_dims_;
};

// Over the entries that differ in their last coordinate alone.
void Softmax(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape) {
  const SparseIndices entries(call, indices, values, shape);
  od::Require(entries.rank() >= 2, "the sparse tensor must have at least rank 2");
  int64_t* keys = call.Scratch<int64_t>(indices.size()).data();
  for (int64_t i = 0; i < entries.size(); ++i)
    std::ranges::copy(entries[i], keys + i * (entries.rank() - 1));
  const Groups rows(call, keys, entries.size(), entries.rank() - 1);
  const auto fold = [&](Combiner combiner, const double* numbers) {
    return reinterpret_cast<const double*>(
        rows.Fold(call, combiner, OD_FLOAT64, reinterpret_cast<const std::byte*>(numbers)));
  };
  const double* x = ElementsAs<double>(call, values);
  const double* largest = fold(Combiner::kMax, x);
  const ResultAs<double> y(call, call.Output(0, values.dims()));
  for (int64_t i = 0; i < y.size(); ++i) y[i] = std::exp(x[i] - largest[rows.of_entry[i]]);
  const double* sums = fold(Combiner::kAdd, y.data());
  for (int64_t i = 0; i < y.size(); ++i) y[i] /= sums[rows.of_entry[i]];
  y.Finish();
}

}  // namespace

void RegisterSparseArithmetic(od::Plugin& plugin) {
  plugin.Kernel<Add>("SparseAdd", {od::Where("T", kNumbers)});
  plugin.Kernel<AddGrad>("SparseAddGrad");
  plugin.Kernel<DenseAdd>("SparseTensorDenseAdd", {od::Where("T", kNumbers)});
  plugin.Kernel<WithDense<Combiner::kAdd>>("SparseDenseCwiseAdd", {od::Where("T", kNumbers)});
  plugin.Kernel<WithDense<Combiner::kMultiply>>("SparseDenseCwiseMul", {od::Where("T", kNumbers)});
  plugin.Kernel<WithDense<Combiner::kDivide>>("SparseDenseCwiseDiv", {od::Where("T", kNumbers)});
  plugin.Kernel<DenseProduct>("SparseTensorDenseMatMul",
                              {od::Where("T", od::kFloats + kOtherFactors)});
  for (const char* op :
       {"SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse"})
    plugin.Kernel<Reduce>(op, {od::Where("T", kNumbers)});
  plugin.Kernel<Softmax>("SparseSoftmax");
  plugin.Kernel<Extremum<Combiner::kMax>>("SparseSparseMaximum");
  plugin.Kernel<Extremum<Combiner::kMin>>("SparseSparseMinimum", {od::Where("T", kReals)});
}

}  // namespace portable
