// Parsing batches of Example and SequenceExample messages into dense, sparse and ragged tensors.
//
// The six ops differ in where their keys come from, and in which kinds of output they have.
#include <numeric>

#include "drivers/example_wire.h"
#include "drivers/rows.h"
#include "drivers/text.h"

namespace portable {
namespace {

// The keys of one kind of output: from an attribute, a vector, or one scalar input for each.
class KeyReader {
 public:
  KeyReader(od::Call& call, int first_input) : call_(call), next_(first_input) {}

  std::span<od::String> Take(const std::optional<std::vector<std::string>>& attribute,
                             bool is_vector, int64_t count) {
    const std::span<od::String> keys = call_.Scratch<od::String>(count);
    if (attribute) {
      od::Require(std::ssize(*attribute) == count, "there must be ", count, " keys, not ",
                  attribute->size());
      for (int64_t i = 0; i < count; ++i) keys[i] = std::string_view((*attribute)[i]);
    } else if (is_vector) {
      const Strings given = call_.input(next_++);
      od::Require(given.size() == count, "there must be ", count, " keys, not ", given.size());
      std::ranges::copy(given, keys.begin());
    } else {
      for (od::String& key : keys) key = Strings(call_.input(next_++)).Scalar("each key");
    }
    return keys;
  }
  int next_input() const { return next_; }

 private:
  od::Call& call_;
  int next_;
};

// What one key holds in a batch. Each example has one step in the context, and any number in a
// list.
struct Column {
  std::span<const Feature> Steps(int64_t example) const {
    return steps.subspan(splits[example], splits[example + 1] - splits[example]);
  }
  int64_t examples() const { return std::ssize(splits) - 1; }
  int64_t MostSteps() const {
    int64_t most = 0;
    for (int64_t i = 0; i < examples(); ++i) most = std::max(most, splits[i + 1] - splits[i]);
    return most;
  }
  int64_t MostValues() const {
    int64_t most = 0;
    for (const Feature& step : steps) most = std::max(most, step.size());
    return most;
  }
  od::MutableTensor Output(od::Call& call, int index, od::Dims dims) const {
    const od::MutableTensor output = ZeroOutput(call, index, dims);
    for (const Feature& step : steps) {
      od::Require(step.dtype() == OD_NO_DTYPE || step.dtype() == output.dtype(), "feature '", key,
                  "' holds ", od::NameOf(step.dtype()), ", not ", od::NameOf(output.dtype()));
    }
    return output;
  }
  // Outputs all values as one vector, and returns their row splits.
  std::span<int64_t> OutputValues(od::Call& call, int index) const {
    const std::span<int64_t> ends = ZeroScratch<int64_t>(call, std::ssize(steps) + 1);
    for (size_t i = 0; i < steps.size(); ++i) ends[i + 1] = ends[i] + steps[i].size();
    const od::MutableTensor values = Output(call, index, Sizes(ends.back()));
    for (size_t i = 0; i < steps.size(); ++i)
      steps[i].CopyTo(values.mutable_bytes() + ends[i] * ElementSize(values));
    return ends;
  }

  std::string_view key;
  std::span<const std::optional<std::string_view>> entries;  // by example
  std::span<int64_t> splits;
  std::span<const Feature> steps;
};

// Reads each example once, for all keys. Of two entries with one key, the later counts.
std::span<Column> ReadColumns(od::Call& call, Strings serialized, Section section,
                              std::initializer_list<std::span<od::String>> keys) {
  int64_t count = 0;
  for (const std::span<od::String> some : keys) count += std::ssize(some);
  const std::span<Column> columns = ZeroScratch<Column>(call, count);
  auto column = columns.begin();
  for (const std::span<od::String> some : keys) {
    for (const od::String key : some) (column++)->key = key;
  }
  const auto key_of = [&](int64_t k) { return columns[k].key; };
  const std::span<int64_t> sorted = Iota(call, count);
  std::ranges::sort(sorted, {}, key_of);
  const int64_t examples = serialized.size();
  const auto entries = ZeroScratch<std::optional<std::string_view>>(call, count * examples);
  for (int64_t i = 0; i < examples; ++i) {
    ForEachEntry(serialized[i], section, [&](std::string_view key, std::string_view value) {
      for (const int64_t k : std::ranges::equal_range(sorted, key, {}, key_of))
        entries[k * examples + i] = value;
    });
  }
  for (int64_t k = 0; k < count; ++k) {
    Column& own = columns[k];
    own.entries = entries.subspan(k * examples, examples);
    const auto for_each_step = [&](int64_t i, const auto& visit) {
      if (section == Section::kFeatures) return visit(own.entries[i].value_or(""));
      for (Fields list(own.entries[i].value_or("")); list.Next();) {
        if (list.number() == 1) visit(list.bytes());
      }
    };
    own.splits = ZeroScratch<int64_t>(call, examples + 1);
    for (int64_t i = 0; i < examples; ++i)
      for_each_step(i, [&](std::string_view /*step*/) { ++own.splits[i + 1]; });
    std::partial_sum(own.splits.begin(), own.splits.end(), own.splits.begin());
    const std::span<Feature> steps = call.Scratch<Feature>(own.splits.back());
    auto next = steps.begin();
    for (int64_t i = 0; i < examples; ++i)
      for_each_step(i, [&](std::string_view step) { *next++ = Feature(step); });
    own.steps = steps;
  }
  return columns;
}

// The outputs for one section of the messages.
class SectionParser {
 public:
  SectionParser(const od::Node& node, Section section, const std::string& prefix)
      : section_(section),
        is_list_(section == Section::kFeatureLists),
        sparse_count_(node.TypeList(prefix + "sparse_types").size()),
        ragged_count_(node.Has(prefix + "ragged_value_types")
                          ? node.TypeList(prefix + "ragged_value_types").size()
                          : 0),
        has_vectors_(node.op().ends_with("V2")),
        has_lengths_(is_list_ && node.op() != "ParseSingleSequenceExample") {
    for (const od_shape shape : node.Shapes(prefix + "dense_shapes")) {
      const std::vector<int64_t>& dims = dense_shapes_.emplace_back(od::Shape(shape).dims());
      od::Require(shape.rank >= 0 && std::count(dims.begin() + (is_list_ || dims.empty() ? 0 : 1),
                                                dims.end(), od::kUnknown) == 0,
                  "a dense shape has a size that is not known");
    }
    if (!node.Has(prefix + "dense_keys")) return;
    const auto copy = [&](const char* name) {
      std::vector<std::string> keys;
      for (const od::String key : node.Strs(prefix + name)) keys.emplace_back(key.view());
      return keys;
    };
    sparse_keys_ = copy("sparse_keys");
    dense_keys_ = copy("dense_keys");
  }

