// From a recipe to a case.
#pragma once

#include "conform/terms.h"
#include "conform/trial.h"

namespace opdock::conform {

using Ops = std::map<std::string, OpInfo, std::less<>>;

// Every choice of types that the signature and the recipe allow.
std::vector<Types> TypeChoices(const Signature& signature, const Recipe& recipe);

struct CaseSpec {
  const Recipe* recipe = nullptr;
  std::string op;
  Types types;
  std::string name;  // with the seed, it decides all that is drawn
  uint64_t seed = 0;
  Scale scale = Scale::kSmall;
  std::optional<int64_t> n;
  int variant = 0;  // another variant has the same graph and shapes, and other values
};

struct GeneratedCase {
  Case test;
  bool uses_n = false;
};

class BadRecipe : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws Error if the recipe is valid, but cannot be made with these types and sizes.
GeneratedCase Generate(const CaseSpec& spec, const Ops& ops, const Runtime& reference);

}  // namespace opdock::conform
