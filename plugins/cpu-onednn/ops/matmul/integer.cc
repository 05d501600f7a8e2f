// With VNNI or AMX, one instruction multiplies four unsigned bytes of A by four signed ones of B.
// So a signed A gets 128 added to each element, and each sum starts from -128 times the sum of its
// column of B. Without those instructions, or for an unsigned B, bytes are multiplied as floats.

#include "ops/matmul/integer.h"

#include <cstring>

#include "narrow/widening.h"

namespace tuned {
namespace {

constexpr int64_t kQuad = 4;
constexpr int32_t kSignShift = 128;

int32_t ValueOf(std::byte element, od_dtype dtype) {
  return dtype == OD_INT8 ? int32_t{std::to_integer<int8_t>(element)}
                          : std::to_integer<int32_t>(element);
}

}  // namespace

bool IntegerMatMul::Takes(const od::Node& node) {
  const auto is_bytes = [&](int input) {
    return node.input(input).dtype() == OD_INT8 || node.input(input).dtype() == OD_UINT8;
  };
  return node.op() == "BatchMatMulV3" && is_bytes(0) && is_bytes(1) &&
         node.output(0).dtype() == OD_INT32;
}

IntegerMatMul::IntegerMatMul(const od::Node& node, const Context& context, int a, int b,
                             FusedResult result)
    : context_(context),
      attrs_(node),
      a_(a),
      b_(b),
      result_(std::move(result)),
      cache_(context),
      gemm_(context) {}

IntegerMatMul::Matrix IntegerMatMul::FirstOf(od::Tensor matrices, bool is_transposed) {
  const od::Dims dims = matrices.dims().last(2);
  if (is_transposed) return {matrices.bytes(), matrices.dtype(), dims[1], dims[0], 1, dims[1]};
  return {matrices.bytes(), matrices.dtype(), dims[0], dims[1], dims[1], 1};
}

Arithmetic IntegerMatMul::ArithmeticFor(const Matrix& b) const {
  return context_.matrix.has_quads && b.dtype == OD_INT8 ? Arithmetic::kByteQuads
                                                         : Arithmetic::kWholeFloats;
}

Panels IntegerMatMul::PanelsFor(const Matrix& b) const {
  const bool has_quads = ArithmeticFor(b) == Arithmetic::kByteQuads;
  return {has_quads ? CeilDiv(b.rows, kQuad) : b.rows, b.cols, context_.matrix.panel_width};
}

// After the panels come two rows of offsets: zeros, and those for a shifted A.
void IntegerMatMul::Pack(const od::Call& call, const Matrix& b, float* words) const {
  const Panels panels = PanelsFor(b);
  const bool has_quads = ArithmeticFor(b) == Arithmetic::kByteQuads;
  const int64_t grain = CeilDiv(kGrainElements, b.rows * panels.width);
  call.ParallelFor(CeilDiv(b.cols, panels.width), grain, [&](int64_t panel, int64_t end) {
    for (int64_t col = panel * panels.width; panel < end; ++panel, col += panels.width) {
      const int64_t count = std::min(panels.width, b.cols - col);
      std::array<uint32_t, dnn::kPanelWidth> offsets{};  // they wrap around, as the sums do
      for (int64_t row = 0; row < b.rows; ++row) {
        const std::byte* source = b.first + row * b.row_stride + col * b.col_stride;
        float* target = words + panels.At(has_quads ? row / kQuad : row, col);
        for (int64_t i = 0; i < count; ++i) {
          const int32_t value = ValueOf(source[i * b.col_stride], b.dtype);
          offsets[i] -= kSignShift * value;
          if (has_quads) {
            reinterpret_cast<std::byte*>(target + i)[row % kQuad] = source[i * b.col_stride];
          } else {
            target[i] = static_cast<float>(value);
          }
        }
      }
      std::memcpy(words + panels.floats() + b.cols + col, offsets.data(), count * sizeof(uint32_t));
    }
  });
}

void IntegerMatMul::Stage(const Matrix& a, Arithmetic arithmetic, od::Interval rows,
                          float* words) const {
  const int64_t k = a.cols;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const std::byte* source = a.first + row * a.row_stride;
    if (arithmetic == Arithmetic::kWholeFloats) {
      if (a.col_stride == 1) context_.conversions.widen[a.dtype](source, words, k);
      for (int64_t i = 0; a.col_stride != 1 && i < k; ++i)
        words[i] = static_cast<float>(ValueOf(source[i * a.col_stride], a.dtype));
      words += k;
      continue;
    }
    auto* target = reinterpret_cast<std::byte*>(words);
    words += CeilDiv(k, kQuad);
    words[-1] = 0;
    const auto flip = static_cast<std::byte>(a.dtype == OD_INT8 ? kSignShift : 0);
    if (a.col_stride == 1) {
#pragma omp simd
      for (int64_t i = 0; i < k; ++i) target[i] = source[i] ^ flip;
    } else {
      for (int64_t i = 0; i < k; ++i) target[i] = source[i * a.col_stride] ^ flip;
    }
  }
}

