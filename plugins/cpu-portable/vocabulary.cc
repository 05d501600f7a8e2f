// Matching the tokens of two vocabulary files, to warm-start embeddings.
#include <unordered_map>

#include "drivers/files.h"
#include "drivers/scratch_memory.h"
#include "families.h"

namespace portable {
namespace {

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

void RegisterVocabulary(od::Plugin& plugin) {
  plugin.Kernel<GenerateVocabRemapping>("GenerateVocabRemapping");
}

}  // namespace portable
