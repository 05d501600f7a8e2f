// The ABI's functions that need no graph and no run.

#include <new>

#include "base/errors.h"
#include "registry/plugin.h"

namespace opdock::internal {
namespace {

constexpr std::align_val_t kCacheAlignment{64};

template <class Struct>
od_status* Register(const od_load* load, const Struct* item) {
  return Guard([&] { Plugin::Of(load).Register(item); });
}

LogLevel LevelFromAbi(od_log_level level) {
  if (level == OD_LOG_INFO) return LogLevel::kDetail;
  if (level == OD_LOG_WARNING) return LogLevel::kWarning;
  return LogLevel::kError;
}

}  // namespace

void AddRegistryEntries(od_host& host) {
  host.make_status = MakeStatus;
  host.status_code = [](const od_status* status) -> od_code {
    return status != nullptr ? status->code : OD_OK;
  };
  host.status_message = [](const od_status* status) {
    return status != nullptr ? status->message.c_str() : "";
  };
  host.free_status = FreeStatus;
  host.log = [](const od_load* load, od_log_level level, const char* message) {
    FreeStatus(
        Guard([&] { Log(LevelFromAbi(level), fmt::format("{}: {}", load->name, message)); }));
  };
  host.allocate_cache = [](const od_load* load, size_t bytes, void** out_memory) {
    return Guard([&] {
      Plugin& plugin = Plugin::Of(load);
      plugin.budget().Charge(bytes);
      *out_memory = HugePageHeap::Serves(bytes)
                        ? plugin.budget().heap().Allocate(bytes)
                        : ::operator new(bytes, kCacheAlignment, std::nothrow);
      if (*out_memory == nullptr) {
        plugin.budget().Refund(bytes);
        throw std::bad_alloc();
      }
      plugin.cache_bytes += bytes;
    });
  };
  host.release_cache = [](const od_load* load, void* memory, size_t bytes) {
    if (HugePageHeap::Serves(bytes)) {
      Plugin::Of(load).budget().heap().Free(memory, bytes);
    } else {
      ::operator delete(memory, kCacheAlignment);
    }
    Plugin::Of(load).cache_bytes -= bytes;
    Plugin::Of(load).budget().Refund(bytes);
  };
  host.register_op = Register<od_op>;
  host.register_kernel = Register<od_kernel>;
  host.register_claimer = Register<od_claimer>;
  host.register_device = Register<od_device>;
  host.register_gradient = [](const od_load* load, const char* op, void* data,
                              od_status* (*gradient)(void*, const od_gradient*)) {
    return Guard([&] { Plugin::Of(load).Register(op, {data, gradient}); });
  };
}

}  // namespace opdock::internal
