// Calls an od_device directly, and holds it to what <opdock/plugin.h> says of it.

#include <future>
#include <utility>

#include "conform/checks.h"

namespace opdock::conform {
namespace {

void Expect(bool condition, const char* otherwise) {
  if (!condition) throw Error(Code::kInternal, otherwise);
}

std::string Noise(size_t bytes, uint64_t seed) {
  Random random(seed, "noise");
  std::string noise(bytes, '\0');
  for (char& c : noise) c = static_cast<char>(random.Below(256));
  return noise;
}

// A stream, and the memory that was allocated on it.
class Stream : public Queue {
 public:
  Stream(const od_host& table, const od_device& owner) : Queue{&table, &owner} {
    Check(device->create_stream(device->data, &stream));
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    for (void* handle : handles_) device->release(device->data, stream, handle);
    device->destroy_stream(device->data, stream);
  }

  void* Buffer(size_t bytes) { return handles_.emplace_back(Allocate(bytes)); }
  void Copy(void* target, size_t to, void* source, size_t from, size_t bytes) const {
    Check(device->copy(device->data, stream, target, to, source, from, bytes));
  }
  void InRun(const std::function<void()>& work) const {
    Check(device->begin_run(device->data, stream, 1));
    work();
    Check(device->end_run(device->data, stream));
  }

 private:
  std::vector<void*> handles_;
};

void CheckCopies(const od_host& host, const od_device& device, uint64_t seed) {
  Stream stream(host, device);
  for (const size_t bytes : {1, 7, 4096, 65537, 1 << 22}) {
    stream.InRun([&] {
      void* first = stream.Buffer(bytes + 16);
      void* second = stream.Buffer(bytes + 16);
      std::string wanted = Noise(bytes + 16, seed);
      stream.Upload(first, 0, wanted);
      stream.Upload(second, 0, wanted);
      Expect(stream.Download(first, 0, wanted.size()) == wanted,
             "a download does not give what was uploaded");

      const std::string patch = Noise(bytes, seed + 1);
      std::string source = patch;
      stream.Upload(first, 3, source);
      std::ranges::fill(source, '\0');
      Expect(stream.Download(first, 3, bytes) == patch,
             "an upload or a download ignores its offset, or an upload reads its source after it "
             "has returned");

      stream.Copy(second, 5, first, 3, bytes);
      Expect(stream.Download(second, 0, wanted.size()) == wanted.replace(5, bytes, patch),
             "a copy with offsets does not change exactly the bytes that it names");

      // Work that was queued before a release must still find the memory as it was.
      void* brief = stream.Allocate(bytes);
      stream.Upload(brief, 0, patch);
      stream.Copy(first, 0, brief, 0, bytes);
      device.release(device.data, stream.stream, brief);
      stream.Upload(stream.Buffer(bytes), 0, source);
      Expect(stream.Download(first, 0, bytes) == patch,
             "released memory is reused before the work queued on it is done");
    });
  }
}

void CheckEvents(const od_host& host, const od_device& device) {
  constexpr size_t kBytes = 1 << 22;
  constexpr int kHops = 8;
  Stream producer(host, device);
  const Stream consumer(host, device);
  const std::string wanted = Noise(kBytes, 1);
  void* last = nullptr;
  void* event = nullptr;
  producer.InRun([&] {
    last = producer.Buffer(kBytes);
    producer.Upload(last, 0, wanted);
    for (int hop = 0; hop < kHops; ++hop) {
      void* next = producer.Buffer(kBytes);
      producer.Copy(next, 0, std::exchange(last, next), 0, kBytes);
    }
    producer.Check(device.record_event(device.data, producer.stream, &event));
  });
  consumer.InRun([&] {
    consumer.Check(device.await_event(device.data, consumer.stream, event));
    device.destroy_event(device.data, event);
    Expect(consumer.Download(last, 0, kBytes) == wanted,
           "a stream that awaits an event runs ahead of the work before that event");
  });
}

}  // namespace

std::function<int64_t()> WatermarkOf(const od_host& host, const od_device& device) {
  return [stream = std::make_shared<Stream>(host, device), &device] {
    const auto next_handle = [&](size_t bytes) {
      void* handle = stream->Allocate(bytes);
      device.release(device.data, stream->stream, handle);
      return reinterpret_cast<uintptr_t>(handle);
    };
    // A leak may first fill the gaps that suit its own size.
    uintptr_t sum = 0;
    stream->InRun([&] {
      for (size_t bytes = 16; bytes <= 1 << 20; bytes *= 2) {
        const uintptr_t handle = next_handle(bytes);
        if (next_handle(bytes) == handle) sum += handle;
      }
    });
    return static_cast<int64_t>(sum / 2);
  };
}

Verdict CheckDevice(const od_host& host, const od_device& device, std::string_view part) try {
  if (part == "copies") {
    CheckCopies(host, device, 1);
  } else if (part == "events") {
    CheckEvents(host, device);
  } else {
    auto other = std::async(std::launch::async, [&] { CheckCopies(host, device, 10); });
    CheckCopies(host, device, 20);
    other.get();
  }
  return {};
} catch (const Error& error) {
  return Verdict::Failed(error.what());
}

}  // namespace opdock::conform
