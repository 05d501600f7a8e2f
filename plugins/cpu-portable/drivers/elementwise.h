// Ops that compute each element of the output from the same element of each input.
//
// An op is a function of single values, such as `[](auto x, auto y) { return x + y; }`. It sees
// 16-bit floats as float. Only one contiguous loop is compiled for each op and dtype; shapes,
// broadcasting and threads are the business of drivers that know no type.
#pragma once

#include "drivers/basics.h"

namespace portable {

inline constexpr size_t kMaxOperands = 3;

// The integers that a quantized dtype is stored as. Any other dtype stays.
constexpr od_dtype Unquantized(od_dtype dtype) {
  switch (dtype) {
    case OD_QINT8: return OD_INT8;
    case OD_QUINT8: return OD_UINT8;
    case OD_QINT16: return OD_INT16;
    case OD_QUINT16: return OD_UINT16;
    case OD_QINT32: return OD_INT32;
    default: return dtype;
  }
}

// Contiguous elements. The output may be one of the inputs.
struct Run {
  std::array<const void*, kMaxOperands> inputs;
  void* output;
  int64_t count;
  float alpha;
};
using Loop = void (*)(const Run& run);
using LoopTable = std::array<Loop, od::kDTypeFacts.size()>;

// Applies a binary `loop` to arrays of one length and dtype. `output` may be an input.
void MapDense(od::Call& call, Loop loop, const void* x, const void* y, void* output, int64_t count,
              int64_t element_size);

// An input, under a shape that broadcasts to the output's.
struct Operand {
  od::Tensor tensor;
  od::Dims dims = tensor.dims();
};
// Applies `loop` to inputs that are broadcast together to the shape of `output`.
void Map(od::Call& call, Loop loop, std::initializer_list<Operand> inputs, od::MutableTensor output,
         int64_t grain = kChunkCost);

// A function with a member `alpha` receives the node's attribute of that name.
template <class Function>
inline constexpr bool kHasAlpha = requires(Function function) { function.alpha; };

struct ElementwiseOp {
  LoopTable loops;
  int64_t grain;
  bool has_alpha;
};

class ElementwiseKernel {
 public:
  ElementwiseKernel(const od::Node& node, const ElementwiseOp& op);

 protected:
  void MapSameShape(od::Call& call, od::Tensor x, od::Tensor y) const;

  Loop loop_;
  int64_t grain_;
  uint64_t reusable_;
  float alpha_;
};

struct UnaryKernel : ElementwiseKernel {
  static constexpr size_t kArity = 1;
  using ElementwiseKernel::ElementwiseKernel;
  void operator()(od::Call& call, od::Tensor x) const;
};

// Broadcasts its inputs.
struct BinaryKernel : ElementwiseKernel {
  static constexpr size_t kArity = 2;
  using ElementwiseKernel::ElementwiseKernel;
  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const;
};

// Needs inputs of one shape, as gradients of unary ops do.
struct PairKernel : BinaryKernel {
  using BinaryKernel::BinaryKernel;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const;
};

// A function that returns bool gives a tensor of bools; any other result is rounded to T.
template <class Function, class T, size_t kArity>
void Apply(const Run& run) {
  Function function{};
  if constexpr (kHasAlpha<Function>) function.alpha = run.alpha;
  const auto* x = static_cast<const T*>(run.inputs[0]);
  const auto* y = static_cast<const T*>(run.inputs[kArity - 1]);
  const auto compute = [=](int64_t i) {
    if constexpr (kArity == 1) {
      return function(od::Wide<T>(x[i]));
    } else {
      return function(od::Wide<T>(x[i]), od::Wide<T>(y[i]));
    }
  };
  using Result = std::conditional_t<std::is_same_v<decltype(compute(0)), bool>, bool, T>;
  auto* output = static_cast<Result*>(run.output);
  const int64_t count = run.count;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) output[i] = static_cast<Result>(compute(i));
}

template <class Function, size_t kArity, class... Ts>
constexpr LoopTable MakeLoops(od::Types<Ts...> /*types*/) {
  LoopTable loops{};
  ((loops[od::kDType<Ts>] = &Apply<Function, Ts, kArity>), ...);
  return loops;
}

// Registers `Function` as the op `name`. `kCost` is that of one element, in additions. `quantized`
// is a set of further dtypes, which are read as their integers.
template <class Kernel, int64_t kCost = 1, class Types, class Function>
void Elementwise(od::Plugin& plugin, const char* name, Types types, Function /*function*/,
                 [[maybe_unused]] uint64_t quantized = 0) {
  static constexpr ElementwiseOp kOp{MakeLoops<Function, Kernel::kArity>(Types{}), Grain(kCost),
                                     kHasAlpha<Function>};
  if constexpr (std::is_same_v<Types, od::Types<bool>>) {
    plugin.KernelWith<Kernel>(name, {}, &kOp);
  } else {
    const auto [attr, dtypes] = od::Where("T", types);
    plugin.KernelWith<Kernel>(name, {{attr, dtypes | quantized}}, &kOp);
  }
}

}  // namespace portable
