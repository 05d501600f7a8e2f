// Feature crosses: for each row, the Cartesian product of its columns' features, the last column
// varying fastest. Each feature is hashed or printed once, and crosses share their prefixes.
#include <farmhash.h>

#include <charconv>

#include "drivers/siphash.h"
#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

// The cost of one cross, in the units of Grain.
constexpr int64_t kCrossCost = 8;

struct Column {
  int64_t Begin(int64_t row) const { return starts != nullptr ? starts[row] : row * width; }
  int64_t End(int64_t row) const { return Begin(row + 1); }
  int64_t Count(int64_t row) const { return End(row) - Begin(row); }
  bool is_sparse() const { return starts != nullptr; }
  bool is_text() const { return values.dtype() == OD_STRING; }

  od::Tensor values;
  const int64_t* starts;  // of a sparse or ragged column's rows
  int64_t width;          // of a dense column's rows
};

// How a node's inputs divide. Ragged columns come as two lists, of values and of splits. Sparse
// ones follow as three, of indices, values and shapes. Dense ones are last.
struct ColumnCounts {
  explicit ColumnCounts(const od::Node& node)
      : is_ragged(node.op() == "RaggedCross"),
        ragged(is_ragged ? Count(node, "ragged_values_types") : 0),
        sparse(Count(node, is_ragged ? "sparse_values_types" : "sparse_types")),
        dense(Count(node, "dense_types")),
        order(is_ragged ? node.Str("input_order")
                        : std::string(sparse, 'S') + std::string(dense, 'D')) {
    const int64_t indices = node.Int(is_ragged ? "Nsparse" : "N");
    od::Require(indices == sparse, "there are ", indices, " lists of indices, but ", sparse,
                " of values");
    od::Require(!is_ragged || Count(node, "ragged_splits_types") == ragged,
                "there must be as many ragged_row_splits as ragged_values");
    od::Require(
        std::ranges::is_permutation(
            order, std::string(ragged, 'R') + std::string(sparse, 'S') + std::string(dense, 'D')),
        "input_order '", order, "' must have ", ragged, " times R, ", sparse, " times S and ",
        dense, " times D");
  }
  static int Count(const od::Node& node, const char* list) {
    return static_cast<int>(node.TypeList(list).size());
  }
  int inputs() const { return 2 * ragged + 3 * sparse + dense; }

  bool is_ragged;  // the output
  int ragged;
  int sparse;
  int dense;
  std::string order;  // a letter for the kind of each column
};

