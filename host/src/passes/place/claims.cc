// A claim comes from a plugin, so nothing about it is trusted. One item can stand for a set of
// items only if no path leaves the set and comes back, if they are all live or dead together, and
// if the claim names each tensor that others read. Claims are collected first and applied at the
// end, so that all plugins see the same numbers.

#include "passes/place/claims.h"

#include <numeric>
#include <set>

#include "base/errors.h"
#include "passes/place/residence.h"

namespace opdock::internal {
namespace {

bool IsShown(const Item& item) {
  return item.kind == Kind::kKernel || item.kind == Kind::kConstant;
}

// See od_subgraph_node.
std::vector<int32_t> FindPhases(const WorkGraph& graph) {
  std::vector<int32_t> phases(graph.items.size());
  for (size_t i = 0; i < graph.items.size(); ++i) {
    const Item& item = graph.items[i];
    item.ForEachPredecessor([&](int earlier) {
      const bool leaves = graph.items[earlier].kind == Kind::kKernel && !IsShown(item);
      phases[i] = std::max(phases[i], phases[earlier] + (leaves ? 1 : 0));
    });
  }
  return phases;
}

}  // namespace

// What a claimer sees: the kernel and constant items, numbered afresh.
struct Claims::View {
  struct Entry {
    Entry(int index, const Item& source) : item(index), node(source.View()) {}
    int item;
    NodeView node;
    std::vector<od_edge> inputs;
    std::vector<uint8_t> frozen_inputs;
    std::vector<int32_t> controls;
    od_subgraph_node raw{};
  };
  struct Handle {
    od_subgraph raw;
    const View* view;
  };

  const Entry& At(int32_t node) const {
    Require(node >= 0 && node < std::ssize(entries), "a claim names node {}, which is not there",
            node);
    return entries[node];
  }

