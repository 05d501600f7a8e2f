#include "drivers/basics.h"

namespace portable {

std::span<const int64_t> AllIndices(od::Call& call, od::Tensor tensor) {
  const auto count = static_cast<size_t>(tensor.size());
  if (tensor.dtype() == OD_INT64) return {Elements<int64_t>(tensor), count};
  const std::span<int64_t> indices = call.Scratch<int64_t>(count);
  Dispatch(tensor.dtype(), od::Types<int32_t, int16_t, int8_t, uint8_t>{},
           [&]<class T>() { std::copy_n(Elements<T>(tensor), count, indices.begin()); });
  return indices;
}

std::span<const int64_t> IndicesBelow(od::Call& call, od::Tensor tensor, int64_t limit,
                                      std::string_view what) {
  const std::span<const int64_t> indices = AllIndices(call, tensor);
  const auto bad = std::find_if(indices.begin(), indices.end(),
                                [limit](int64_t index) { return index < 0 || index >= limit; });
  if (bad != indices.end()) {
    od::Fail(OD_INVALID_ARGUMENT, what, "[", bad - indices.begin(), "] = ", *bad, " is not in [0, ",
             limit, ")");
  }
  return indices;
}

void OutputIndices(od::Call& call, int index, od::Dims dims, std::span<const int64_t> values) {
  const od::MutableTensor output = call.Output(index, dims);
  Dispatch(output.dtype(), od::Types<int32_t, int64_t, int16_t, uint16_t>{}, [&]<class T>() {
    T* target = MutableElements<T>(output);
    for (const int64_t value : values) {
      if (!std::in_range<T>(value)) {
        od::Fail(OD_INVALID_ARGUMENT, "the result ", value, " does not fit in ",
                 od::NameOf(output.dtype()), "; ask for int64");
      }
      *target++ = static_cast<T>(value);
    }
  });
}

void OutputVector(od::Call& call, int index, std::span<const int64_t> values) {
  const auto count = static_cast<int64_t>(values.size());
  OutputIndices(call, index, {&count, 1}, values);
}

bool Fits(od::Dims dims, od::Dims declared) {
  return std::equal(
      dims.begin(), dims.end(), declared.begin(), declared.end(),
      [](int64_t got, int64_t known) { return known == od::kUnknown || got == known; });
}

void ZeroBytes(od::Call& call, void* target, int64_t bytes) {
  call.ParallelFor(bytes, kChunkBytes, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<std::byte*>(target) + begin, 0, end - begin);
  });
}

od::MutableTensor ZeroOutput(od::Call& call, int index, od::Dims dims) {
  const od::MutableTensor output = call.Output(index, dims);
  ZeroBytes(call, output.mutable_bytes(), output.size() * ElementSize(output));
  return output;
}

void Repeat(const std::byte* element, int64_t size, std::byte* target, int64_t count) {
  DispatchSize(size, [&]<class Element>(Element value) {
    std::memcpy(&value, element, sizeof value);
    int64_t i = 0;
    std::array<Element, 32 / sizeof value> several;
    several.fill(value);
    for (; i + std::ssize(several) <= count; i += std::ssize(several)) {
      std::memcpy(target + i * sizeof value, &several, sizeof several);
    }
    for (; i < count; ++i) std::memcpy(target + i * sizeof value, &value, sizeof value);
  });
}

void FillWith(od::Call& call, const std::byte* element, od::MutableTensor target) {
  const int64_t size = ElementSize(target);
  call.ParallelFor(target.size(), kChunkCost, [&](int64_t begin, int64_t end) {
    Repeat(element, size, target.mutable_bytes() + begin * size, end - begin);
  });
}

}  // namespace portable
