// The parser of the notation in which ops' tests are written. docs/conform.md explains recipes,
// which say how to make valid inputs, and tests/ops/README.md the checks, which also say what must
// come of them:
//
//   Sum Mean: [n,a,b] {0,2}
//   Sum: {{1,2},{3,4}} 0 => {4,6}
#pragma once

#include <opdock/signature.h>

namespace opdock::conform {

inline constexpr const char* kClaims = "claims";

using Settings = std::map<std::string, std::string, std::less<>>;

struct Term {
  enum class Kind : uint8_t { kRandom, kLike, kConstant, kList, kCall, kName };

  Kind kind = Kind::kConstant;
  std::string text;     // the shape, the constant, the op or the name
  std::string range;    // what follows ~
  std::string dtype;    // what precedes :
  std::string binding;  // the name that it is given
  int output = 0;
  bool is_varied = false;  // marked with @, to have the gradient by it checked
  std::vector<Term> terms;
  Settings settings;
  std::vector<std::string> expected;  // of a step of a script: the words after its =>
};

struct Recipe {
  bool Serves(const std::string& op) const;
  // Those of a script, or else the one call of `op`.
  std::vector<Term> Steps(const std::string& op) const;

  std::string origin;  // "file:line"
  std::vector<std::string> ops;
  bool is_script = false;
  std::vector<Term> terms;
  Settings settings;
  std::vector<std::string> expected;  // the words after =>, unless this is a script
};

// The lines of a file that have no =>, and those that have one.
std::vector<Recipe> ParseRecipes(std::string_view file_name, std::string_view text);
std::vector<Recipe> ParseChecks(std::string_view file_name, std::string_view text);
Term ParseTerm(std::string_view text);

// The recipes of tests/ops, which the build puts into the program.
std::vector<Recipe> BuiltInRecipes();

// Recipes made from a signature alone, the likeliest first. The op may refuse any of them.
struct Guesses {
  std::vector<Recipe> elementwise;
  std::vector<Recipe> others;
};
Guesses GuessRecipes(const Signature& signature);

// Throws INVALID_ARGUMENT.
[[noreturn]] void Refuse(const std::string& why);

// The pieces between the separators that no bracket or quote encloses. None is empty.
std::vector<std::string> Split(std::string_view text, char separator);

}  // namespace opdock::conform
