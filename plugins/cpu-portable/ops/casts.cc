// Conversions between dtypes.
#include <opdock/plugin/narrow.hpp>

#include <cmath>

#include "drivers/elementwise.h"
#include "drivers/rows.h"
#include "drivers/wide.h"

namespace portable {
namespace {

// The stored bits of a float's significand, or of a complex number's parts. 0 for other dtypes.
int SignificandBits(od_dtype dtype) {
  switch (dtype) {
    case OD_BFLOAT16: return 7;
    case OD_FLOAT16: return 10;
    case OD_FLOAT32:
    case OD_COMPLEX64: return 23;
    case OD_FLOAT64:
    case OD_COMPLEX128: return 52;
    default: return 0;
  }
}

// A copy of `x` without the lowest `dropped` bits of each significand. NaN stays NaN.
template <class Float, class Bits>
const void* Truncated(od::Call& call, od::Tensor x, int dropped) {
  const std::span<Float> copy = call.Scratch<Float>(x.byte_size() / sizeof(Float));
  std::transform(Elements<Float>(x), Elements<Float>(x) + copy.size(), copy.begin(), [&](Float v) {
    return std::isnan(v) ? v : std::bit_cast<Float>(std::bit_cast<Bits>(v) >> dropped << dropped);
  });
  return copy.data();
}

// To or from an 8-bit float or a 4-bit integer, by way of doubles.
void CastNarrow(od::Call& call, od::Tensor x) {
  const od::MutableTensor y = call.Output(0, x.dims());
  const std::span<double> wide = call.Scratch<double>(x.size());
  if (od::IsNarrow(x.dtype())) {
    for (int64_t i = 0; i < x.size(); ++i)
      wide[i] = od::Widen(x.dtype(), std::to_integer<uint8_t>(x.bytes()[i]));
  } else {
    Convert(call, Unquantized(x.dtype()), x.bytes(), OD_FLOAT64, wide.data(), x.size());
  }
  if (!od::IsNarrow(y.dtype()))
    return Convert(call, OD_FLOAT64, wide.data(), Unquantized(y.dtype()), y.mutable_bytes(),
                   x.size());
  for (int64_t i = 0; i < x.size(); ++i)
    y.mutable_bytes()[i] = std::byte{od::Narrow(y.dtype(), wide[i])};
}

class Cast {
 public:
  explicit Cast(const od::Node& node)
      : from_(Unquantized(node.Type("SrcT"))),
        to_(Unquantized(node.Type("DstT"))),
        is_same_(node.Type("SrcT") == node.Type("DstT")) {
    const auto stand_in = [](od_dtype dtype) { return od::IsNarrow(dtype) ? OD_FLOAT64 : dtype; };
    if (from_ != to_ && !CanConvert(stand_in(from_), stand_in(to_))) {
      od::Decline("there is no cast from ", od::NameOf(from_), " to ", od::NameOf(to_));
    }
    if (node.Bool("Truncate") && SignificandBits(to_) > 0 && WideDType(from_) == from_) {
      dropped_bits_ = SignificandBits(from_) - SignificandBits(to_);
    }
  }

  void operator()(od::Call& call, od::Tensor x) const {
    if (is_same_) return call.Share(0, x);
    if (od::IsNarrow(from_) || od::IsNarrow(to_)) return CastNarrow(call, x);
    const void* source = x.bytes();
    if (dropped_bits_ > 0) {
      source = SignificandBits(from_) == SignificandBits(OD_FLOAT32)
                   ? Truncated<float, uint32_t>(call, x, dropped_bits_)
                   : Truncated<double, uint64_t>(call, x, dropped_bits_);
    }
    Convert(call, from_, source, to_, call.Output(0, x.dims()).mutable_bytes(), x.size());
  }

 private:
  od_dtype from_;
  od_dtype to_;
  bool is_same_;
  int dropped_bits_ = 0;
};

class Bitcast {
 public:
  explicit Bitcast(const od::Node& node)
      : size_(static_cast<int64_t>(od::SizeOf(node.Type("type")))) {}

  void operator()(od::Call& call, od::Tensor x) const {
    od::DimVector dims(x.dims());
    if (size_ < ElementSize(x)) dims.push_back(ElementSize(x) / size_);
    if (size_ > ElementSize(x)) {
      od::Require(x.rank() > 0 && dims.back() * ElementSize(x) == size_, "shape ", x.dims(),
                  " must end in ", size_ / ElementSize(x));
      dims = x.dims().first(x.rank() - 1);
    }
    std::copy_n(x.bytes(), x.byte_size(), call.Output(0, dims).mutable_bytes());
  }

 private:
  int64_t size_;
};

bool IsTrue(od::Call& call, od::Tensor x) {
  if (x.rank() > 0) return x.size() > 0;
  if (x.dtype() == OD_STRING) return !Elements<od::String>(x)->view().empty();
  return *ElementsAs<bool>(call, x);
}

void ToBool(od::Call& call, od::Tensor x) { call.Output<bool>(0, {})[0] = IsTrue(call, x); }

}  // namespace

void RegisterCasts(od::Plugin& plugin) {
  plugin.Kernel<Cast>("Cast");
  plugin.Kernel<Bitcast>("Bitcast");
  plugin.Kernel<ToBool>("ToBool");
}

}  // namespace portable
