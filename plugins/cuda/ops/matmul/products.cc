// Matrix products, single and batched.
#include "common/op_shapes.h"
#include "drivers/gemm.h"

namespace gpu {
namespace {

class MatMul : common::MatMulAttrs {
 public:
  MatMul(const od::Node& node, const Settings& settings)
      : MatMulAttrs(node), tf32_(CheckPrecision(node, settings)) {}

  void operator()(od::Call& call, od::Tensor a, od::Tensor b) const {
    const od::Broadcast<2> batches = Batches(a, b);
    const auto size = [](od::Tensor x, bool last) { return x.dim(x.rank() - (last ? 1 : 2)); };
    const int64_t m = size(a, transpose_a);
    const int64_t k = size(a, !transpose_a);
    const int64_t n = size(b, !transpose_b);
    od::Require(k == size(b, transpose_b), "the inner sizes of shapes ", a.dims(), " and ",
                b.dims(), " differ: ", k, " and ", size(b, transpose_b));
    const od::Tensor c = call.Output(0, JoinDims(batches.result(), std::array{m, n}));
    if (c.size() == 0 || k == 0) return Zero(call, c);

    const auto matrices = [&](od::Tensor x, int64_t first, int64_t step, bool transposes) {
      const int64_t area = size(x, false) * size(x, true);
      const Matrices stored{Address(x) + first * area * od::SizeOf(x.dtype()), step * area,
                            size(x, true), 1};
      return transposes ? stored.Transposed() : stored;
    };
    // Within a row of the batch, each input moves by one matrix or stands still.
    batches.ForEachRow(0, batches.count(), [&](int64_t first, const auto& offsets, int64_t count) {
      Multiply(call, {c.dtype(), tf32_, count, m, n, k,
                      matrices(a, offsets[0], batches.row_stride(0), transpose_a),
                      matrices(b, offsets[1], batches.row_stride(1), transpose_b),
                      matrices(c, first, 1, false)});
    });
  }

 private:
  bool tf32_;
};

}  // namespace

void RegisterMatmulProducts(od::Plugin& plugin, const Settings& settings) {
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2"}) {
    plugin.KernelWith<MatMul>(op, {kFloats}, &settings, OnGpu());
  }
}

}  // namespace gpu
