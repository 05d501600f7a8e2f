// What the C API keeps for the whole process.
#pragma once

#include <opdock/session.h>
#include <tensorflow/c/c_api.h>

namespace opdock::tf {

inline constexpr const char* kCpuName = "/job:localhost/replica:0/task:0/device:CPU:0";

// Made at first use, from the environment. If that throws, the next call tries again.
const Runtime& DefaultRuntime();

// Logs a line unless it was logged before.
void NoteOnce(const std::string& line);

// The CPU, and the plugins' devices that these options allow.
TF_DeviceList* ListDevices(const SessionOptions& options);
// The full name of the first of those that `name`, such as "/gpu:0", fits. Throws if none does.
std::string FindDevice(const SessionOptions& options, std::string_view name);

}  // namespace opdock::tf
