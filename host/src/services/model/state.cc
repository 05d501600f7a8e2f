#include "services/model/state.h"

#include <set>

#include "base/errors.h"
#include "ir/graph_state.h"

namespace opdock::internal {
namespace {

using Kind = Resource::Kind;

std::optional<Kind> KindOf(std::string_view op) {
  if (op.ends_with("V2")) op.remove_suffix(2);
  if (op == "Variable" || op == "VarHandleOp") return Kind::kVariable;
  if (op == "HashTable") return Kind::kStaticTable;
  if (op == "MutableHashTable" || op == "MutableHashTableOfTensors" ||
      op == "MutableDenseHashTable") {
    return Kind::kMutableTable;
  }
  return std::nullopt;
}

std::string TextOf(const Attrs& attrs, std::string_view name) {
  const auto found = attrs.find(name);
  if (found == attrs.end() || found->second.strings().empty()) return "";
  return found->second.strings()[0];
}

// Tables, ref variables and resource variables each have their own names.
std::string IdentityOf(std::string_view op, const Attrs& attrs, const std::string& name) {
  std::string container = TextOf(attrs, "container");
  if (KindOf(op) != Kind::kVariable) return fmt::format("{}@table:{}", name, container);
  if (container.empty()) container = "localhost";
  return fmt::format("{}@{}:{}", name, op == "VarHandleOp" ? "resource" : "ref", container);
}

// Nothing if one of them is left to the function's caller.
std::optional<Attrs> FixedAttrsOf(const NodeDefinition& node) {
  Attrs attrs;
  for (const AttrDefinition& attr : node.attrs) {
    if (attr.name.starts_with('_') || attr.name == "debug_name") continue;
    if (std::holds_alternative<AttrDefinition::Placeholder>(attr.value)) return std::nullopt;
    attrs.emplace(attr.name, attr.Evaluate());
  }
  return attrs;
}

bool IsUnusedRead(Operation node) {
  const bool reads = node.op() == "ReadVariableOp" || node.op() == "VarIsInitializedOp";
  return reads && node.consumers().empty();
}

// The variable whose value `node` assigns, if that is all that it does.
Operation SourceOfAssignment(Operation node) {
  if (node.op() != "AssignVariableOp" || !node.consumers().empty()) return {};
  const Operation read = node.input(1).operation();
  if (read.op() != "ReadVariableOp") return {};
  const Operation source = read.input(0).operation();
  return source.op() == "VarHandleOp" ? source : Operation();
}

// "dense/kernel" for "dense/kernel_1", with what the variable holds.
std::string LikenessOf(Operation variable) {
  std::string name = variable.name();
  const size_t last = name.find_last_not_of("0123456789");
  if (last != std::string::npos && last + 1 < name.size() && name[last] == '_') name.resize(last);
  const Output handle = variable;
  return fmt::format("{} {}{}", name, NameOf(handle.held_dtype()), handle.held_shape().ToString());
}

// A module may track the tf.Variable inside a Keras variable too. If that is exported second, it
// takes the original's place in the signatures, under the same name with a number.
void FollowSecondExports(Operation restore, std::vector<KerasCopy>& copies) {
  std::set<const Node*> paired;
  std::map<std::string, int> originals;
  for (const KerasCopy& pair : copies) {
    paired.insert({pair.original.node(), pair.copy.node()});
    ++originals[LikenessOf(pair.original)];
  }
  std::multimap<std::string, Operation> others;
  for (const Output& input : restore.inputs()) {
    const Operation node = input.operation();
    if (node.op() == "VarHandleOp" && !paired.contains(node.node())) {
      others.emplace(LikenessOf(node), node);
    }
  }
  const auto is_read = [](const Consumer& user) { return user.operation.op() == "ReadVariableOp"; };
  for (KerasCopy& pair : copies) {
    if (!std::ranges::all_of(pair.original.consumers(), is_read)) continue;
    const std::string likeness = LikenessOf(pair.original);
    if (originals[likeness] == 1 && others.count(likeness) == 1) {
      pair.original = others.find(likeness)->second;
    }
  }
}

}  // namespace

std::vector<Resource> ResourcesOf(std::span<const Operation> nodes) {
  std::vector<Resource> resources;
  std::set<std::string> identities;
  std::set<std::pair<bool, std::string>> names;  // of variables, and of tables
  for (const Operation& node : nodes) {
    const std::optional<Kind> kind = KindOf(node.op());
    if (!kind) continue;
    Resource resource{*kind, node, TextOf(node.attrs(), "shared_name")};
    if (resource.name.empty()) resource.name = node.name();
    resource.identity = IdentityOf(node.op(), node.attrs(), resource.name);
    if (!identities.insert(resource.identity).second) continue;
    const bool is_first = names.emplace(kind == Kind::kVariable, resource.name).second;
    resource.key = is_first ? resource.name : resource.identity;
    resources.push_back(std::move(resource));
  }
  return resources;
}

std::vector<std::string> ExposeResourcesOfFunctions(Graph& graph) {
  GraphState& state = GraphState::Of(graph);
  const LibraryDefinition library = state.Atomically([&] { return state.library.Definitions(); });
  std::set<std::string> identities;
  for (const Resource& known : ResourcesOf(graph.Operations())) identities.insert(known.identity);

  std::vector<std::string> private_tables;
  for (const auto& function : library.functions) {
    for (const NodeDefinition& node : function->nodes) {
      const auto is_control = [](const std::string& input) { return input.starts_with('^'); };
      if (!KindOf(node.op) || !std::ranges::all_of(node.inputs, is_control)) continue;
      const std::optional<Attrs> attrs = FixedAttrsOf(node);
      if (!attrs) continue;
      const std::string name = TextOf(*attrs, "shared_name");
      if (name.empty()) {
        if (KindOf(node.op) == Kind::kStaticTable) private_tables.push_back(node.name);
      } else if (identities.insert(IdentityOf(node.op, *attrs, name)).second) {
        graph.Add(node.op, {}, *attrs);
      }
    }
  }
  return private_tables;
}

std::vector<Operation> AncestorsOf(std::vector<Operation> roots) {
  std::vector<Operation> ancestors;
  std::set<const Node*> seen;
  while (!roots.empty()) {
    const Operation node = roots.back();
    roots.pop_back();
    if (!node || !seen.insert(node.node()).second) continue;
    ancestors.push_back(node);
    for (const Output& input : node.inputs()) roots.push_back(input.operation());
    for (const Operation& control : node.control_inputs()) roots.push_back(control);
  }
  return ancestors;
}

bool IsNeverWritten(const Resource& resource) {
  const std::vector<Consumer> consumers = resource.handle.consumers();
  return !consumers.empty() && std::ranges::all_of(consumers, IsUnusedRead, &Consumer::operation);
}

std::vector<KerasCopy> KerasCopiesOf(Operation restore) {
  // Only TensorFlow 2 restores by a call, and it exports no other initializers of this form. In a
  // graph of TensorFlow 1, such a variable is one in its own right.
  if (restore.op() != "StatefulPartitionedCall") return {};
  std::vector<KerasCopy> copies;
  for (const Output& input : restore.inputs()) {
    KerasCopy found{.copy = input.operation()};
    if (found.copy.op() != "VarHandleOp") continue;
    bool serves_only_the_saver = true;
    for (const Consumer& consumer : found.copy.consumers()) {
      const Operation user = consumer.operation;
      if (const Operation source = SourceOfAssignment(user)) {
        found.original = source;
      } else if (!IsUnusedRead(user)) {
        // Both of the saver's calls take the prefix first.
        const bool is_saver = user.op() == restore.op() && user.input_count() > 0 &&
                              user.input(0) == restore.input(0);
        serves_only_the_saver = serves_only_the_saver && is_saver;
      }
    }
    if (found.original && serves_only_the_saver) copies.push_back(found);
  }
  FollowSecondExports(restore, copies);
  return copies;
}

}  // namespace opdock::internal
