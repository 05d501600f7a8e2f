#include "common/fuser.h"

namespace common {

int Draft::Input(od_edge reader) {
  const od_edge source = graph_.source(reader.node, reader.index);
  const auto [found, is_new] =
      inputs_.try_emplace({source.node, source.index}, std::ssize(selection_.inputs));
  if (is_new) selection_.inputs.push_back(reader);
  return found->second;
}

int Draft::HostInput(od_edge reader) {
  const int input = Input(reader);
  host_inputs_ |= od::Args(input);
  return input;
}

Fuser::Fuser(od::Subgraph graph, const char* device)
    : graph_(graph),
      device_(device),
      is_free_(graph.size()),
      is_frozen_(graph.size(), true),
      readers_(graph.size()),
      followers_(graph.size()) {
  for (int node = 0; node < graph.size(); ++node) {
    is_free_[node] = graph.claimable(node);
    for (int i = 0; i < graph.node(node).input_count(); ++i) {
      if (!graph.is_frozen(node, i)) is_frozen_[node] = false;
      if (const int source = graph.source(node, i).node; source >= 0)
        readers_[source].push_back(node);
    }
    for (const int earlier : graph.controls(node)) {
      if (earlier >= 0) followers_[earlier].push_back(node);
    }
  }
}

bool Fuser::IsReadOnlyByNodes(int node) const {
  int uses = 0;
  for (int i = 0; i < graph_.node(node).output_count(); ++i) uses += graph_.use_count({node, i});
  return uses == std::ssize(readers_[node]);
}

int Fuser::SoleReader(int node) const {
  const bool has_one = graph_.use_count({node, 0}) == 1 && readers_[node].size() == 1;
  return has_one && is_free(readers_[node][0]) ? readers_[node][0] : kNone;
}

std::optional<Match> Fuser::Find(const Pattern& pattern, int node) const {
  if (!is_free(node)) return std::nullopt;
  std::optional<Match> match = pattern.MatchAt(graph_, node);
  if (match && !std::ranges::all_of(match->nodes(), [&](int inner) { return is_free(inner); }))
    match.reset();
  return match;
}

bool Fuser::Offer(const Draft& draft, od_kernel kernel, void (*release)(void*), std::string label) {
  std::unique_ptr<void, void (*)(void*)> data(kernel.data, release);
  od::Subgraph::Selection selection = draft.selection();
  std::ranges::sort(selection.nodes);
  if (!IsWellFormed(selection)) return false;
  if (label.empty()) label = LabelOf(selection.nodes);
  kernel.op = label.c_str();
  kernel.device = device_;
  kernel.host_inputs = draft.host_inputs();
  kernel.data = data.release();
  if (!graph_.Claim(selection, {.kernel = &kernel, .release = release, .flags = OD_CLAIM_QUIET}))
    return false;
  for (const int node : selection.nodes) is_free_[node] = false;
  return true;
}

bool Fuser::IsWellFormed(const od::Subgraph::Selection& selection) const {
  const auto is_inner = [&](od_edge reader) {
    return std::ranges::binary_search(selection.nodes,
                                      graph_.source(reader.node, reader.index).node);
  };
  return std::ranges::adjacent_find(selection.nodes) == selection.nodes.end() &&
         std::ranges::none_of(selection.inputs, is_inner);
}

std::string Fuser::LabelOf(std::span<const int32_t> nodes) const {
  constexpr size_t kMostNamed = 6;
  std::string label;
  for (const int node : nodes.first(std::min(kMostNamed, nodes.size()))) {
    label += od::Text(label.empty() ? "" : "+", graph_.node(node).op());
  }
  if (nodes.size() > kMostNamed) label += od::Text("+", nodes.size() - kMostNamed, " more");
  return label;
}

}  // namespace common
