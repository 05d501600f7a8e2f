// One function lists the fields of each type, and serves both to write and to read it.

#include "services/replay/messages.h"

#include <opdock/serialized.h>

#include "base/errors.h"
#include "memory/transfer.h"

namespace opdock::internal {
namespace {

class Wire {
 public:
  Wire(Channel& channel, bool is_reading) : channel_(channel), is_reading_(is_reading) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (Pass(fields), ...);
  }

  // Records may nest to any depth, so a tensor only numbers them, and their contents come last.
  void Finish() {
    for (size_t done = 0; done < records_.size(); ++done) {
      const std::shared_ptr<Record> record = records_[done];
      PassContents(*record);
    }
    if (!is_reading_) channel_.Flush();
  }

 private:
  void PassBytes(void* data, size_t size) {
    const std::span bytes(static_cast<std::byte*>(data), size);
    is_reading_ ? channel_.Read(bytes) : channel_.Write(bytes);
  }

  // Returns the size that the writer gave.
  size_t PassSize(size_t size) {
    Pass(size);
    Require(size <= std::numeric_limits<int32_t>::max(), "a list or a text has over 2^31 items");
    return size;
  }

  template <class Plain>
    requires std::is_trivially_copyable_v<Plain>
  void Pass(Plain& value) {
    PassBytes(&value, sizeof value);
  }

  void Pass(std::string& text) {
    const size_t size = PassSize(text.size());
    if (is_reading_) text.resize(size);
    PassBytes(text.data(), size);
  }

  void Pass(std::filesystem::path& path) {
    std::string text = path;
    Pass(text);
    if (is_reading_) path = text;
  }

  template <class Item>
  void Pass(std::vector<Item>& items) {
    const size_t count = PassSize(items.size());
    for (size_t i = 0; i < count; ++i) Pass(is_reading_ ? items.emplace_back() : items[i]);
  }

  template <class Item>
  void Pass(std::optional<Item>& item) {
    if (PassSize(item ? 1 : 0) != 0) Pass(is_reading_ ? item.emplace() : *item);
  }

  template <class Item>
  void Pass(std::shared_ptr<const Item>& item) {
    if (PassSize(item != nullptr ? 1 : 0) == 0) return;
    if (is_reading_) item = std::make_shared<Item>();
    Pass(const_cast<Item&>(*item));
  }

  template <class Map>
    requires std::is_same_v<typename Map::key_type, std::string>
  void Pass(Map& map) {
    const size_t count = PassSize(map.size());
    auto entry = map.begin();
    for (size_t i = 0; i < count; ++i) {
      std::string key = is_reading_ ? "" : entry->first;
      Pass(key);
      Pass(is_reading_ ? map[key] : (entry++)->second);
    }
  }

  void Pass(Attrs& attrs) {
    std::map<std::string, std::string> serialized;
    for (const auto& [name, value] : attrs) serialized[name] = SerializeAttrValue(value);
    Pass(serialized);
    if (!is_reading_) return;
    for (const auto& [name, bytes] : serialized) attrs.emplace(name, ParseAttrValue(bytes));
  }

  void Pass(Tensor& tensor) {
    DType dtype = tensor.dtype();
    std::vector<int64_t> dims(tensor.dims().begin(), tensor.dims().end());
    (*this)(dtype, dims);
    if (dtype == DType::kNone) return;
    if (is_reading_) tensor = TensorAccess::New(dtype, dims, nullptr);
    const Tensor on_host = OnHost(tensor);
    void* const elements = TensorAccess::Raw(on_host)->data;
    if (dtype == DType::kString) {
      PassStrings(on_host, {static_cast<String*>(elements), static_cast<size_t>(tensor.size())});
    } else if (HasPointees(dtype)) {
      for (Record*& record : std::span(static_cast<Record**>(elements), tensor.size()))
        PassNumberOf(record);
      if (is_reading_) TensorAccess::Seal(tensor);
    } else {
      PassBytes(elements, on_host.bytes().size());
    }
  }

  // No turn is held while the channel waits, and no copy stays with the tensor.
  static Tensor OnHost(Tensor tensor) {
    DeviceTurns turns;
    DownloadAll({&tensor, 1}, turns);
    return tensor;
  }

  void PassStrings(const Tensor& tensor, std::span<String> elements) {
    std::vector<std::string> texts;
    if (!is_reading_)
      std::ranges::transform(elements, std::back_inserter(texts),
                             [](String text) { return std::string(text.view()); });
    Pass(texts);
    if (!is_reading_) return;
    Require(texts.size() == elements.size(), "a tensor has the wrong number of strings");
    std::ranges::transform(texts, elements.begin(), [](std::string_view text) { return text; });
    TensorAccess::Seal(tensor);
  }

