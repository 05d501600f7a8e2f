// A file may list its nodes in any order, but a node can be checked only after its inputs. So the
// definitions are sorted topologically first. The only cycles allowed are those of loops, from a
// NextIteration back to a Merge. Such an edge is left open, and closed once all nodes are there.

#include "ir/import.h"

#include <charconv>
#include <queue>
#include <set>
#include <utility>

#include "base/errors.h"
#include "ir/graph_state.h"

namespace opdock::internal {
namespace {

constexpr int kMostOpaqueOutputs = 1 << 12;

int ParseIndex(std::string_view digits) {
  int index = -1;
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, index).ptr == end ? index : -1;
}

std::string_view NodeNameIn(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

// Adds definitions, which may come in any order, producers first.
class Importer {
 public:
  Importer(NodeSet& nodes, std::span<const NodeDefinition> defs, const ImportOptions& options)
      : nodes_(nodes), defs_(defs), options_(options) {}

  std::string prefix;
  int producer = kGraphVersion;
  bool is_from_model = false;
  std::span<const std::string> named_outputs;  // that no node need read
  // For a function's body, whose inputs have another form.
  bool is_body = false;
  Attrs bindings;
  std::map<std::string, std::span<const Edge>, std::less<>> arguments;

  void Run() {
    added_.resize(defs_.size());
    positions_.reserve(defs_.size());
    for (int i = 0; i < std::ssize(defs_); ++i) {
      Require(positions_.emplace(defs_[i].name, i).second, "two nodes are named '{}'",
              defs_[i].name);
    }
    if (options_.uniquify_names && prefix.empty()) RenameTaken();
    for (const int position : Order()) Add(position);
    for (const auto& [merge, input, source] : back_edges_) {
      nodes_.CloseLoop(*added_[merge], input, Resolve(source).at(0));
    }
  }

  ImportResults Results() {
    ImportResults results;
    for (const auto& [key, output] : options_.input_map) {
      const bool exists =
          positions_.contains(key.first) && key.second < std::ssize(FindAdded(key.first)->outputs);
      if (!exists && !used_mappings_.contains(&output)) results.unknown_inputs.push_back(key);
    }
    for (const auto& key : options_.return_outputs) {
      if (options_.input_map.contains(key)) {
        results.outputs.push_back(options_.input_map.at(key));
      } else {
        results.outputs.emplace_back(Operation(FindAdded(key.first)), key.second);
      }
      if (key.second != -1) nodes_.RequireOwn(EdgeOf(results.outputs.back()));
    }
    for (const std::string& name : options_.return_operations) {
      results.operations.emplace_back(FindAdded(name));
    }
    return results;
  }

  const std::set<std::string>& unknown_ops() const { return unknown_ops_; }

  const Node* FindAdded(std::string_view name) const {
    const auto found = positions_.find(name);
    Require(found != positions_.end(), "there is no node named '{}'", name);
    return added_[found->second];
  }

  std::vector<Edge> Resolve(std::string_view input) {
    if (is_body) return ResolveInBody(input);
    const auto [name, index] = SplitOutputName(input);
    Require(index >= 0, "input '{}' is malformed", input);
    return {{FindAdded(name), index}};
  }

 private:
  struct BackEdge {
    int merge;
    size_t input;
    std::string_view source;
  };

  void RenameTaken() {
    for (const NodeDefinition& def : defs_) {
      if (nodes_.Find(def.name) == nullptr) continue;
      std::string& name = new_names_[def.name];
      for (int suffix = 1;
           name.empty() || nodes_.Find(name) != nullptr || positions_.contains(name); ++suffix) {
        name = fmt::format("{}_{}", def.name, suffix);
      }
    }
  }

  std::string NewName(const std::string& name) const {
    const auto renamed = new_names_.find(name);
    return renamed != new_names_.end() ? renamed->second : prefix + name;
  }

  // What the options put in the place of this input, or null.
  const Output* Mapped(std::string_view input) {
    if (options_.input_map.empty()) return nullptr;
    const int index = input.starts_with('^') ? -1 : SplitOutputName(input).second;
    const auto found = options_.input_map.find({std::string(NodeNameIn(input)), index});
    if (found == options_.input_map.end()) return nullptr;
    used_mappings_.insert(&found->second);
    return &found->second;
  }

  bool NamesArgument(std::string_view input) const {
    return std::ranges::count(input, ':') < 2 && arguments.contains(NodeNameIn(input));
  }

  bool IsBackEdge(const NodeDefinition& consumer, std::string_view input) const {
    const auto has_role = [&](const NodeDefinition& def, Role role) {
      const Op* op = nodes_.library().FindOp(def.op);
      return op != nullptr && op->role == role;
    };
    return !input.starts_with('^') && has_role(consumer, Role::kMerge) && !NamesArgument(input) &&
           has_role(defs_[positions_.at(NodeNameIn(input))], Role::kNextIteration);
  }

  // A node of an unknown op gets as many outputs as are read.
  void NoteRead(std::string_view output) {
    const auto source = positions_.find(NodeNameIn(output));
    if (source == positions_.end()) return;
    const int index = std::min(SplitOutputName(output).second, kMostOpaqueOutputs);
    outputs_read_[source->second] = std::max(outputs_read_[source->second], index + 1);
  }

  // The file's own order, as far as the edges allow.
  std::vector<int> Order() {
    std::vector<std::vector<int>> consumers(defs_.size());
    std::vector<int> pending(defs_.size());
    outputs_read_.assign(defs_.size(), 1);
    for (const std::string& output : named_outputs) NoteRead(output);
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int i = 0; i < std::ssize(defs_); ++i) {
      for (const std::string& input : defs_[i].inputs) {
        if (NamesArgument(input) || Mapped(input) != nullptr) continue;
        const auto source = positions_.find(NodeNameIn(input));
        Require(source != positions_.end(), "{} has the input '{}', but there is no such node",
                Label(defs_[i].name, defs_[i].op), input);
        NoteRead(input);
        if (IsBackEdge(defs_[i], input)) continue;
        consumers[source->second].push_back(i);
        ++pending[i];
      }
      if (pending[i] == 0) ready.push(i);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const int consumer : consumers[order.back()]) {
        if (--pending[consumer] == 0) ready.push(consumer);
      }
    }
    for (int i = 0; i < std::ssize(defs_); ++i) {
      Require(pending[i] == 0, "node '{}' is in a cycle, or depends on one", defs_[i].name);
    }
    return order;
  }

