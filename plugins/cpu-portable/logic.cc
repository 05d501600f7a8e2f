// Comparisons, Boolean algebra and selection.
#include "common/broadcast.h"
#include "drivers/elementwise.h"
#include "families.h"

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

template <class Element>
void Choose(const Run& run) {
  const auto* condition = static_cast<const uint8_t*>(run.inputs[0]);
  const auto* if_true = static_cast<const Element*>(run.inputs[1]);
  const auto* if_false = static_cast<const Element*>(run.inputs[2]);
  auto* output = static_cast<Element*>(run.output);
  const int64_t count = run.count;
  for (int64_t i = 0; i < count; ++i) output[i] = (condition[i] != 0 ? if_true : if_false)[i];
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

// The condition is a scalar, a vector that chooses rows, or as large as the branches.
void Select(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  RequireDims(e, t.dims(), "e");
  od::DimVector aligned(condition.dims());
  if (condition.rank() == 1 && t.rank() > 1) {
    RequireDims(condition, t.dims().first(1), "condition");
    while (std::cmp_less(aligned.size(), t.rank())) aligned.push_back(1);
  } else if (condition.rank() > 0) {
    RequireDims(condition, t.dims(), "condition");
  }
  SelectBroadcast(call, {condition, aligned}, t, e, t.dims());
}

void SelectV2(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  SelectBroadcast(
      call, {condition}, t, e,
      common::BroadcastDims(condition.dims(), common::BroadcastDims(t.dims(), e.dims())));
}

class Bucketize {
 public:
  explicit Bucketize(const od::Node& node)
      : boundaries_(node.Floats("boundaries").begin(), node.Floats("boundaries").end()) {
    od::Require(std::is_sorted(boundaries_.begin(), boundaries_.end()),
                "boundaries must be sorted");
  }

  void operator()(od::Call& call, od::Tensor input) const {
    const od::Out<int32_t> buckets = call.Output<int32_t>(0, input.dims());
    Dispatch(input.dtype(), od::Types<float, double, int32_t, int64_t>{}, [&]<class T>() {
      call.ParallelFor(input.size(), Grain(kFunctionCost), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          buckets[i] =
              std::upper_bound(boundaries_.begin(), boundaries_.end(), Elements<T>(input)[i]) -
              boundaries_.begin();
        }
      });
    });
  }

 private:
  std::vector<float> boundaries_;
};

}  // namespace

void RegisterLogic(od::Plugin& plugin) {
  constexpr auto kComparable = kNumbers + od::Types<bool, od::String>{};
  Elementwise<EqualityKernel>(plugin, "Equal", kComparable, [](auto x, auto y) { return x == y; });
  Elementwise<EqualityKernel>(plugin, "NotEqual", kComparable,
                              [](auto x, auto y) { return x != y; });
  Elementwise<BinaryKernel>(plugin, "Less", kReals, [](auto x, auto y) { return x < y; });
  Elementwise<BinaryKernel>(plugin, "LessEqual", kReals, [](auto x, auto y) { return x <= y; });
  Elementwise<BinaryKernel>(plugin, "Greater", kReals, [](auto x, auto y) { return x > y; });
  Elementwise<BinaryKernel>(plugin, "GreaterEqual", kReals, [](auto x, auto y) { return x >= y; });
  Elementwise<BinaryKernel>(plugin, "LogicalAnd", kBool, [](bool x, bool y) { return x && y; });
  Elementwise<BinaryKernel>(plugin, "LogicalOr", kBool, [](bool x, bool y) { return x || y; });
  Elementwise<UnaryKernel>(plugin, "LogicalNot", kBool, [](bool x) { return !x; });
  plugin.Kernel<Select>("Select");
  plugin.Kernel<SelectV2>("SelectV2");
  plugin.Kernel<Bucketize>("Bucketize");
}

}  // namespace portable
