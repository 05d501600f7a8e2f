// Chains of element-wise ops. Memory sets their speed, so one kernel interprets them all: every
// thread takes the same branches, and a chain needs no compiler at run time.
//
// A GPU cannot index its registers, so those of a program lie in shared memory. Each thread has its
// own there, and needs no barrier.
#include "kernels/elements.h"

namespace gpu {
namespace {

// A gradient of an activation takes dy, then x or y. Other gradients take y, then dy.
template <class T, int N>
OD_KERNEL Pack<T, N> Apply(MapOp op, Pack<T, N> as, const Pack<T, N>& bs, const Pack<T, N>& cs) {
  constexpr T kSeluScale = static_cast<T>(1.0507009873554804934);
  constexpr T kSeluScaledAlpha = static_cast<T>(1.7580993408473768599);

// The branch is taken once for all lanes.
#define OD_CASE(name, ...)                                               \
  case MapOp::name:                                                      \
    OD_UNROLL for (int lane = 0; lane < N; ++lane) {                     \
      [[maybe_unused]] const T a = as[lane], b = bs[lane], c = cs[lane]; \
      as[lane] = (__VA_ARGS__);                                          \
    }                                                                    \
    break

  switch (op) {
    OD_CASE(kRoundToHalf, RoundTo(OD_FLOAT16, a));
    OD_CASE(kRoundToBFloat16, RoundTo(OD_BFLOAT16, a));
    OD_CASE(kEqual, a == b);
    OD_CASE(kNotEqual, a != b);
    OD_CASE(kLess, a < b);
    OD_CASE(kLessEqual, a <= b);
    OD_CASE(kGreater, a > b);
    OD_CASE(kGreaterEqual, a >= b);
    OD_CASE(kIsNan, std::isnan(a));
    OD_CASE(kSelect, a != 0 ? b : c);
    OD_CASE(kAdd, a + b);
    OD_CASE(kSub, a - b);
    OD_CASE(kMul, (a * b));
    OD_CASE(kDiv, a / b);
    OD_CASE(kDivNoNan, b == 0 ? 0 : a / b);
    OD_CASE(kMulNoNan, b == 0 ? 0 : a * b);
    OD_CASE(kPow, std::pow(a, b));
    OD_CASE(kMaximum, Larger(a, b));
    OD_CASE(kMinimum, Smaller(a, b));
    OD_CASE(kSquaredDifference, (a - b) * (a - b));
    OD_CASE(kAbs, std::abs(a));
    OD_CASE(kNeg, -a);
    OD_CASE(kSign, a > 0 ? 1 : a < 0 ? -1 : a);
    OD_CASE(kSquare, (a * a));
    OD_CASE(kReciprocal, 1 / a);
    OD_CASE(kSqrt, std::sqrt(a));
    OD_CASE(kRsqrt, 1 / std::sqrt(a));
    OD_CASE(kFloor, std::floor(a));
    OD_CASE(kCeil, std::ceil(a));
    OD_CASE(kExp, std::exp(a));
    OD_CASE(kLog, std::log(a));
    OD_CASE(kLog1p, std::log1p(a));
    OD_CASE(kErf, std::erf(a));
    OD_CASE(kErfc, std::erfc(a));
    OD_CASE(kTanh, std::tanh(a));
    OD_CASE(kSigmoid, 1 / (1 + std::exp(-a)));
    OD_CASE(kRelu, a < 0 ? 0 : a);
    OD_CASE(kRelu6, a < 0 ? 0 : a > 6 ? 6 : a);
    OD_CASE(kLeakyRelu, a > 0 ? a : a * b);
    OD_CASE(kElu, a < 0 ? std::expm1(a) : a);
    OD_CASE(kSelu, a < 0 ? kSeluScaledAlpha * std::expm1(a) : kSeluScale * a);
    OD_CASE(kSoftplus, (a < 0 ? 0 : a) + std::log1p(std::exp(-std::abs(a))));
    OD_CASE(kReciprocalGrad, b == 0 ? 0 : -b * (a * a));
    OD_CASE(kSqrtGrad, b == 0 ? 0 : T{0.5} * b / a);
    OD_CASE(kRsqrtGrad, b == 0 ? 0 : T{-0.5} * (b * a) * (a * a));
    OD_CASE(kTanhGrad, b * (1 - a * a));
    OD_CASE(kSigmoidGrad, b * (a * (1 - a)));
    OD_CASE(kReluGrad, b > 0 ? a : 0);
    OD_CASE(kRelu6Grad, b > 0 && b < 6 ? a : 0);
    OD_CASE(kLeakyReluGrad, b > 0 ? a : a * c);
    OD_CASE(kEluGrad, b < 0 ? a * (b + 1) : a);
    OD_CASE(kSeluGrad, a * (b < 0 ? b + kSeluScaledAlpha : kSeluScale));
    OD_CASE(kSoftplusGrad, a / (1 + std::exp(-b)));
    case MapOp::kStore:
    case MapOp::kCopy: break;
  }
#undef OD_CASE
  return as;
}

template <class Wide, int N>
struct Formula {
  using Args = FormulaArgs;
  using Values = Pack<Wide, N>;

  // All loads are issued before any is used, so that they are in flight together.
  OD_KERNEL static void LoadInputs(const Args& args, int64_t at, Values* registers) {
    const auto offsets = args.walk.At(at);
    std::array<Values, Program::kMaxInputs> values{};
    OD_UNROLL
    for (int i = 0; i < Program::kMaxInputs; ++i) {
      if (i >= args.program.inputs) break;
      if (N > 1 && args.walk.strides[0][i] == 0) {
        values[i] = Repeat<N>(Load<Wide>(args.inputs[i], offsets[i]));
      } else {
        values[i] = LoadPack<Wide, N>(args.inputs[i], offsets[i]);
      }
    }
    OD_UNROLL
    for (int i = 0; i < Program::kMaxInputs; ++i) {
      if (i < args.program.inputs) registers[i * kThreads] = values[i];
    }
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    if (args.fault_flag != nullptr && *args.fault_flag != 0) return;
    Values* registers = static_cast<Values*>(thread.shared) + thread.index;
    thread.ForEachIndex(args.count / N, [&](int64_t i) {
      LoadInputs(args, i * N, registers);
      Values last{};
      OD_NO_UNROLL
      for (int step = 0; step < args.program.length; ++step) {
        const Program::Instruction instruction = args.program.instructions[step];
        const auto fetch = [&](uint8_t operand) {
          if (operand == Program::kLast) return last;
          if (operand != Program::kConstant) return registers[operand * kThreads];
          return Repeat<N, Wide>(BitCast<float>(instruction.constant_bits));
        };
        const Values a = fetch(instruction.operands[0]);
        if (instruction.op == MapOp::kStore) {
          StorePack(args.outputs[instruction.target], i * N, a);
          continue;
        }
        last = Apply(instruction.op, a, fetch(instruction.operands[1]),
                     fetch(instruction.operands[2]));
        if (instruction.target != Program::kLast) registers[instruction.target * kThreads] = last;
      }
    });
  }
};

}  // namespace

Kernel FormulaKernel(Lanes lanes, int64_t registers) {
  const size_t bytes = lanes == Lanes::kOneDouble ? sizeof(double) : CountOf(lanes) * sizeof(float);
  return KernelFor<Formula>(lanes, registers * kThreads * bytes);
}

}  // namespace gpu
