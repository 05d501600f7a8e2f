// Cutting strings into tokens, and joining tokens.
#include "drivers/copy.h"
#include "drivers/rows.h"
#include "drivers/text.h"

namespace portable {
namespace {

// Outputs the tokens that `split(text, emit)` emits for each string, as a sparse matrix.
template <class Split>
void OutputTokens(od::Call& call, Strings input, const Split& split) {
  input.RequireRank(1, "input");
  int64_t count = 0;
  for (const od::String text : input) split(text, [&](std::string_view /*token*/) { ++count; });
  int64_t* indices = call.Output<int64_t>(0, Sizes(count, 2)).data();
  od::String* values = call.Output<od::String>(1, Sizes(count)).data();
  int64_t widest = 0;
  for (int64_t row = 0; row < input.size(); ++row) {
    int64_t column = 0;
    split(input[row], [&](std::string_view token) {
      *indices++ = row;
      *indices++ = column++;
      *values++ = token;
    });
    widest = std::max(widest, column);
  }
  OutputIndices(call, 2, Sizes(2), Sizes(input.size(), widest));
}

// Each byte of the delimiter parts tokens. With none, each byte of the text is a token.
class SplitAtBytes {
 public:
  explicit SplitAtBytes(const od::Node& node) : skips_empty_(node.Bool("skip_empty")) {}

  void operator()(od::Call& call, Strings input, Strings delimiter) const {
    const std::string_view bytes = delimiter.Scalar("delimiter");
    std::array<bool, 256> parts{};
    for (const char byte : bytes) parts[static_cast<uint8_t>(byte)] = true;
    OutputTokens(call, input, [&](std::string_view text, const auto& emit) {
      if (bytes.empty() || text.empty()) {
        for (const char& byte : text) emit({&byte, 1});
        return;
      }
      for (size_t begin = 0, end = 0; end <= text.size(); ++end) {
        if (end < text.size() && !parts[static_cast<uint8_t>(text[end])]) continue;
        if (end > begin || !skips_empty_) emit(text.substr(begin, end - begin));
        begin = end + 1;
      }
    });
  }

 private:
  bool skips_empty_;
};

// As Python's str.split: an empty separator stands for runs of spaces.
class SplitAtString {
 public:
  explicit SplitAtString(const od::Node& node) : most_(node.Int("maxsplit")) {}

  void operator()(od::Call& call, Strings input, Strings sep) const {
    const std::string_view separator = sep.Scalar("sep");
    OutputTokens(call, input, [&](std::string_view text, const auto& emit) {
      for (int64_t splits = 0;; ++splits) {
        size_t end = 0;
        if (separator.empty()) {
          while (!text.empty() && IsSpace(text[0])) text.remove_prefix(1);
          if (text.empty()) return;
          end = std::ranges::find_if(text, IsSpace) - text.begin();
        } else {
          end = text.find(separator);
        }
        if (end >= text.size() || (most_ > 0 && splits == most_)) return emit(text);
        emit(text.substr(0, end));
        text.remove_prefix(end + separator.size());
      }
    });
  }

 private:
  int64_t most_;
};

class StringJoin {
 public:
  explicit StringJoin(const od::Node& node) : separator_(node.Str("separator")) {}

  void operator()(od::Call& call) const {
    od::Dims dims;
    for (int k = 0; k < call.input_count(); ++k) {
      if (dims.empty()) dims = call.input(k).dims();
      if (call.input(k).rank() > 0) RequireDims(call.input(k), dims, "each input but a scalar");
    }
    Compose(call, dims, [&](int64_t i, const auto& emit) {
      for (int k = 0; k < call.input_count(); ++k) {
        if (k > 0) emit(separator_);
        emit(Elements<od::String>(call.input(k))[call.input(k).rank() > 0 ? i : 0]);
      }
    });
  }

 private:
  std::string separator_;
};

class NGrams {
 public:
  explicit NGrams(const od::Node& node)
      : separator_(node.Str("separator")),
        left_(node.Str("left_pad")),
        right_(node.Str("right_pad")),
        widths_(node.Ints("ngram_widths")),
        pad_(node.Int("pad_width")),
        keeps_short_(node.Bool("preserve_short_sequences")) {
    for (const int64_t width : widths_) {
      od::Require(width > 0 && width <= kWidest, "ngram_widths ", widths_, " must be in [1, ",
                  kWidest, "]");
    }
    od::Require(pad_ <= kWidest, "pad_width must not exceed ", kWidest);
  }

