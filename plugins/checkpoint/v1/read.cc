// Restoring from V1 files.

#include "records.h"
#include "table.h"
#include "v1/slice_file.h"

namespace checkpoint {
namespace {

using Record = proto::SliceRecord;

template <class T>
std::string_view BytesOfList(const google::protobuf::RepeatedField<T>& list) {
  return BytesOf(list.data(), list.size());
}

// Keeps the low `width` bytes of each number.
std::string_view Narrow(google::protobuf::RepeatedField<int32_t>& list, size_t width) {
  auto* const bytes = reinterpret_cast<char*>(list.mutable_data());
  const size_t count = list.size();
  for (size_t i = 0; width < sizeof(int32_t) && i < count; ++i) {
    for (size_t k = 0; k < width; ++k) bytes[i * width + k] = bytes[i * sizeof(int32_t) + k];
  }
  return {bytes, count * width};
}

// The numbers as a tensor holds them.
std::string_view NumbersOf(Record::Values& values, od_dtype dtype) {
  switch (dtype) {
    case OD_FLOAT32: return BytesOfList(values.floats());
    case OD_FLOAT64: return BytesOfList(values.doubles());
    case OD_COMPLEX64: return BytesOfList(values.float_pairs());
    case OD_COMPLEX128: return BytesOfList(values.double_pairs());
    case OD_INT64: return BytesOfList(values.longs());
    case OD_BOOL: return BytesOfList(values.bools());
    case OD_FLOAT16: return Narrow(*values.mutable_half_bits(), od::SizeOf(dtype));
    default: return Narrow(*values.mutable_ints(), std::min(od::SizeOf(dtype), sizeof(int32_t)));
  }
}

class SliceFileReader final : public Reader {
 public:
  SliceFileReader(const od::Call& call, std::string pattern, std::vector<std::string> files)
      : call_(call), pattern_(std::move(pattern)), files_(std::move(files)) {
    for (size_t file = 0; file < files_.size(); ++file) ReadContents(file);
  }

  std::vector<std::pair<std::string, Layout>> List() override {
    std::vector<std::pair<std::string, Layout>> tensors;
    tensors.reserve(tensors_.size());
    for (const auto& [name, tensor] : tensors_) tensors.emplace_back(name, tensor.layout);
    return tensors;
  }

  void Restore(std::span<const RestoreRequest> requests) override {
    for (const RestoreRequest& request : requests) Find(request.name);
    for (size_t i = 0; i < requests.size(); ++i) {
      const Subject subject{requests[i].name, pattern_};
      const Slice wanted = SelectSlice(Find(subject.name).layout, requests[i], subject);
      // Each element takes at least a byte.
      if (std::cmp_greater(CountOf(wanted), max_content_size_)) {
        subject.Fail(OD_DATA_LOSS, "the files are too small for its shape ", DimsOf(wanted));
      }
      Read(subject.name, wanted, Allocate(call_, requests[i], i, DimsOf(wanted)));
    }
  }

  void Verify(std::string_view name) override {
    const Layout& layout = Find(name).layout;
    Read(name, SelectSlice(layout, {name, "", layout.dtype}, {name, pattern_}), nullptr);
  }

 private:
  struct Stored {
    Layout layout;
    std::vector<size_t> files;  // for each slice
  };

  // One file is open at a time, however many shards there are.
  TableReader& Table(size_t file) {
    if (!table_ || table_->path() != files_[file]) table_.emplace(call_, files_[file]);
    return *table_;
  }

  void ReadContents(size_t file) {
    const std::string& path = files_[file];
    const std::optional<std::string_view> value = Table(file).Find("");
    Record record;
    if (!value || !Parse(*value, record) || !record.has_contents()) {
      od::Fail(OD_DATA_LOSS, path, " is no V1 checkpoint: it has no list of tensors");
    }
    RequireReadable(record.contents().version(), path);
    max_content_size_ += Table(file).max_content_size();
    for (const Record::Tensor& tensor : record.contents().tensors()) {
      const Subject subject{tensor.name(), path};
      Stored& stored = tensors_[tensor.name()];
      stored.layout.Add(DecodeLayout(tensor.dtype(), tensor.shape(), tensor.slices(), subject),
                        OD_DATA_LOSS, subject);
      stored.files.resize(stored.layout.slices.size(), file);
    }
  }

  const Stored& Find(std::string_view name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end())
      Subject{name, pattern_}.Fail(OD_NOT_FOUND, "there is no such tensor");
    return found->second;
  }

  // With a null `target`, the values are only checked.
  void Read(std::string_view name, const Slice& wanted, char* target) {
    const auto& [layout, files] = Find(name);
    const size_t width = od::SizeOf(layout.dtype);
    for (size_t i = 0; i < files.size(); ++i) {
      const Slice& slice = layout.slices[i];
      if (CommonCount(slice, wanted) == 0) continue;
      call_.CheckCancelled();
      const Subject subject{name, files_[files[i]]};
      const std::optional<std::string_view> value = Table(files[i]).Find(SliceKey(name, slice));
      Record record;
      if (!value || !Parse(*value, record)) {
        subject.Fail(OD_DATA_LOSS, "its slice '", ToString(slice), "' is missing or malformed");
      }
      Record::Values& values = *record.mutable_data()->mutable_values();
      std::vector<od::String> strings;
      for (const std::string_view text : values.strings()) {
        strings.push_back(target != nullptr ? call_.Keep(text) : od::String(text));
      }
      const std::string_view elements = layout.dtype == OD_STRING
                                            ? BytesOf(strings.data(), strings.size())
                                            : NumbersOf(values, layout.dtype);
      if (elements.size() % width != 0 ||
          std::cmp_not_equal(elements.size() / width, CountOf(slice))) {
        subject.Fail(OD_DATA_LOSS, "its values do not fit the shape ", DimsOf(slice));
      }
      if (target != nullptr) CopyCommon(slice, 0, elements, wanted, target, width);
    }
  }

  const od::Call& call_;
  std::string pattern_;
  std::vector<std::string> files_;
  std::map<std::string, Stored, std::less<>> tensors_;
  uint64_t max_content_size_ = 0;
  std::optional<TableReader> table_;
};

}  // namespace

std::unique_ptr<Reader> ReadSliceFiles(const od::Call& call, const std::string& pattern,
                                       std::vector<std::string> files) {
  return std::make_unique<SliceFileReader>(call, pattern, std::move(files));
}

}  // namespace checkpoint
