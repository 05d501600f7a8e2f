// StaticRegexFullMatch, for patterns as plain as the one by which a sharded saver tells a remote
// path: characters and '.', each perhaps with a '*'. Other patterns are left to another plugin.
#include "drivers/basics.h"
#include "families.h"

namespace portable {
namespace {

// Removes the first UTF-8 character of `text`, which is not empty, and returns it.
std::string_view TakeCharacter(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80U) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

class FullMatch {
 public:
  explicit FullMatch(const od::Node& node) {
    std::string_view rest = node.Str("pattern");
    if (rest.starts_with('^')) rest.remove_prefix(1);
    if (rest.ends_with('$')) rest.remove_suffix(1);
    while (!rest.empty()) {
      const std::string_view character = TakeCharacter(rest);
      if (character.find_first_of("\\^$*+?()[]{}|") != std::string_view::npos) {
        od::Decline("a pattern may hold only plain characters, '.', '*' and anchors at its ends");
      }
      const bool repeats = rest.starts_with('*');
      if (repeats) rest.remove_prefix(1);
      atoms_.push_back({std::string(character), repeats});
    }
  }

  void operator()(od::Call& call, od::In<od::String> input) const {
    const od::Out<bool> output = call.Output(0, input.dims());
    const std::span<bool> reached = call.Scratch<bool>(atoms_.size() + 1);
    for (int64_t i = 0; i < input.size(); ++i) output[i] = Matches(input[i], reached);
  }

 private:
  struct Atom {
    bool Accepts(std::string_view other) const {
      return character == "." ? other != "\n" : other == character;
    }

    std::string character;
    bool repeats;
  };

  // `reached[i]` tells whether the first i atoms can match the text read so far.
  bool Matches(std::string_view text, std::span<bool> reached) const {
    reached[0] = true;
    for (size_t i = 0; i < atoms_.size(); ++i) reached[i + 1] = reached[i] && atoms_[i].repeats;
    while (!text.empty()) {
      const std::string_view character = TakeCharacter(text);
      bool was_reached = std::exchange(reached[0], false);
      for (size_t i = 0; i < atoms_.size(); ++i) {
        const bool accepts = atoms_[i].Accepts(character);
        const bool is_reached =
            atoms_[i].repeats ? reached[i] || (reached[i + 1] && accepts) : was_reached && accepts;
        was_reached = std::exchange(reached[i + 1], is_reached);
      }
    }
    return reached.back();
  }

  std::vector<Atom> atoms_;
};

}  // namespace

void RegisterPatterns(od::Plugin& plugin) { plugin.Kernel<FullMatch>("StaticRegexFullMatch"); }

}  // namespace portable
