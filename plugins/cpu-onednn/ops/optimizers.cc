// Every update rule, dense and sparse, on the loops of simd/optimizers.cc.

#include "common/update_driver.h"
#include "context.h"

namespace tuned {

void RegisterOptimizers(od::Plugin& plugin, const Context& context) {
  for (const update::Binding& binding : context.updates) {
    update::Register(plugin, OD_FLOAT32, binding);
  }
}

}  // namespace tuned
