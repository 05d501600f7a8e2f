// Ops that make a tensor from a few values.
#include <cmath>

#include "common/blocks.h"
#include "drivers/rows.h"
#include "drivers/variant_math.h"
#include "drivers/wide.h"

namespace portable {
namespace {

void Fill(od::Call& call, od::Tensor dims, od::Tensor value) {
  od::Require(value.size() == 1 && value.rank() <= 1, "value must be a scalar, but has shape ",
              value.dims());
  FillWith(call, value.bytes(), call.Output(0, ShapeArgument(dims, "dims")));
}

void ZerosLike(od::Call& call, od::Tensor x) { ZeroOutput(call, 0, x.dims()); }

void ZerosLikeVariants(od::Call& call, od::Tensor x) {
  WriteZeros(call, x, call.Output(0, x.dims()));
}

void Empty(od::Call& call, od::Tensor shape) { ZeroOutput(call, 0, ShapeArgument(shape, "shape")); }

void OnesLike(od::Call& call, od::Tensor x) {
  const bool one = true;
  alignas(std::complex<double>) std::array<std::byte, sizeof(std::complex<double>)> element{};
  Convert(call, OD_BOOL, &one, x.dtype(), element.data(), 1);
  FillWith(call, element.data(), call.Output(0, x.dims()));
}

template <class T>
int64_t RangeSize(T start, T limit, T delta) {
  od::Require(delta != 0, "delta must not be 0");
  od::Require(delta > 0 ? start <= limit : start >= limit, "steps of ", delta, " do not lead from ",
              start, " to ", limit);
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max() / 2;
  if constexpr (std::is_integral_v<T>) {
    const auto gap = [](T a, T b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    const uint64_t size = start == limit ? 0 : (gap(start, limit) - 1) / gap(delta, 0) + 1;
    od::Require(size < kMost, "the range has too many elements");
    return static_cast<int64_t>(size);
  } else {
    const T size = std::ceil(std::abs((limit - start) / delta));
    od::Require(size < static_cast<T>(kMost), "the range has too many elements");
    return static_cast<int64_t>(size);
  }
}

constexpr auto kRangeTypes = od::kFloats + od::Types<int32_t, int64_t>{};

void Range(od::Call& call, od::Tensor start, od::Tensor limit, od::Tensor delta) {
  od::Require(start.size() == 1 && limit.size() == 1 && delta.size() == 1,
              "start, limit and delta must be scalars, but have shapes ", start.dims(), ", ",
              limit.dims(), " and ", delta.dims());
  Dispatch(start.dtype(), kRangeTypes, [&]<class T>() {
    using Value = od::Wide<T>;
    const Value first = *Elements<T>(start);
    const Value step = *Elements<T>(delta);
    const int64_t size = RangeSize<Value>(first, *Elements<T>(limit), step);
    T* values = MutableElements<T>(call.Output(0, {&size, 1}));
    for (int64_t i = 0; i < size; ++i)
      values[i] = static_cast<T>(first + static_cast<Value>(i) * step);
  });
}

void LinSpace(od::Call& call, od::Tensor start, od::Tensor stop, od::Tensor num) {
  const double first = RealScalar(call, start, "start");
  const double last = RealScalar(call, stop, "stop");
  const int64_t count = OneIndex(num, "num");
  od::Require(count > 0, "num must be positive, but is ", count);
  const ResultAs<double> values(call, call.Output(0, Sizes(count)));
  for (int64_t i = 0; i < count; ++i)
    values[i] = std::lerp(
        first, last, static_cast<double>(i) / static_cast<double>(std::max<int64_t>(count - 1, 1)));
  values.Finish();
}

class OneHot {
 public:
  explicit OneHot(const od::Node& node) : axis_(node.Int("axis")) {}

  // An index outside [0, depth) leaves its line off.
  void operator()(od::Call& call, od::Tensor indices, od::Tensor /*depth*/, od::Tensor on,
                  od::Tensor off) const {
    const auto [axis, dims] = common::OneHotShape(call, axis_);
    const od::MutableTensor output = call.Output(0, dims);
    FillWith(call, off.bytes(), output);
    const AroundAxis shape(dims, axis);
    const std::span<const int64_t> hot = AllIndices(call, indices);
    for (int64_t i = 0; i < indices.size(); ++i) {
      if (hot[i] < 0 || hot[i] >= shape.size) continue;
      const int64_t at = (i / shape.inner * shape.size + hot[i]) * shape.inner + i % shape.inner;
      std::memcpy(output.mutable_bytes() + at * ElementSize(on), on.bytes(), on.byte_size());
    }
  }

 private:
  int64_t axis_;
};

}  // namespace

void RegisterConstants(od::Plugin& plugin) {
  plugin.Kernel<Fill>("Fill");
  plugin.Kernel<ZerosLike>("ZerosLike", {{"T", ~OD_DTYPE_BIT(OD_VARIANT)}});
  plugin.Kernel<ZerosLikeVariants>("ZerosLike", {{"T", OD_DTYPE_BIT(OD_VARIANT)}});
  plugin.Kernel<Empty>("Empty");
  plugin.Kernel<OnesLike>("OnesLike", {od::Where("T", kNumbers + kBool)});
  plugin.Kernel<Range>("Range", {od::Where("Tidx", kRangeTypes)});
  plugin.Kernel<LinSpace>("LinSpace");
  plugin.Kernel<OneHot>("OneHot");
}

}  // namespace portable
