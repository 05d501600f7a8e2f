// TF_DeviceList.

#include <unistd.h>

#include "handles.h"
#include "runtime.h"

struct TF_DeviceList {
  struct Device {
    std::string name;
    std::string type;
    int64_t memory_bytes = -1;
  };

  const Device& At(int index) const {
    opdock::tf::Require(index >= 0 && index < std::ssize(devices),
                        "there are {} devices, so none has index {}", devices.size(), index);
    return devices[index];
  }

  std::vector<Device> devices;
};

namespace opdock::tf {
namespace {

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace

TF_DeviceList* ListDevices(const SessionOptions& options) {
  TF_DeviceList list{{{kCpuName, "CPU", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE)}}};
  for (const PluginInfo& plugin : DefaultRuntime().Plugins()) {
    for (const DeviceInfo& device : plugin.devices) {
      const auto limit = options.device_counts.find(device.name);
      if (limit != options.device_counts.end() && device.ordinal >= limit->second) continue;
      list.devices.push_back(
          {fmt::format("/job:localhost/replica:0/task:0/device:{}:{}", device.name, device.ordinal),
           device.name});
    }
  }
  return new TF_DeviceList(std::move(list));
}

std::string FindDevice(const SessionOptions& options, std::string_view name) {
  std::string wanted = Lowercase(name.substr(name.rfind('/') + 1));
  if (!wanted.starts_with("device:")) wanted.insert(0, "device:");
  const std::unique_ptr<TF_DeviceList> list(ListDevices(options));
  for (const TF_DeviceList::Device& device : list->devices) {
    if (name.empty() || Lowercase(device.name).ends_with(wanted) ||
        "device:" + Lowercase(device.type) == wanted) {
      return device.name;
    }
  }
  Fail(Code::kInvalidArgument, "there is no device '{}'; list its plugin in the config", name);
}

extern "C" {

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return Guard(status, [&] { return ListDevices(session->options); });
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList* list) { return static_cast<int>(list->devices.size()); }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return list->At(index).name.c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return list->At(index).type.c_str(); });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return GuardSize(status, [&] { return list->At(index).memory_bytes; });
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    return std::hash<std::string>()(fmt::format("{}{}", getpid(), list->At(index).name)) | 1U;
  });
}

}  // extern "C"
}  // namespace opdock::tf
