// Matrix products, single and batched, and Einsum: one batch of them between changes of layout.
#include "common/einsum.h"
#include "common/op_shapes.h"
#include "drivers/copy.h"
#include "drivers/product.h"
#include "drivers/rows.h"
#include "drivers/wide.h"

namespace portable {
namespace {

// The dtype in which products of this one are summed. Integers wrap around, so the low bits of a
// sum do not depend on its width or its sign.
od_dtype SumDType(od_dtype dtype) {
  if (!IsAmong(dtype, kIntegers)) return WideDType(dtype);
  return od::SizeOf(dtype) == sizeof(int64_t) ? OD_INT64 : OD_INT32;
}

// An input, as the matrices that are multiplied.
struct Factor {
  Factor(od::Tensor input, bool transpose)
      : tensor(input),
        transposed(transpose),
        batch(input.dims().first(input.rank() - 2)),
        rows(input.dim(input.rank() - (transpose ? 1 : 2))),
        columns(input.dim(input.rank() - (transpose ? 2 : 1))) {}

  od::Tensor tensor;
  bool transposed;
  od::Dims batch;
  int64_t rows;
  int64_t columns;
};

// For each product of two batches that broadcast, the matrix that it takes from one of them.
const int64_t* Picks(od::Call& call, const od::Broadcast<2>& batches, size_t side) {
  int64_t* picks = call.Scratch<int64_t>(batches.count()).data();
  batches.ForEachRow(0, batches.count(), [&](int64_t at, const auto& offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      picks[at + i] = offsets[side] + i * batches.row_stride(side);
  });
  return picks;
}

class MatMul : common::MatMulAttrs {
 public:
  explicit MatMul(const od::Node& node) : MatMulAttrs(node), dtype_(node.output(0).dtype()) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    const od::Broadcast<2> batches = Batches(x, y);
    const Factor a(x, transpose_a);
    const Factor b(y, transpose_b);
    od::Require(a.columns == b.rows, "the inner sizes of shapes ", x.dims(), " and ", y.dims(),
                " differ: ", a.columns, " and ", b.rows);
    const od::MutableTensor output =
        call.Output(0, JoinDims(batches.result(), Sizes(a.rows, b.columns)));
    if (output.size() == 0) return;

    Factors left{Prepare(call, a), transpose_a};
    Factors right{Prepare(call, b), transpose_b};
    if (!od::SameDims(a.batch, b.batch)) {
      left.picks = Picks(call, batches, 0);
      right.picks = Picks(call, batches, 1);
    }
    const od_dtype sum_dtype = SumDType(dtype_);
    std::byte* sums = output.mutable_bytes();
    if (sum_dtype != dtype_)
      sums = call.Scratch<std::byte>(output.size() * od::SizeOf(sum_dtype)).data();
    MultiplyBatch(call, sum_dtype, batches.count(), {a.rows, b.columns, a.columns}, left, right,
                  sums);
    if (sum_dtype != dtype_) ConvertInto(call, sum_dtype, sums, output);
  }

 private:
  // The elements, cast to the result's dtype and then widened. The batched ops conjugate what they
  // transpose.
  const void* Prepare(od::Call& call, const Factor& factor) const {
    const int64_t count = factor.tensor.size();
    const void* elements = Converted(call, factor.tensor, dtype_);
    const od_dtype sum_dtype = SumDType(dtype_);
    const bool conjugates = IsAmong(dtype_, od::kComplex) && batched && factor.transposed;
    if (sum_dtype == dtype_ && !conjugates) return elements;
    std::byte* copy = call.Scratch<std::byte>(count * od::SizeOf(sum_dtype)).data();
    if (!conjugates) {
      Convert(call, dtype_, elements, sum_dtype, copy, count);
      return copy;
    }
    Dispatch(dtype_, od::kComplex, [&]<class T>() {
      const auto* first = static_cast<const T*>(elements);
      std::transform(first, first + count, reinterpret_cast<T*>(copy),
                     [](T z) { return std::conj(z); });
    });
    return copy;
  }

  od_dtype dtype_;  // of the result
};

using common::EinsumAxes;

bool Has(od::Dims labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

// The distinct labels that pass `test`, in order.
template <class Test>
od::DimVector Filter(od::Dims labels, const Test& test) {
  od::DimVector kept;
  for (const int64_t label : labels) {
    if (test(label) && !Has(kept, label)) kept.push_back(label);
  }
  return kept;
}

od::DimVector Join(od::Dims batch, od::Dims first, od::Dims second) {
  return JoinDims(JoinDims(batch, first), second);
}

// Dense elements with a label for each axis. A label that repeats means a diagonal.
struct Term {
  const std::byte* elements;
  od::DimVector labels;
};

// Each label of two terms plays one part in a batch of matrix products. One that both have is of
// the batch if the output has it too, and else of the depth. One that a single term has counts rows
// or columns, unless the output lacks it: then it is summed over first.
class Evaluator {
 public:
  Evaluator(od::Call& call, const EinsumAxes& axes, od_dtype dtype)
      : call_(call), axes_(axes), dtype_(dtype), size_(static_cast<int64_t>(od::SizeOf(dtype))) {}

  // Axes of size 1 take no part, which also serves those that broadcast.
  Term Input(int index) const {
    const od::Tensor tensor = call_.input(index);
    Term term{Widen(call_, tensor), {}};
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.dim(axis) != 1) term.labels.push_back(axes_.inputs[index][axis]);
    }
    return term;
  }