  // The forms are "argument", "node:output" and each of those with ":index" added.
  std::vector<Edge> ResolveInBody(std::string_view input) {
    const std::string_view name = NodeNameIn(input);
    std::string_view rest = input.substr(std::min(input.size(), name.size() + 1));
    std::vector<Edge> edges;
    if (NamesArgument(input)) {
      const std::span<const Edge> all = arguments.find(name)->second;
      edges.assign(all.begin(), all.end());
    } else {
      const std::string_view output = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(rest.size(), output.size() + 1));
      const Node* node = FindAdded(name);
      // Which output of an unknown op this is cannot be told, and matters to no run.
      if (node->role() == Role::kOpaque) return {OpaqueOutput(*node)};
      edges = OutputsNamed(*node, output);
    }
    if (rest.empty()) return edges;
    const int index = ParseIndex(rest);
    Require(index >= 0 && index < std::ssize(edges), "input '{}' has a bad index", input);
    return {edges[index]};
  }

  Edge OpaqueOutput(const Node& node) {
    NodeSpec stand_in{node.op_name, nodes_.UnusedName(node.name), {{&node, 0}}};
    return {&nodes_.AddOpaque(std::move(stand_in), 1), 0};
  }

  static std::vector<Edge> OutputsNamed(const Node& node, std::string_view name) {
    int first = 0;
    for (const ArgSpec& arg : node.op->signature.outputs) {
      std::vector<Edge> edges(ArgumentSize(arg, node.attrs));
      for (Edge& edge : edges) edge = {&node, first++};
      if (arg.name == name) return edges;
    }
    Fail(Code::kInvalidArgument, "{} has no output named '{}'; write node:output:index",
         Label(node.name, node.op_name), name);
  }

  AttrValue Prefixed(const AttrValue& colocations) const {
    constexpr std::string_view kMark = "loc:@";
    std::vector<std::string> groups(colocations.strings().begin(), colocations.strings().end());
    for (std::string& group : groups) {
      if (group.starts_with(kMark)) {
        group = std::string(kMark) + NewName(group.substr(kMark.size()));
      }
    }
    return groups;
  }

  AttrValue ValueOf(const AttrDefinition& attr) const {
    AttrValue value = attr.Evaluate(bindings);
    if (attr.name == "_class" && value.kind() == AttrKind::kString) return Prefixed(value);
    if (attr.name != "frame_name" || value.strings().size() != 1) return value;
    // Two imports of one loop must not share a frame.
    const std::string& frame = value.strings()[0];
    if (new_names_.empty()) return prefix + frame;
    return fmt::format("{}_{}", frame, first_id_);
  }

  NodeSpec Describe(int position) {
    const NodeDefinition& def = defs_[position];
    NodeSpec spec{.op = def.op, .name = NewName(def.name), .device = def.device};
    if (spec.device.empty()) spec.device = options_.default_device;
    spec.options.infers = false;
    spec.producer = producer;
    spec.is_from_model = is_from_model;
    Require(!def.name.empty(), "a node needs a name");
    if (!is_body) RequireValidName(def.name);
    bool past_data = false;
    bool follows_imported = false;
    for (const std::string& input : def.inputs) {
      const Output* mapped = Mapped(input);
      follows_imported |= mapped == nullptr;
      if (input.starts_with('^')) {
        past_data = true;
        if (NamesArgument(input)) continue;
        if (mapped != nullptr) spec.controls.push_back(mapped->operation().node());
        if (mapped == nullptr) spec.controls.push_back(FindAdded(input.substr(1)));
        continue;
      }
      Require(!past_data, "input '{}' comes after a control input", input);
      if (mapped != nullptr) {
        spec.inputs.push_back(EdgeOf(*mapped));
      } else if (IsBackEdge(def, input)) {
        back_edges_.push_back({position, spec.inputs.size(), input});
        spec.inputs.push_back(NodeSet::OpenBackEdge());
      } else {
        std::ranges::copy(Resolve(input), std::back_inserter(spec.inputs));
      }
    }
    if (!follows_imported) {
      std::ranges::copy(NodesOf(options_.control_inputs), std::back_inserter(spec.controls));
    }
    for (const AttrDefinition& attr : def.attrs) spec.attrs.emplace(attr.name, ValueOf(attr));
    return spec;
  }

  void Add(int position) {
    NodeSpec spec;
    try {
      spec = Describe(position);
    } catch (...) {
      RethrowIn(Label(defs_[position].name, defs_[position].op));
    }
    if (nodes_.library().FindOp(spec.op) != nullptr) {
      added_[position] = &nodes_.Add(std::move(spec));
    } else {
      unknown_ops_.insert(spec.op);
      added_[position] = &nodes_.AddOpaque(std::move(spec), outputs_read_[position]);
    }
  }

  NodeSet& nodes_;
  const std::span<const NodeDefinition> defs_;
  const ImportOptions& options_;
  const int first_id_ = nodes_.size();
  std::unordered_map<std::string_view, std::string> new_names_;
  std::set<const Output*> used_mappings_;
  std::unordered_map<std::string_view, int> positions_;
  std::vector<const Node*> added_;
  std::vector<int> outputs_read_;
  std::vector<BackEdge> back_edges_;
  std::set<std::string> unknown_ops_;
};

