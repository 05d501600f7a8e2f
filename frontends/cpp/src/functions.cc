#include <opdock/functions.h>
#include <opdock/ops.h>

namespace opdock {
namespace {

template <class Values>
std::vector<DType> TypesOf(const Values& values) {
  std::vector<DType> types;
  types.reserve(values.size());
  for (const auto& value : values) types.push_back(value.dtype());
  return types;
}

// The node that reserves the name keeps other scopes of the graph from choosing it.
Function DefineUnnamed(const Scope& scope, std::string_view role, const InputList& arguments,
                       const FunctionBody& body) {
  const Scope root(scope.graph());
  const std::string name = ops::NoOp(root.Named(root.UniqueName(role))).name();
  return DefineFunction(scope, name, TypesOf(arguments.inputs()), body);
}

}  // namespace

Function DefineFunction(const Scope& scope, const std::string& name,
                        const std::vector<DType>& argument_types, const FunctionBody& body) {
  // The body is drafted in the graph itself, where it can call the graph's other functions.
  const Scope draft = Scope(scope.graph()).With(name);
  Outputs arguments;
  for (const DType dtype : argument_types) arguments.push_back(ops::Placeholder(draft, dtype));
  const Outputs results = body(draft, arguments);
  scope.graph().AddFunction(scope.graph(), {.name = name, .inputs = arguments, .outputs = results});
  return {{name}, TypesOf(results)};
}

Outputs Call(const Scope& scope, const Function& function, const InputList& arguments) {
  return ops::StatefulPartitionedCall(scope, arguments, function.result_types, function.ref);
}

Outputs IfThenElse(const Scope& scope, const Input& condition, const InputList& arguments,
                   const FunctionBody& then_body, const FunctionBody& else_body) {
  const Function then_branch = DefineUnnamed(scope, "if_then", arguments, then_body);
  const Function else_branch = DefineUnnamed(scope, "if_else", arguments, else_body);
  if (then_branch.result_types != else_branch.result_types) {
    throw Error(Code::kInvalidArgument, "the branches of IfThenElse must agree, but give " +
                                            AttrValue(then_branch.result_types).ToString() +
                                            " and " +
                                            AttrValue(else_branch.result_types).ToString());
  }
  return ops::If(scope, condition, arguments, then_branch.result_types, then_branch.ref,
                 else_branch.ref);
}

Outputs WhileLoop(const Scope& scope, const InputList& initial_values,
                  const LoopCondition& condition, const FunctionBody& body) {
  const Function test = DefineUnnamed(
      scope, "while_condition", initial_values,
      [&](const Scope& inner, const Outputs& values) { return Outputs{condition(inner, values)}; });
  const Function step = DefineUnnamed(scope, "while_body", initial_values, body);
  return ops::While(scope, initial_values, test.ref, step.ref);
}

}  // namespace opdock
