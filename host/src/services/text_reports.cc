// Reports for people to read.

#include <opdock/escape.h>
#include <opdock/profile.h>

#include "base/errors.h"

namespace opdock {
namespace {

using Row = std::vector<std::string>;

std::string Table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:{}}  ", EscapeControls(row[i]), widths[i]);
    text += EscapeControls(row.back()) + "\n";
  }
  return text;
}

double Microseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

}  // namespace

std::string CostliestNodes(std::span<const Span> spans, size_t count) {
  struct Cost {
    const Span* span;
    double time = 0;
    int64_t calls = 0;
  };
  std::map<std::string_view, Cost> by_node;
  double total = 0;
  for (const Span& span : spans) {
    if (span.op.empty()) continue;
    Cost& cost = by_node.try_emplace(span.name, Cost{&span}).first->second;
    cost.time += Microseconds(span.duration);
    total += Microseconds(span.duration);
    ++cost.calls;
  }
  std::vector<Cost> costs;
  costs.reserve(by_node.size());
  for (const auto& [name, cost] : by_node) costs.push_back(cost);
  std::ranges::stable_sort(costs, std::greater(), &Cost::time);
  std::vector<Row> rows = {{"share", "us/call", "calls", "plugin", "op", "node"}};
  for (const Cost& cost : std::span(costs).first(std::min(count, costs.size()))) {
    rows.push_back({fmt::format("{:.1f}%", total > 0 ? 100 * cost.time / total : 0),
                    fmt::format("{:.1f}", cost.time / static_cast<double>(cost.calls)),
                    std::to_string(cost.calls), cost.span->plugin, cost.span->op, cost.span->name});
  }
  return Table(rows);
}

std::string Comparison::ToString() const {
  std::vector<Row> rows = {{"op", "active", "candidate", "calls", "difference", "active us",
                            "candidate us", "speed-up"}};
  for (const OpComparison& op : ops) {
    const double active = Microseconds(op.active_time);
    const double candidate = Microseconds(op.candidate_time);
    const auto calls = static_cast<double>(std::max<int64_t>(op.calls, 1));
    rows.push_back({op.op, op.active_plugin, op.candidate_plugin, std::to_string(op.calls),
                    fmt::format("{:.2g}", op.largest_difference),
                    fmt::format("{:.1f}", active / calls), fmt::format("{:.1f}", candidate / calls),
                    candidate > 0 ? fmt::format("{:.2f}", active / candidate) : "-"});
  }
  std::string text = ops.empty() ? "" : Table(rows);
  if (divergence) {
    std::string where = "the candidate fails";
    if (!divergence->node.empty()) {
      where = fmt::format("node '{}' ({}) on {} diverges first", divergence->node, divergence->op,
                          divergence->plugin);
    }
    return text + EscapeControls(where + ": " + divergence->detail) + "\n";
  }
  if (runs == 0) return "no run has been compared\n";
  if (ops.empty()) return "both sides run every node on the same build\n";
  return text + fmt::format("no node diverges in {} runs\n", runs);
}

}  // namespace opdock
