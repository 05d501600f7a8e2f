#include "ops/matmul/matmul.h"

#include <opdock/plugin/broadcast.hpp>
#include "narrow/widening.h"

namespace tuned {
namespace {

od::Dims BatchDims(od::Tensor matrices) { return matrices.dims().first(matrices.rank() - 2); }

}  // namespace

MatMul::MatMul(const od::Node& node, const Context& context, int a, int b, FusedResult result)
    : context_(context),
      a_(a),
      b_(b),
      result_(std::move(result)),
      gemm_(context),
      is_batched_(node.op().starts_with("Batch")),
      broadcasts_(node.op() != "BatchMatMul"),
      transpose_a_(node.Bool(is_batched_ ? "adj_x" : "transpose_a")),
      transpose_b_(node.Bool(is_batched_ ? "adj_y" : "transpose_b")) {}

void MatMul::RequireRanks(od::Tensor a, od::Tensor b) const {
  if (!is_batched_) {
    a.RequireRank(2, "a");
    b.RequireRank(2, "b");
  }
  od::Require(a.rank() >= 2 && b.rank() >= 2, "x and y must have rank 2 or more, but have shapes ",
              a.dims(), " and ", b.dims());
  od::Require(broadcasts_ || od::SameDims(BatchDims(a), BatchDims(b)),
              "x and y must have the same batch dimensions, but have shapes ", a.dims(), " and ",
              b.dims());
}

void MatMul::operator()(od::Call& call) {
  const od::Tensor a = call.input(a_);
  const od::Tensor b = call.input(b_);
  RequireRanks(a, b);
  const od::Dims a_dims = a.dims().last(2);
  const od::Dims b_dims = b.dims().last(2);
  const int64_t m = a_dims[transpose_a_ ? 1 : 0];
  const int64_t k = a_dims[transpose_a_ ? 0 : 1];
  const int64_t n = b_dims[transpose_b_ ? 0 : 1];
  od::Require(k == b_dims[transpose_b_ ? 1 : 0], "matrices of shapes ", a.dims(),
              transpose_a_ ? " (transposed)" : "", " and ", b.dims(),
              transpose_b_ ? " (transposed)" : "", " do not agree in their inner dimension");
  const od::DimVector batch_dims = od::BroadcastDims(BatchDims(a), BatchDims(b));
  od::DimVector dims = batch_dims;
  dims.append(std::array{m, n});
  // Matrices that all meet the same B are the rows of one tall A.
  const bool is_stacked = !transpose_a_ && od::Product(BatchDims(b)) == 1;
  const int64_t rows = is_stacked ? od::Product(a.dims().first(a.rank() - 1)) : m;
  dims = result_.Prepare(call, dims, n);
  const uint64_t addend = result_.Reusable({a_, b_});
  const bool overwrites =
      addend != 0 && MayOverwriteAddend(context_, rows, n, k, result_.epilogue.in_registers());
  const WideOutput c(call, call.Output(0, dims, overwrites ? addend : 0));
  if (c.size() == 0) return;
  if (k == 0) {
    result_.FillWithZeros({c.data(), n}, c.size() / n, n);
    return c.Finish(call, context_);
  }

  const Product product{.m = rows,
                        .n = n,
                        .k = k,
                        .a = Widened(call, context_, a).data(),
                        .a_rows = {transpose_a_ ? 1 : k},
                        .a_cols = {transpose_a_ ? m : 1},
                        .b_stride = b.dims().back(),
                        .b_transposed = transpose_b_,
                        .c = c.data(),
                        .c_stride = n};
  gemm_.Run(call, {.product = product,
                   .batch = is_stacked ? Gemm::Batch() : BatchOf(a, b, batch_dims, product),
                   .absorbed = {kNoFormula, result_.epilogue},
                   .weights = b,
                   .a_dtype = a.dtype()});
  c.Finish(call, context_);
}

Gemm::Batch MatMul::BatchOf(od::Tensor a, od::Tensor b, od::Dims batch_dims,
                            const Product& product) {
  Gemm::Batch batch;
  std::array<int64_t, 3> strides = {product.m * product.k, product.k * product.n,
                                    product.m * product.n};
  for (size_t axis = batch_dims.size(); axis-- > 0;) {
    const int64_t a_size = od::AlignedSize(BatchDims(a), batch_dims.size(), axis);
    const int64_t b_size = od::AlignedSize(BatchDims(b), batch_dims.size(), axis);
    batch.Add(batch_dims[axis], a_size > 1 ? strides[0] : 0, b_size > 1 ? strides[1] : 0,
              strides[2]);
    strides = {strides[0] * a_size, strides[1] * b_size, strides[2] * batch_dims[axis]};
  }
  return batch;
}

void RegisterMatmulMatmul(od::Plugin& plugin, const Context& context) {
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2"}) {
    plugin.KernelWith<MatMul>(op, {kAnyFloat}, &context);
  }
  plugin.KernelWith<MatMul>("SparseMatMul", {}, &context);
  // Its operands are cast to the result's dtype. These are the ones that this leaves as they are.
  const auto add_mixed = [&]<class Result>(od::Types<Result> result, auto others) {
    const auto operands = result + others + od::Types<int8_t, uint8_t>();
    plugin.KernelWith<MatMul>(
        "BatchMatMulV3",
        {od::Where("Ta", operands), od::Where("Tb", operands), od::Where("Tout", result)},
        &context);
  };
  add_mixed(od::Types<float>(), od::Types<od::Half, od::BFloat16>());
  add_mixed(od::Types<od::Half>(), od::Types<>());
  add_mixed(od::Types<od::BFloat16>(), od::Types<>());
}

}  // namespace tuned
