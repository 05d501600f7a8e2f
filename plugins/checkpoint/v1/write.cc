// Saving a V1 file. Values go from the tensor to the file in protobuf's wire format, because
// filling a message and serializing it would copy the tensor twice.

#include <climits>

#include "records.h"
#include "table.h"
#include "transaction.h"
#include "v1/slice_file.h"

namespace checkpoint {
namespace {

using Record = proto::SliceRecord;
using Values = Record::Values;

// Stands in for a BufferedWriter, to measure what would be written.
struct Counter {
  void Append(std::string_view bytes) { size += bytes.size(); }
  void AppendVarint(uint64_t value) { size += VarintSize(value); }

  uint64_t size = 0;
};

template <class Out>
void PutFieldHead(Out& out, int field, uint64_t size) {
  constexpr int kLengthDelimited = 2;
  out.AppendVarint(field * 8 + kLengthDelimited);
  out.AppendVarint(size);
}

// For lists whose packed form is the tensor's own bytes.
template <class Out>
void PutBytes(Out& out, int field, od::Tensor tensor) {
  if (tensor.size() == 0) return;
  PutFieldHead(out, field, tensor.byte_size());
  out.Append(BytesOf(tensor.bytes(), tensor.byte_size()));
}

template <class T, class Out>
void PutVarints(Out& out, int field, od::Tensor tensor) {
  if (tensor.size() == 0) return;
  const std::span values(reinterpret_cast<const T*>(tensor.bytes()), tensor.size());
  uint64_t size = 0;
  for (const int64_t value : values) size += VarintSize(value);
  PutFieldHead(out, field, size);
  for (const int64_t value : values) out.AppendVarint(value);
}

template <class Out>
void PutValues(Out& out, od::Tensor tensor, const Subject& subject) {
  switch (tensor.dtype()) {
    case OD_FLOAT32: return PutBytes(out, Values::kFloatsFieldNumber, tensor);
    case OD_FLOAT64: return PutBytes(out, Values::kDoublesFieldNumber, tensor);
    case OD_COMPLEX64: return PutBytes(out, Values::kFloatPairsFieldNumber, tensor);
    case OD_COMPLEX128: return PutBytes(out, Values::kDoublePairsFieldNumber, tensor);
    case OD_BOOL: return PutBytes(out, Values::kBoolsFieldNumber, tensor);
    case OD_FLOAT16: return PutVarints<uint16_t>(out, Values::kHalfBitsFieldNumber, tensor);
    case OD_INT64: return PutVarints<int64_t>(out, Values::kLongsFieldNumber, tensor);
    case OD_INT32:
    case OD_QINT32: return PutVarints<int32_t>(out, Values::kIntsFieldNumber, tensor);
    case OD_INT16: return PutVarints<int16_t>(out, Values::kIntsFieldNumber, tensor);
    case OD_UINT16: return PutVarints<uint16_t>(out, Values::kIntsFieldNumber, tensor);
    case OD_INT8:
    case OD_QINT8: return PutVarints<int8_t>(out, Values::kIntsFieldNumber, tensor);
    case OD_UINT8:
    case OD_QUINT8: return PutVarints<uint8_t>(out, Values::kIntsFieldNumber, tensor);
    case OD_STRING:
      for (const std::string_view text : od::In<od::String>(tensor)) {
        PutFieldHead(out, Values::kStringsFieldNumber, text.size());
        out.Append(text);
      }
      return;
    default:
      // Which of the two codes is TensorFlow's choice.
      subject.Fail(tensor.dtype() == OD_UINT32 || tensor.dtype() == OD_UINT64 ? OD_INVALID_ARGUMENT
                                                                              : OD_UNIMPLEMENTED,
                   "a V1 file cannot hold ", od::NameOf(tensor.dtype()), "; use SaveV2");
  }
}

// The record of one slice.
class SliceEntry {
 public:
  SliceEntry(const SaveRequest::Item& item, std::string_view path)
      : subject_{item.name, path}, tensor_(item.tensor) {
    Record::Data head;
    head.set_name(std::string(item.name));
    Encode(item.slice, *head.mutable_slice());
    head_ = head.SerializeAsString();
    PutValues(values_, tensor_, subject_);

    Counter data{head_.size() + values_.size};
    PutFieldHead(data, Record::Data::kValuesFieldNumber, values_.size);
    data_size_ = data.size;
    PutFieldHead(data, Record::kDataFieldNumber, data_size_);
    size_ = data.size;
    if (size_ > INT_MAX) {
      subject_.Fail(OD_INVALID_ARGUMENT, "a V1 file holds at most 2 GiB in one slice; use SaveV2");
    }
  }

  void AddTo(TableWriter& table, std::string_view key) const {
    BufferedWriter& out = table.Begin(key, size_);
    PutFieldHead(out, Record::kDataFieldNumber, data_size_);
    out.Append(head_);
    PutFieldHead(out, Record::Data::kValuesFieldNumber, values_.size);
    PutValues(out, tensor_, subject_);
  }

 private:
  Subject subject_;
  od::Tensor tensor_;
  std::string head_;  // the fields ahead of the values
  Counter values_;
  uint64_t data_size_;
  uint64_t size_;
};

std::string ContentsOf(const SaveRequest& request) {
  Record record;
  for (const auto& [name, layout] : request.layouts) {
    Record::Tensor& tensor = *record.mutable_contents()->add_tensors();
    tensor.set_name(std::string(name));
    Encode(layout.shape, *tensor.mutable_shape());
    tensor.set_dtype(layout.dtype);
    for (const Slice& slice : layout.slices) Encode(slice, *tensor.add_slices());
  }
  record.mutable_contents()->mutable_version()->set_producer(kFormatVersion);
  return record.SerializeAsString();
}

}  // namespace

void WriteSliceFile(const od::Call& call, const SaveRequest& request) {
  std::map<std::string, SliceEntry> entries;
  for (const SaveRequest::Item& item : request.items) {
    entries.try_emplace(SliceKey(item.name, item.slice), item, request.path);
  }

  Transaction transaction(call, request.path, Transaction::Folder::kMustExist);
  TableWriter table(transaction.CreateHead());
  table.Add("", ContentsOf(request));
  for (const auto& [key, entry] : entries) {
    call.CheckCancelled();
    entry.AddTo(table, key);
  }
  table.Finish();
  transaction.Commit();
}

}  // namespace checkpoint
