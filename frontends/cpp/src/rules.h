// What Minimize needs to know of each optimizer. A new one takes one entry in rules.cc.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace opdock::train {

// One input of an update op, after the variable itself.
struct Parameter {
  enum class Role {
    kSlot,      // a variable of the same shape, which starts at `value`
    kSetting,   // a scalar, which is `value` by default
    kPower,     // the setting of this name, to the power of the step's number
    kStep,      // the step's number, from 1
    kGradient,  // followed by the rows' indices in a sparse op
    kDecay,     // a setting, but no input: each step first shrinks the variable by it times lr
  };

  Role role;
  std::string_view name;
  double value = 0;
};

enum class SparseForm {
  kNone,      // untouched rows change too, so the gradient is made dense
  kOp,        // ResourceSparseApply<name>
  kScatter,   // subtracts lr times the gradient from the rows
  kLazyAdam,  // Adam's formula, on the rows and their slots alone
};

struct Rule {
  std::string_view name;
  SparseForm sparse;
  std::vector<Parameter> parameters;
  std::string_view op;  // what follows "ResourceApply", if that is not the name
};

std::span<const Rule> Rules();

}  // namespace opdock::train