  void operator()(od::Call& call, Strings data, od::Tensor data_splits) const {
    data.RequireRank(1, "data");
    data_splits.RequireRank(1, "data_splits");
    const std::span<const int64_t> splits = AllIndices(call, data_splits);
    od::Require(splits.empty() ? data.size() == 0
                               : splits[0] == 0 && splits.back() == data.size() &&
                                     std::ranges::is_sorted(splits),
                "data_splits must rise from 0 to the number of tokens, ", data.size());
    const std::span<int64_t> ends = ZeroScratch<int64_t>(call, data_splits.size());
    StringBuilder grams(call);
    for (size_t row = 1; row < splits.size(); ++row) {
      const std::span tokens(data.data() + splits[row - 1], data.data() + splits[row]);
      for (const int64_t width : widths_) {
        Add(tokens, width, pad_ < 0 ? width - 1 : std::min(pad_, width - 1), grams);
        if (width > kWidestUnchecked) call.CheckCancelled();
      }
      if (keeps_short_ && grams.size() == ends[row - 1] && !tokens.empty()) {
        od::Require(pad_ >= 0, "preserve_short_sequences needs a pad_width that is not negative");
        Add(tokens, std::ssize(tokens) + 2 * pad_, pad_, grams);
      }
      ends[row] = grams.size();
    }
    grams.CopyTo(call.Output(0, Sizes(grams.size())));
    OutputIndices(call, 1, data_splits.dims(), ends);
  }

 private:
  static constexpr int64_t kWidest = 1 << 12;
  static constexpr int64_t kWidestUnchecked = 64;  // the memory limit soon ends narrower ones

  void Add(std::span<const od::String> tokens, int64_t width, int64_t pad,
           StringBuilder& grams) const {
    const int64_t length = std::ssize(tokens);
    for (int64_t first = -pad; first + width <= length + pad; ++first) {
      for (int64_t i = first; i < first + width; ++i) {
        if (i > first) grams.text() += separator_;
        const std::string_view padding = i < 0 ? left_ : right_;
        grams.text() += i >= 0 && i < length ? tokens[i].view() : padding;
      }
      grams.End();
    }
  }

  std::string separator_;
  std::string left_;
  std::string right_;
  od::DimVector widths_;
  int64_t pad_;
  bool keeps_short_;
};

// The axis listed first varies fastest within a joined string.
class ReduceJoin {
 public:
  explicit ReduceJoin(const od::Node& node)
      : separator_(node.Str("separator")), keeps_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, Strings input, od::Tensor reduction_indices) const {
    od::DimVector reduced;
    for (int64_t i = reduction_indices.size(); i-- > 0;) {
      const int64_t given = reduction_indices.Index(i);
      if (given < -input.rank() || given >= input.rank())
        od::Fail(OD_OUT_OF_RANGE, "axis ", given, " is not in [", -input.rank(), ", ", input.rank(),
                 ")");
      const int axis = Axis(given, input.rank());
      od::Require(std::ranges::count(reduced, axis) == 0, "axis ", axis, " is listed twice");
      reduced.push_back(axis);
    }
    od::DimVector order;
    od::DimVector dims;
    int64_t length = 1;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const bool stays = std::ranges::count(reduced, axis) == 0;
      if (stays) order.push_back(axis);
      if (stays || keeps_dims_) dims.push_back(stays ? input.dim(axis) : 1);
      if (!stays) length *= input.dim(axis);
    }
    od::String* rows = call.Scratch<od::String>(input.size()).data();
    Permute(call, input.dims(), JoinDims(order, reduced), sizeof(od::String), input.data(), rows);
    OutputStrings(call, dims, [&](int64_t row, Chars& text) {
      for (int64_t i = 0; i < length; ++i)
        text.append(i > 0 ? separator_ : std::string_view()).append(rows[row * length + i].view());
    });
  }

 private:
  std::string separator_;
  bool keeps_dims_;
};

class SegmentJoin {
 public:
  explicit SegmentJoin(const od::Node& node) : separator_(node.Str("separator")) {}

  void operator()(od::Call& call, Strings input, od::Tensor segment_ids,
                  od::Tensor num_segments) const {
    const int64_t count = CountArgument(num_segments, "num_segments");
    RequireMinRank(input, segment_ids.rank(), "inputs");
    RequireDims(segment_ids, input.dims().first(segment_ids.rank()), "segment_ids");
    const std::span<const int64_t> ids = IndicesBelow(call, segment_ids, count, "segment_ids");
    // Each segment's rows, as a linked list.
    const std::span<int64_t> heads = call.Scratch<int64_t>(count);
    const std::span<int64_t> next = call.Scratch<int64_t>(ids.size());
    std::ranges::fill(heads, -1);
    for (int64_t i = std::ssize(ids); i-- > 0;) next[i] = std::exchange(heads[ids[i]], i);
    const od::Dims row = input.dims().subspan(segment_ids.rank());
    const int64_t width = od::Product(row);
    OutputStrings(call, JoinDims(Sizes(count), row), [&](int64_t at, Chars& text) {
      for (int64_t i = heads[at / width]; i >= 0; i = next[i]) {
        text += input[i * width + at % width].view();
        if (next[i] >= 0) text += separator_;
      }
    });
  }

 private:
  std::string separator_;
};

}  // namespace

void RegisterStringsSplitJoin(od::Plugin& plugin) {
  plugin.Kernel<SplitAtBytes>("StringSplit");
  plugin.Kernel<SplitAtString>("StringSplitV2");
  plugin.Kernel<StringJoin>("StringJoin");
  plugin.Kernel<NGrams>("StringNGrams");
  plugin.Kernel<ReduceJoin>("ReduceJoin");
  plugin.Kernel<SegmentJoin>("UnsortedSegmentJoin");
}

}  // namespace portable
