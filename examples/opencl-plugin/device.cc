// od_device on OpenCL: a handle is a cl_mem, a stream an in-order queue, and an event a cl_event.
#include <map>

#include "opencl.h"

namespace opencl {
namespace {

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;
using Buffer = Owned<cl_mem, clReleaseMemObject>;

struct Device {
  // With `contents`, the buffer starts as a copy of them.
  Buffer NewBuffer(size_t bytes, const void* contents = nullptr) const {
    cl_int status = CL_SUCCESS;
    Buffer buffer(clCreateBuffer(context.get(), contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0,
                                 bytes, const_cast<void*>(contents), &status));
    Check(status, "allocate memory");
    return buffer;
  }

  cl_device_id id;
  Owned<cl_context, clReleaseContext> context;
};

// It needs no lock: the host never overlaps two calls on one stream.
class Queue final : public Stream {
 public:
  explicit Queue(const Device& device) : device_(device) {
    cl_int status = CL_SUCCESS;
    queue_.reset(clCreateCommandQueue(device.context.get(), device.id, 0, &status));
    Check(status, "create a queue");
    ClearFault();
  }
  ~Queue() { clFinish(queue()); }

  cl_command_queue queue() override { return queue_.get(); }
  cl_mem fault() override { return fault_.get(); }
  void WatchForFault() override { may_fault_ = true; }

  cl_kernel Compile(const char* source) override {
    auto& kernel = kernels_[source];
    if (kernel) return kernel.get();
    cl_int status = CL_SUCCESS;
    const Owned<cl_program, clReleaseProgram> program(
        clCreateProgramWithSource(device_.context.get(), 1, &source, nullptr, &status));
    Check(status, "create a program");
    if (clBuildProgram(program.get(), 1, &device_.id, "-w", nullptr, nullptr) != CL_SUCCESS) {
      std::array<char, 16384> log{};
      clGetProgramBuildInfo(program.get(), device_.id, CL_PROGRAM_BUILD_LOG, log.size() - 1,
                            log.data(), nullptr);
      od::Fail(OD_INTERNAL, "OpenCL could not compile a kernel: ", log.data());
    }
    kernel.reset(clCreateKernel(program.get(), "run", &status));
    Check(status, "create a kernel");
    return kernel.get();
  }

  // Only a run whose kernels can fault waits here.
  void EndRun() {
    if (!std::exchange(may_fault_, false)) return Check(clFlush(queue()), "start its work");
    Fault found{};
    Check(clEnqueueReadBuffer(queue(), fault(), CL_TRUE, 0, sizeof found, &found, 0, nullptr,
                              nullptr),
          "finish its work");
    if (found.happened == 0) return;
    ClearFault();
    od::Fail(OD_INVALID_ARGUMENT, "a kernel met the index ", found.index, ", which is not in [0, ",
             found.limit, ")");
  }

 private:
  struct Fault {
    cl_long happened, index, limit;
  };

  void ClearFault() {
    const Fault none{};
    fault_ = device_.NewBuffer(sizeof none, &none);
  }

