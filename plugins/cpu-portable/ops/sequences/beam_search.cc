// The likeliest label sequences under CTC, by prefix beam search. The last class is the blank.
//
// The beam holds prefixes, each with the probability of spelling it so far and ending in a blank,
// and of ending in its last label. At each step a prefix may stay or grow by one label, and the
// likeliest results are the next beam.
#include <unordered_map>

#include "drivers/ctc.h"
#include "drivers/scratch_memory.h"
#include "drivers/wide.h"

namespace portable {
namespace {

constexpr int64_t kNone = -1;

// Searches one sequence at a time. All probabilities are logarithms.
class Search {
 public:
  Search(od::Call& call, int64_t classes, int64_t width)
      : memory_(call), blank_(classes - 1), width_(width) {}

  void Start() {
    prefixes_.assign(1, {.parent = kNone, .label = kNone, .place = 0});
    children_.clear();
    beam_.assign(1, {.prefix = 0, .blank = 0, .label = kLogZero, .total = 0});
  }

  void Step(std::span<const double> classes) {
    next_.clear();
    taken_.clear();
    for (const Entry& entry : beam_) Stay(entry, classes);
    std::ranges::sort(taken_);
    std::ranges::make_heap(next_, IsLikelier);
    for (int64_t place = 0; place < std::ssize(beam_); ++place) Grow(place, classes);
    std::ranges::sort_heap(next_, IsLikelier);
    for (const Entry& entry : beam_) prefixes_[entry.prefix].place = kNone;
    beam_.swap(next_);
    for (int64_t place = 0; place < std::ssize(beam_); ++place) {
      Entry& entry = beam_[place];
      if (entry.added != kNone)
        entry.prefix = Child(entry.prefix, std::exchange(entry.added, kNone));
      prefixes_[entry.prefix].place = place;
    }
  }

  int64_t size() const { return std::ssize(beam_); }
  double Score(int64_t place) const { return beam_[place].total; }
  void AppendLabels(int64_t place, bool merges, std::pmr::vector<int64_t>& labels) const {
    const int64_t first = std::ssize(labels);
    for (int64_t at = beam_[place].prefix; at != 0; at = prefixes_[at].parent)
      labels.push_back(prefixes_[at].label);
    std::reverse(labels.begin() + first, labels.end());
    if (merges) labels.erase(std::unique(labels.begin() + first, labels.end()), labels.end());
  }

 private:
  // A node in the tree of all prefixes that have been in the beam.
  struct Prefix {
    int64_t parent;
    int64_t label;
    int64_t place;  // in the beam
  };
  struct Entry {
    int64_t prefix;
    int64_t added = kNone;  // a label after the prefix, while the two have no node
    double blank;
    double label;
    double total;
    int64_t serial = 0;  // of equal entries, the one that was found first wins
  };

  static bool IsLikelier(const Entry& a, const Entry& b) {
    return a.total != b.total ? a.total > b.total : a.serial < b.serial;
  }
  // A label can follow itself only after a blank.
  double Before(const Entry& entry, int64_t label) const {
    return label == prefixes_[entry.prefix].label ? entry.blank : entry.total;
  }

  void Stay(const Entry& entry, std::span<const double> classes) {
    const Prefix& prefix = prefixes_[entry.prefix];
    double label = entry.label;
    if (prefix.parent != kNone) {
      if (const int64_t place = prefixes_[prefix.parent].place; place != kNone) {
        label = LogAdd(label, Before(beam_[place], prefix.label));
        taken_.emplace_back(place, prefix.label);
      }
      label += classes[prefix.label];
    }
    const double blank = entry.total + classes[blank_];
    next_.push_back({entry.prefix, kNone, blank, label, LogAdd(blank, label), serial_++});
  }

  // `next_` is a heap with its least likely entry in front.
  void Grow(int64_t place, std::span<const double> classes) {
    const Entry& entry = beam_[place];
    const auto bar = [&] { return std::ssize(next_) < width_ ? kLogZero : next_.front().total; };
    if (entry.total <= bar()) return;
    for (int64_t label = 0; label < blank_; ++label) {
      const double total = Before(entry, label) + classes[label];
      if (total <= bar() || std::ranges::binary_search(taken_, std::pair(place, label))) continue;
      if (std::ssize(next_) == width_) {
        std::ranges::pop_heap(next_, IsLikelier);
        next_.pop_back();
      }
      next_.push_back({entry.prefix, label, kLogZero, total, total, serial_++});
      std::ranges::push_heap(next_, IsLikelier);
    }
  }