// The checked columns of one call, and the place of each row's crosses in the output.
class Batch {
 public:
  Batch(od::Call& call, const ColumnCounts& counts)
      : call_(call),
        columns_(call.Scratch<Column>(counts.order.size())),
        values_output_(counts.is_ragged ? 0 : 1) {
    ReadColumns(counts);
    offsets_ = call.Scratch<int64_t>(static_cast<size_t>(rows_) + 1).data();
    offsets_[0] = 0;
    int64_t longest = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      int64_t count = 1;
      for (const Column& column : columns_) {
        count = CheckedMultiply(count, column.Count(row));
        widest_ = std::max(widest_, column.Count(row));
      }
      offsets_[row + 1] = CheckedAdd(offsets_[row], count);
      longest = std::max(longest, count);
    }
    if (counts.is_ragged) {
      OutputVector(call, 1, {offsets_, offsets_ + rows_ + 1});
      return;
    }
    if (call.IsRead(0))
      indices_ = MutableElements<int64_t>(call.Output(0, std::array<int64_t, 2>{total(), 2}));
    OutputIndices(call, 2, std::array<int64_t, 1>{2}, std::array{rows_, longest});
  }

  std::span<const Column> columns() const { return columns_; }
  int64_t rows() const { return rows_; }
  // The most features that one column has in one row.
  int64_t widest() const { return widest_; }
  int64_t total() const { return offsets_[rows_]; }
  int64_t Offset(int64_t row) const { return offsets_[row]; }
  int64_t Count(int64_t row) const { return offsets_[row + 1] - offsets_[row]; }
  od::MutableTensor OutputValues() const { return call_.Output(values_output_, Sizes(total())); }

  // Writes the output indices, and calls `body(row, worker)` for each row that has crosses.
  template <class Body>
  void ForEachRow(const Body& body) const {
    if (total() == 0) return;
    call_.ParallelFor(rows_, Grain(CeilDiv(total(), rows_) * kCrossCost),
                      [&](int64_t begin, int64_t end, int worker) {
                        for (int64_t row = begin; row < end; ++row) {
                          const int64_t count = Count(row);
                          if (count > 0) body(row, worker);
                          if (indices_ == nullptr) continue;
                          int64_t* pairs = indices_ + 2 * Offset(row);
                          for (int64_t i = 0; i < count; ++i) {
                            pairs[2 * i] = row;
                            pairs[2 * i + 1] = i;
                          }
                        }
                      });
  }

 private:
  void ReadColumns(const ColumnCounts& counts) {
    int ragged = 0;
    int sparse = 2 * counts.ragged;
    int dense = sparse + 3 * counts.sparse;
    for (int i = 0; i < std::ssize(columns_); ++i) {
      if (counts.order[i] == 'R') {
        const od::Tensor values = call_.input(ragged);
        values.RequireRank(1, "a ragged column's values");
        const od::Dims splits =
            RowSplits(call_, call_.input(counts.ragged + ragged), values.size());
        SetRows(i, std::ssize(splits) - 1);
        columns_[i] = {values, splits.data(), 0};
        ++ragged;
      } else if (counts.order[i] == 'S') {
        columns_[i] = ReadSparse(i, call_.input(sparse), call_.input(counts.sparse + sparse),
                                 call_.input(2 * counts.sparse + sparse));
        ++sparse;
      } else {
        const od::Tensor values = call_.input(dense++);
        values.RequireRank(2, "a dense input");
        SetRows(i, values.dim(0));
        columns_[i] = {values, nullptr, values.dim(1)};
      }
    }
  }

  void SetRows(int column, int64_t rows) {
    od::Require(rows >= 0, "column ", column, " has the negative batch size ", rows);
    od::Require(column == 0 || rows == rows_, "column ", column, " has batch size ", rows,
                ", but column 0 has ", rows_);
    rows_ = rows;
  }

  Column ReadSparse(int column, od::In<int64_t> indices, od::Tensor values, od::In<int64_t> shape) {
    values.RequireRank(1, "a sparse column's values");
    RequireDims(indices, std::array<int64_t, 2>{values.size(), 2}, "a sparse column's indices");
    RequireDims(shape, std::array<int64_t, 1>{2}, "a sparse column's shape");
    SetRows(column, shape[0]);
    int64_t* starts = call_.Scratch<int64_t>(static_cast<size_t>(rows_) + 1).data();
    int64_t entry = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      starts[row] = entry;
      while (entry < values.size() && indices[2 * entry] == row) ++entry;
    }
    if (entry < values.size()) {
      od::Fail(OD_INVALID_ARGUMENT, "entry ", entry, " of column ", column, " is in row ",
               indices[2 * entry], "; rows must be in order and in [0, ", rows_, ")");
    }
    starts[rows_] = entry;
    return {values, starts, 0};
  }

  od::Call& call_;
  std::span<Column> columns_;
  int values_output_;
  int64_t rows_ = 0;
  int64_t widest_ = 0;
  int64_t* offsets_ = nullptr;
  int64_t* indices_ = nullptr;
};

// ---- Hashed crosses ----

// TensorFlow's FingerprintCat64(a, b) is Extend(a, Prepare(b)), so half its work is per feature.
constexpr uint64_t kMultiplier = 0xc6a4a7935bd1e995;
uint64_t ShiftMix(uint64_t x) { return x ^ x >> 47U; }
uint64_t Prepare(uint64_t feature) {
  return ShiftMix(feature * kMultiplier) * kMultiplier ^ kMultiplier;
}
uint64_t Extend(uint64_t prefix, uint64_t prepared) {
  return ShiftMix(ShiftMix((prefix ^ prepared) * kMultiplier) * kMultiplier);
}

// Takes remainders by multiplying with a reciprocal, whose quotient is at most one too small.
class Buckets {
 public:
  explicit Buckets(int64_t count)
      : count_(count > 0 ? count : std::numeric_limits<int64_t>::max()),
        reciprocal_(~uint64_t{0} / count_) {}

  uint64_t Of(uint64_t hash) const {
    const uint64_t rest =
        hash - static_cast<uint64_t>(__uint128_t{hash} * reciprocal_ >> 64U) * count_;
    return std::min(rest, rest - count_);
  }

 private:
  uint64_t count_;
  uint64_t reciprocal_;
};

