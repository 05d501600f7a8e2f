#include "drivers/combine.h"

#include <cmath>

namespace portable {
namespace {

// NaN on either side wins.
constexpr auto kMaximum = [](auto x, auto y) { return x < y || std::isnan(y) ? y : x; };
constexpr auto kMinimum = [](auto x, auto y) { return y < x || std::isnan(y) ? y : x; };

template <class Types, class Function>
constexpr LoopTable BinaryLoops(Types types, Function /*function*/) {
  return MakeLoops<Function, 2>(types);
}

// In the order of Combiner.
constexpr std::array kLoops = {
    LoopTable(),
    BinaryLoops(kNumbers, [](auto x, auto y) { return x + y; }),
    BinaryLoops(kNumbers, [](auto x, auto y) { return x - y; }),
    BinaryLoops(kNumbers, [](auto x, auto y) { return x * y; }),
    BinaryLoops(kNumbers, [](auto x, auto y) { return Divide(x, y); }),
    BinaryLoops(kReals, kMaximum),
    BinaryLoops(kReals, kMinimum),
};

}  // namespace

Loop AddLoop(od_dtype dtype) { return CombinerLoops(Combiner::kAdd)[dtype]; }
Loop SubtractLoop(od_dtype dtype) { return CombinerLoops(Combiner::kSubtract)[dtype]; }

const LoopTable& CombinerLoops(Combiner combiner) { return kLoops[static_cast<size_t>(combiner)]; }

Loop CombinerLoop(Combiner combiner, od_dtype dtype) {
  const Loop loop = CombinerLoops(combiner)[dtype];
  od::Require(loop != nullptr, "tensors of ", od::NameOf(dtype), " are not supported");
  return loop;
}

void RequireDivisors(od::Tensor divisors) {
  od::Require(!AnyInteger(divisors, [](auto value) { return value == 0; }),
              "integer division by zero");
}

}  // namespace portable
