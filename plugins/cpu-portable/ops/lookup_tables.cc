// The ops on lookup tables, and the matching of two vocabulary files to warm-start embeddings.
#include <unordered_map>

#include "drivers/files.h"
#include "drivers/rows.h"
#include "drivers/text.h"
#include "state/dense_table.h"

namespace portable {
namespace {

int64_t VectorLength(od::Dims dims, std::string_view what) {
  od::Require(dims.empty() || (dims.size() == 1 && dims[0] > 0), what,
              " must be a scalar or a vector that is not empty, but has shape ", dims);
  return dims.empty() ? -1 : dims[0];
}

// A dense table's inputs are the keys that it sets aside.
class Open {
 public:
  explicit Open(const od::Node& node)
      : spec_{node.Type("key_dtype"), node.Type("value_dtype"), -1, -1,
              node.op().find("Mutable") != std::string_view::npos},
        is_anonymous_(!node.Has("shared_name")),
        container_(is_anonymous_ ? "" : node.Str("container")),
        name_(is_anonymous_ || node.Str("shared_name").empty() ? node.name()
                                                               : node.Str("shared_name")) {
    for (const od_dtype dtype : {spec_.key_dtype, spec_.value_dtype}) {
      if (dtype == OD_RESOURCE || dtype == OD_VARIANT) od::Decline("a table holds no handles");
    }
    if (node.Has("value_shape"))
      spec_.value_length = VectorLength(node.ShapeAttr("value_shape").dims(), "a value");
    if (node.Has("initial_num_buckets")) dense_.emplace(node);
  }

  void operator()(od::Call& call) {
    std::vector<od::Tensor> reserved;
    for (int i = 0; i < call.input_count(); ++i) {
      reserved.push_back(call.input(i));
      RequireDims(call.input(i), call.input(0).dims(), "deleted_key");
      spec_.key_length = VectorLength(call.input(i).dims(), "empty_key");
    }
    const od::Record record = call.Open(kTableType, container_, name_,
                                        is_anonymous_ ? OD_LIFETIME_HANDLES : OD_LIFETIME_SESSION);
    call.Lock(record, od::Access::kWrite);
    Table table = Table::Create(call, record, spec_);
    if (dense_) DenseTable::Create(call, table, *dense_, reserved);
    call.OutputHandle(0, record);
  }

 private:
  Table::Spec spec_;
  std::optional<DenseTable::Options> dense_;
  bool is_anonymous_;
  std::string container_;
  std::string name_;
};

void RequireDType(od_dtype given, od_dtype held, std::string_view what) {
  od::Require(given == held, "the table's ", what, " are ", od::NameOf(held), ", not ",
              od::NameOf(given));
}

// The axes of `keys` that count keys.
od::Dims BatchOf(const Table& table, od::Tensor keys) {
  RequireDType(keys.dtype(), table.spec().key_dtype, "keys");
  if (table.spec().key_length < 0) return keys.dims();
  od::Require(keys.rank() > 0 && keys.dims().back() == table.spec().key_length,
              "the shape of the keys, ", keys.dims(), ", must end in ", table.spec().key_length);
  return keys.dims().first(keys.rank() - 1);
}

Entries EntriesOf(const Table& table, od::Tensor keys, od::Tensor values) {
  const od::Dims batch = BatchOf(table, keys);
  RequireDType(values.dtype(), table.spec().value_dtype, "values");
  // A dense table's checkpoint has a matrix of keys and one of values, even for scalars.
  if (keys.rank() != 2 ||
      !od::SameDims(values.dims(), Sizes(od::Product(batch), od::Product(table.value_dims())))) {
    RequireDims(values, JoinDims(batch, table.value_dims()), "values");
  }
  return {keys.bytes(), values.bytes(), od::Product(batch)};
}

Table LockMutable(od::Call& call) {
  Table table = Table::Lock(call, od::Access::kWrite);
  if (!table.spec().is_mutable)
    od::Fail(OD_UNIMPLEMENTED, "table '", table.name(), "' cannot change; use a MutableHashTable");
  return table;
}

Table LockInitialized(od::Call& call) {
  Table table = Table::Lock(call, od::Access::kRead);
  if (!table.is_initialized())
    od::Fail(OD_FAILED_PRECONDITION, "table '", table.name(),
             "' is not initialized; run its initializer first");
  return table;
}

void Find(od::Call& call, od::Tensor /*handle*/, od::Tensor keys, od::Tensor fallback) {
  const Table table = LockInitialized(call);
  RequireDType(fallback.dtype(), table.spec().value_dtype, "values");
  const od::Dims batch = BatchOf(table, keys);
  const od::MutableTensor values = call.Output(0, JoinDims(batch, table.value_dims()));
  if (!od::SameDims(fallback.dims(), values.dims()))
    RequireDims(fallback, table.value_dims(), "default_value");
  if (fallback.size() == 1) {
    FillWith(call, fallback.bytes(), values);
  } else {
    for (size_t at = 0; at < values.byte_size(); at += fallback.byte_size()) {
      std::memcpy(values.mutable_bytes() + at, fallback.bytes(), fallback.byte_size());
    }
  }
  PickRows(call, table.entries().values, table.Find(keys.bytes(), od::Product(batch)),
           table.value_bytes(), values.mutable_bytes());
}

void Insert(od::Call& call, od::Tensor /*handle*/, od::Tensor keys, od::Tensor values) {
  Table table = LockMutable(call);
  const Entries entries = EntriesOf(table, keys, values);
  if (const auto dense = DenseTable::Of(call, table)) return dense->Insert(entries);
  table.Insert(entries);
}

void Remove(od::Call& call, od::Tensor /*handle*/, od::Tensor keys) {
  Table table = LockMutable(call);
  const int64_t count = od::Product(BatchOf(table, keys));
  if (const auto dense = DenseTable::Of(call, table)) return dense->Remove(keys.bytes(), count);
  table.Remove(keys.bytes(), count);
  if (table.NeedsCompaction(0)) table.Compact(0);
}

void Import(od::Call& call, od::Tensor /*handle*/, od::Tensor keys, od::Tensor values) {
  Table table = Table::Lock(call, od::Access::kWrite);
  const Entries entries = EntriesOf(table, keys, values);
  if (const auto dense = DenseTable::Of(call, table)) return dense->Import(entries, values);
  table.Replace(entries);
}

class Export {
 public:
  explicit Export(const od::Node& node)
      : key_dtype_(node.Type("Tkeys")), value_dtype_(node.Type("Tvalues")) {}

