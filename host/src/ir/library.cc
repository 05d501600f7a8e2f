#include "ir/library.h"

#include "autodiff/gradients.h"
#include "base/errors.h"
#include "base/limits.h"
#include "formats/proto.h"
#include "ir/import.h"

namespace opdock::internal {

struct Library::Function {
  Op op;
  proto::Function definition;
  bool is_from_model = false;
};

namespace {

// What a body may assume of an argument: no value but small indices, so that calls can share it.
ValueInfo Generalize(const ValueInfo& info) {
  return {.dtype = info.dtype,
          .shape = info.shape,
          .values = info.values,
          .held_dtype = info.held_dtype,
          .held_shape = info.held_shape};
}

}  // namespace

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

Library::Library(std::shared_ptr<RuntimeState> runtime) : runtime_(std::move(runtime)) {}

Library::~Library() = default;

const Op* Library::FindOp(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? &found->second->op : runtime_->UseOp(name);
}

const Op& Library::GetOp(std::string_view name) const {
  if (const Op* op = FindOp(name)) return *op;
  std::vector<std::string> known;
  const std::shared_ptr<const Generation> generation = runtime_->current();
  for (const auto& [op_name, op] : generation->ops()) known.emplace_back(op_name);
  std::ranges::sort(known);
  Fail(Code::kNotFound, "'{}' is neither an op of a loaded plugin nor a function of the graph{}",
       name, Suggestion(name, known));
}

void Library::Add(const proto::Library& library, bool is_from_model) {
  for (const proto::Function& function : library.function()) Add(function, is_from_model);
  for (const proto::Library::Gradient& gradient : library.gradient()) {
    SetGradient(gradient.function_name(), gradient.gradient_func());
  }
}

void Library::Add(const proto::Function& function, bool is_from_model) {
  const std::string& name = function.signature().name();
  Require(!name.empty(), "a function has no name");
  Require(runtime_->current()->FindOp(name) == nullptr, "function {} has the name of an op", name);
  if (const auto earlier = by_name_.find(name); earlier != by_name_.end()) {
    Require(Serialize(earlier->second->definition) == Serialize(function),
            "the graph already has a different function named {}", name);
    return;
  }
  auto added = std::make_unique<Function>();
  added->definition = function;
  added->is_from_model = is_from_model;
  added->op.role = Role::kFunction;
  added->op.abi.flags = function.signature().is_stateful() ? OD_OP_STATEFUL : 0;
  try {
    added->op.signature = FromProto(function.signature(), {runtime_->budget()});
  } catch (...) {
    RethrowIn("function " + name);
  }
  by_name_.emplace(added->op.signature.name, added.get());
  functions_.push_back(std::move(added));
}

const std::string* Library::FindGradient(std::string_view function) const {
  for (const auto& [name, gradient] : gradients_) {
    if (name == function) return &gradient;
  }
  return nullptr;
}

void Library::SetGradient(const std::string& function, const std::string& gradient) {
  if (const std::string* earlier = FindGradient(function)) {
    Require(*earlier == gradient, "function {} already has the gradient {}, so it cannot have {}",
            function, *earlier, gradient);
    return;
  }
  gradients_.emplace_back(function, gradient);
  bodies_.clear();
}

void Library::CountOps(std::map<std::string, int64_t>& counts) const {
  for (const auto& function : functions_) {
    for (const proto::Node& node : function->definition.node_def()) ++counts[node.op()];
  }
}

void Library::Export(proto::Library& library) const {
  for (const auto& function : functions_) *library.add_function() = function->definition;
  for (const auto& [function, gradient] : gradients_) {
    proto::Library::Gradient& entry = *library.add_gradient();
    entry.set_function_name(function);
    entry.set_gradient_func(gradient);
  }
}

void Library::RollBack(Mark mark) {
  if (functions_.size() == mark.functions && gradients_.size() == mark.gradients) return;
  bodies_.clear();
  gradients_.resize(mark.gradients);
  while (functions_.size() > mark.functions) {
    by_name_.erase(functions_.back()->op.signature.name);
    functions_.pop_back();
  }
}

bool Library::IsInstantiating(std::string_view function) const {
  return std::ranges::count(instantiating_, function) > 0;
}

std::unique_ptr<Body> Library::Build(const FunctionRef& function,
                                     std::span<const ValueInfo> arguments) {
  const Op& op = GetOp(function.name);
  auto body = std::make_unique<Body>(*this, function.name);
  std::vector<const ValueInfo*> infos;
  for (const ValueInfo& argument : arguments) {
    body->arguments.push_back({&body->nodes.AddArgument(Generalize(argument)), 0});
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
  ImportBody(source.definition, op.signature, attrs, source.is_from_model, *body);
  body->RequireResults(binding.outputs);
  for (int id = 0; id < body->nodes.size(); ++id) {
    body->inlined_size += 1 + std::min(body->nodes[id].inlined_size, kMostInlinedNodes);
  }
  return body;
}

template <class Make>
std::shared_ptr<const Body> Library::Cached(std::string_view kind, const FunctionRef& function,
                                            std::span<const ValueInfo> arguments,
                                            const Make& make) {
  std::string key = std::string(kind) + Serialize(ToProto(AttrValue(function)));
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

std::shared_ptr<const Body> Library::InstantiateGradient(const FunctionRef& function,
                                                         std::span<const ValueInfo> arguments,
                                                         size_t input_count) {
  if (const std::string* gradient = FindGradient(function.name)) {
    return Instantiate({*gradient, function.attrs}, arguments);
  }
  Require(input_count <= arguments.size(), "it has more outputs than inputs");
  return Cached("in the gradient of", function, arguments, [&] {
    std::unique_ptr<Body> body = Build(function, arguments.first(input_count));
    body->forward_size = body->nodes.size();
    const std::span<const ValueInfo> seeds = arguments.subspan(input_count);
    Require(seeds.size() == body->results.size(), "its {} results need as many gradients, not {}",
            body->results.size(), seeds.size());
    for (const ValueInfo& seed : seeds) {
      body->arguments.push_back({&body->nodes.AddArgument(Generalize(seed)), 0});
    }
    const std::span<const Edge> all = body->arguments;
    body->results = DifferentiateBody(body->nodes, body->results, all.first(input_count),
                                      all.subspan(input_count));
    body->effects.clear();
    return body;
  });
}

FunctionRef Library::WrapGradient(const FunctionRef& function,
                                  const std::vector<DType>& input_types,
                                  const std::vector<DType>& output_types) {
  Body body(*this, "");
  for (const DType dtype : input_types) {
    body.arguments.push_back({&body.nodes.AddArgument({.dtype = dtype}), 0});
  }
  // It has no control input. Its forward pass is the branch of the If or Case that has one.
  const Attrs attrs = {{"f", function}, {"Tout", output_types}, {kReusesForwardAttr, true}};
  const Node& node = body.nodes.Add({"SymbolicGradient", "gradient", body.arguments, attrs});
  for (int i = 0; i < std::ssize(output_types); ++i) body.results.push_back({&node, i});
  return AddAsFunction(function.name + "_gradient", body);
}

FunctionRef Library::AddAsFunction(const std::string& stem, const Body& body) {
  proto::Function function = ExportFunction(body.arguments, body.results, body.effects);
  // Equal bodies get one name, and so are added once.
  const std::string name =
      fmt::format("{}_{:x}", stem, std::hash<std::string>()(Serialize(function)));
  function.mutable_signature()->set_name(name);
  bool is_from_model = false;
  for (int id = 0; id < body.nodes.size(); ++id) is_from_model |= body.nodes[id].is_from_model;
  Add(function, is_from_model);
  return {name, {}};
}

}  // namespace opdock::internal
