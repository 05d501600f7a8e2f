// Comparisons and tests, Boolean and bitwise algebra, and selection.
#include <cmath>

#include "common/op_shapes.h"
#include "drivers/elementwise.h"
#include "drivers/rows.h"

namespace portable {
namespace {

bool CanBroadcast(od::Dims a, od::Dims b) {
  const size_t shared = std::min(a.size(), b.size());
  return std::equal(a.end() - shared, a.end(), b.end() - shared,
                    [](int64_t p, int64_t q) { return p == q || p == 1 || q == 1; });
}

// Without `incompatible_shape_error`, tensors that do not broadcast are simply unequal.
class EqualityKernel : public BinaryKernel {
 public:
  EqualityKernel(const od::Node& node, const ElementwiseOp& op)
      : BinaryKernel(node, op),
        strict_(node.Bool("incompatible_shape_error")),
        result_if_unequal_(node.op() == "NotEqual") {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    if (strict_ || CanBroadcast(x.dims(), y.dims())) return BinaryKernel::operator()(call, x, y);
    call.Output<bool>(0, {})[0] = result_if_unequal_;
  }

 private:
  bool strict_;
  bool result_if_unequal_;
};

class ApproximateEqual {
 public:
  explicit ApproximateEqual(const od::Node& node) : tolerance_(node.Float("tolerance")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    RequireDims(y, x.dims(), "y");
    const double* a = ElementsAs<double>(call, x);
    std::transform(a, a + x.size(), ElementsAs<double>(call, y),
                   call.Output<bool>(0, x.dims()).begin(),
                   [&](double u, double v) { return std::abs(u - v) < tolerance_; });
  }

 private:
  double tolerance_;
};

// The count is clamped to the type's width.
template <class T>
int ShiftCount(T count) {
  return static_cast<int>(std::clamp<T>(count, 0, 8 * sizeof(T) - 1));
}
template <class Function>
void Bitwise(od::Plugin& plugin, const char* name, Function function) {
  Elementwise<BinaryKernel>(plugin, name, kIntegers, function);
}

void PopulationCount(od::Call& call, od::Tensor x) {
  const od::Out<uint8_t> counts = ZeroOutput(call, 0, x.dims());
  for (size_t i = 0; i < x.byte_size(); ++i)
    counts[i / ElementSize(x)] += std::popcount(Elements<uint8_t>(x)[i]);
}

template <class Element>
void Choose(const Run& run) {
  const auto* condition = static_cast<const uint8_t*>(run.inputs[0]);
  const auto* if_true = static_cast<const Element*>(run.inputs[1]);
  const auto* if_false = static_cast<const Element*>(run.inputs[2]);
  auto* output = static_cast<Element*>(run.output);
  const int64_t count = run.count;
  if constexpr (sizeof(Element) == sizeof(uint32_t)) {
    // Both sides are read, so that the loop needs no branch.
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t first = reinterpret_cast<const uint32_t*>(if_true)[i];
      const uint32_t second = reinterpret_cast<const uint32_t*>(if_false)[i];
      reinterpret_cast<uint32_t*>(output)[i] = condition[i] != 0 ? first : second;
    }
  } else {
    for (int64_t i = 0; i < count; ++i) output[i] = (condition[i] != 0 ? if_true : if_false)[i];
  }
}

void SelectBroadcast(od::Call& call, const Operand& condition, od::Tensor t, od::Tensor e,
                     od::Dims dims) {
  // A sequence's mask mostly chooses one side throughout.
  const bool* flags = Elements<bool>(condition.tensor);
  if (const int64_t count = condition.tensor.size();
      count > 0 && std::memchr(flags, flags[0] ? 0 : 1, count) == nullptr) {
    const od::Tensor chosen = flags[0] ? t : e;
    if (od::SameDims(chosen.dims(), dims)) return call.Share(0, chosen);
  }
  Loop loop = nullptr;
  DispatchSize(ElementSize(t), [&]<class Element>(Element /*tag*/) { loop = &Choose<Element>; });
  Map(call, loop, {condition, {t}, {e}}, call.Output(0, dims, od::Reuse(1, 2)));
}

void Select(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  const od::DimVector aligned = common::AlignCondition(condition, t, e);
  SelectBroadcast(call, {condition, aligned}, t, e, t.dims());
}

void SelectV2(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  SelectBroadcast(call, {condition}, t, e,
                  od::BroadcastDims(condition.dims(), od::BroadcastDims(t.dims(), e.dims())));
}

}  // namespace

void RegisterLogic(od::Plugin& plugin) {
  constexpr auto kComparable = kNumbers + od::Types<bool, od::String>{};
  constexpr uint64_t kQuantized = OD_DTYPE_BIT(OD_QINT8) | OD_DTYPE_BIT(OD_QUINT8) |
                                  OD_DTYPE_BIT(OD_QINT16) | OD_DTYPE_BIT(OD_QUINT16) |
                                  OD_DTYPE_BIT(OD_QINT32);
  Elementwise<EqualityKernel>(
      plugin, "Equal", kComparable, [](auto x, auto y) { return x == y; }, kQuantized);
  Elementwise<EqualityKernel>(
      plugin, "NotEqual", kComparable, [](auto x, auto y) { return x != y; }, kQuantized);
  Elementwise<BinaryKernel>(plugin, "Less", kReals, [](auto x, auto y) { return x < y; });
  Elementwise<BinaryKernel>(plugin, "LessEqual", kReals, [](auto x, auto y) { return x <= y; });
  Elementwise<BinaryKernel>(plugin, "Greater", kReals, [](auto x, auto y) { return x > y; });
  Elementwise<BinaryKernel>(plugin, "GreaterEqual", kReals, [](auto x, auto y) { return x >= y; });

  plugin.Kernel<ApproximateEqual>("ApproximateEqual", {od::Where("T", kReals)});
  Elementwise<UnaryKernel>(plugin, "IsFinite", od::kFloats,
                           [](auto x) { return std::isfinite(x); });
  Elementwise<UnaryKernel>(plugin, "IsInf", od::kFloats, [](auto x) { return std::isinf(x); });
  Elementwise<UnaryKernel>(plugin, "IsNan", od::kFloats, [](auto x) { return std::isnan(x); });

  Elementwise<BinaryKernel>(plugin, "LogicalAnd", kBool, [](bool x, bool y) { return x && y; });
  Elementwise<BinaryKernel>(plugin, "LogicalOr", kBool, [](bool x, bool y) { return x || y; });
  Elementwise<UnaryKernel>(plugin, "LogicalNot", kBool, [](bool x) { return !x; });

  Elementwise<UnaryKernel>(plugin, "Invert", kIntegers, [](auto x) { return ~x; });
  Bitwise(plugin, "BitwiseAnd", [](auto x, auto y) { return x & y; });
  Bitwise(plugin, "BitwiseOr", [](auto x, auto y) { return x | y; });
  Bitwise(plugin, "BitwiseXor", [](auto x, auto y) { return x ^ y; });
  Bitwise(plugin, "LeftShift", [](auto x, auto y) { return x << ShiftCount(y); });
  Bitwise(plugin, "RightShift", [](auto x, auto y) { return x >> ShiftCount(y); });
  plugin.Kernel<PopulationCount>("PopulationCount");

  plugin.Kernel<Select>("Select");
  plugin.Kernel<SelectV2>("SelectV2");
}

}  // namespace portable
