// Functions, conditionals and loops, written as C++ lambdas.
//
// A lambda runs once, to add its operations to the scope that it is given. It should get every
// value that it needs from outside through its arguments.
#pragma once

#include <opdock/scope.h>

#include <functional>

namespace opdock {

using Outputs = std::vector<Output>;
using FunctionBody = std::function<Outputs(const Scope& scope, const Outputs& arguments)>;
using LoopCondition = std::function<Output(const Scope& scope, const Outputs& arguments)>;

struct Function {
  FunctionRef ref;  // for the builders of ops that take a function
  std::vector<DType> result_types;
};

// Adds a function to the graph's library. Only what its results need becomes part of it.
Function DefineFunction(const Scope& scope, const std::string& name,
                        const std::vector<DType>& argument_types, const FunctionBody& body);

Outputs Call(const Scope& scope, const Function& function, const InputList& arguments);

// Runs one of two bodies, whose results must have the same dtypes.
Outputs IfThenElse(const Scope& scope, const Input& condition, const InputList& arguments,
                   const FunctionBody& then_body, const FunctionBody& else_body);

// Replaces the values by the results of `body` for as long as `condition` holds.
Outputs WhileLoop(const Scope& scope, const InputList& initial_values,
                  const LoopCondition& condition, const FunctionBody& body);

}  // namespace opdock
