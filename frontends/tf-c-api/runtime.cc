// The default runtime, its plugins and its log.

#include "runtime.h"

#include <google/protobuf/unknown_field_set.h>
#include <opdock/c_extensions.h>
#include <opdock/log.h>
#include <tensorflow/c/c_api_experimental.h>

#include <charconv>
#include <mutex>
#include <set>

#include "handles.h"

struct TF_Library {
  std::string op_list;
};

namespace opdock::tf {
namespace {

// Like the runtime, never destroyed: at exit, other threads may still be using it.
struct Process {
  std::mutex config_mutex;
  Config config;  // as last given to the runtime
  std::mutex log_mutex;
  std::set<std::string> noted;
  std::vector<void (*)(const char*)> listeners;
};

Process& TheProcess() {
  static auto* const kProcess = new Process;
  return *kProcess;
}

// 0 unless the variable holds a positive number.
int NumberIn(const char* variable) {
  int number = 0;
  if (const char* text = std::getenv(variable)) std::from_chars(text, text + strlen(text), number);
  return std::max(number, 0);
}

Config ReadEnvironment() {
  if (const int level = NumberIn("TF_CPP_MIN_LOG_LEVEL"); level > 0) {
    using enum LogLevel;
    SetLogLevel(level == 1 ? kWarning : level == 2 ? kError : kSilent);
  }
  Config config = Config::FromEnvironment();
  constexpr int kMostThreads = 1024;
  const int threads = std::min(NumberIn("TF_NUM_INTRAOP_THREADS"), kMostThreads);
  if (config.threads == 0) {
    config.threads = threads;
  } else if (threads != 0 && threads != config.threads) {
    NoteOnce("TF_NUM_INTRAOP_THREADS is ignored: the config file sets `threads`");
  }
  if (NumberIn("TF_NUM_INTEROP_THREADS") > 1) {
    NoteOnce("TF_NUM_INTEROP_THREADS is ignored: a run's nodes run one at a time");
  }
  return TheProcess().config = config;
}

TF_Library* LoadPlugin(const std::filesystem::path& path) {
  const Runtime& runtime = DefaultRuntime();
  const std::string name = path.stem();
  const std::lock_guard lock(TheProcess().config_mutex);
  Config config = TheProcess().config;
  const PluginConfig plugin{.name = name, .path = std::filesystem::absolute(path)};
  if (std::ranges::count(config.plugins, plugin.path, &PluginConfig::path) == 0) {
    config.plugins.insert(config.plugins.begin(), plugin);
    runtime.Apply(config);
    TheProcess().config = config;
  }
  std::vector<OpInfo> ops = runtime.Ops();
  std::erase_if(ops, [&](const OpInfo& op) { return op.plugin != name; });
  return new TF_Library{SerializeOpList(ops)};
}

// A KernelList with one entry for each plugin and op, labelled with the plugin's name.
TF_Buffer* ListKernels(const char* only_op) {
  enum : uint8_t { kKernelField = 1, kOpField = 1, kDeviceTypeField = 2, kLabelField = 5 };
  google::protobuf::UnknownFieldSet list;
  for (const PluginInfo& plugin : DefaultRuntime().Plugins()) {
    for (const std::string& op : plugin.kernel_ops) {
      if (only_op != nullptr && op != only_op) continue;
      google::protobuf::UnknownFieldSet kernel;
      kernel.AddLengthDelimited(kOpField, op);
      kernel.AddLengthDelimited(kDeviceTypeField,
                                plugin.devices.empty() ? "CPU" : plugin.devices[0].name);
      kernel.AddLengthDelimited(kLabelField, plugin.name);
      kernel.SerializeToString(list.AddLengthDelimited(kKernelField));
    }
  }
  std::string bytes;
  list.SerializeToString(&bytes);
  return NewBuffer(bytes);
}

}  // namespace

const Runtime& DefaultRuntime() {
  static const Runtime& runtime = *new Runtime(ReadEnvironment());
  return runtime;
}

void NoteOnce(const std::string& line) {
  const std::lock_guard lock(TheProcess().log_mutex);
  if (TheProcess().noted.insert(line).second) Log(LogLevel::kNotice, line);
}

extern "C" {

const char* TF_Version() { return TENSORFLOW_VERSION "-opdock"; }

TF_Library* TF_LoadLibrary(const char* path, TF_Status* status) {
  return Guard(status, [&] { return LoadPlugin(path); });
}

TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status) {
  return TF_LoadLibrary(path, status);
}

void TF_DeleteLibraryHandle(TF_Library* library) { delete library; }
void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library) { delete library; }

TF_Buffer TF_GetOpList(TF_Library* library) {
  return {library->op_list.data(), library->op_list.size(), nullptr};
}

TF_Buffer* TF_GetAllOpList() {
  return NewBuffer(OrZero([] { return SerializeOpList(DefaultRuntime().Ops()); }));
}

TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status) {
  return Guard(status, [] { return ListKernels(nullptr); });
}

TF_Buffer* TF_GetRegisteredKernelsForOp(const char* op, TF_Status* status) {
  return Guard(status, [&] { return ListKernels(op); });
}

void TF_RegisterLogListener(void (*listener)(const char* line)) {
  if (listener == nullptr) return;
  const std::lock_guard lock(TheProcess().log_mutex);
  TheProcess().listeners.push_back(listener);
  SetLogSink([listeners = TheProcess().listeners](LogLevel /*level*/, std::string_view line) {
    for (const auto notify : listeners) notify(std::string(line).c_str());
  });
}

void opdock_set_log_sink(opdock_log_sink sink, void* data) {
  const std::lock_guard lock(TheProcess().log_mutex);
  TheProcess().listeners.clear();
  if (sink == nullptr) return SetLogSink(nullptr);
  SetLogSink([=](LogLevel level, std::string_view line) {
    sink(data, static_cast<opdock_log_level>(level), std::string(line).c_str());
  });
}

TF_Buffer* opdock_status_json(TF_Status* status) {
  return Guard(status, [] { return NewBuffer(DefaultRuntime().Status()); });
}

}  // extern "C"
}  // namespace opdock::tf
