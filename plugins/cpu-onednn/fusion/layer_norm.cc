// Layer normalization over the last axis, in one pass.

#include "common/find_layer_norms.h"
#include "fusion/fuser.h"

namespace tuned {
namespace {

const float* ElementsOf(const std::optional<od::Tensor>& row) {
  return row ? od::In<float>(*row).data() : nullptr;
}

struct LayerNormKernel {
  void operator()(od::Call& call) const {
    const od::In<float> x = call.input(0);
    const int64_t width = form.WidthOf(x);
    const LayerNorm norm{width, form.epsilon, ElementsOf(form.ScaleOf(call)),
                         ElementsOf(form.ShiftOf(call)), form.is_multiplied_out};
    const od::Out<float> y = call.Output<float>(0, x.dims(), od::Reuse(0));
    ForEachShare(
        call, x.size() / width, x.size() / (kGrainElements / 3), [&](int64_t row, int64_t end) {
          context.elementwise.layer_norm(norm, &x[row * width], &y[row * width], end - row);
        });
  }

  const Context& context;
  common::LayerNormForm form;
};

}  // namespace

void FuseLayerNorms(Fuser& fuser) {
  common::FindLayerNorms(fuser, [&](const Draft& draft, const common::LayerNormForm& form) {
    fuser.Claim(draft, LayerNormKernel{fuser.context(), form}, "LayerNorm");
  });
}

}  // namespace tuned
