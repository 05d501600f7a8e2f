#include "drivers/random.h"

#include <opdock/plugin/broadcast.hpp>

#include "drivers/copy.h"

namespace portable {

PhiloxPosition StreamOfSeed(od::Call& call, od::Tensor seed) {
  RequireDims(seed, Sizes(2), "seed");
  const auto* numbers = ElementsAs<uint64_t>(call, seed);
  Philox words({0x02461e293ec8f720, numbers[1], numbers[0]});
  return {Bits<uint64_t>(words), Bits<uint64_t>(words), 0};
}

std::array<int64_t, 3> Generator::StateOf(PhiloxPosition position) {
  return Sizes(position.block, position.stream, position.key);
}

PhiloxPosition Generator::Reserve(od::Call& call, int64_t elements) {
  common::RequirePhilox(call.input(1));
  const od::Record variable = LockVariable(call, od::Access::kWrite);
  const od::Tensor held = ReadVariable(variable, OD_INT64);
  od::Require(held.rank() == 1 && held.size() >= 3,
              "a generator's state must be a vector of 3 numbers, but has shape ", held.dims());
  const od::Out<int64_t> state = variable.Write();
  const auto word = [&](int i) { return static_cast<uint64_t>(state[i]); };
  const PhiloxPosition start{.key = word(2), .stream = word(1), .block = word(0)};
  PhiloxPosition end = start.Skip(common::kPhiloxBlocksPerElement * elements);
  if (end.block < start.block) ++end.stream;
  std::ranges::copy(StateOf(end), state.begin());
  return start;
}

const double* BroadcastParameter(od::Call& call, od::Tensor parameter, od::Dims dims) {
  const auto* values = ElementsAs<double>(call, parameter);
  if (parameter.size() == od::Product(dims)) return values;
  double* repeated = call.Scratch<double>(od::Product(dims)).data();
  CopyBox(call, dims, sizeof(double), values,
          {.strides = BroadcastStrides(parameter.dims(), dims.size())}, repeated,
          {.strides = DenseStrides(dims)});
  return repeated;
}

od::DimVector ParametersShape(od::Call& call, int first, od::Dims shape) {
  od::DimVector dims;
  for (int i = first; i < call.input_count(); ++i) {
    dims = od::BroadcastDims(dims, call.input(i).dims());
  }
  od::Require(dims.size() <= shape.size() && od::SameDims(shape.last(dims.size()), dims), "shape ",
              shape, " must end with that of the parameters, ", od::Dims(dims));
  return dims;
}

}  // namespace portable
