// A plugin with one fault, which a macro chooses.

#include <opdock/plugin.h>

#include <stdexcept>

#ifndef NO_ENTRY

extern "C" void FunctionThatNothingDefines();

namespace {

od_status* Define(const od_host* host, const od_load* load, const char* signature) {
  const od_op op{.struct_size = sizeof(od_op), .signature = signature};
  return host->register_op(load, &op);
}

od_status* Init(const od_host* host, const od_load* load, void** /*out_instance*/) {
  if (od_status* status = Define(host, load, "RegisteredFirst() -> ()")) return status;
#if defined(UNDEFINED_SYMBOL)
  FunctionThatNothingDefines();
#elif defined(HALFWAY)
  return host->make_status(OD_UNAVAILABLE, "no accelerator is plugged in");
#elif defined(THROWS)
  // Its type and its message both live in the plugin.
  struct Own : std::exception {
    const char* what() const noexcept override { return "thrown by init"; }
  };
  throw Own();
#elif defined(BAD_SIGNATURE)
  return Define(host, load, "Broken(x T) -> ()");
#elif defined(REDEFINES)
  return Define(host, load, "Relu(x: int32) -> ()");
#endif
  return nullptr;
}

#ifdef NEWER_ABI
constexpr uint32_t kNeeded = OD_MAKE_ABI(1, 99);
#else
constexpr uint32_t kNeeded = OD_ABI_VERSION;
#endif

}  // namespace

const od_plugin* od_plugin_query() {
  static const od_plugin kPlugin{sizeof(od_plugin), kNeeded, kNeeded, "faulty", "1", 0, Init};
  return &kPlugin;
}

#endif
