// Two devices that are strict about the contract: their handles are no addresses, their work runs
// only when it is awaited, and they count their copies.

#include <opdock/plugin.hpp>

#include <cstring>
#include <functional>
#include <map>

namespace {

// One device, which is also its own stream.
struct Abacus {
  using Memory = std::shared_ptr<std::vector<std::byte>>;

  static Abacus& Of(void* stream) { return *static_cast<Abacus*>(stream); }
  static void Require(bool condition, const char* rule) {
    if (!condition) od::Fail(OD_INTERNAL, "the host broke a rule: ", rule);
  }

  Memory At(const void* handle) const {
    Require(memory.contains(handle), "a handle belongs to its device");
    return memory.at(handle);
  }
  void Queue(std::function<void()> work) {
    Require(is_running, "work is queued within a run");
    queue.push_back(std::move(work));
  }
  void Drain() {
    for (const auto& work : std::exchange(queue, {})) work();
  }

  int ordinal = 0;
  std::map<const void*, Memory> memory;
  std::vector<std::function<void()>> queue;
  uintptr_t handles_made = 0;
  int64_t uploads = 0;
  int64_t downloads = 0;
  bool is_running = false;
  bool has_fault = false;
};

od_device Describe(Abacus& abacus) {
  od_device device{sizeof(od_device), "ABACUS", "ten beads a wire", abacus.ordinal, &abacus};
  device.allocate = [](void* data, void*, uint64_t bytes, void** out_handle) -> od_status* {
    Abacus& self = Abacus::Of(data);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): following it must crash.
    *out_handle = reinterpret_cast<void*>(uintptr_t{0xdead} << 48U |
                                          (++self.handles_made * 2 + self.ordinal));
    self.memory[*out_handle] = std::make_shared<std::vector<std::byte>>(bytes);
    return nullptr;
  };
  device.release = [](void* data, void*, void* handle) { Abacus::Of(data).memory.erase(handle); };
  device.upload = [](void* data, void*, void* handle, uint64_t, const void* source,
                     uint64_t bytes) {
    return od::Guard([&] {
      Abacus& self = Abacus::Of(data);
      const auto* first = static_cast<const std::byte*>(source);
      self.Queue(
          [target = self.At(handle), copy = std::vector(first, first + bytes)] { *target = copy; });
      ++self.uploads;
    });
  };
  device.download = [](void* data, void*, void* target, void* handle, uint64_t, uint64_t bytes) {
    return od::Guard([&] {
      Abacus& self = Abacus::Of(data);
      self.Queue([=, source = self.At(handle)] { std::memcpy(target, source->data(), bytes); });
      ++self.downloads;
    });
  };
  device.copy = [](void* data, void*, void* target, uint64_t, void* source, uint64_t, uint64_t) {
    Abacus& self = Abacus::Of(data);
    return od::Guard(
        [&] { self.Queue([to = self.At(target), from = self.At(source)] { *to = *from; }); });
  };
  device.create_stream = [](void* data, void** out_stream) -> od_status* {
    *out_stream = data;
    return nullptr;
  };
  device.destroy_stream = [](void*, void*) {};
  device.record_event = [](void*, void*, void**) -> od_status* { return nullptr; };
  device.await_event = [](void* data, void*, void*) {
    return od::Guard([&] { Abacus::Of(data).Drain(); });
  };
  device.destroy_event = [](void*, void*) {};
  device.begin_run = [](void* data, void*, uint64_t) {
    return od::Guard([&] {
      Abacus::Require(!std::exchange(Abacus::Of(data).is_running, true), "runs take turns");
    });
  };
  device.end_run = [](void* data, void*) {
    return od::Guard([&] {
      Abacus::Of(data).is_running = false;
      if (std::exchange(Abacus::Of(data).has_fault, false)) od::Fail(OD_DATA_LOSS, "a bead broke");
    });
  };
  return device;
}

// Queues target[i] = a[i] + factor * b[i].
void QueueSum(od::Call& call, od::Tensor target, od::Tensor a, float factor, od::Tensor b) {
  Abacus& self = Abacus::Of(call.stream());
  Abacus::Require(a.raw()->device == 1 + self.ordinal && b.raw()->device == a.raw()->device,
                  "inputs are on the device");
  od::Require(a.size() == b.size(), "the sizes differ");
  if (a.size() == 0) return;
  self.Queue([factor, y = self.At(target.raw()->data), p = self.At(a.raw()->data),
              q = self.At(b.raw()->data)] {
    const auto floats = [](const Abacus::Memory& memory) {
      return reinterpret_cast<float*>(memory->data());
    };
    for (size_t i = 0; i < y->size() / sizeof(float); ++i)
      floats(y)[i] = floats(p)[i] + factor * floats(q)[i];
  });
}

void Add(od::Call& call, od::Tensor a, od::Tensor b) {
  QueueSum(call, call.Output(0, a.dims(), od::Reuse(0, 1)), a, 1, b);
}

void Descend(od::Call& call, od::Tensor /*handle*/, od::In<float> rate, od::Tensor gradient) {
  const od::Record variable = call.Handle(0);
  call.Lock(variable, od::Access::kWrite);
  const od::Tensor value = variable.Write();
  QueueSum(call, value, value, -rate[0], gradient);
}

void Count(od::Call& call) {
  const Abacus& self = Abacus::Of(call.stream());
  const od::Out<int64_t> counts = call.Output<int64_t>(0, od::DimVector{3});
  std::ranges::copy(std::array{self.uploads, self.downloads, std::ssize(self.memory)},
                    counts.begin());
}

void Break(od::Call& call) { Abacus::Of(call.stream()).has_fault = true; }

void Register(od::Plugin& plugin) {
  for (const int ordinal : {0, 1})
    plugin.Device(Describe(*plugin.Keep(std::make_unique<Abacus>(Abacus{ordinal}))));
  plugin.Kernel<Add>("AddV2", {od::Where<float>("T")}, {"ABACUS"});
  plugin.Kernel<Descend>("ResourceApplyGradientDescent", {od::Where<float>("T")},
                         {.device = "ABACUS", .host_inputs = od::Args(1)});
  plugin.Op("CountBeads() -> (uploads_downloads_buffers: int64)", {.flags = OD_OP_STATEFUL});
  plugin.Kernel<Count>("CountBeads", {}, {.device = "ABACUS", .host_outputs = od::Args(0)});
  plugin.Op("BreakBead() -> ()", {.flags = OD_OP_STATEFUL});
  plugin.Kernel<Break>("BreakBead", {}, {"ABACUS"});
}

}  // namespace

OD_PLUGIN("abacus", "1.0", Register)
