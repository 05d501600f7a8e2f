// Saving a bundle of one shard.

#include "transaction.h"
#include "v2/bundle.h"
#include "v2/index.h"
#include "v2/strings.h"
#include "v2/transfer.h"

namespace checkpoint {
namespace {

using Items = std::span<const SaveRequest::Item>;

// Where each item starts in the data file, and then where the file ends.
std::vector<uint64_t> OffsetsOf(Items items) {
  std::vector<uint64_t> offsets = {0};
  for (const SaveRequest::Item& item : items) {
    const od::Tensor tensor = item.tensor;
    offsets.push_back(offsets.back() +
                      (tensor.dtype() == OD_STRING ? StoredSize(tensor) : tensor.byte_size()));
  }
  return offsets;
}

std::vector<Crc> WriteData(const od::Call& call, const fs::File& file, Items items,
                           std::span<const uint64_t> offsets) {
  file.Reserve(offsets.back());
  Transfer transfer;
  for (size_t i = 0; i < items.size(); ++i) {
    const od::Tensor tensor = items[i].tensor;
    transfer.Add(file, offsets[i], tensor.dtype() == OD_STRING ? 0 : tensor.byte_size(),
                 static_cast<char*>(tensor.raw()->data));
  }
  std::vector<Crc> checksums = transfer.Write(call);
  for (size_t i = 0; i < items.size(); ++i) {
    const od::Tensor tensor = items[i].tensor;
    if (tensor.dtype() == OD_STRING) checksums[i] = WriteStrings(file, offsets[i], tensor);
  }
  return checksums;
}

IndexEntries EntriesOf(const SaveRequest& request, std::span<const uint64_t> offsets,
                       std::span<const Crc> checksums) {
  IndexEntries entries;
  entries.reserve(request.items.size());
  proto::BundleEntry entry;
  for (size_t i = 0; i < request.items.size(); ++i) {
    const SaveRequest::Item& item = request.items[i];
    entry.set_dtype(item.tensor.dtype());
    Encode(item.tensor.dims(), *entry.mutable_shape());
    entry.set_offset(offsets[i]);
    entry.set_size(offsets[i + 1] - offsets[i]);
    entry.set_masked_crc(checksums[i].masked());
    entries.emplace_back(item.is_whole ? std::string(item.name) : SliceKey(item.name, item.slice),
                         entry.SerializeAsString());
  }
  for (const auto& [name, layout] : request.layouts) {
    if (IsWhole(layout.slices[0], layout.shape)) continue;
    entry.Clear();
    entry.set_dtype(layout.dtype);
    Encode(layout.shape, *entry.mutable_shape());
    for (const Slice& slice : layout.slices) Encode(slice, *entry.add_slices());
    entries.emplace_back(name, entry.SerializeAsString());
  }
  return entries;
}

}  // namespace

void WriteBundle(const od::Call& call, const SaveRequest& request) {
  const std::string& prefix = request.path;
  for (const SaveRequest::Item& item : request.items) {
    if (item.name.empty() || IsSliceKey(item.name)) {
      Subject{item.name, prefix}.Fail(OD_INVALID_ARGUMENT,
                                      "a name may not be empty, nor start with a zero byte");
    }
  }
  const std::vector<uint64_t> offsets = OffsetsOf(request.items);
  proto::BundleHeader header;
  header.set_shard_count(1);
  header.mutable_version()->set_producer(kFormatVersion);

  Transaction transaction(call, IndexPath(prefix), Transaction::Folder::kMake);
  const fs::File& data = transaction.CreateData(DataPath(prefix, 0, 1));
  const fs::File& index = transaction.CreateHead();
  const std::vector<Crc> checksums = WriteData(call, data, request.items, offsets);
  WriteIndex(index, header, EntriesOf(request, offsets, checksums));
  transaction.Commit();
}

}  // namespace checkpoint
