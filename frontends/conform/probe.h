// Stands between the host and the plugin under test, and so sees all that crosses the ABI.
//
// The host loads relay.c, whose od_plugin the probe has filled in. The plugin gets a table of the
// probe's, through which its kernels work on fenced copies of their tensors. Neither side needs to
// know. Some entries of that table take no context, so a process has one probe at a time.
#pragma once

#include <opdock/config.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "conform/fence.h"

namespace opdock::conform {

// How kernels are called.
struct Handling {
  bool fences = true;
  bool reuses_inputs = false;  // grants each offer to write an output over an input
  bool overlaps = false;       // pauses inside calls, so that those of other threads overlap them
  char filler = '\xff';        // what uninitialized memory holds
};

class Probe {
 public:
  // Opens the library. Every runtime made from `config()` must end before the probe does.
  explicit Probe(const PluginConfig& plugin);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  static Probe& Current();
  const PluginConfig& config() const { return config_; }

  // What the plugin has registered.
  const od_host& host() const { return *host_; }
  const std::deque<od_device>& devices() const { return devices_; }
  bool has_claimer() const { return has_claimer_; }
  bool HasKernel(const std::string& op,
                 const std::vector<std::pair<std::string, DType>>& types) const;

  void Report(const std::string& fault);
  // The first fault since the last call, or nothing.
  std::string TakeFault();
  // Closes the library once its runtime has ended, and reports what it leaves behind.
  void Close();

  Handling handling;                     // to be changed only between runs
  std::atomic<int64_t> claim_calls = 0;  // that succeeded

 private:
  struct Registered {
    std::string op;
    std::vector<std::pair<std::string, uint64_t>> constraints;
    od_kernel kernel;
  };
  static od_status* Init(const od_host* host, const od_load* load, void** out_instance);
  static const od_host& Table(const od_host& host);

  PluginConfig config_;
  std::string path_;
  std::string folder_;
  void* library_ = nullptr;
  void* relay_ = nullptr;
  od_plugin plugin_{};
  const od_host* host_ = nullptr;
  const od_load* host_load_ = nullptr;
  od_load load_{};
  std::deque<Registered> kernels_;
  std::deque<od_device> devices_;
  bool has_claimer_ = false;
  std::atomic<int64_t> cache_bytes_ = 0;
  std::mutex mutex_;
  std::string fault_;
};

// A struct of the plugin's, which may be shorter or longer than ours.
template <class Struct>
Struct Whole(const Struct* theirs) {
  Struct ours{};
  if (theirs == nullptr) return ours;
  std::copy_n(reinterpret_cast<const char*>(theirs), std::min(sizeof ours, theirs->struct_size),
              reinterpret_cast<char*>(&ours));
  ours.struct_size = sizeof ours;
  return ours;
}

// In watched_call.cc. A kernel that runs `*inner` under the probe, and the entries that it needs.
od_kernel Watched(od_kernel* inner);
od_status* ComputeWatched(void* instance, od_call* call);
void WatchCallEntries(od_host& table);

}  // namespace opdock::conform