  const Device& device_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  std::map<std::string, Owned<cl_kernel, clReleaseKernel>> kernels_;
  Buffer fault_;
  bool may_fault_ = false;
};

const Device& DeviceOf(void* data) { return *static_cast<const Device*>(data); }
Queue& QueueOf(void* stream) { return static_cast<Queue&>(*static_cast<Stream*>(stream)); }

od_status* Allocate(void* data, void* /*stream*/, uint64_t bytes, void** out_handle) {
  return od::Guard([&] { *out_handle = DeviceOf(data).NewBuffer(bytes).release(); });
}

// OpenCL keeps a buffer until the work that uses it is done.
void Release(void* /*data*/, void* /*stream*/, void* handle) {
  clReleaseMemObject(static_cast<cl_mem>(handle));
}

od_status* Copy(void* /*data*/, void* stream, void* target, uint64_t target_offset, void* source,
                uint64_t source_offset, uint64_t bytes) {
  return od::Guard([&] {
    Check(clEnqueueCopyBuffer(QueueOf(stream).queue(), static_cast<cl_mem>(source),
                              static_cast<cl_mem>(target), source_offset, target_offset, bytes, 0,
                              nullptr, nullptr),
          "copy a tensor");
  });
}

// A staging buffer frees `source` at once. A blocking write would wait for the whole queue.
od_status* Upload(void* data, void* stream, void* handle, uint64_t offset, const void* source,
                  uint64_t bytes) {
  return od::Guard([&] {
    const Buffer staging = DeviceOf(data).NewBuffer(bytes, source);
    od::Check(Copy(data, stream, handle, offset, staging.get(), 0, bytes));
  });
}

od_status* Download(void* /*data*/, void* stream, void* target, void* handle, uint64_t offset,
                    uint64_t bytes) {
  return od::Guard([&] {
    Check(clEnqueueReadBuffer(QueueOf(stream).queue(), static_cast<cl_mem>(handle), CL_FALSE,
                              offset, bytes, target, 0, nullptr, nullptr),
          "download a tensor");
  });
}

od_status* CreateStream(void* data, void** out_stream) {
  return od::Guard([&] { *out_stream = static_cast<Stream*>(new Queue(DeviceOf(data))); });
}

void DestroyStream(void* /*data*/, void* stream) { delete &QueueOf(stream); }

od_status* RecordEvent(void* /*data*/, void* stream, void** out_event) {
  return od::Guard([&] {
    cl_command_queue queue = QueueOf(stream).queue();
    cl_event event = nullptr;
    Check(clEnqueueMarkerWithWaitList(queue, 0, nullptr, &event), "record an event");
    *out_event = event;
    Check(clFlush(queue), "start its work");
  });
}

od_status* AwaitEvent(void* /*data*/, void* stream, void* opaque) {
  return od::Guard([&] {
    auto* event = static_cast<cl_event>(opaque);
    Check(stream == nullptr
              ? clWaitForEvents(1, &event)
              : clEnqueueBarrierWithWaitList(QueueOf(stream).queue(), 1, &event, nullptr),
          "wait for an event");
  });
}

void DestroyEvent(void* /*data*/, void* event) { clReleaseEvent(static_cast<cl_event>(event)); }

od_status* BeginRun(void* /*data*/, void* /*stream*/, uint64_t /*plan_id*/) { return nullptr; }

od_status* EndRun(void* /*data*/, void* stream) {
  return od::Guard([&] { QueueOf(stream).EndRun(); });
}

// OD_UNAVAILABLE tells the host that the plugin is sound, but not for this machine.
cl_device_id FindDevice(int64_t platform, int64_t device) {
  constexpr cl_uint kMost = 64;
  std::array<cl_platform_id, kMost> platforms{};
  cl_uint count = 0;
  clGetPlatformIDs(kMost, platforms.data(), &count);
  if (platform < 0 || platform >= std::min(count, kMost)) {
    od::Fail(OD_UNAVAILABLE, "there is no OpenCL platform ", platform, " among the ", count,
             " installed; PoCL provides one on any CPU");
  }
  std::array<cl_device_id, kMost> devices{};
  count = 0;
  clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, kMost, devices.data(), &count);
  if (device < 0 || device >= std::min(count, kMost)) {
    od::Fail(OD_UNAVAILABLE, "there is no OpenCL device ", device, "; the platform has ", count);
  }
  return devices[device];
}

}  // namespace

void RegisterDevice(od::Plugin& plugin, int64_t platform_index, int64_t device_index) {
  cl_device_id id = FindDevice(platform_index, device_index);
  std::array<char, 256> model{};
  Check(clGetDeviceInfo(id, CL_DEVICE_NAME, model.size(), model.data(), nullptr), "name a device");
  cl_int status = CL_SUCCESS;
  Device device{id};
  device.context.reset(clCreateContext(nullptr, 1, &id, nullptr, nullptr, &status));
  Check(status, "create a context");
  plugin.Device({
      .struct_size = sizeof(od_device),
      .name = kDeviceName,
      .description = model.data(),
      .ordinal = 0,
      .data = const_cast<Device*>(&plugin.Keep(std::move(device))),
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

}  // namespace opencl
