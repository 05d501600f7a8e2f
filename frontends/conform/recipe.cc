#include "conform/recipe.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include "io/embedded.h"

namespace opdock::conform {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr int kDeepestNesting = 32;

// The length of the word that starts `text`, if `follower` comes right after it; else 0.
size_t WordBefore(std::string_view text, char follower) {
  size_t size = 0;
  while (size < text.size() && (std::isalnum(text[size] & 0xff) != 0 || text[size] == '_')) ++size;
  return size < text.size() && text[size] == follower ? size : 0;
}

std::string_view Inside(std::string_view text, size_t opening, char closing) {
  if (!text.ends_with(closing)) Refuse(fmt::format("a term must end in {}: {}", closing, text));
  return text.substr(opening + 1, text.size() - opening - 2);
}

void ParseTerms(std::string_view text, std::vector<Term>& terms, Settings& settings) {
  for (const std::string& word : Split(text, ' ')) {
    if (const size_t size = WordBefore(word, '=')) {
      settings[word.substr(0, size)] = word.substr(size + 1);
    } else {
      terms.push_back(ParseTerm(word));
    }
  }
}

// Whether a word is a call or a name, which no expected result is.
bool IsStep(const std::string& word) {
  return word[0] == '$' || (std::isupper(word[0] & 0xff) != 0 && WordBefore(word, '(') > 0);
}

Recipe ParseRecipe(const std::string& origin, std::string_view line) try {
  const size_t colon = line.find(':');
  if (colon == kNowhere) Refuse(fmt::format("a colon must follow the ops: {}", line));
  Recipe recipe{.origin = origin, .ops = Split(line.substr(0, colon), ' ')};
  std::vector<std::string>* expected = nullptr;  // where the words after an arrow go
  for (const std::string& word : Split(line.substr(colon + 1), ' ')) {
    if (const size_t size = WordBefore(word, '=')) {
      recipe.settings[word.substr(0, size)] = word.substr(size + 1);
    } else if (word == "do" && recipe.terms.empty()) {
      recipe.is_script = true;
    } else if (word == "=>") {
      const bool follows_step = recipe.is_script && !recipe.terms.empty();
      expected = follows_step ? &recipe.terms.back().expected : &recipe.expected;
    } else if (expected != nullptr && !(recipe.is_script && IsStep(word))) {
      expected->push_back(word);
    } else {
      expected = nullptr;
      recipe.terms.push_back(ParseTerm(word));
    }
  }
  return recipe;
} catch (const Error& error) {
  throw Error(error.code(), origin + ": " + error.what());
}

std::vector<Recipe> ParseLines(std::string_view file_name, std::string_view text,
                               bool wants_checks) {
  std::vector<std::pair<int, std::string>> lines;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find('#'));
    if (line.find_first_not_of(' ') == kNowhere) continue;
    if (!line.starts_with(' ') || lines.empty()) lines.emplace_back(number, "");
    lines.back().second += line;
  }
  std::vector<Recipe> recipes;
  for (const auto& [number, line] : lines) {
    const bool is_check = line.find(" => ") != kNowhere;
    if (is_check != wants_checks) continue;
    recipes.push_back(ParseRecipe(fmt::format("{}:{}", file_name, number), line));
  }
  return recipes;
}

// Input i gets shape i, and those past the end get the last.
Recipe Guess(const Signature& signature, const std::vector<std::string>& shapes) {
  std::string line = signature.name + ":";
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const std::string& shape = shapes[std::min(i, shapes.size() - 1)];
    line += signature.inputs[i].is_list() ? fmt::format(" <{0} {0} {0}>", shape) : " " + shape;
  }
  Recipe recipe = ParseRecipe(line, line);
  for (const AttrSpec& attr : signature.attrs) {
    if (attr.is_list) continue;
    for (const std::string& choice : attr.allowed_strings) {
      recipe.settings[attr.name] += "|'" + choice + "'";
    }
  }
  return recipe;
}

}  // namespace

void Refuse(const std::string& why) { throw Error(Code::kInvalidArgument, why); }

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  int depth = 0;
  bool is_quoted = false;
  for (const char c : text) {
    is_quoted ^= c == '\'';
    if (!is_quoted && std::string_view("([{<").find(c) != kNowhere) ++depth;
    const bool is_arrow = c == '>' && pieces.back() == "=";
    if (!is_quoted && !is_arrow && std::string_view(")]}>").find(c) != kNowhere) --depth;
    if (depth < 0 || depth > kDeepestNesting) break;
    if (c == separator && depth == 0 && !is_quoted) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  if (depth != 0 || is_quoted) Refuse(fmt::format("brackets or quotes do not match: {}", text));
  std::erase(pieces, "");
  return pieces;
}