  std::span<Column> Read(od::Call& call, Strings serialized, KeyReader& keys) const {
    return ReadColumns(call, serialized, section_,
                       {keys.Take(sparse_keys_, has_vectors_, sparse_count_),
                        keys.Take(dense_keys_, has_vectors_, std::ssize(dense_shapes_)),
                        keys.Take(std::nullopt, has_vectors_, ragged_count_)});
  }
  std::span<Column> DenseOf(std::span<Column> columns) const {
    return columns.subspan(sparse_count_, dense_shapes_.size());
  }

  // Sets outputs from `output` on, and returns the next. Defaults are the inputs from `defaults`
  // on.
  int Write(od::Call& call, od::Dims batch, std::span<Column> columns, int output,
            int defaults) const {
    for (int k = 0; k < sparse_count_; ++k) WriteSparse(call, batch, columns[k], output + k);
    output += 3 * sparse_count_;
    const int dense_count = static_cast<int>(dense_shapes_.size());
    for (int k = 0; k < dense_count; ++k, ++output) {
      const Column& column = DenseOf(columns)[k];
      if (is_list_) {
        WriteSteps(call, batch, column, dense_shapes_[k], output);
      } else {
        WriteDense(call, batch, column, dense_shapes_[k], call.input(defaults + k), output);
      }
      if (!has_lengths_) continue;
      const od::Out<int64_t> lengths = call.Output<int64_t>(output + dense_count, batch);
      for (int64_t i = 0; i < lengths.size(); ++i) lengths[i] = std::ssize(column.Steps(i));
    }
    if (has_lengths_) output += dense_count;
    for (const Column& column : columns.last(ragged_count_)) {
      const std::span<int64_t> inner = column.OutputValues(call, output);
      if (is_list_)
        OutputIndices(call, output + ragged_count_, Sizes(column.splits.size()), column.splits);
      OutputIndices(call, output++ + (is_list_ ? 2 : 1) * ragged_count_, Sizes(inner.size()),
                    inner);
    }
    return output + (is_list_ ? 2 : 1) * ragged_count_;
  }

 private:
  void WriteSparse(od::Call& call, od::Dims batch, const Column& column, int output) const {
    od::DimVector dims(batch);
    if (is_list_) dims.push_back(column.MostSteps());
    dims.push_back(column.MostValues());
    OutputIndices(call, output + 2 * sparse_count_, Sizes(dims.size()), dims);
    const int64_t entries = column.OutputValues(call, output + sparse_count_).back();
    int64_t* next = call.Output<int64_t>(output, Sizes(entries, dims.size())).data();
    for (int64_t i = 0; i < column.examples(); ++i) {
      for (int64_t step = 0; step < std::ssize(column.Steps(i)); ++step) {
        for (int64_t k = 0; k < column.Steps(i)[step].size(); ++k) {
          if (!batch.empty()) *next++ = i;
          if (is_list_) *next++ = step;
          *next++ = k;
        }
      }
    }
  }

