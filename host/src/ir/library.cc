#include "ir/library.h"

#include "base/errors.h"
#include "base/limits.h"
#include "ir/export.h"
#include "ir/for_loop.h"
#include "ir/import.h"

namespace opdock::internal {

void Body::AddArgument(const ValueInfo& info) {
  const Node& argument = nodes.AddArgument({.dtype = info.dtype,
                                            .shape = info.shape,
                                            .values = info.values,
                                            .held_dtype = info.held_dtype,
                                            .held_shape = info.held_shape});
  arguments.push_back({&argument, 0});
}

void Body::RequireResults(std::span<const ValueInfo> wanted) const {
  Require(results.size() == wanted.size(), "function {} has {} results, but {} are expected", name,
          results.size(), wanted.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const DType dtype = results[i].info().dtype;
    Require(dtype == wanted[i].dtype || dtype == DType::kNone,
            "result {} of function {} is {}, but {} is expected", i, name, NameOf(dtype),
            NameOf(wanted[i].dtype));
  }
}

FunctionRef CalleeOf(const Node& node) {
  if (node.role() != Role::kFunction) return node.FunctionAttr("f");
  FunctionRef callee{node.op_name, node.attrs};
  std::erase_if(callee.attrs, [](const auto& attr) { return attr.first.starts_with('_'); });
  return callee;
}

std::vector<FunctionRef> CalleesOf(const Node& node) {
  if (node.role() != Role::kWhile) return BranchesOf(node);
  if (IsFor(node)) return {node.FunctionAttr("body")};
  return {node.FunctionAttr("cond"), node.FunctionAttr("body")};
}

std::shared_ptr<const Body> InstantiateCallee(Library& library, const Node& caller,
                                              const FunctionRef& function) {
  const size_t selectors = caller.role() == Role::kWhile ? FirstVariableOf(caller) : 1;
  std::vector<ValueInfo> arguments = caller.InputInfos(selectors);
  if (IsFor(caller)) arguments.insert(arguments.begin(), {.dtype = DType::kInt32});
  for (ValueInfo& argument : arguments) {
    argument.shape = Shape::Unknown();
    argument.held_shape = Shape::Unknown();
    argument.values.reset();
  }
  return library.Instantiate(function, arguments);
}

const Op* Library::FindOp(std::string_view name) const {
  mutex.AssertHeld();
  if (const auto found = by_name_.find(name); found != by_name_.end()) return &found->second->op;
  return registry_->UseOp(name);
}

const Op& Library::GetOp(std::string_view name) const {
  if (const Op* op = FindOp(name)) return *op;
  std::vector<std::string> known;
  const std::shared_ptr<const Generation> generation = registry_->current();
  for (const auto& [op_name, op] : generation->ops()) known.emplace_back(op_name);
  std::ranges::sort(known);
  Fail(Code::kNotFound, "'{}' is neither an op of a loaded plugin nor a function of the graph{}",
       name, Suggestion(name, known));
}

void Library::Add(const LibraryDefinition& additions, bool is_from_model) {
  for (const auto& function : additions.functions) Add(function, is_from_model);
  for (const auto& [function, gradient] : additions.gradients) SetGradient(function, gradient);
}

void Library::Add(std::shared_ptr<const FunctionDefinition> function, bool is_from_model) {
  mutex.AssertHeld();
  const std::string& name = function->signature.name;
  Require(!name.empty(), "a function has no name");
  Require(registry_->current()->FindOp(name) == nullptr, "function {} has the name of an op", name);
  if (const auto earlier = by_name_.find(name); earlier != by_name_.end()) {
    const FunctionDefinition& known = *earlier->second->definition;
    Require(&known == function.get() || KeyOf(known) == KeyOf(*function),
            "the graph already has a different function named {}", name);
    return;
  }
  Op op{.signature = function->signature, .role = Role::kFunction};
  if (function->is_stateful) op.abi.flags = OD_OP_STATEFUL;
  functions_.push_back({std::move(op), std::move(function), is_from_model});
  by_name_.emplace(functions_.back().op.signature.name, &functions_.back());
}

const std::string* Library::FindGradient(std::string_view function) const {
  mutex.AssertHeld();
  for (const auto& [name, gradient] : gradients_) {
    if (name == function) return &gradient;
  }
  return nullptr;
}

void Library::SetGradient(const std::string& function, const std::string& gradient) {
  mutex.AssertHeld();
  if (const std::string* earlier = FindGradient(function)) {
    Require(*earlier == gradient, "function {} already has the gradient {}, so it cannot have {}",
            function, *earlier, gradient);
    return;
  }
  gradients_.emplace_back(function, gradient);
  bodies_.clear();
}

LibraryDefinition Library::Definitions() const {
  mutex.AssertHeld();
  LibraryDefinition all{.gradients = gradients_};
  for (const Function& function : functions_) all.functions.push_back(function.definition);
  return all;
}

Library::Mark Library::mark() const {
  mutex.AssertHeld();
  return {functions_.size(), gradients_.size()};
}

void Library::RollBack(Mark mark) {
  mutex.AssertHeld();
  if (functions_.size() == mark.functions && gradients_.size() == mark.gradients) return;
  bodies_.clear();
  gradients_.resize(mark.gradients);
  while (functions_.size() > mark.functions) {
    by_name_.erase(functions_.back().op.signature.name);
    functions_.pop_back();
  }
}

bool Library::IsInstantiating(std::string_view function) const {
  mutex.AssertHeld();
  return std::ranges::count(instantiating_, function) > 0;
}

std::unique_ptr<Body> Library::Build(const FunctionRef& function,
                                     std::span<const ValueInfo> arguments) {
  mutex.AssertHeld();
  const Op& op = GetOp(function.name);
  auto body = std::make_unique<Body>(*this, function.name);
  std::vector<const ValueInfo*> infos;
  for (const ValueInfo& argument : arguments) {
    body->AddArgument(argument);
    infos.push_back(&body->arguments.back().info());
  }
  if (op.role != Role::kFunction) {
    // All who call this op as a function share the body, and one of them may be a model.
    const Node& node = body->nodes.Add({.op = function.name,
                                        .inputs = body->arguments,
                                        .attrs = function.attrs,
                                        .is_from_model = has_model});
    for (int i = 0; i < std::ssize(node.outputs); ++i) body->results.push_back({&node, i});
    return body;
  }
  Attrs attrs = function.attrs;
  const Binding binding = Bind(op.signature, infos, attrs);
  const Function& source = *by_name_.at(function.name);
  ImportBody(*source.definition, attrs, source.is_from_model, *body);
  body->RequireResults(binding.outputs);
  for (int id = 0; id < body->nodes.size(); ++id) {
    body->inlined_size += 1 + std::min(body->nodes[id].inlined_size, kMostInlinedNodes);
  }
  return body;
}

std::shared_ptr<const Body> Library::Cached(std::string_view kind, const FunctionRef& function,
                                            std::span<const ValueInfo> arguments,
                                            const std::function<std::unique_ptr<Body>()>& make) {
  mutex.AssertHeld();
  std::string key = std::string(kind) + KeyOf(function);
  for (const ValueInfo& argument : arguments) {
    key += fmt::format(" {}{}{}{}", NameOf(argument.dtype), argument.shape.ToString(),
                       NameOf(argument.held_dtype), argument.held_shape.ToString());
    if (argument.values) key += AttrValue(*argument.values).ToString();
  }
  if (const auto found = bodies_.find(key); found != bodies_.end()) return found->second;
  Require(std::ssize(instantiating_) < kDeepestCall, "calls nest deeper than the limit of {}",
          kDeepestCall);
  if (instantiating_.empty()) bodies_for_call_ = 0;
  Require(++bodies_for_call_ <= kMostBodiesForCall,
          "one call leads to more than the limit of {} distinct calls", kMostBodiesForCall);
  instantiating_.emplace_back(function.name);
  try {
    std::shared_ptr<const Body> body = make();
    instantiating_.pop_back();
    bodies_.emplace(std::move(key), body);
    return body;
  } catch (...) {
    instantiating_.pop_back();
    RethrowIn(fmt::format("{} {}", kind, function.name));
  }
}

std::shared_ptr<const Body> Library::Instantiate(const FunctionRef& function,
                                                 std::span<const ValueInfo> arguments) {
  return Cached("in function", function, arguments, [&] { return Build(function, arguments); });
}

FunctionRef Library::AddAsFunction(const std::string& stem, const Body& body) {
  const auto function = std::make_shared<FunctionDefinition>(
      ExportFunction(body.arguments, body.results, body.effects));
  // Equal bodies get one name, and so are added once.
  const std::string name = fmt::format("{}_{:x}", stem, std::hash<std::string>()(KeyOf(*function)));
  function->signature.name = name;
  bool is_from_model = false;
  for (int id = 0; id < body.nodes.size(); ++id) is_from_model |= body.nodes[id].is_from_model;
  Add(function, is_from_model);
  return {name, {}};
}

}  // namespace opdock::internal