  // 0 stands for none. A record's first mention has its type and name.
  void PassNumberOf(Record*& record) {
    size_t number = 0;
    if (!is_reading_ && record != nullptr)
      number = numbers_.try_emplace(record, records_.size() + 1).first->second;
    Pass(number);
    if (number > records_.size()) {
      std::string type = is_reading_ ? "" : record->type;
      std::string name = is_reading_ ? "" : record->name;
      (*this)(type, name);
      records_.push_back(is_reading_ ? RecordTable(/*is_scratch=*/true).New(type, name)
                                     : record->shared_from_this());
    }
    if (is_reading_) record = number == 0 ? nullptr : records_.at(number - 1).get();
  }

  void PassContents(Record& record) {
    std::vector<Tensor> tensors;
    std::vector<std::max_align_t> storage;
    size_t byte_count = 0;
    if (!is_reading_) {
      const std::shared_lock reading(record.mutex);  // a handle may lead to a live one
      tensors.assign(record.tensors.begin(), record.tensors.end());
      storage = record.storage;
      byte_count = record.byte_count;
    }
    (*this)(tensors, storage, byte_count);
    if (!is_reading_) return;
    record.tensors.assign(tensors.begin(), tensors.end());
    record.storage = std::move(storage);
    record.byte_count = byte_count;
  }

  void Pass(RecordTable& table) {
    const RecordTable::Map named = table.Snapshot();
    const size_t count = PassSize(named.size());
    auto entry = named.begin();
    for (size_t i = 0; i < count; ++i) {
      auto [type, container, name] = is_reading_ ? RecordTable::Map::key_type() : (entry++)->first;
      (*this)(type, container, name);
      records_.push_back(table.Open(type, container, name));
      numbers_.emplace(records_.back().get(), records_.size());
    }
  }

  void Pass(PluginConfig& it) { (*this)(it.name, it.path, it.optional, it.options); }
  void Pass(PlacementRule& it) { (*this)(it.ops, it.nodes, it.plugin, it.device); }
  // Only what bears on a run's results. The child watches, shadows and profiles nothing.
  void Pass(Config& it) {
    (*this)(it.threads, it.fallback, it.plugins, it.rules, it.optimize, it.memory_limit,
            it.files.read, it.files.write, it.cache.folder);
  }
  void Pass(Setup& it) {
    std::string version(Version());
    Pass(version);
    Require(version == Version(), "opdock was upgraded from {} under the program; restart it",
            version);
    (*this)(it.config, it.copies, it.fresh, it.tolerance, it.consults_reference, it.wants_cases);
  }

  void Pass(SessionOptions& it) { (*this)(it.threads, it.device_counts, it.soft_placement); }
  void Pass(Result& it) { (*this)(it.value, it.plugin); }
  void Pass(KernelTally::Part& it) { (*this)(it.name, it.op); }
  void Pass(KernelTally& it) { (*this)(it.parts, it.plugin, it.calls, it.time); }
  void Pass(Replay::Port& it) { (*this)(it.node, it.index); }
  void Pass(Replay::Input& it) { (*this)(it.port, it.value, it.paths); }
  void Pass(Replay& it) {
    (*this)(*it.records, it.graph_def, it.options, it.feeds, it.fetches, it.targets, it.expected,
            it.active_kernels, it.case_of);
  }

  void Pass(OpComparison& it) {
    (*this)(it.op, it.active_plugin, it.candidate_plugin, it.calls, it.largest_difference,
            it.active_time, it.candidate_time);
  }
  void Pass(Divergence& it) {
    (*this)(it.node, it.op, it.plugin, it.difference, it.detail, it.graph_def, it.inputs);
  }
  void Pass(Reply& it) {
    (*this)(it.is_final, it.code, it.error, it.comparison.runs, it.comparison.ops,
            it.comparison.divergence, it.accepted);
  }

  Channel& channel_;
  const bool is_reading_;
  std::vector<std::shared_ptr<Record>> records_;  // by their numbers, from 1
  std::unordered_map<const Record*, size_t> numbers_;
};

}  // namespace

template <class Message>
void Send(Channel& channel, const Message& message) {
  Wire wire(channel, /*is_reading=*/false);
  wire(const_cast<Message&>(message));  // which writing leaves as it is
  wire.Finish();
}

template <class Message>
Message Receive(Channel& channel) {
  Message message;
  Wire wire(channel, /*is_reading=*/true);
  wire(message);
  wire.Finish();
  return message;
}

template void Send(Channel&, const Setup&);
template void Send(Channel&, const Replay&);
template void Send(Channel&, const Reply&);
template Setup Receive(Channel&);
template Replay Receive(Channel&);
template Reply Receive(Channel&);

}  // namespace opdock::internal