  // If the first size is unknown, the default is one element to pad with.
  static void WriteDense(od::Call& call, od::Dims batch, const Column& column, od::Dims shape,
                         od::Tensor fallback, int output) {
    const bool pads = !shape.empty() && shape[0] == od::kUnknown;
    const int64_t unit = od::Product(shape.subspan(pads ? 1 : 0));
    od::DimVector dims(shape);
    if (pads) dims[0] = unit == 0 ? 0 : column.MostValues() / unit;
    od::Require(pads ? fallback.size() == 1 : fallback.size() == 0 || fallback.size() == unit,
                "the default of '", column.key, "' does not suit its shape, ", shape);
    const od::MutableTensor values = column.Output(call, output, JoinDims(batch, dims));
    if (pads) FillWith(call, fallback.bytes(), values);
    const int64_t width = RowBytes(values, std::ssize(batch));
    for (int64_t i = 0; i < column.examples(); ++i) {
      const Feature& feature = column.steps[i];
      if (!pads && feature.dtype() == OD_NO_DTYPE) {
        od::Require(fallback.size() == unit, "example ", i, " lacks feature '", column.key,
                    "', which has no default");
        std::copy_n(fallback.bytes(), width, values.mutable_bytes() + i * width);
        continue;
      }
      od::Require(pads && unit > 0 ? feature.size() % unit == 0 : feature.size() == unit,
                  "feature '", column.key, "' of example ", i, " has ", feature.size(),
                  " values, which do not fit shape ", shape);
      feature.CopyTo(values.mutable_bytes() + i * width);
    }
  }

  static void WriteSteps(od::Call& call, od::Dims batch, const Column& column, od::Dims shape,
                         int output) {
    const int64_t most = column.MostSteps();
    const od::MutableTensor values =
        column.Output(call, output, JoinDims(JoinDims(batch, Sizes(most)), shape));
    const int64_t width = RowBytes(values, std::ssize(batch) + 1);
    for (int64_t i = 0; i < column.examples(); ++i) {
      std::byte* next = values.mutable_bytes() + i * most * width;
      for (const Feature& step : column.Steps(i)) {
        od::Require(step.size() == od::Product(shape), "a step of '", column.key, "' in example ",
                    i, " has ", step.size(), " values, which do not fit shape ", shape);
        step.CopyTo(std::exchange(next, next + width));
      }
    }
  }

  Section section_;
  bool is_list_;
  int sparse_count_;
  int ragged_count_;
  bool has_vectors_;
  bool has_lengths_;
  std::vector<std::vector<int64_t>> dense_shapes_;
  std::optional<std::vector<std::string>> sparse_keys_;
  std::optional<std::vector<std::string>> dense_keys_;
};

od::Dims BatchOf(Strings serialized) {
  od::Require(serialized.rank() <= 1, "serialized must be a scalar or a vector, but has shape ",
              serialized.dims());
  return serialized.dims();
}

class ParseExample {
 public:
  explicit ParseExample(const od::Node& node)
      : features_(node, Section::kFeatures, ""),
        first_key_(node.op() == "ParseSingleExample" ? 1 : 2) {}

  void operator()(od::Call& call, Strings serialized) const {
    KeyReader keys(call, first_key_);
    const std::span<Column> columns = features_.Read(call, serialized, keys);
    features_.Write(call, BatchOf(serialized), columns, 0, keys.next_input());
  }

 private:
  SectionParser features_;
  int first_key_;
};

class ParseSequence {
 public:
  explicit ParseSequence(const od::Node& node)
      : context_(node, Section::kFeatures, "context_"),
        lists_(node, Section::kFeatureLists, "feature_list_"),
        has_flags_(node.op().ends_with("V2")),
        is_single_(node.op() == "ParseSingleSequenceExample") {
    if (has_flags_ || is_single_) return;
    for (const od::String key : node.Strs("feature_list_dense_missing_assumed_empty"))
      optional_.emplace_back(key.view());
  }

  void operator()(od::Call& call, Strings serialized) const {
    KeyReader keys(call, 2);
    const std::span<Column> context = context_.Read(call, serialized, keys);
    const std::span<Column> lists = lists_.Read(call, serialized, keys);
    const std::span<Column> dense = lists_.DenseOf(lists);
    for (int64_t k = 0; k < std::ssize(dense); ++k) {
      od::Require(
          MayBeMissing(call, keys.next_input(), k, dense[k].key) ||
              std::ranges::all_of(dense[k].entries, &std::optional<std::string_view>::has_value),
          "an example lacks the feature list '", dense[k].key,
          "', which is not allowed to be missing");
    }
    const int output = context_.Write(call, BatchOf(serialized), context, 0,
                                      keys.next_input() + (has_flags_ ? 1 : 0));
    lists_.Write(call, serialized.dims(), lists, output, 0);
  }

 private:
  bool MayBeMissing(od::Call& call, int flags, int64_t k, std::string_view key) const {
    if (has_flags_) return k < call.input(flags).size() && Elements<bool>(call.input(flags))[k];
    return is_single_ ? std::ranges::count(Strings(call.input(1)), od::String(key)) > 0
                      : std::ranges::count(optional_, key) > 0;
  }

  SectionParser context_;
  SectionParser lists_;
  bool has_flags_;
  bool is_single_;
  std::vector<std::string> optional_;
};

}  // namespace

void RegisterParsingExamples(od::Plugin& plugin) {
  for (const char* op : {"ParseExample", "ParseExampleV2", "ParseSingleExample"})
    plugin.Kernel<ParseExample>(op);
  for (const char* op :
       {"ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample"})
    plugin.Kernel<ParseSequence>(op);
}

}  // namespace portable
