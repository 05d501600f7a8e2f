// Ragged tensors in variants, in which form they pass through loops and lists.
#include "drivers/sparse_tensor.h"
#include "drivers/variant.h"

namespace portable {
namespace {

using Splits = std::span<const int64_t>;

int64_t RaggedRank(od::Record ragged) { return ragged.size() - kRaggedFirstSplits; }

// The number of rows that `level` of a ragged tensor has. The values are the last level.
int64_t RowCount(od::Record ragged, int64_t level) {
  if (level == RaggedRank(ragged)) return ragged.Read(kRaggedValues).dim(0);
  return ragged.Read(kRaggedFirstSplits + level).size() - 1;
}

// Row `row` of the inputs, whose splits are `nested`.
od::Record CutRow(od::Call& call, std::span<const Splits> nested, int64_t row) {
  const od::Record part = NewVariant(call, kRaggedType);
  const od::Tensor values = call.input(call.input_count() - 1);
  int64_t begin = row;
  int64_t end = row + 1;
  for (int level = 0; level < std::ssize(nested); ++level) {
    const Splits splits = nested[level].subspan(begin, end - begin + 1);
    begin = splits.front();
    end = splits.back();
    if (level == 0) continue;
    const ResultAs<int64_t> own(call, part.Allocate(kRaggedFirstSplits + level - 1,
                                                    call.input(0).dtype(), Sizes(splits.size())));
    for (size_t i = 0; i < splits.size(); ++i) own[i] = splits[i] - begin;
    own.Finish();
  }
  od::DimVector dims(values.dims().subspan(1));
  if (!nested.empty()) dims = JoinDims(Sizes(end - begin), dims);
  const od::MutableTensor own = part.Allocate(kRaggedValues, values.dtype(), dims);
  std::copy_n(values.bytes() + begin * RowBytes(values), own.byte_size(), own.mutable_bytes());
  return part;
}

class ToVariant {
 public:
  explicit ToVariant(const od::Node& node) : is_batch_(node.Bool("batched_input")) {}

  void operator()(od::Call& call) const {
    const int levels = call.input_count() - 1;
    const od::Tensor values = call.input(levels);
    if (levels > 0 || is_batch_) RequireMinRank(values, 1, "rt_dense_values");
    const std::span<Splits> nested = call.Scratch<Splits>(levels);
    int64_t rows = values.rank() > 0 ? values.dim(0) : 0;
    for (int level = levels - 1; level >= 0; --level) {
      nested[level] = RowSplits(call, call.input(level), rows);
      rows = std::ssize(nested[level]) - 1;
    }
    if (is_batch_) {
      auto** parts = MutableElements<od_record*>(ZeroOutput(call, 0, Sizes(rows)));
      for (int64_t row = 0; row < rows; ++row) parts[row] = CutRow(call, nested, row).raw();
      return;
    }
    const od::Record whole = NewVariant(call, kRaggedType);
    whole.Store(kRaggedValues, values);
    for (int level = 0; level < levels; ++level)
      whole.Store(kRaggedFirstSplits + level, call.input(level));
    call.OutputHandle(0, whole);
  }

 private:
  bool is_batch_;
};

od::Tensor ValuesOf(od::Record ragged, od_dtype dtype) {
  const od::Tensor values = ragged.Read(kRaggedValues);
  od::Require(values.dtype() == dtype, "a variant holds values of ", od::NameOf(values.dtype()),
              ", not of ", od::NameOf(dtype));
  return values;
}

// Stacks the ragged tensors of a tensor of variants, whose axes become the outer ragged ones.
class FromVariant {
 public:
  explicit FromVariant(const od::Node& node)
      : dtype_(node.Type("Tvalues")),
        splits_dtype_(node.Type("Tsplits")),
        inner_rank_(node.Int("input_ragged_rank")),
        rank_(static_cast<int>(node.Int("output_ragged_rank"))) {}

  void operator()(od::Call& call, od::Tensor variants) const {
    const int outer = rank_ == 0 ? 0 : variants.rank();
    const int inner = rank_ - outer;
    od::Require(inner >= 0 && (inner_rank_ == -1 || inner_rank_ == inner), "output_ragged_rank ",
                rank_, " must be input_ragged_rank plus the rank of the variants, ",
                variants.rank());
    const std::span<od::Record> parts = call.Scratch<od::Record>(variants.size());
    for (int64_t i = 0; i < variants.size(); ++i) {
      parts[i] = VariantAt(call, variants, i, kRaggedType);
      Check(parts[i], inner);
    }
    if (variants.rank() == 0) {
      for (int level = 0; level < rank_; ++level)
        call.Share(level, parts[0].Read(kRaggedFirstSplits + level));
      return call.Share(rank_, parts[0].Read(kRaggedValues));
    }
    for (int axis = 1; axis < outer; ++axis) {
      const std::span<int64_t> even = Iota(call, od::Product(variants.dims().first(axis)) + 1);
      for (int64_t& split : even) split *= variants.dim(axis);
      OutputVector(call, axis - 1, even);
    }
    if (outer > 0) {
      const std::span<int64_t> splits = ZeroScratch<int64_t>(call, variants.size() + 1);
      for (size_t i = 0; i < parts.size(); ++i)
        splits[i + 1] = CheckedAdd(splits[i], RowCount(parts[i], 0));
      OutputVector(call, outer - 1, splits);
    }
    for (int level = 0; level < inner; ++level)
      OutputVector(call, outer + level, JoinSplits(call, parts, level));
    OutputValues(call, parts);
  }

