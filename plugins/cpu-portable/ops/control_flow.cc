// The ops of control flow that the host does not run itself.
#include "drivers/rows.h"

namespace portable {
namespace {

// Variables copy on write, so sharing the value is enough.
void Snapshot(od::Call& call, od::Tensor value) { call.Share(0, value); }

// A stand-in for a value that one branch of a conditional lacks. Nothing reads its elements.
void FakeParam(od::Call& call) { call.Output(0, Sizes(0)); }

class DeviceIndex {
 public:
  explicit DeviceIndex(const od::Node& node) {
    const std::span<const od::String> names = node.Strs("device_names");
    index_ = std::ranges::find(names, "CPU", &od::String::view) - names.begin();
  }

  void operator()(od::Call& call) const { OutputIndices(call, 0, {}, Sizes(index_)); }

 private:
  int64_t index_;
};

}  // namespace

void RegisterControlFlow(od::Plugin& plugin) {
  plugin.Kernel<Snapshot>("Snapshot");
  plugin.Kernel<FakeParam>("FakeParam");
  plugin.Kernel<DeviceIndex>("DeviceIndex");
}

}  // namespace portable
