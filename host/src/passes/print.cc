#include "passes/print.h"

#include <opdock/escape.h>

#include <numeric>

#include "base/errors.h"

namespace opdock::internal {
namespace {

using Words = std::vector<std::string>;

// For an item or a step.
template <class Work>
std::string OpOf(const Work& work) {
  switch (work.kind) {
    case Kind::kFeed: return "feed";
    case Kind::kConstant: return "constant";
    case Kind::kJoin: return "join";
    case Kind::kForward: return "forward";
    case Kind::kMerge: return "Merge";
    case Kind::kLoopStart: return "loop_start";
    case Kind::kLoopEnd: return "loop_end";
    case Kind::kChoose: return "choose";
    default: return work.fusion != nullptr ? work.kernel->op : work.node->op_name;
  }
}

std::string NameOf(Port port) {
  if (port.index == 0) return fmt::format("%{}", port.item);
  return fmt::format("%{}:{}", port.item, port.index);
}

template <class Numbers>
std::string List(char sign, const Numbers& numbers) {
  Words names;
  for (const int number : numbers) names.push_back(fmt::format("{}{}", sign, number));
  return Join(names);
}

std::string Line(std::string code, Words notes) {
  std::erase(notes, "");
  if (!notes.empty()) code += "  # " + Join(notes);
  return EscapeControls(code) + "\n";
}

std::string LineOf(const Item& item, int number) {
  Words inputs;
  for (const Input& input : item.inputs) inputs.push_back(NameOf(input.source));
  std::string code = fmt::format("%{} = {}({})", number, OpOf(item), Join(inputs));
  std::set<int> earlier(item.controls.begin(), item.controls.end());
  earlier.insert(item.after.begin(), item.after.end());
  for (const Input& input : item.inputs) earlier.erase(input.source.item);
  if (!earlier.empty()) code += " after " + List('%', earlier);

  Words notes = {item.name};
  if (item.kernel != nullptr) notes.push_back("on " + item.kernel->plugin->name());
  if (item.residence.device != nullptr) notes.push_back(item.residence.device->label());
  if (item.loop != kNoLoop) notes.push_back(fmt::format("in loop {}", item.loop));
  if (item.is_invariant) notes.emplace_back("invariant");
  return Line(code, notes);
}

}  // namespace

std::string Print(const WorkGraph& graph) {
  std::vector<int> order = graph.order;
  if (order.empty()) {
    order.resize(graph.items.size());
    std::iota(order.begin(), order.end(), 0);
  }
  std::string text;
  for (const int item : order) text += LineOf(graph.items[item], item);
  Words fetches;
  for (const Port& fetch : graph.fetches) fetches.push_back(NameOf(fetch));
  if (!fetches.empty()) text += "fetch " + Join(fetches) + "\n";
  if (!graph.targets.empty()) text += "run " + List('%', graph.targets) + "\n";
  return text;
}

std::string Print(const Step& step, const std::string& note) {
  std::vector<int> outputs(step.outputs.size());
  std::iota(outputs.begin(), outputs.end(), step.first_output);
  std::string code = fmt::format("{}({})", OpOf(step), List('$', step.inputs));
  if (!outputs.empty()) code.insert(0, List('$', outputs) + " = ");
  return Line(code, {step.name, note});
}

std::string Print(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) {
    text += Print(step, step.releases.empty() ? "" : "frees " + List('$', step.releases));
  }
  if (!plan.fetches.empty()) text += "fetch " + List('$', plan.fetches) + "\n";
  return text;
}

}  // namespace opdock::internal
