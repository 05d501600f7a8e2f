// Finds small trees of nodes in a claimer's subgraph. A pattern is written from its result down:
//
//   using namespace od::pattern;
//   const Pattern swish = Op("Mul", {Any("x"), Op("Sigmoid", {Any("x")})}).InAnyOrder();
//
//   if (const std::optional<Match> match = swish.MatchAt(graph, node)) {
//     graph.Claim<Swish>("Swish", match->Select({"x"}), 0);
//   }
//
// A name that appears twice stands for one tensor. The host refuses the claim if a tensor inside
// the match is read elsewhere too.
#pragma once

#include <opdock/plugin/subgraph.hpp>

#include <functional>
#include <memory>

namespace od::pattern {

class Match {
 public:
  explicit Match(Subgraph graph) : graph_(graph) {}

  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  // The named tensor, and the number of the node that gives it.
  od_edge edge(std::string_view name) const { return Get(name).source; }
  int node(std::string_view name) const { return edge(name).node; }
  // {a matched node, the input by which it reads the named tensor}
  od_edge reader(std::string_view name) const { return Get(name).reader; }
  Info info(std::string_view name) const {
    return graph_.node(reader(name).node).input(reader(name).index);
  }
  // Those that an Op has matched, producers first.
  const std::vector<int32_t>& nodes() const { return nodes_; }

  // Whether nothing outside the match reads any of its nodes but the last.
  bool is_closed() const {
    int outside_reads = 0;
    for (const int32_t index : nodes_) {
      const Node inner = graph_.node(index);
      for (int i = 0; i < inner.output_count() && index != nodes_.back(); ++i)
        outside_reads += graph_.use_count({index, i});
      for (int i = 0; i < inner.input_count(); ++i) {
        const int source = graph_.source(index, i).node;
        if (std::binary_search(nodes_.begin(), nodes_.end(), source)) --outside_reads;
      }
    }
    return outside_reads == 0;
  }

  // For a kernel that takes the named tensors, and gives the first output of the last node.
  Subgraph::Selection Select(std::initializer_list<std::string_view> inputs) const {
    Subgraph::Selection selection{nodes_, {}, {{nodes_.back(), 0}}};
    for (const std::string_view name : inputs) selection.inputs.push_back(reader(name));
    return selection;
  }

 private:
  friend class Pattern;
  struct Binding {
    std::string name;
    od_edge source;
    od_edge reader;
  };

  const Binding* Find(std::string_view name) const {
    const auto found = std::ranges::find(bindings_, name, &Binding::name);
    return found != bindings_.end() ? &*found : nullptr;
  }
  const Binding& Get(std::string_view name) const {
    if (!Has(name)) Fail(OD_INTERNAL, "the pattern has matched nothing as '", name, "'");
    return *Find(name);
  }

  Subgraph graph_;
  std::vector<Binding> bindings_;
  std::vector<int32_t> nodes_;
};

// Stands for a tensor. Immutable, cheap to copy, and thread-safe.
class Pattern {
 public:
  // The tensor gets a name, under which the Match has it.
  Pattern As(std::string name) const {
    return With([&](Rule& rule) { rule.name = std::move(name); });
  }
  // For an Op of two inputs: they may be swapped.
  Pattern InAnyOrder() const {
    return With([](Rule& rule) { rule.commutes = true; });
  }
  // For an Op: its node must pass this test, as of its attributes.
  Pattern Where(std::function<bool(const Node&)> test) const {
    return With([&](Rule& rule) { rule.node_test = std::move(test); });
  }

  // Tries the pattern on the first output of a node.
  std::optional<Match> MatchAt(Subgraph graph, int node) const {
    if (!rule_->ops.empty() && !Lists(graph.node(node).op())) return std::nullopt;
    Match match(graph);
    if (!Try({node, 0}, {-1, -1}, match, [] { return true; })) return std::nullopt;
    std::ranges::sort(match.nodes_);
    match.nodes_.erase(std::unique(match.nodes_.begin(), match.nodes_.end()), match.nodes_.end());
    return match;
  }

 private:
  struct Rule {
    std::string name;
    std::string ops;             // each between two bars; empty unless this is an Op
    std::vector<Pattern> parts;  // an Op's inputs, or else alternatives
    bool commutes = false;
    std::function<bool(const Node&)> node_test;
    std::function<bool(Info)> info_test;
  };
  // Matches what is left of the whole pattern.
  using Rest = std::function<bool()>;

