// Layer normalization over the last axis, as one kernel.
#include "common/find_layer_norms.h"
#include "drivers/reduce.h"
#include "fusion/fusions.h"

namespace gpu {
namespace {

Array ArrayIfAny(const std::optional<od::Tensor>& row) { return row ? ArrayOf(*row) : Array(); }

struct LayerNorm {
  void operator()(od::Call& call) const {
    const od::Tensor x = call.input(0);
    const int64_t length = form.WidthOf(x);
    const Array scale = ArrayIfAny(form.ScaleOf(call));
    const Array shift = ArrayIfAny(form.ShiftOf(call));
    const Array y = ArrayOf(call.Output(0, x.dims(), od::Reuse(0)));
    const Lanes lanes = LanesFor(x.dtype(), length, {ArrayOf(x), scale, shift, y});
    const Rows rows = RowsOf(x, lanes);
    Launch(call, LayerNormKernel(lanes), BlocksFor(rows),
           LayerNormArgs{ArrayOf(x), scale, shift, y, rows, std::bit_cast<uint32_t>(form.epsilon),
                         form.is_multiplied_out ? 1U : 0U});
  }

  common::LayerNormForm form;
};

}  // namespace

void FuseLayerNorms(Fuser& fuser) {
  common::FindLayerNorms(fuser, [&](const Draft& draft, const common::LayerNormForm& form) {
    fuser.Claim(draft, LayerNorm{form}, "LayerNorm");
  });
}

}  // namespace gpu
