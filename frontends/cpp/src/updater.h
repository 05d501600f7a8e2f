// The nodes with which one optimizer changes variables, given their gradients.
#pragma once

#include <opdock/train/minimize.h>

#include "rules.h"
#include "variable_gradients.h"

namespace opdock::train {

class Updater {
 public:
  // The slots join `variables`. `step` counts the steps taken.
  Updater(const Scope& scope, const Rule& rule, const Optimizer& optimizer, Variables& variables,
          const Variable& step);

  // The node after which the variable and its slots have their new values.
  Operation Update(const VariableGradient& gradient);

 private:
  // Variables of one dtype share their scalars.
  using Scalars = std::map<std::pair<std::string_view, DType>, Output>;

  bool Decays(const Variable& variable) const;
  Operation Decay(const Scope& scope, const VariableGradient& gradient);
  Operation ApplyOp(const Scope& scope, const VariableGradient& gradient, Operation decay);
  Operation ApplyAdamToRows(const Scope& scope, const VariableGradient& gradient, Operation decay);

  Output Setting(std::string_view name, DType dtype);
  Output Power(std::string_view name, DType dtype);
  Output AddSlot(const Scope& scope, const Variable& variable, std::string_view name);

  const Scope scope_;
  const Rule& rule_;
  const Optimizer& optimizer_;
  Variables& variables_;
  const Output step_number_;  // from 1
  Output rate_fraction_;      // null without a schedule
  Scalars settings_;
  Scalars powers_;
};

}  // namespace opdock::train