ImportResults Import(NodeSet& nodes, const GraphDefinition& graph, const ImportOptions& options,
                     bool is_from_model, std::span<const std::string> named_outputs) {
  for (const auto& [key, output] : options.input_map) {
    nodes.RequireOwn(output.operation().node());
    if (key.second >= 0) nodes.RequireOwn(EdgeOf(output));
  }
  nodes.library().Add(graph.library, is_from_model);

  Importer importer(nodes, graph.nodes, options);
  importer.producer = graph.producer;
  importer.is_from_model = is_from_model;
  importer.named_outputs = named_outputs;
  if (std::string scope = options.prefix; !scope.empty()) {
    RequireValidName(scope);
    if (scope.ends_with('/')) scope.pop_back();
    if (options.uniquify_prefix) scope = nodes.UnusedScope(scope);
    importer.prefix = scope + "/";
  }
  importer.Run();
  if (const std::set<std::string>& ops = importer.unknown_ops(); !ops.empty()) {
    Log(LogLevel::kDetail, fmt::format("no loaded plugin defines {}; runs that need them will fail",
                                       Join(std::vector(ops.begin(), ops.end()))));
  }
  return importer.Results();
}

}  // namespace

std::pair<std::string_view, int> SplitOutputName(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos) return {name, 0};
  return {name.substr(0, colon), ParseIndex(name.substr(colon + 1))};
}

ImportResults ImportGraph(NodeSet& nodes, const GraphDefinition& graph,
                          const ImportOptions& options) {
  return Import(nodes, graph, options, /*is_from_model=*/false, {});
}

void ImportModelGraph(NodeSet& nodes, const GraphDefinition& graph,
                      std::span<const std::string> named_outputs) {
  Import(nodes, graph, {}, /*is_from_model=*/true, named_outputs);
}

void ImportBody(const FunctionDefinition& function, const Attrs& attrs, bool is_from_model,
                Body& body) {
  const ImportOptions plain;
  Importer importer(body.nodes, function.nodes, plain);
  importer.is_body = true;
  importer.bindings = attrs;
  importer.is_from_model = is_from_model;
  std::span<const Edge> rest = body.arguments;
  for (const ArgSpec& arg : function.signature.inputs) {
    const int size = ArgumentSize(arg, attrs);
    importer.arguments.emplace(arg.name, rest.first(size));
    rest = rest.subspan(size);
  }
  importer.Run();
  for (const ArgSpec& arg : function.signature.outputs) {
    const auto source = function.results.find(arg.name);
    Require(source != function.results.end(), "result '{}' is never set", arg.name);
    std::ranges::copy(importer.Resolve(source->second), std::back_inserter(body.results));
  }
  for (const auto& [name, node] : function.effects) {
    body.effects.push_back(importer.FindAdded(node));
  }
}

}  // namespace opdock::internal