  // Sums over the labels that are neither among `others` nor the output's.
  Term Reduce(const Term& term, od::Dims others) const {
    const auto stays = [&](int64_t label) {
      return Has(others, label) || Has(axes_.output, label);
    };
    const od::DimVector summed = Filter(term.labels, [&](int64_t label) { return !stays(label); });
    if (summed.empty()) return term;
    const od::DimVector kept = Filter(term.labels, stays);
    std::byte* ones = Allocate(summed);
    const int32_t one = 1;
    Convert(call_, OD_INT32, &one, dtype_, ones, 1);
    Repeat(ones, size_, ones, Count(summed));
    std::byte* sums = Allocate(kept);
    MultiplyBatch(call_, dtype_, 1, {Count(kept), 1, Count(summed)},
                  Arrange(term, {}, kept, summed), {ones}, sums);
    return {sums, kept};
  }

  void Multiply(const Term& a, const Term& b, const od::DimVector& output,
                std::byte* result) const {
    const auto in_a = [&](int64_t label) { return Has(a.labels, label); };
    const auto in_b = [&](int64_t label) { return Has(b.labels, label); };
    const od::DimVector batch = Filter(output, [&](int64_t l) { return in_a(l) && in_b(l); });
    const od::DimVector rows = Filter(output, [&](int64_t l) { return !in_b(l); });
    const od::DimVector columns = Filter(output, [&](int64_t l) { return !in_a(l); });
    const od::DimVector depth = Filter(a.labels, [&](int64_t l) { return !Has(output, l); });
    const od::DimVector labels = Join(batch, rows, columns);
    const bool is_direct = od::SameDims(labels, output);
    if (!is_direct && od::SameDims(Join(batch, columns, rows), output))
      return Multiply(b, a, output, result);
    std::byte* product = is_direct ? result : Allocate(labels);
    MultiplyBatch(call_, dtype_, Count(batch), {Count(rows), Count(columns), Count(depth)},
                  Arrange(a, batch, rows, depth), Arrange(b, batch, depth, columns), product);
    if (!is_direct) Copy({product, labels}, output, result);
  }

  // Both have the same labels. Elements of `target` off its diagonals are left alone.
  void Copy(const Term& term, od::Dims labels, std::byte* target) const {
    const od::DimVector distinct = Filter(labels, [](int64_t /*label*/) { return true; });
    CopyBox(call_, axes_.SizesOf(distinct), size_, term.elements, LayoutOf(term.labels, distinct),
            target, LayoutOf(labels, distinct));
  }

 private:
  int64_t Count(od::Dims labels) const { return od::Product(axes_.SizesOf(labels)); }
  std::byte* Allocate(od::Dims labels) const {
    return call_.Scratch<std::byte>(Count(labels) * size_).data();
  }

  Layout LayoutOf(od::Dims labels, od::Dims order) const {
    const od::DimVector strides = DenseStrides(axes_.SizesOf(labels));
    Layout layout{.strides = od::DimVector(order.size(), 0)};
    for (size_t axis = 0; axis < labels.size(); ++axis)
      layout.strides[std::ranges::find(order, labels[axis]) - order.begin()] += strides[axis];
    return layout;
  }

  // The term as matrices, without a copy if it is laid out as those or as their transposes.
  Factors Arrange(const Term& term, od::Dims batch, od::Dims rows, od::Dims columns) const {
    // A copy that keeps the last axis last moves whole rows.
    const bool transposed = !columns.empty() && Has(rows, term.labels.back());
    const od::DimVector labels =
        transposed ? Join(batch, columns, rows) : Join(batch, rows, columns);
    if (od::SameDims(term.labels, labels)) return {term.elements, transposed};
    std::byte* copy = Allocate(labels);
    Copy(term, labels, copy);
    return {copy, transposed};
  }

  od::Call& call_;
  const EinsumAxes& axes_;
  od_dtype dtype_;
  int64_t size_;
};

class Einsum {
 public:
  explicit Einsum(const od::Node& node) : equation_(node.Str("equation"), node.input_count()) {}

  void operator()(od::Call& call, od::Tensor first) const {
    const od::Tensor last = call.input(call.input_count() - 1);
    const std::array shapes = {first.dims(), last.dims()};
    const EinsumAxes axes = equation_.Resolve(std::span(shapes).first(call.input_count()));
    const od::MutableTensor output = call.Output(0, axes.SizesOf(axes.output));
    const WideResult result(call, output);
    od::DimVector labels;
    for (const int64_t label : axes.output) {
      if (axes.sizes[label] != 1) labels.push_back(label);
    }
    const bool is_empty = first.size() == 0 || last.size() == 0;
    const auto repeats = [&](int64_t label) { return std::ranges::count(labels, label) > 1; };
    if (is_empty || std::ranges::any_of(labels, repeats)) result.Zero();
    if (!is_empty) {
      const Evaluator evaluate(call, axes, WideDType(output.dtype()));
      const Term a = evaluate.Input(0);
      if (call.input_count() == 1) {
        evaluate.Copy(evaluate.Reduce(a, {}), labels, result.data());
      } else {
        const Term b = evaluate.Input(1);
        evaluate.Multiply(evaluate.Reduce(a, b.labels), evaluate.Reduce(b, a.labels), labels,
                          result.data());
      }
    }
    result.Finish();
  }

 private:
  common::EinsumEquation equation_;
};

}  // namespace

void RegisterMatmul(od::Plugin& plugin) {
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})
    plugin.Kernel<MatMul>(op);
  plugin.Kernel<Einsum>("Einsum", {od::Where("T", kFractions + od::Types<int32_t, int64_t>{})});
  plugin.Kernel<MatMul>("SparseMatMul");
}

}  // namespace portable
