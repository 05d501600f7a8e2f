#include "ir/import.h"

#include <charconv>
#include <queue>
#include <set>
#include <utility>

#include "base/errors.h"
#include "formats/proto.h"
#include "ir/graph_state.h"

namespace opdock::internal {
namespace {

using NodeDefs = google::protobuf::RepeatedPtrField<proto::Node>;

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

// Adds NodeDefs, which may come in any order, producers first.
class Importer {
 public:
  Importer(NodeSet& nodes, const NodeDefs& defs, const ImportOptions& options)
      : nodes_(nodes), defs_(defs), options_(options) {}

  std::string prefix;
  int producer = kGraphVersion;
  bool is_from_model = false;
  std::span<const std::string> named_outputs;  // that no node need read
  // Set for a function's body, whose inputs have another form.
  const Attrs* bindings = nullptr;
  std::map<std::string, std::span<const Edge>, std::less<>> arguments;

  void Run() {
    added_.resize(defs_.size());
    positions_.reserve(defs_.size());
    for (int i = 0; i < defs_.size(); ++i) {
      Require(positions_.emplace(defs_[i].name(), i).second, "two nodes are named '{}'",
              defs_[i].name());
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
      const auto mapped = options_.input_map.find(key);
      results.outputs.push_back(mapped != options_.input_map.end()
                                    ? mapped->second
                                    : Output(Operation(FindAdded(key.first)), key.second));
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
    if (bindings != nullptr) return ResolveInBody(input);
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
    for (const proto::Node& def : defs_) {
      if (nodes_.Find(def.name()) == nullptr) continue;
      std::string& name = new_names_[def.name()];
      for (int suffix = 1;
           name.empty() || nodes_.Find(name) != nullptr || positions_.contains(name); ++suffix) {
        name = fmt::format("{}_{}", def.name(), suffix);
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
    return found != options_.input_map.end() ? *used_mappings_.insert(&found->second).first
                                             : nullptr;
  }

  bool NamesArgument(std::string_view input) const {
    return std::ranges::count(input, ':') < 2 && arguments.contains(NodeNameIn(input));
  }

  bool IsBackEdge(const proto::Node& consumer, std::string_view input) const {
    const auto has_role = [&](const proto::Node& def, Role role) {
      const Op* op = nodes_.library().FindOp(def.op());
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
    for (int i = 0; i < defs_.size(); ++i) {
      for (const std::string& input : defs_[i].input()) {
        if (NamesArgument(input) || Mapped(input) != nullptr) continue;
        const auto source = positions_.find(NodeNameIn(input));
        Require(source != positions_.end(), "{} has the input '{}', but there is no such node",
                Label(defs_[i].name(), defs_[i].op()), input);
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
    for (int i = 0; i < defs_.size(); ++i) {
      Require(pending[i] == 0, "node '{}' is in a cycle, or depends on one", defs_[i].name());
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

  NodeSpec Describe(int position) {
    const proto::Node& def = defs_[position];
    NodeSpec spec{.op = def.op(), .name = NewName(def.name()), .device = def.device()};
    if (spec.device.empty()) spec.device = options_.default_device;
    spec.options.infers = false;
    spec.producer = producer;
    spec.is_from_model = is_from_model;
    Require(!def.name().empty(), "a node needs a name");
    if (bindings == nullptr) RequireValidName(def.name());
    bool past_data = false;
    bool follows_imported = false;
    for (const std::string& input : def.input()) {
      const Output* mapped = Mapped(input);
      follows_imported |= mapped == nullptr;
      if (input.starts_with('^')) {
        past_data = true;
        if (NamesArgument(input)) continue;
        spec.controls.push_back(mapped != nullptr ? mapped->operation().node()
                                                  : FindAdded(input.substr(1)));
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
    const AttrContext context{nodes_.library().runtime().budget(), bindings};
    for (const auto& [name, attr] : def.attr()) {
      const AttrValue value = FromProto(attr, context);
      const bool names_nodes = name == "_class" && value.kind() == AttrKind::kString;
      spec.attrs.emplace(name, names_nodes ? Prefixed(value) : value);
    }
    // Two imports of one loop must not share a frame.
    if (const auto frame = spec.attrs.find("frame_name");
        frame != spec.attrs.end() && frame->second.strings().size() == 1) {
      const std::string& name = frame->second.strings()[0];
      frame->second = new_names_.empty() ? prefix + name : fmt::format("{}_{}", name, first_id_);
    }
    return spec;
  }

  void Add(int position) {
    NodeSpec spec;
    try {
      spec = Describe(position);
    } catch (...) {
      RethrowIn(Label(defs_[position].name(), defs_[position].op()));
    }
    if (nodes_.library().FindOp(spec.op) != nullptr) {
      added_[position] = &nodes_.Add(std::move(spec));
    } else {
      unknown_ops_.insert(spec.op);
      added_[position] = &nodes_.AddOpaque(std::move(spec), outputs_read_[position]);
    }
  }

  NodeSet& nodes_;
  const NodeDefs& defs_;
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

proto::Graph Parse(std::string_view bytes, GraphFormat format) {
  Require(std::in_range<int>(bytes.size()), "a GraphDef cannot exceed 2 GiB");
  proto::Graph graph;
  if (format == GraphFormat::kBinary) {
    Require(graph.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
            "these {} bytes are no binary GraphDef: they are cut short, or in another format",
            bytes.size());
    return graph;
  }
  ParseText(std::string(bytes), "GraphDef", graph);
  return graph;
}

// Before any of them is allocated.
void RequireRoomForConstants(const proto::Graph& graph, const MemoryBudget& budget) {
  double bytes = 0;
  const auto add = [&](const NodeDefs& defs) {
    for (const proto::Node& def : defs) {
      for (const auto& [name, attr] : def.attr()) bytes += TensorBytesIn(attr);
      if (bytes <= static_cast<double>(budget.limit())) continue;
      Fail(Code::kResourceExhausted,
           "with {}, the constants need {:.0f} bytes, and the limit is {}. Raise `memory_limit` in "
           "the config",
           Label(def.name(), def.op()), bytes, budget.limit());
    }
  };
  add(graph.node());
  for (const proto::Function& function : graph.library().function()) add(function.node_def());
}

ImportResults Import(NodeSet& nodes, const proto::Graph& graph, const ImportOptions& options,
                     bool is_from_model, std::span<const std::string> named_outputs) {
  Require(graph.versions().min_consumer() <= kGraphVersion &&
              std::ranges::count(graph.versions().bad_consumers(), kGraphVersion) == 0,
          "the GraphDef needs a reader of version {} or later, and opdock is of version {}",
          graph.versions().min_consumer(), kGraphVersion);
  for (const auto& [key, output] : options.input_map) {
    key.second < 0 ? nodes.RequireOwn(output.operation().node()) : nodes.RequireOwn(EdgeOf(output));
  }
  RequireRoomForConstants(graph, *nodes.library().runtime().budget());
  nodes.library().Add(graph.library(), is_from_model);

  Importer importer(nodes, graph.node(), options);
  importer.producer = graph.versions().producer();
  importer.is_from_model = is_from_model;
  importer.named_outputs = named_outputs;
  if (std::string scope = options.prefix; !scope.empty()) {
    RequireValidName(scope);
    if (scope.ends_with('/')) scope.pop_back();
    importer.prefix = (options.uniquify_prefix ? nodes.UnusedScope(scope) : scope) + "/";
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

ImportResults ImportGraph(NodeSet& nodes, std::string_view graph_def,
                          const ImportOptions& options) {
  return Import(nodes, Parse(graph_def, options.format), options, /*is_from_model=*/false, {});
}

void ImportModelGraph(NodeSet& nodes, const proto::Graph& graph,
                      std::span<const std::string> named_outputs) {
  Import(nodes, graph, {}, /*is_from_model=*/true, named_outputs);
}

void ImportBody(const proto::Function& function, const Signature& signature, const Attrs& attrs,
                bool is_from_model, Body& body) {
  const ImportOptions plain;
  Importer importer(body.nodes, function.node_def(), plain);
  importer.bindings = &attrs;
  importer.is_from_model = is_from_model;
  std::span<const Edge> rest = body.arguments;
  for (const ArgSpec& arg : signature.inputs) {
    const int size = ArgumentSize(arg, attrs);
    importer.arguments.emplace(arg.name, rest.first(size));
    rest = rest.subspan(size);
  }
  importer.Run();
  for (const ArgSpec& arg : signature.outputs) {
    const auto source = function.ret().find(arg.name);
    Require(source != function.ret().end(), "result '{}' is never set", arg.name);
    std::ranges::copy(importer.Resolve(source->second), std::back_inserter(body.results));
  }
  for (const auto& [name, node] : function.control_ret()) {
    body.effects.push_back(importer.FindAdded(node));
  }
}

}  // namespace opdock::internal
