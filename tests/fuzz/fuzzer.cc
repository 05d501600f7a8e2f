// libFuzzer's entry points. OPDOCK_FUZZ_TARGET names the target.

#include <cstdlib>

#include "targets.h"
#include "text_mutator.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace {

opdock::fuzz::Target target = nullptr;
std::vector<std::string> ops;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("OPDOCK_FUZZ_TARGET");
  target = opdock::fuzz::Targets().at(name != nullptr ? name : "");
  opdock::SetLogLevel(opdock::LogLevel::kSilent);
  // This also loads the plugins, in time for libFuzzer to see their coverage.
  for (const opdock::OpInfo& op : opdock::fuzz::Confined().Ops()) ops.push_back(op.signature.name);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  opdock::fuzz::Succeeds([&] { target({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (input.find("op: \"") == std::string_view::npos || seed % 8 == 0)
    return LLVMFuzzerMutate(data, size, capacity);
  return opdock::fuzz::MutateText(input, ops, seed).copy(reinterpret_cast<char*>(data), capacity);
}