  Claims* claims;
  const Plugin* plugin;
  const DeviceFor* device_for;
  std::deque<Entry> entries;
};

Claims::Claims(WorkGraph& graph)
    : graph_(graph),
      conditions_(FindConditions(graph)),
      phases_(FindPhases(graph)),
      is_awaited_(graph.items.size()),
      group_of_(graph.items.size(), -1),
      reach_(graph.items.size()) {
  std::iota(reach_.begin(), reach_.end(), 0);
  for (const Item& item : graph.items) use_counts_.emplace_back(item.outputs.size());
  for (const Item& item : graph.items) {
    for (const Input& input : item.inputs) ++use_counts_[input.source.item][input.source.index];
    for (const int control : item.controls) is_awaited_[control] = true;
  }
  for (const int target : graph.targets) is_awaited_[target] = true;
  for (const Port& fetch : graph.fetches) ++use_counts_[fetch.item][fetch.index];
}

const Kernel* Claims::KernelOf(int item) const {
  if (group_of_[item] < 0) return nullptr;
  return groups_[group_of_[item]].item.kernel.get();
}

void Claims::Offer(const Plugin& plugin, const std::function<bool(int)>& is_free,
                   const DeviceFor& device_for) {
  for (const od_claimer& claimer : plugin.claimers()) {
    View view{this, &plugin, &device_for};
    // Items that the claimer does not see keep negative numbers, which still tell them apart.
    std::vector<int32_t> numbers(graph_.items.size());
    std::iota(numbers.rbegin(), numbers.rend(), -std::ssize(numbers));
    std::vector<const od_subgraph_node*> nodes;
    for (int i = 0; i < std::ssize(graph_.items); ++i) {
      const Item& item = graph_.items[i];
      if (!IsShown(item)) continue;
      numbers[i] = static_cast<int32_t>(nodes.size());
      View::Entry& entry = view.entries.emplace_back(i, item);
      for (const Input& input : item.inputs) {
        entry.inputs.push_back({numbers[input.source.item], input.source.index});
        entry.frozen_inputs.push_back(input.is_frozen ? 1 : 0);
      }
      for (const int control : item.controls) entry.controls.push_back(numbers[control]);
      const bool claimable = item.kind == Kind::kKernel && !item.node->op->Has(OD_OP_WAITS) &&
                             group_of_[i] < 0 && is_free(i);
      entry.raw = {.struct_size = sizeof(od_subgraph_node),
                   .node = entry.node.get(),
                   .inputs = entry.inputs.data(),
                   .use_counts = use_counts_[i].data(),
                   .claimable = claimable ? 1 : 0,
                   .frozen_inputs = entry.frozen_inputs.data(),
                   .controls = entry.controls.data(),
                   .control_count = static_cast<int32_t>(entry.controls.size()),
                   .phase = phases_[i]};
      nodes.push_back(&entry.raw);
    }
    View::Handle handle{{sizeof(od_subgraph), nodes.data(), static_cast<int32_t>(nodes.size())},
                        &view};
    try {
      Check(claimer.inspect(claimer.data, &handle.raw));
    } catch (...) {
      RethrowIn(fmt::format("a claimer of plugin '{}'", plugin.name()));
    }
  }
}

// The kernel is dead if any of its nodes is. That must not kill one whose work shows outside.
bool Claims::LiveTogether(const Group& group) const {
  Conditions all;
  for (const int member : group.members) Include(all, conditions_[member]);
  return std::ranges::all_of(group.members, [&](int member) {
    const Item& item = graph_.items[member];
    const bool shows = !item.is_pure() || is_awaited_[member] ||
                       std::ranges::count(group.outputs, member, &Port::item) > 0;
    return item.loop == group.item.loop && (!shows || conditions_[member] == all);
  });
}

// Searches backwards from the members' inputs. An earlier claim counts as one item, so reaching one
// of its members reaches all. No member lies below `lowest`, which bounds the search.
bool Claims::LeavesAndReturns(const std::vector<int>& members) const {
  const auto is_member = [&](int item) { return std::ranges::binary_search(members, item); };
  assert(std::ranges::is_sorted(members));
  int lowest = members.front();
  while (reach_[lowest] < lowest) lowest = reach_[lowest];

  std::vector<int> pending;
  for (const int member : members) {
    graph_.items[member].ForEachPredecessor([&](int earlier) {
      if (!is_member(earlier)) pending.push_back(earlier);
    });
  }
  for (std::set<int> seen; !pending.empty();) {
    const int item = pending.back();
    pending.pop_back();
    if (is_member(item)) return true;
    if (item < lowest || !seen.insert(item).second) continue;
    graph_.items[item].ForEachPredecessor([&](int earlier) { pending.push_back(earlier); });
    if (group_of_[item] >= 0) {
      std::ranges::copy(groups_[group_of_[item]].members, std::back_inserter(pending));
    }
  }
  return false;
}

Fusion Claims::Describe(const Group& group, const od_claim& claim) const {
  Fusion fusion{.abi = claim};
  std::map<Port, Port> known;  // from the graph's ports to the fusion's
  for (int i = 0; i < std::ssize(group.item.inputs); ++i) {
    const Input& input = group.item.inputs[i];
    known.try_emplace(input.source, Port{Fusion::kOutside, i});
    fusion.is_frozen.push_back(input.is_frozen);
    fusion.stays_on_host.push_back(claim.host_inputs != nullptr && claim.host_inputs[i] != 0);
  }
  const auto inner = [&](Port port) {
    const auto member = std::ranges::lower_bound(group.members, port.item);
    if (member != group.members.end() && *member == port.item)
      return Port{static_cast<int>(member - group.members.begin()), port.index};
    const auto [found, is_new] = known.try_emplace(port, Port{Fusion::kUnknown, 0});
    if (is_new && graph_.items[port.item].kind == Kind::kConstant) {
      found->second = {Fusion::kConstant, static_cast<int>(fusion.constants.size())};
      fusion.constants.push_back(graph_.items[port.item].node);
    }
    return found->second;
  };
  for (const int member : group.members) {
    const Item& item = graph_.items[member];
    Fusion::Part part{item.node, item.name, item.inputs, item.overridden, item.outputs};
    for (Input& input : part.inputs) input.source = inner(input.source);
    fusion.parts.push_back(std::move(part));
  }
  for (const Port& output : group.outputs) fusion.outputs.push_back(inner(output));
  return fusion;
}

void Claims::Accept(const View& view, const od_claim& claim, std::shared_ptr<const Kernel> kernel) {
  Require(claim.node_count > 0, "a claim needs at least one node");
  const auto refuse = [](std::string_view why) { Fail(Code::kFailedPrecondition, "{}", why); };
  Group group;
  for (const int32_t node : std::span(claim.nodes, claim.node_count)) {
    const View::Entry& entry = view.At(node);
    if (entry.raw.claimable == 0 || group_of_[entry.item] >= 0) refuse("a node is not claimable");
    group.members.push_back(entry.item);
  }
  const Item& last = graph_.items[group.members.back()];
  group.item = {.kind = Kind::kKernel,
                .node = last.node,
                .name = last.name,
                .overridden = last.overridden,
                .loop = last.loop};
  group.item.kernel = std::move(kernel);
  std::ranges::sort(group.members);
  Require(std::ranges::adjacent_find(group.members) == group.members.end(),
          "a claim lists a node twice");
  const auto is_member = [&](int item) { return std::ranges::binary_search(group.members, item); };
  if (LeavesAndReturns(group.members)) refuse("a path leaves the nodes and comes back");

  for (const od_edge& edge : std::span(claim.inputs, claim.input_count)) {
    const int item = view.At(edge.node).item;
    const std::vector<Input>& inputs = graph_.items[item].inputs;
    Require(is_member(item) && edge.index >= 0 && edge.index < std::ssize(inputs) &&
                !is_member(inputs[edge.index].source.item),
            "a claim's inputs must be those by which a tensor enters its nodes");
    group.item.inputs.push_back(inputs[edge.index]);
  }
  for (const od_edge& edge : std::span(claim.outputs, claim.output_count)) {
    const int item = view.At(edge.node).item;
    const std::vector<DType>& outputs = graph_.items[item].outputs;
    Require(is_member(item) && edge.index >= 0 && edge.index < std::ssize(outputs),
            "a claim's outputs must be outputs of its nodes");
    group.outputs.push_back({item, edge.index});
    group.item.outputs.push_back(outputs[edge.index]);
  }

  std::map<Port, int> inner_uses;
  for (const int member : group.members) {
    for (const Input& input : graph_.items[member].inputs) {
      ++inner_uses[input.source];
      if (!input.writes) continue;
      // The claim may have named a handle by a node that only reads it.
      for (Input& own : group.item.inputs) own.writes |= own.source == input.source;
    }
    graph_.items[member].ForEachPredecessor([&](int earlier) {
      if (!is_member(earlier)) group.item.after.push_back(earlier);
    });
    group.item.may_be_dead |= graph_.items[member].may_be_dead;
    std::ranges::copy_if(graph_.items[member].controls, std::back_inserter(group.item.controls),
                         std::not_fn(is_member));
  }
  if (!LiveTogether(group)) refuse("the nodes are not on one branch of one loop");
  for (const int member : group.members) {
    for (Port port{member, 0}; port.index < std::ssize(use_counts_[member]); ++port.index) {
      if (use_counts_[member][port.index] > inner_uses[port] &&
          std::ranges::count(group.outputs, port) == 0) {
        refuse("a tensor that is read outside the nodes is not among the outputs");
      }
    }
  }
  Device* device = (*view.device_for)(*group.item.kernel, group.members.back());
  const auto is_elsewhere = [&](int item) {
    return (*view.device_for)(*group.item.kernel, item) != device;
  };
  if ((device == nullptr) != group.item.kernel->device.empty() ||
      std::ranges::any_of(group.members, is_elsewhere)) {
    refuse("the nodes cannot all run on one such device");
  }
  group.item.fusion = std::make_shared<Fusion>(Describe(group, claim));
  Require(claim.compile == nullptr || group.item.fusion->is_complete(),
          "a claim that compiles must take every tensor that enters its nodes, but for constants");
  group.item.residence = ResidenceOf(group.item, device);
  group.item.instance = KernelInstance(*group.item.kernel, last.View());

  for (const int member : group.members) group_of_[member] = static_cast<int>(groups_.size());
  for (int i = group.members.front(); i <= group.members.back(); ++i) {
    reach_[i] = std::min(reach_[i], group.members.front());
  }
  groups_.push_back(std::move(group));
}

void Claims::Apply() {
  if (groups_.empty()) return;
  // A group takes its last member's place. Nothing refers to the others afterwards.
  const auto move_item = [&](int& item) {
    if (group_of_[item] >= 0) item = groups_[group_of_[item]].members.back();
  };
  const auto move_port = [&](Port& port) {
    if (group_of_[port.item] < 0) return;
    const std::vector<Port>& outputs = groups_[group_of_[port.item]].outputs;
    port.index = static_cast<int>(std::ranges::find(outputs, port) - outputs.begin());
    move_item(port.item);
  };
  for (Group& group : groups_) graph_.items[group.members.back()] = std::move(group.item);
  for (Item& item : graph_.items) {
    for (Input& input : item.inputs) move_port(input.source);
    std::ranges::for_each(item.controls, move_item);
    std::ranges::for_each(item.after, move_item);
  }
  std::ranges::for_each(graph_.fetches, move_port);
  std::ranges::for_each(graph_.targets, move_item);
  graph_.Prune();
}

void AddClaimEntries(od_host& host) {
  host.claim = [](od_subgraph* graph, const od_claim* raw) {
    return Guard([&] {
      const Claims::View& view = *reinterpret_cast<Claims::View::Handle*>(graph)->view;
      const od_claim claim = ReadStruct(raw);
      const std::shared_ptr<void> data(ReadStruct(claim.kernel).data,
                                       [release = claim.release](void* owned) {
                                         if (release != nullptr) release(owned);
                                       });
      // The kernel's data lives as long as the kernel.
      const auto owner = std::make_shared<std::pair<Kernel, std::shared_ptr<void>>>(
          Kernel::FromAbi(claim.kernel, *view.plugin), data);
      view.claims->Accept(view, claim, {owner, &owner->first});
    });
  };
}

}  // namespace opdock::internal