  void operator()(od::Call& call) const {
    Table table = LockInitialized(call);
    RequireDType(key_dtype_, table.spec().key_dtype, "keys");
    RequireDType(value_dtype_, table.spec().value_dtype, "values");
    if (const auto dense = DenseTable::Of(call, table)) return dense->Export();
    const std::span<const int64_t> rows = table.LiveRows();
    OutputRows(call, 0, table.record().Read(kKeys), rows);
    OutputRows(call, 1, table.record().Read(kValues), rows);
  }

 private:
  od_dtype key_dtype_;
  od_dtype value_dtype_;
};

void Size(od::Call& call) {
  const Table table = Table::Lock(call, od::Access::kRead);
  call.Output<int64_t>(0, {})[0] = table.is_initialized() ? table.size() : 0;
}

class InitializeFromFile {
 public:
  explicit InitializeFromFile(const od::Node& node)
      : key_column_(node.Int("key_index")),
        value_column_(node.Int("value_index")),
        size_(node.Int("vocab_size")),
        offset_(node.Int("offset")),
        delimiter_(node.Str("delimiter")) {
    od::Require(delimiter_.size() == 1, "delimiter must be one character");
  }

  void operator()(od::Call& call, od::Tensor /*handle*/, Strings filename) const {
    Table table = Table::Lock(call, od::Access::kWrite);
    od::Require(!table.spec().is_mutable, "only a HashTable can be filled from a file");
    if (table.is_initialized()) return;
    const std::string path = PathArgument(filename, "filename");
    const std::span<const std::string_view> lines = ReadLines(call, path, size_);
    od::Require(size_ <= std::ssize(lines), "'", path, "' has ", lines.size(),
                " lines, too few for vocab_size ", size_);
    table.Replace(
        {Column(call, lines, key_column_, table.spec().key_dtype, path),
         Column(call, lines, value_column_, table.spec().value_dtype, path), std::ssize(lines)},
        path);
  }

 private:
  static constexpr int64_t kWholeLine = -2;
  static constexpr int64_t kLineNumber = -1;

