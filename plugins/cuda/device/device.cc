#include "device/device.h"

#include "device/deferred_stream.h"

namespace gpu {
namespace {

std::string VersionText(int version) { return od::Text(version / 1000, ".", version % 1000 / 10); }

const Device& DeviceOf(void* data) { return *static_cast<const Device*>(data); }
DeferredStream& StreamOf(void* stream) {
  return static_cast<DeferredStream&>(*static_cast<Stream*>(stream));
}
std::byte* At(void* handle, uint64_t offset) { return static_cast<std::byte*>(handle) + offset; }

od_status* Allocate(void* /*data*/, void* stream, uint64_t bytes, void** out_handle) {
  return od::Guard([&] { *out_handle = StreamOf(stream).Allocate(bytes); });
}

void Release(void* /*data*/, void* stream, void* handle) { StreamOf(stream).Release(handle); }

od_status* Upload(void* /*data*/, void* stream, void* handle, uint64_t offset, const void* source,
                  uint64_t bytes) {
  return od::Guard([&] {
    StreamOf(stream).Upload(At(handle, offset), {static_cast<const std::byte*>(source), bytes});
  });
}

od_status* Download(void* /*data*/, void* stream, void* target, void* handle, uint64_t offset,
                    uint64_t bytes) {
  return od::Guard([&] { StreamOf(stream).Download(target, At(handle, offset), bytes); });
}

od_status* Copy(void* /*data*/, void* stream, void* target, uint64_t target_offset, void* source,
                uint64_t source_offset, uint64_t bytes) {
  return od::Guard(
      [&] { StreamOf(stream).Copy(At(target, target_offset), At(source, source_offset), bytes); });
}

od_status* CreateStream(void* data, void** out_stream) {
  return od::Guard([&] { *out_stream = static_cast<Stream*>(new DeferredStream(DeviceOf(data))); });
}

void DestroyStream(void* /*data*/, void* stream) { delete &StreamOf(stream); }

od_status* RecordEvent(void* /*data*/, void* stream, void** out_event) {
  return od::Guard([&] { *out_event = StreamOf(stream).Record().release(); });
}

od_status* AwaitEvent(void* data, void* stream, void* opaque) {
  return od::Guard([&] {
    auto* event = static_cast<cudaEvent_t>(opaque);
    if (stream != nullptr) return StreamOf(stream).Await(event);
    DeviceOf(data).Select();
    Check(cudaEventSynchronize(event), "finish its work");
  });
}

void DestroyEvent(void* /*data*/, void* event) {
  Warn(cudaEventDestroy(static_cast<cudaEvent_t>(event)));
}

od_status* BeginRun(void* /*data*/, void* /*stream*/, uint64_t /*plan_id*/) { return nullptr; }

od_status* EndRun(void* /*data*/, void* stream) {
  return od::Guard([&] { StreamOf(stream).EndRun(); });
}

}  // namespace

void RequireDriver() {
  int version = 0;
  Check(cudaDriverGetVersion(&version), "ask for the driver's version");
  if (version == 0) {
    od::Fail(OD_UNAVAILABLE, "no NVIDIA driver is installed; install one for CUDA ",
             CUDART_VERSION / 1000, ", or use a config for the CPU");
  }
  if (version / 1000 < CUDART_VERSION / 1000) {
    od::Fail(OD_UNAVAILABLE, "the NVIDIA driver is too old: it supports CUDA ",
             VersionText(version), ", and this build needs ", CUDART_VERSION / 1000,
             "; upgrade the driver");
  }
}

cudaDeviceProp DescribeGpu(int64_t index) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    od::Fail(OD_UNAVAILABLE, "the NVIDIA driver offers no GPU (", cudaGetErrorString(status),
             "); check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  if (index < 0 || index >= count) {
    od::Fail(OD_UNAVAILABLE, "there is no GPU ", index, " among the ", count,
             " visible; check the option 'devices' and CUDA_VISIBLE_DEVICES");
  }
  cudaDeviceProp gpu{};
  Check(cudaGetDeviceProperties(&gpu, static_cast<int>(index)), "describe the GPU");
  if (gpu.major * 10 + gpu.minor < 75) {
    od::Fail(OD_UNAVAILABLE, "GPU ", index, ", ", gpu.name, ", has compute capability ", gpu.major,
             ".", gpu.minor, ", but 7.5 or later is needed");
  }
  return gpu;
}

void RegisterDevice(od::Plugin& plugin, int ordinal, int index, const DeviceOptions& options,
                    const Blas& blas, const Dnn& dnn) {
  const cudaDeviceProp gpu = DescribeGpu(index);
  const Device& device = plugin.Keep(Device{plugin.load(), index, options, blas, dnn});
  plugin.Device({
      .struct_size = sizeof(od_device),
      .name = kDeviceName,
      .description = gpu.name,
      .ordinal = ordinal,
      .data = const_cast<Device*>(&device),
      .allocate = Allocate,
      .release = Release,
      .upload = Upload,
      .download = Download,
      .copy = Copy,
      .create_stream = CreateStream,
      .destroy_stream = DestroyStream,
      .record_event = RecordEvent,
      .await_event = AwaitEvent,
      .destroy_event = DestroyEvent,
      .begin_run = BeginRun,
      .end_run = EndRun,
  });
}

}  // namespace gpu
