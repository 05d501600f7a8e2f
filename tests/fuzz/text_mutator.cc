#include "text_mutator.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <random>

namespace opdock::fuzz {
namespace {

using Tokens = std::vector<std::string>;

constexpr std::array kNumbers = {"0",
                                 "1",
                                 "2",
                                 "3",
                                 "-1",
                                 "-2",
                                 "7",
                                 "255",
                                 "65536",
                                 "2147483647",
                                 "-2147483648",
                                 "4294967296",
                                 "9223372036854775807",
                                 "-9223372036854775808"};
constexpr std::array kTypes = {"DT_FLOAT",     "DT_DOUBLE",   "DT_HALF",    "DT_INT32",
                               "DT_INT64",     "DT_UINT8",    "DT_BOOL",    "DT_STRING",
                               "DT_COMPLEX64", "DT_RESOURCE", "DT_VARIANT", "DT_INVALID"};

Tokens Tokenize(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    const size_t size = text[0] == '"' ? std::min(text.find('"', 1), text.size()) + 1
                                       : std::max<size_t>(1, text.find_first_of(" \n{}[],\""));
    if (text[0] != ' ' && text[0] != '\n') tokens.emplace_back(text.substr(0, size));
    text.remove_prefix(std::min(size, text.size()));
  }
  return tokens;
}

// Past the value of the field whose name is at `at`.
size_t EndOfField(const Tokens& tokens, size_t at) {
  int depth = 0;
  for (++at; at < tokens.size();) {
    const char first = tokens[at++][0];
    depth += first == '{' || first == '[' ? 1 : first == '}' || first == ']' ? -1 : 0;
    if (depth <= 0) break;
  }
  return at;
}

bool NamesField(const Tokens& tokens, size_t at) {
  return tokens[at].ends_with(':') || (at + 1 < tokens.size() && tokens[at + 1] == "{");
}

}  // namespace

std::string MutateText(std::string_view text, const std::vector<std::string>& ops, unsigned seed) {
  std::minstd_rand random(seed);
  const auto any_of = [&](const auto& choices) -> std::string {
    return choices[random() % choices.size()];
  };
  Tokens tokens = Tokenize(text);
  if (tokens.size() < 2) return std::string(text);
  size_t at = 1 + random() % (tokens.size() - 1);
  // Values make better changes than fields do.
  const bool wants_field = random() % 4 == 0;
  while (at + 1 < tokens.size() &&
         (NamesField(tokens, at) != wants_field || tokens[at].find_first_of("{}[],") == 0))
    ++at;
  const auto other = [&](const auto& fits) {
    size_t found = random() % tokens.size();
    while (!fits(found) && found != at) found = (found + 1) % tokens.size();
    return found;
  };

  if (NamesField(tokens, at)) {
    const size_t like = other([&](size_t i) { return tokens[i] == tokens[at]; });
    const Tokens copy(tokens.begin() + like, tokens.begin() + EndOfField(tokens, like));
    const unsigned how = random() % 3;
    if (how != 0) tokens.erase(tokens.begin() + at, tokens.begin() + EndOfField(tokens, at));
    if (how != 1) tokens.insert(tokens.begin() + at, copy.begin(), copy.end());
  } else if (tokens[at - 1] == "op:" && random() % 2 == 0) {
    tokens[at] = '"' + any_of(ops) + '"';
  } else if (tokens[at].starts_with("DT_")) {
    const std::string before = tokens[at];
    tokens[at] = any_of(kTypes);
    if (random() % 2 == 0) std::ranges::replace(tokens, before, std::string(tokens[at]));
  } else if (std::isdigit(tokens[at].back() & 0xff) != 0) {
    tokens[at] = any_of(kNumbers);
  } else {
    const std::string field =
        tokens[at - 1] == "input:" && random() % 2 == 0 ? "name:" : tokens[at - 1];
    tokens[at] = tokens[other([&](size_t i) { return i > 0 && tokens[i - 1] == field; })];
  }
  std::string result;
  for (const std::string& token : tokens) result += token + ' ';
  return result;
}

}  // namespace opdock::fuzz
