// Regular expressions, in RE2's syntax.
#include <re2/re2.h>

#include <memory>

#include "drivers/text.h"

namespace portable {
namespace {

// The pattern is an attribute of the static ops, and else input 1. The last one stays compiled.
class PatternKernel {
 public:
  explicit PatternKernel(const od::Node& node) {
    if (node.Has("pattern")) Compile(node.Str("pattern"));
  }

 protected:
  const RE2& Pattern(od::Call& call) {
    if (call.input_count() > 1) Compile(Strings(call.input(1)).Scalar("pattern"));
    return *pattern_;
  }

 private:
  void Compile(std::string_view text) {
    if (pattern_ == nullptr || pattern_->pattern() != text)
      pattern_ = std::make_unique<RE2>(text, RE2::Quiet);
    od::Require(pattern_->ok(), "the pattern '", text, "' is malformed: ", pattern_->error());
  }

  std::unique_ptr<RE2> pattern_;
};

struct FullMatch : PatternKernel {
  using PatternKernel::PatternKernel;
  void operator()(od::Call& call, Strings input) {
    const RE2& pattern = Pattern(call);
    const od::Out<bool> matches = call.Output(0, input.dims());
    for (int64_t i = 0; i < input.size(); ++i)
      matches[i] = RE2::FullMatch(input[i].view(), pattern);
  }
};

class Replace : PatternKernel {
 public:
  explicit Replace(const od::Node& node)
      : PatternKernel(node),
        replaces_all_(node.Bool("replace_global")),
        rewrite_(node.Has("rewrite") ? node.Str("rewrite") : "") {}

  void operator()(od::Call& call, Strings input) {
    const RE2& pattern = Pattern(call);
    const std::string_view rewrite =
        call.input_count() > 2 ? Strings(call.input(2)).Scalar("rewrite").view() : rewrite_;
    const auto replace = [&](std::string& subject, std::string_view with) {
      return replaces_all_ ? RE2::GlobalReplace(&subject, pattern, with)
                           : static_cast<int>(RE2::Replace(&subject, pattern, with));
    };
    std::string current;
    OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
      const std::string_view source = input[i];
      // RE2 builds its result on the heap. The memory limit must first grant room for a large one.
      if (CheckedMultiply(std::ssize(source) + 1, std::ssize(rewrite)) > kLargestUnchecked) {
        current = source;
        const int64_t matches = replace(current, "");
        const int64_t groups = std::ranges::count(rewrite, '\\');
        text.reserve(text.size() + current.size() + matches * rewrite.size() +
                     groups * (source.size() - current.size()));
      }
      current = source;
      replace(current, rewrite);
      text += current;
    });
  }

 private:
  static constexpr int64_t kLargestUnchecked = 1 << 24;

  bool replaces_all_;
  std::string rewrite_;
};

}  // namespace

void RegisterStringsRegex(od::Plugin& plugin) {
  plugin.Kernel<FullMatch>("RegexFullMatch");
  plugin.Kernel<FullMatch>("StaticRegexFullMatch");
  plugin.Kernel<Replace>("RegexReplace");
  plugin.Kernel<Replace>("StaticRegexReplace");
}

}  // namespace portable
