// Layer normalization over the last axis, as Keras 2, Keras 3, Hugging Face and people spell it.
#pragma once

#include "common/fuser.h"

namespace common {

// What a kernel needs to know of one layer norm. Its input 0 is x.
struct LayerNormForm {
  // These decline a call whose shapes make the nodes something else.
  int64_t WidthOf(od::Tensor x) const;
  std::optional<od::Tensor> ScaleOf(const od::Call& call) const { return RowOf(call, scale_input); }
  std::optional<od::Tensor> ShiftOf(const od::Call& call) const { return RowOf(call, shift_input); }

  std::array<int64_t, 2> axes;  // of the two means
  float epsilon;
  // With f = scale / deviation, whether it is x * f + (shift - mean * f), which rounds differently
  // from (x - mean) * f + shift.
  bool is_multiplied_out;
  std::optional<int> scale_input, shift_input;

 private:
  static std::optional<od::Tensor> RowOf(const od::Call& call, std::optional<int> input);
};

// Hands each one of float32 to `claim`, with a draft that is complete.
void FindLayerNorms(const Fuser& fuser,
                    const std::function<void(const Draft&, const LayerNormForm&)>& claim);

}  // namespace common
