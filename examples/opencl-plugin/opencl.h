// What the plugin's files share.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <opdock/plugin/registration.hpp>

namespace opencl {

inline constexpr const char* kDeviceName = "OPENCL";
inline constexpr od::Residence kOnDevice{.device = kDeviceName};
inline constexpr od_constraint kFloat = od::Where<float>("T");

// What od_call::stream points to. The device stays with the first build that was loaded, so after a
// swap new kernels call the old build through this interface. Changing it needs a restart.
class Stream {
 public:
  virtual cl_command_queue queue() = 0;
  // The function `run` of an OpenCL program, which is compiled at its first use.
  virtual cl_kernel Compile(const char* source) = 0;
  // Three longs: whether a kernel of this run has met a bad index, that index, and its limit.
  virtual cl_mem fault() = 0;
  // Makes the run wait for the device at its end, to look for such a fault.
  virtual void WatchForFault() = 0;

 protected:
  ~Stream() = default;
};

inline void Check(cl_int status, const char* action) {
  if (status == CL_SUCCESS) return;
  const bool is_full = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                       status == CL_INVALID_BUFFER_SIZE || status == CL_OUT_OF_HOST_MEMORY;
  od::Fail(is_full ? OD_RESOURCE_EXHAUSTED : OD_INTERNAL, "OpenCL could not ", action, ": error ",
           status);
}

inline void RequireDims(od::Tensor tensor, od::Dims wanted, std::string_view what) {
  od::Require(od::SameDims(tensor.dims(), wanted), what, " must have shape ", wanted,
              ", but has shape ", tensor.dims());
}

void RegisterDevice(od::Plugin& plugin, int64_t platform_index, int64_t device_index);
void RegisterElementwise(od::Plugin& plugin);
void RegisterFusion(od::Plugin& plugin);
void RegisterLayers(od::Plugin& plugin);
void RegisterPooling(od::Plugin& plugin);
void RegisterTraining(od::Plugin& plugin);

}  // namespace opencl