  const std::byte* Column(od::Call& call, std::span<const std::string_view> lines, int64_t column,
                          od_dtype dtype, const std::string& path) const {
    od::Require(column != kLineNumber || dtype == OD_INT64, "line numbers need a column of int64");
    std::byte* elements = call.Scratch<std::byte>(lines.size() * od::SizeOf(dtype)).data();
    for (int64_t i = 0; i < std::ssize(lines); ++i) {
      void* element = elements + i * od::SizeOf(dtype);
      if (column == kLineNumber) {
        *static_cast<int64_t*>(element) = i + offset_;
        continue;
      }
      std::string_view field = lines[i];
      for (int64_t skipped = 0; skipped < column; ++skipped) {
        const size_t end = field.find(delimiter_[0]);
        if (end == std::string_view::npos)
          od::Fail(OD_INVALID_ARGUMENT, "line ", i + 1, " of '", path, "' has no column ", column,
                   "; columns count from 0, and are parted by ",
                   delimiter_ == "\t" ? "tabs" : od::Text("'", delimiter_, "'"));
        field.remove_prefix(end + 1);
      }
      if (column != kWholeLine) field = field.substr(0, field.find(delimiter_[0]));
      if (dtype == OD_STRING) {
        *static_cast<od::String*>(element) = field;
      } else {
        od::Require(ParseNumber(field, dtype, element), "'", field, "' on line ", i + 1, " of '",
                    path, "' is no ", od::NameOf(dtype), "; write plain numbers, and no header");
      }
    }
    return elements;
  }

  int64_t key_column_;
  int64_t value_column_;
  int64_t size_;
  int64_t offset_;
  std::string delimiter_;
};

// A file of one token a line.
class Vocabulary {
 public:
  // Reads no more than `limit` lines, unless that is -1.
  Vocabulary(od::Call& call, od::In<od::String> file, std::string_view what, int64_t limit)
      : path_(PathArgument(file, what)), tokens_(ReadLines(call, path_, limit)) {
    if (tokens_.empty()) od::Fail(OD_OUT_OF_RANGE, "no tokens were read from '", path_, "'");
  }

  const std::string& path() const { return path_; }
  int64_t size() const { return std::ssize(tokens_); }
  std::string_view operator[](int64_t line) const { return tokens_[line]; }

 private:
  std::string path_;
  std::span<const std::string_view> tokens_;
};

class GenerateVocabRemapping {
 public:
  explicit GenerateVocabRemapping(const od::Node& node)
      : offset_(node.Int("new_vocab_offset")),
        count_(node.Int("num_new_vocab")),
        old_size_(node.Int("old_vocab_size")) {}

  void operator()(od::Call& call, od::In<od::String> new_file, od::In<od::String> old_file) const {
    const Vocabulary fresh(call, new_file, "new_vocab_file", -1);
    od::Require(count_ <= fresh.size() - offset_, "'", fresh.path(), "' has ", fresh.size(),
                " lines, too few for new_vocab_offset ", offset_, " and num_new_vocab ", count_);
    const Vocabulary old(call, old_file, "old_vocab_file", old_size_);
    od::Require(old_size_ <= old.size(), "'", old.path(), "' has ", old.size(),
                " lines, too few for old_vocab_size ", old_size_);

    ScratchMemory memory(call);
    std::pmr::unordered_map<std::string_view, int64_t> lines(old.size(), &memory);
    for (int64_t line = 0; line < old.size(); ++line) {
      if (const auto [first, is_new] = lines.emplace(old[line], line); !is_new) {
        od::Fail(OD_FAILED_PRECONDITION, "'", old.path(), "' has the token '", old[line],
                 "' on lines ", first->second + 1, " and ", line + 1, "; keep one of them");
      }
    }
    const od::Out<int64_t> remapping = call.Output<int64_t>(0, {&count_, 1});
    for (int64_t i = 0; i < count_; ++i) {
      const auto found = lines.find(fresh[offset_ + i]);
      remapping[i] = found != lines.end() ? found->second : -1;
    }
    call.Output<int32_t>(1, {})[0] = count_ - std::count(remapping.begin(), remapping.end(), -1);
  }

 private:
  int64_t offset_;
  int64_t count_;
  int64_t old_size_;
};

}  // namespace

void RegisterLookupTables(od::Plugin& plugin) {
  for (const char* kind :
       {"HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"}) {
    plugin.Kernel<Open>(kind);
    plugin.Kernel<Open>(od::Text(kind, "V2").c_str());
    plugin.Kernel<Open>(od::Text("Anonymous", kind).c_str());
  }
  for (const char* version : {"", "V2"}) {
    plugin.Kernel<Import>(od::Text("InitializeTable", version).c_str());
    plugin.Kernel<InitializeFromFile>(od::Text("InitializeTableFromTextFile", version).c_str());
    plugin.Kernel<Find>(od::Text("LookupTableFind", version).c_str());
    plugin.Kernel<Insert>(od::Text("LookupTableInsert", version).c_str());
    plugin.Kernel<Import>(od::Text("LookupTableImport", version).c_str());
    plugin.Kernel<Export>(od::Text("LookupTableExport", version).c_str());
    plugin.Kernel<Size>(od::Text("LookupTableSize", version).c_str());
  }
  plugin.Kernel<Remove>("LookupTableRemoveV2");
  plugin.Kernel<GenerateVocabRemapping>("GenerateVocabRemapping");
}

}  // namespace portable
