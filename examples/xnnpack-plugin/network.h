// A group of nodes as an XNNPACK runtime.
#pragma once

#include <xnnpack.h>
#include <opdock/plugin/compiler.hpp>

#include <deque>

namespace xnnpack {

// An input or an output of the call. XNNPACK is bound to its memory, and may read a little past it.
struct Port {
  int index;  // in the call
  std::vector<int64_t> dims;
  float* data;
};

struct Network {
  std::deque<std::vector<float>> memory;  // of the ports and the weights; it outlives the runtime
  std::vector<Port> inputs;               // those that are not frozen
  std::vector<Port> outputs;
  std::unique_ptr<xnn_runtime, decltype(&xnn_delete_runtime)> runtime{nullptr, xnn_delete_runtime};
};

// Declines what XNNPACK cannot do.
Network Translate(const od::Compilation& task, pthreadpool_t threads);

void Check(xnn_status status);
// Declines a NaN or an infinity, which XNNPACK's clamps would not pass on.
void CopyFinite(od::In<float> from, float* to);

}  // namespace xnnpack
