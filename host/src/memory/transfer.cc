#include "memory/transfer.h"

#include "base/errors.h"

namespace opdock::internal {
namespace {

void* HandleOf(const Tensor& tensor) { return TensorAccess::Raw(tensor)->data; }

Tensor Like(const Tensor& source, Device* device, BufferCache* cache) {
  Tensor tensor;
  TensorAccess::Allocate(tensor, source.dtype(), source.dims(), cache, device);
  return tensor;
}

// A variant is a value that other runs may be reading, so its record is copied and not changed.
Tensor ContainerOnHost(const Tensor& variant, DeviceTurns& turns) {
  const Record* container = RecordIn(variant, DType::kVariant);
  std::vector<Tensor> elements(container->tensors.begin(), container->tensors.end());
  DownloadAll(elements, turns);
  const auto copy = std::make_shared<Record>(container->type, container->name);
  copy->CopyContents(*container);
  copy->tensors.assign(elements.begin(), elements.end());
  copy->device = nullptr;
  Tensor result = Like(variant, nullptr, nullptr);
  *static_cast<Record**>(HandleOf(result)) = copy.get();
  TensorAccess::Seal(result);
  return result;
}

}  // namespace

Tensor CopyTo(const Tensor& source, Device* device, DeviceTurns& turns, BufferCache* cache) {
  if (!IsElsewhere(source, device)) return source;
  if (HasPointees(source.dtype())) return ContainerOnHost(source, turns);
  Device* home = DeviceOf(source);
  if (home != nullptr && device != nullptr) {
    return CopyTo(CopyTo(source, nullptr, turns, cache), device, turns, cache);
  }
  Buffer& buffer = *TensorAccess::BufferOf(source);
  if (Buffer* copy = buffer.FindCopy(device)) return TensorAccess::View(*copy, source);

  turns.Take(home);
  turns.Take(device);
  Tensor copy = Like(source, device, cache);
  if (device != nullptr) {
    device->Upload(HandleOf(copy), HandleOf(source), source.bytes().size());
  } else {
    home->Download(HandleOf(copy), HandleOf(source), source.bytes().size());
    home->Synchronize();
  }
  buffer.AddCopy(*TensorAccess::BufferOf(copy));
  return copy;
}

void DownloadAll(std::span<Tensor> tensors, DeviceTurns& turns) {
  for (size_t first = 0; first < tensors.size(); ++first) {
    if (tensors[first].dtype() == DType::kVariant && IsElsewhere(tensors[first], nullptr))
      tensors[first] = ContainerOnHost(tensors[first], turns);
    Device* device = DeviceOf(tensors[first]);
    if (device == nullptr) continue;
    turns.Take(device);
    // What is queued writes into the new tensors, so they must outlast it, even after a failure.
    std::vector<Tensor> sources;
    od_status* failure = Guard([&] {
      for (Tensor& tensor : tensors.subspan(first)) {
        if (DeviceOf(tensor) != device) continue;
        const Tensor& source = sources.emplace_back(tensor);
        tensor = Like(source, nullptr, nullptr);
        device->Download(HandleOf(tensor), HandleOf(source), source.bytes().size());
      }
    });
    od_status* late_failure = Guard([&] { device->Synchronize(); });
    if (failure == nullptr) std::swap(failure, late_failure);
    FreeStatus(late_failure);
    Check(failure);
  }
}

Tensor Duplicate(const Tensor& source, DeviceTurns& turns, BufferCache* cache) {
  Device* device = DeviceOf(source);
  if (device == nullptr) return TensorAccess::Clone(*TensorAccess::Raw(source), cache);
  turns.Take(device);
  Tensor copy = Like(source, device, cache);
  device->Copy(HandleOf(copy), HandleOf(source), source.bytes().size());
  return copy;
}

}  // namespace opdock::internal