// A cross starts from `key`, or without one from its first feature. `hash(column, i)` hashes one.
template <class Hash>
void OutputHashes(od::Call& call, const Batch& batch, std::optional<uint64_t> key, Buckets buckets,
                  const Hash& hash) {
  auto* output = MutableElements<uint64_t>(batch.OutputValues());
  const PerWorker<uint64_t> scratch(call, batch.widest());
  batch.ForEachRow([&](int64_t row, int worker) {
    uint64_t* features = scratch.Of(worker);
    uint64_t* crosses = output + batch.Offset(row);
    std::span<const Column> columns = batch.columns();
    int64_t count = 1;
    if (key) {
      crosses[0] = *key;
    } else {
      count = columns[0].Count(row);
      for (int64_t j = 0; j < count; ++j) crosses[j] = hash(columns[0], columns[0].Begin(row) + j);
      columns = columns.subspan(1);
    }
    for (const Column& column : columns) {
      const int64_t first = column.Begin(row);
      const int64_t width = column.Count(row);
      for (int64_t j = 0; j < width; ++j) features[j] = Prepare(hash(column, first + j));
      // The prefixes grow in place from the back, so that each is read before it is overwritten.
      for (int64_t i = count - 1; i >= 0; --i) {
        const uint64_t prefix = crosses[i];
        for (int64_t j = 0; j < width; ++j) crosses[i * width + j] = Extend(prefix, features[j]);
      }
      count *= width;
    }
    std::transform(crosses, crosses + count, crosses,
                   [buckets](uint64_t cross) { return buckets.Of(cross); });
  });
}

// ---- Text crosses ----

// A column's features as text: integers are printed in decimal.
const od::String* TextOf(od::Call& call, const Column& column) {
  if (column.is_text()) return Elements<od::String>(column.values);
  constexpr int64_t kMaxDigits = 20;
  od::String* texts = call.Scratch<od::String>(column.values.size()).data();
  char* digits = call.Scratch<char>(column.values.size() * kMaxDigits).data();
  call.ParallelFor(column.values.size(), Grain(kCrossCost), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      char* first = digits + i * kMaxDigits;
      texts[i] = std::string_view(
          first, std::to_chars(first, first + kMaxDigits, Elements<int64_t>(column.values)[i]).ptr);
    }
  });
  return texts;
}

class TextCrosser {
 public:
  TextCrosser(od::Call& call, const Batch& batch, std::string_view separator)
      : batch_(batch),
        separator_(separator),
        texts_(call.Scratch<const od::String*>(batch.columns().size())) {
    for (size_t c = 0; c < texts_.size(); ++c) texts_[c] = TextOf(call, batch.columns()[c]);
  }

  // Where a column stands while a row is written.
  struct Cursor {
    int64_t feature;
    int64_t offset;  // of its feature, within the previous cross
  };

  // Of all the row's crosses together.
  int64_t Bytes(int64_t row) const {
    const int64_t count = batch_.Count(row);
    if (count == 0) return 0;
    int64_t bytes = CheckedMultiply(count, separator_.size() * (texts_.size() - 1));
    for (size_t c = 0; c < texts_.size(); ++c) {
      const Column& column = batch_.columns()[c];
      int64_t once = 0;
      for (int64_t i = column.Begin(row); i < column.End(row); ++i)
        once += texts_[c][i].view().size();
      bytes = CheckedAdd(bytes, CheckedMultiply(once, count / column.Count(row)));
    }
    return bytes;
  }

  // Each cross copies from the one before it all columns that have not moved on.
  void Write(int64_t row, Cursor* cursors, char* next, od::String* crosses) const {
    const std::span<const Column> columns = batch_.columns();
    for (size_t c = 0; c < columns.size(); ++c) cursors[c] = {columns[c].Begin(row), 0};
    const char* previous = next;
    for (size_t moved = 0;;) {
      char* const start = next;
      next = std::copy_n(previous, cursors[moved].offset, next);
      for (size_t c = moved; c < columns.size(); ++c) {
        if (c > moved) next = std::copy(separator_.begin(), separator_.end(), next);
        cursors[c].offset = next - start;
        const std::string_view feature = texts_[c][cursors[c].feature];
        next = std::copy(feature.begin(), feature.end(), next);
      }
      *crosses++ = std::string_view(start, next);
      previous = start;
      for (moved = columns.size() - 1; ++cursors[moved].feature == columns[moved].End(row);
           --moved) {
        if (moved == 0) return;
        cursors[moved].feature = columns[moved].Begin(row);
      }
    }
  }