 private:
  void Check(od::Record part, int ragged_rank) const {
    od::Require(RaggedRank(part) == ragged_rank, "a variant has the ragged rank ", RaggedRank(part),
                ", not ", ragged_rank);
    RequireMinRank(ValuesOf(part, dtype_), rank_ > 0 ? 1 : 0, "a variant's values");
    od::Require(ragged_rank == 0 || part.Read(kRaggedFirstSplits).dtype() == splits_dtype_,
                "a variant's splits are not of ", od::NameOf(splits_dtype_));
  }

  static Splits JoinSplits(od::Call& call, std::span<const od::Record> parts, int level) {
    int64_t rows = 0;
    for (const od::Record part : parts) rows += RowCount(part, level);
    const std::span<int64_t> joined = ZeroScratch<int64_t>(call, rows + 1);
    int64_t* last = joined.data();
    for (const od::Record part : parts) {
      const od::Tensor splits = part.Read(kRaggedFirstSplits + level);
      const int64_t before = *last;
      for (int64_t i = 1; i < splits.size(); ++i) *++last = CheckedAdd(before, splits.Index(i));
    }
    return joined;
  }

  // Without a ragged axis the values are stacked, and else concatenated.
  void OutputValues(od::Call& call, std::span<const od::Record> parts) const {
    const int own_axes = rank_ > 0 ? 1 : 0;
    od::DimVector dims{0};
    if (!parts.empty()) dims.append(parts[0].Read(kRaggedValues).dims().subspan(own_axes));
    for (const od::Record part : parts) {
      const od::Dims own = part.Read(kRaggedValues).dims();
      od::Require(od::SameDims(own.subspan(own_axes), od::Dims(dims).subspan(1)),
                  "the variants' values have shapes ", parts[0].Read(kRaggedValues).dims(), " and ",
                  own, ", which do not fit together");
      dims[0] = CheckedAdd(dims[0], rank_ > 0 ? own[0] : 1);
    }
    std::byte* next = call.Output(rank_, dims).mutable_bytes();
    for (const od::Record part : parts) {
      const od::Tensor values = part.Read(kRaggedValues);
      next = std::copy_n(values.bytes(), values.byte_size(), next);
    }
  }

  od_dtype dtype_;
  od_dtype splits_dtype_;
  int64_t inner_rank_;
  int rank_;
};

// Concatenates the variants' values. An empty variant stands for zeros, in as many rows as
// `row_splits` gives it, or in one if that is a scalar.
void ToVariantGradient(od::Call& call, od::Tensor variants, od::Tensor row_splits,
                       od::Tensor shape) {
  const od::MutableTensor result = ZeroOutput(call, 0, IndexVector(shape, "dense_values_shape"));
  const int64_t total = result.size() * ElementSize(result);
  int64_t at = 0;
  for (int64_t i = 0; i < variants.size(); ++i) {
    const std::byte* source = nullptr;
    int64_t bytes = total;
    if (Elements<od_record*>(variants)[i] != nullptr) {
      const od::Tensor values = ValuesOf(VariantAt(call, variants, i, kRaggedType), result.dtype());
      source = values.bytes();
      bytes = values.size() * ElementSize(values);
    } else if (variants.size() > 1) {
      RequireMinRank(result, 1, "the gradient");
      bytes = RowBytes(result);
      if (row_splits.rank() > 0) {
        RequireDims(row_splits, Sizes(variants.size() + 1), "row_splits");
        bytes = CheckedMultiply(bytes, CheckedAdd(row_splits.Index(i + 1), -row_splits.Index(i)));
      }
    }
    od::Require(bytes >= 0 && bytes <= total - at, "the variants do not fit shape ", result.dims());
    if (source != nullptr) std::copy_n(source, bytes, result.mutable_bytes() + at);
    at += bytes;
  }
  od::Require(at == total, "the variants do not fill shape ", result.dims());
}

}  // namespace

void RegisterSparseRaggedVariants(od::Plugin& plugin) {
  plugin.Kernel<ToVariant>("RaggedTensorToVariant");
  plugin.Kernel<FromVariant>("RaggedTensorFromVariant");
  plugin.Kernel<ToVariantGradient>("RaggedTensorToVariantGradient");
}

}  // namespace portable
