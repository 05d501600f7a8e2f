// Runs a line of a family file on every backend, and reports what fails to GoogleTest.
#pragma once

#include "conform/recipe.h"

namespace opdock::testing {

// In both, `op` is one of the ops that the line serves, and a check has no choices left.

// For a check that expects values, an error, static shapes or a gradient.
void RunCheck(const conform::Recipe& check, const std::string& op);
// For a recipe, or a check that says `agrees`: holds the other backends against cpu-portable.
void CompareBackends(const conform::Recipe& line, const std::string& op);

}  // namespace opdock::testing