 private:
  const Batch& batch_;
  std::string_view separator_;
  std::span<const od::String*> texts_;
};

void OutputTexts(od::Call& call, const Batch& batch, std::string_view separator) {
  auto* output = MutableElements<od::String>(batch.OutputValues());
  const TextCrosser crosser(call, batch, separator);
  int64_t* starts = call.Scratch<int64_t>(batch.rows() + 1).data();
  starts[0] = 0;
  for (int64_t row = 0; row < batch.rows(); ++row)
    starts[row + 1] = CheckedAdd(starts[row], crosser.Bytes(row));
  char* bytes = call.Scratch<char>(starts[batch.rows()]).data();
  const PerWorker<TextCrosser::Cursor> cursors(call, batch.columns().size());
  batch.ForEachRow([&](int64_t row, int worker) {
    crosser.Write(row, cursors.Of(worker), bytes + starts[row], output + batch.Offset(row));
  });
}

// ---- The ops ----

uint64_t Fingerprint(const Column& column, int64_t i) {
  return column.is_text() ? util::Fingerprint64(Elements<od::String>(column.values)[i].view())
                          : Elements<uint64_t>(column.values)[i];
}

// Also RaggedCross. The output's dtype chooses between text and hashes; like TensorFlow, this
// ignores `hashed_output`.
class SparseCross {
 public:
  explicit SparseCross(const od::Node& node)
      : counts_(node),
        hashes_(node.Type(counts_.is_ragged ? "out_values_type" : "out_type") == OD_INT64),
        buckets_(node.Int("num_buckets")),
        key_(node.Int("hash_key")) {
    if (counts_.is_ragged || node.Type("internal_type") != OD_STRING) return;
    for (const char* list : {"sparse_types", "dense_types"}) {
      for (const od_dtype dtype : node.TypeList(list)) {
        od::Require(dtype == OD_STRING, list, " holds int64, so internal_type must be int64");
      }
    }
  }

  void operator()(od::Call& call) const {
    const Batch batch(call, counts_);
    if (!hashes_) return OutputTexts(call, batch, "_X_");
    OutputHashes(call, batch, key_, buckets_,
                 [](const Column& column, int64_t i) { return Fingerprint(column, i); });
  }

 private:
  ColumnCounts counts_;
  bool hashes_;
  Buckets buckets_;
  uint64_t key_;
};

class SparseCrossV2 {
 public:
  explicit SparseCrossV2(const od::Node& node) : counts_(node) {}

  void operator()(od::Call& call) const {
    const od::String separator = od::In<od::String>(call.input(counts_.inputs())).Scalar("sep");
    OutputTexts(call, Batch(call, counts_), separator);
  }

 private:
  ColumnCounts counts_;
};

class SparseCrossHashed {
 public:
  explicit SparseCrossHashed(const od::Node& node) : counts_(node) {}

  void operator()(od::Call& call) const {
    const int64_t buckets = od::In<int64_t>(call.input(counts_.inputs())).Scalar("num_buckets");
    const bool strong = od::In<bool>(call.input(counts_.inputs() + 1)).Scalar("strong_hash");
    const od::In<int64_t> salt = call.input(counts_.inputs() + 2);
    od::Require(salt.size() == 2, "salt must have 2 elements, but has shape ", salt.dims());
    const std::array key = {static_cast<uint64_t>(salt[0]), static_cast<uint64_t>(salt[1])};
    OutputHashes(call, Batch(call, counts_), std::nullopt, Buckets(buckets),
                 [&](const Column& column, int64_t i) {
                   if (!strong && !column.is_sparse()) return Fingerprint(column, i);
                   // TensorFlow hashes only the low four bytes of an integer, and trained models
                   // depend on it.
                   const std::string_view bytes =
                       column.is_text()
                           ? Elements<od::String>(column.values)[i].view()
                           : std::string_view(Elements<char>(column.values) + i * sizeof(int64_t),
                                              4);
                   return strong ? SipHash(key, bytes) : util::Fingerprint64(bytes);
                 });
  }

 private:
  ColumnCounts counts_;
};

}  // namespace

void RegisterSparseCross(od::Plugin& plugin) {
  plugin.Kernel<SparseCross>("SparseCross");
  plugin.Kernel<SparseCrossV2>("SparseCrossV2");
  plugin.Kernel<SparseCrossHashed>("SparseCrossHashed");
  plugin.Kernel<SparseCross>("RaggedCross");
}

}  // namespace portable
