// A graph compiler for a simulated accelerator, with the mistakes that vendors make. The option
// `fault` picks one.
#pragma once

#include <opdock/plugin/compiler.hpp>

#include <mutex>

namespace compiler {

// The device: a fixed block of memory, of which it hands out the first gap that fits.
class Simulator {
 public:
  explicit Simulator(std::string fault) : fault_(std::move(fault)) {}

  od_device Describe();
  void* Allocate(size_t bytes);
  void Release(void* block);

 private:
  static constexpr size_t kCapacity = 256 << 20;

  const std::string fault_;
  const std::unique_ptr<char[]> memory_{new char[kCapacity]};
  std::mutex mutex_;
  // Offsets and sizes, in order. They are off the heap, as a driver's would be.
  std::array<std::pair<size_t, size_t>, 1 << 14> blocks_{};
  size_t block_count_ = 0;
};

using Floats = std::vector<float>;
// Computes a node's output, which starts as zeros, from its inputs.
using Step = std::function<void(const std::vector<const Floats*>& inputs, Floats& output)>;

bool HasStep(std::string_view op);
Step MakeStep(const od::Node& node, const std::string& fault);

}  // namespace compiler