void IntegerMatMul::Multiply(const od::Call& call, const Matrix& a, const Matrix& b,
                             const float* packed, Sums sums) {
  const Arithmetic arithmetic = ArithmeticFor(b);
  const Panels panels = PanelsFor(b);
  const bool is_shifted = arithmetic == Arithmetic::kByteQuads && a.dtype == OD_INT8;
  const auto stage = [&](od::Interval rows, float* words) { Stage(a, arithmetic, rows, words); };
  gemm_.Run(call, {.arithmetic = arithmetic,
                   .m = a.rows,
                   .panels = panels,
                   .b = packed,
                   .c = {sums.first, b.cols},
                   .epilogue = result_.epilogue,
                   .stage = std::cref(stage),
                   .offsets = packed + panels.floats() + (is_shifted ? b.cols : 0),
                   .gives_floats = sums.are_floats});
}

void IntegerMatMul::operator()(od::Call& call) {
  const od::Tensor x = call.input(a_);
  const od::Tensor y = call.input(b_);
  const od::Broadcast<2> batches = attrs_.Batches(x, y);
  const Matrix a = FirstOf(x, attrs_.transpose_a);
  const Matrix b = FirstOf(y, attrs_.transpose_b);
  od::Require(a.cols == b.rows, "the inner sizes of shapes ", x.dims(), " and ", y.dims(),
              " differ: ", a.cols, " and ", b.rows);
  const bool is_one_product =
      batches.count() == 1 || (y.size() == b.rows * b.cols && !attrs_.transpose_a);
  if (!result_.epilogue.empty() && (a.cols == 0 || !is_one_product))
    od::Decline("an epilogue needs one product");
  od::DimVector dims = batches.result();
  dims.append(std::array{a.rows, b.cols});
  const od::MutableTensor output = call.Output(0, result_.Prepare(call, dims, b.cols));
  if (output.size() == 0 || a.cols == 0) {
    std::fill_n(output.mutable_bytes(), output.byte_size(), std::byte{0});
  } else if (output.dtype() == OD_INT32) {
    MultiplyAll(call, batches, {reinterpret_cast<float*>(output.mutable_bytes()), false});
  } else {
    const WideOutput floats(call, output);
    MultiplyAll(call, batches, {floats.data(), true});
    floats.Finish(call, context_);
  }
}

void IntegerMatMul::MultiplyAll(const od::Call& call, const od::Broadcast<2>& batches, Sums sums) {
  const od::Tensor x = call.input(a_);
  const od::Tensor y = call.input(b_);
  Matrix a = FirstOf(x, attrs_.transpose_a);
  Matrix b = FirstOf(y, attrs_.transpose_b);
  const bool has_one_b = y.size() == b.rows * b.cols;
  const Panels panels = PanelsFor(b);
  const int64_t floats = panels.floats() + 2 * b.cols;
  const auto pack = [&](float* words) { Pack(call, b, words); };
  const float* kept = nullptr;
  if (has_one_b) {
    const int64_t depth = attrs_.transpose_b ? -b.rows : b.rows;
    kept = cache_.Get(call, y, {PackedWeights::kBytePanels, depth, b.cols}, floats, pack);
  }
  // Matrices that all meet the same B are the rows of one tall A.
  if (has_one_b && !attrs_.transpose_a) {
    a.rows *= batches.count();
    return Multiply(call, a, b, kept, sums);
  }
  const std::span<float> own = call.Scratch<float>(has_one_b ? 0 : floats);
  std::ranges::fill(own, 0.F);
  batches.ForEachRow(0, batches.count(), [&](int64_t /*at*/, const auto& picks, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      call.CheckCancelled();
      a.first = x.bytes() + (picks[0] + i * batches.row_stride(0)) * a.rows * a.cols;
      b.first = y.bytes() + (picks[1] + i * batches.row_stride(1)) * b.rows * b.cols;
      if (!has_one_b) pack(own.data());
      Multiply(call, a, b, has_one_b ? kept : own.data(), sums);
      sums.first += a.rows * b.cols;
    }
  });
}

void RegisterMatmulInteger(od::Plugin& plugin, const Context& context) {
  plugin.KernelWith<IntegerMatMul>("BatchMatMulV3",
                                   {od::Where<int8_t, uint8_t>("Ta"),
                                    od::Where<int8_t, uint8_t>("Tb"), od::Where<int32_t>("Tout")},
                                   &context);
}

}  // namespace tuned