  int64_t Child(int64_t parent, int64_t label) {
    const auto [child, is_new] = children_.try_emplace(parent * blank_ + label, prefixes_.size());
    if (is_new) prefixes_.push_back({parent, label, kNone});
    return child->second;
  }

  ScratchMemory memory_;
  std::pmr::unsynchronized_pool_resource pool_{&memory_};
  int64_t blank_;
  int64_t width_;
  int64_t serial_ = 0;
  std::pmr::vector<Prefix> prefixes_{&memory_};
  std::pmr::unordered_map<int64_t, int64_t> children_{&pool_};
  std::pmr::vector<Entry> beam_{&memory_};  // the likeliest first
  std::pmr::vector<Entry> next_{&memory_};
  // The places and labels whose growth gives a prefix that is in the beam already.
  std::pmr::vector<std::pair<int64_t, int64_t>> taken_{&memory_};
};

class BeamSearch {
 public:
  explicit BeamSearch(const od::Node& node)
      : width_(node.Int("beam_width")),
        paths_(static_cast<int>(node.Int("top_paths"))),
        merges_(node.Bool("merge_repeated")) {
    od::Require(paths_ <= width_, "top_paths ", paths_, " exceeds beam_width ", width_);
  }

  void operator()(od::Call& call, od::Tensor inputs, od::Tensor sequence_length) const {
    const Logits logits(call, inputs, sequence_length);
    const ResultAs<double> scores(call, call.Output(3 * paths_, Sizes(logits.batch(), paths_)));
    ScratchMemory memory(call);
    std::pmr::vector<int64_t> labels(&memory);
    const std::span<int64_t> splits = ZeroScratch<int64_t>(call, scores.size() + 1);
    const std::span<double> classes =
        call.Scratch<double>(inputs.size() > 0 ? logits.classes() : 0);
    const double* elements = ElementsAs<double>(call, inputs);
    Search search(call, logits.classes(), width_);
    for (int64_t n = 0, at = 0; n < logits.batch(); ++n) {
      search.Start();
      for (int64_t t = 0; t < logits.length(n); ++t) {
        call.CheckCancelled();
        LogSoftmax(elements + logits.Offset(t, n), classes);
        search.Step(classes);
      }
      od::Require(search.size() >= paths_, "sequence ", n, " has only ", search.size(),
                  " paths, which is fewer than top_paths");
      for (int path = 0; path < paths_; ++path, ++at) {
        scores[at] = search.Score(path);
        search.AppendLabels(path, merges_, labels);
        splits[at + 1] = std::ssize(labels);
      }
    }
    scores.Finish();
    for (int path = 0; path < paths_; ++path) OutputPath(call, path, labels, splits);
  }

 private:
  static void LogSoftmax(const double* logits, std::span<double> classes) {
    const double largest = *std::max_element(logits, logits + classes.size());
    double sum = 0;
    for (size_t c = 0; c < classes.size(); ++c) sum += std::exp(logits[c] - largest);
    od::Require(!std::isnan(sum), "the logits of a step hold NaN, or have no finite maximum");
    const double excess = largest + std::log(sum);
    for (size_t c = 0; c < classes.size(); ++c) classes[c] = logits[c] - excess;
  }

  // `splits` cuts `labels` by sequence, and then by path.
  void OutputPath(od::Call& call, int path, od::Dims labels, od::Dims splits) const {
    const int64_t rows = (std::ssize(splits) - 1) / paths_;
    const auto row = [&](int64_t n) {
      const int64_t at = n * paths_ + path;
      return labels.subspan(splits[at], splits[at + 1] - splits[at]);
    };
    size_t count = 0;
    size_t longest = 0;
    for (int64_t n = 0; n < rows; ++n) {
      count += row(n).size();
      longest = std::max(longest, row(n).size());
    }
    int64_t* index = call.Output<int64_t>(path, Sizes(count, 2)).data();
    int64_t* value = call.Output<int64_t>(paths_ + path, Sizes(count)).data();
    for (int64_t n = 0; n < rows; ++n) {
      for (size_t i = 0; i < row(n).size(); ++i) index = std::ranges::copy(Sizes(n, i), index).out;
      value = std::ranges::copy(row(n), value).out;
    }
    OutputVector(call, 2 * paths_ + path, Sizes(rows, longest));
  }

  int64_t width_;
  int paths_;
  bool merges_;
};

}  // namespace

void RegisterSequencesBeamSearch(od::Plugin& plugin) {
  plugin.Kernel<BeamSearch>("CTCBeamSearchDecoder");
}

}  // namespace portable
