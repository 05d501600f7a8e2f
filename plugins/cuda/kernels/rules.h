// What the dense and the sparse drivers of the update rules share.
#pragma once

#include "common/update_loop.h"
#include "kernels/elements.h"

namespace gpu {

// Assignments and scatters, as rules without scalars.
template <class S>
struct Add {
  static constexpr update::Family kFamily{"Add", "var", "value"};
  OD_KERNEL void operator()(S value, S& var) const { var += value; }
};

template <class S>
struct Subtract {
  static constexpr update::Family kFamily{"Subtract", "var", "value"};
  OD_KERNEL void operator()(S value, S& var) const { var -= value; }
};

template <class S>
struct Replace {
  static constexpr update::Family kFamily{"Replace", "var", "value"};
  OD_KERNEL void operator()(S value, S& var) const { var = value; }
};

template <template <class> class Rule, class Wide>
struct BoundRule {
  static constexpr bool kHasIndices = update::HasSparseForms(Rule<Wide>::kFamily);
  static constexpr bool kHasOption = Rule<Wide>::kFamily.option != nullptr;
  static constexpr int kStates = update::CountWords(Rule<Wide>::kFamily.state);
  static constexpr int kScalars =
      update::CountWords(Rule<Wide>::kFamily.inputs) - (kHasIndices ? 2 : 1);
  using State = std::array<Wide, kStates>;

  // Scalars are read here, on the device, so a step need not wait for the kernels that make them.
  OD_KERNEL explicit BoundRule(const Update& update)
      : rule(Make(update, std::make_index_sequence<kScalars>())) {}

  OD_KERNEL void operator()(Wide gradient, State& state) const {
    Apply(gradient, state, std::make_index_sequence<kStates>());
  }

  OD_KERNEL static Wide Read(const Update::Scalar& scalar) {
    return scalar.on_device.data != nullptr ? Load<Wide>(scalar.on_device, 0)
                                            : static_cast<Wide>(scalar.value);
  }

  template <size_t... kIndex>
  OD_KERNEL static Rule<Wide> Make([[maybe_unused]] const Update& update,
                                   std::index_sequence<kIndex...> /*scalars*/) {
    if constexpr (kHasOption) {
      return Rule<Wide>{Read(update.scalars[kIndex])..., update.option};
    } else {
      return Rule<Wide>{Read(update.scalars[kIndex])...};
    }
  }

  template <size_t... kIndex>
  OD_KERNEL void Apply(Wide gradient, State& state, std::index_sequence<kIndex...> /*all*/) const {
    rule(gradient, state[kIndex]...);
  }

  Rule<Wide> rule;
};

}  // namespace gpu