  friend Pattern Any(std::string name, std::function<bool(Info)> test);
  friend Pattern Op(std::string_view ops, std::vector<Pattern> inputs);
  friend Pattern OneOf(std::vector<Pattern> alternatives);

  explicit Pattern(Rule rule) : rule_(std::make_shared<const Rule>(std::move(rule))) {}

  template <class Edit>
  Pattern With(const Edit& edit) const {
    Rule rule = *rule_;
    edit(rule);
    return Pattern(std::move(rule));
  }
  bool Lists(std::string_view op) const {
    const std::string_view ops = rule_->ops;
    for (size_t at = ops.find(op); at != std::string_view::npos; at = ops.find(op, at + 1)) {
      if (ops[at - 1] == '|' && ops[at + op.size()] == '|') return true;
    }
    return false;
  }

  // A choice that makes the rest fail is undone, and the next one is tried.
  bool Try(od_edge source, od_edge reader, Match& match, const Rest& rest) const {
    const size_t bindings = match.bindings_.size();
    const size_t nodes = match.nodes_.size();
    if (const Match::Binding* earlier = match.Find(rule_->name)) {
      if (earlier->source != source) return false;
    } else if (!rule_->name.empty()) {
      match.bindings_.push_back({rule_->name, source, reader});
    }
    if (rule_->ops.empty() ? TryTensor(source, reader, match, rest) : TryOp(source, match, rest))
      return true;
    match.bindings_.resize(bindings);
    match.nodes_.resize(nodes);
    return false;
  }

  bool TryTensor(od_edge source, od_edge reader, Match& match, const Rest& rest) const {
    if (rule_->info_test) {
      const Info info = reader.node >= 0 ? match.graph_.node(reader.node).input(reader.index)
                                         : match.graph_.node(source.node).output(source.index);
      if (!rule_->info_test(info)) return false;
    }
    if (rule_->parts.empty()) return rest();
    return std::ranges::any_of(rule_->parts, [&](const Pattern& alternative) {
      return alternative.Try(source, reader, match, rest);
    });
  }

  bool TryOp(od_edge source, Match& match, const Rest& rest) const {
    if (source.node < 0 || source.index != 0 || !match.graph_.claimable(source.node)) return false;
    const Node node = match.graph_.node(source.node);
    if (!Lists(node.op()) || node.input_count() != std::ssize(rule_->parts)) return false;
    if (rule_->node_test && !rule_->node_test(node)) return false;
    match.nodes_.push_back(source.node);
    return TryInputs(source.node, 0, false, match, rest) ||
           (rule_->commutes && TryInputs(source.node, 0, true, match, rest));
  }

  bool TryInputs(int node, int part, bool is_swapped, Match& match, const Rest& rest) const {
    const int count = static_cast<int>(rule_->parts.size());
    if (part == count) return rest();
    const int input = is_swapped ? count - 1 - part : part;
    return rule_->parts[part].Try(match.graph_.source(node, input), {node, input}, match, [&] {
      return TryInputs(node, part + 1, is_swapped, match, rest);
    });
  }

  std::shared_ptr<const Rule> rule_;
};

// A tensor from anywhere, of which `test` holds if there is one. Its node is no part of the match.
inline Pattern Any(std::string name = "", std::function<bool(Info)> test = nullptr) {
  Pattern::Rule rule;
  rule.name = std::move(name);
  rule.info_test = std::move(test);
  return Pattern(std::move(rule));
}

// The first output of a claimable node, whose op is among `ops`, as in "Add|AddV2".
inline Pattern Op(std::string_view ops, std::vector<Pattern> inputs) {
  Pattern::Rule rule;
  rule.ops = Text("|", ops, "|");
  rule.parts = std::move(inputs);
  return Pattern(std::move(rule));
}

// The first of the alternatives with which the whole pattern fits.
inline Pattern OneOf(std::vector<Pattern> alternatives) {
  Pattern::Rule rule;
  rule.parts = std::move(alternatives);
  return Pattern(std::move(rule));
}

inline Pattern Constant(std::string name = "") {
  return Any(std::move(name), [](Info info) { return info.constant().has_value(); });
}

// A constant float32 scalar of this value.
inline Pattern Scalar(float value) {
  return Any("", [value](Info info) {
    const std::optional<Tensor> constant = info.constant();
    return constant && constant->rank() == 0 && constant->dtype() == OD_FLOAT32 &&
           In<float>(*constant)[0] == value;
  });
}

}  // namespace od::pattern
