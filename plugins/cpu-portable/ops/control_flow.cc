// The two ops of control flow that the host does not run itself.
#include "drivers/rows.h"

namespace portable {
namespace {

// Variables copy on write, so sharing the value is enough.
void Snapshot(od::Call& call, od::Tensor value) { call.Share(0, value); }

// A stand-in for a value that one branch of a conditional lacks. Nothing reads its elements.
void FakeParam(od::Call& call) { call.Output(0, Sizes(0)); }

}  // namespace

void RegisterControlFlow(od::Plugin& plugin) {
  plugin.Kernel<Snapshot>("Snapshot");
  plugin.Kernel<FakeParam>("FakeParam");
}

}  // namespace portable