Term ParseTerm(std::string_view text) {
  Term term;
  if (const size_t size = text.starts_with('$') ? WordBefore(text.substr(1), '=') : 0) {
    term.binding = text.substr(0, size + 1);
    text.remove_prefix(size + 2);
  }
  term.is_varied = text.starts_with('@');
  if (term.is_varied) text.remove_prefix(1);
  if (const size_t size = WordBefore(text, ':')) {
    term.dtype = text.substr(0, size);
    text.remove_prefix(size + 1);
  }
  if (text.empty()) Refuse("a term is missing after: " + term.binding + term.dtype);
  const std::vector<std::string> parts = Split(text, '~');
  if (parts.size() == 2) {
    term.range = parts[1];
    text = parts[0];
  }
  const bool is_call = std::isupper(text[0] & 0xff) != 0;
  if (const size_t dot = text.rfind('.');
      (is_call || text[0] == '$') && dot != kNowhere && !text.ends_with(')')) {
    term.output = static_cast<int>(std::strtol(std::string(text.substr(dot + 1)).c_str(), {}, 10));
    text = text.substr(0, dot);
  }

  term.text = text;
  if (text[0] == '$') {
    term.kind = Term::Kind::kName;
  } else if (text[0] == '[' && !text.ends_with('}')) {
    term.kind = Term::Kind::kRandom;
    if (!text.ends_with(']')) Refuse(fmt::format("a term must end in ]: {}", text));
  } else if (text[0] == '<') {
    term.kind = Term::Kind::kList;
    ParseTerms(Inside(text, 0, '>'), term.terms, term.settings);
  } else if (is_call || text.starts_with("like(")) {
    const size_t opening = text.find('(');
    if (opening == kNowhere) Refuse(fmt::format("a call needs parentheses: {}", text));
    term.kind = is_call ? Term::Kind::kCall : Term::Kind::kLike;
    term.text = text.substr(0, opening);
    ParseTerms(Inside(text, opening, ')'), term.terms, term.settings);
    if (!is_call && term.terms.size() != 1) Refuse(fmt::format("like takes one term: {}", text));
  }
  return term;
}

std::vector<Term> Recipe::Steps(const std::string& op) const {
  if (is_script) return terms;
  return {{.kind = Term::Kind::kCall, .text = op, .terms = terms, .expected = expected}};
}

bool Recipe::Serves(const std::string& op) const {
  return std::ranges::any_of(ops, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), op.c_str(), FNM_EXTMATCH) == 0;
  });
}

std::vector<Recipe> ParseRecipes(std::string_view file_name, std::string_view text) {
  return ParseLines(file_name, text, /*wants_checks=*/false);
}

std::vector<Recipe> ParseChecks(std::string_view file_name, std::string_view text) {
  return ParseLines(file_name, text, /*wants_checks=*/true);
}

std::vector<Recipe> BuiltInRecipes() {
  std::vector<Recipe> recipes;
  for (const io::EmbeddedFile& file : io::RecipeFiles()) {
    std::ranges::move(ParseRecipes(file.name, file.text), std::back_inserter(recipes));
  }
  return recipes;
}

Guesses GuessRecipes(const Signature& signature) {
  Guesses guesses;
  const auto add = [&](std::vector<Recipe>& recipes, const std::vector<std::string>& shapes) {
    if (shapes.size() == 1 || shapes.size() <= signature.inputs.size()) {
      recipes.push_back(Guess(signature, shapes));
    }
  };
  add(guesses.elementwise, {"[*]"});
  add(guesses.elementwise, {"[*]", "[]"});
  add(guesses.elementwise, {"[n,a]", "[a]"});
  add(guesses.elementwise, {"[n,1,a]", "[b,1]"});
  for (const char* shape : {"[n,a]", "[n]", "[n,a,a]", "[n,a,b,3]", "[]"}) {
    add(guesses.others, {shape});
  }
  add(guesses.others, {"[n,a]", "[a,b]", "[b]"});
  if (signature.inputs.size() == 2) add(guesses.others, {"[n,a]", "[a,b]"});
  add(guesses.others, {"[n,a]", "[n]~0:a"});
  return guesses;
}

}  // namespace opdock::conform
