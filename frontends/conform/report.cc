#include "conform/report.h"

#include <fmt/format.h>

#include "conform/suite.h"
#include "io/elements.h"
#include "io/files.h"

namespace opdock::conform {
namespace {

using Kind = Verdict::Kind;

constexpr std::array kKindNames = {"passed", "uncompared", "refused", "held",
                                   "timed",  "skipped",    "FAILED"};

std::string ShellWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return std::isalnum(c & 0xff) != 0 || std::string_view("/._=+-").find(c) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string XmlText(const std::string& text) {
  std::string xml;
  for (const char c : io::Escape(text)) {
    const bool is_plain = (c & 0x80) == 0 && std::string_view("<>&\"").find(c) == std::string::npos;
    xml += is_plain ? std::string(1, c) : fmt::format("&#{};", c & 0xff);
  }
  return xml;
}

std::string NoteOn(const UnitResult& unit) {
  if (unit.has_failed()) return "";
  if (!unit.is_tested()) {
    return unit.cases.empty() ? "no case fits its kernels" : unit.cases[0].verdict.note;
  }
  std::vector<std::string> notes;
  if (const int count = unit.Count(Kind::kUncompared); count > 0) {
    notes.push_back(unit.Count(Kind::kPassed) == 0
                        ? "values not compared: the reference has no kernel"
                        : fmt::format("{} not compared: the reference has no kernel", count));
  }
  for (const CaseResult& result : unit.cases) {
    if (result.verdict.kind == Kind::kTimed) notes.push_back(result.verdict.note);
  }
  return fmt::to_string(fmt::join(notes, "; "));
}

}  // namespace

int UnitResult::Count(Kind kind) const {
  return static_cast<int>(
      std::ranges::count(cases, kind, [](const CaseResult& one) { return one.verdict.kind; }));
}

bool UnitResult::is_tested() const {
  return Count(Kind::kPassed) + Count(Kind::kUncompared) + Count(Kind::kHeld) > 0;
}

Report::Report(const Options& options, const std::string& plugin,
               const std::vector<std::string>& units)
    : options_(options) {
  for (const std::string& unit : units) name_width_ = std::max(name_width_, unit.size());
  fmt::print("{}\nreference: {}cpu-portable; seed {}\n", io::Escape(plugin),
             options.reference.empty() ? "" : options.reference + ", then ", options.seed);
  if (!options.precision.empty()) {
    fmt::print("declared precision: {}, to which all floats are held\n", options.precision);
  }
  fmt::print("\n{:{}}  RESULT    PASSED  FAILED  SKIPPED\n", "OP", name_width_);
}

void Report::Add(UnitResult unit) {
  const int failed = unit.Count(Kind::kFailed);
  const int skipped =
      unit.is_tested() ? unit.Count(Kind::kSkipped) : static_cast<int>(unit.cases.size()) - failed;
  const std::string note = NoteOn(unit);
  const char* result = unit.is_tested() ? "pass" : "untested";
  fmt::print("{:{}}  {:8}  {:6}  {:6}  {:7}{}{}\n", io::Escape(unit.name), name_width_,
             failed > 0 ? "FAIL" : result, std::ssize(unit.cases) - failed - skipped, failed,
             skipped, note.empty() ? "" : "  ", io::Escape(note));
  for (const CaseResult& one : options_.verbose ? unit.cases : std::vector<CaseResult>()) {
    fmt::print("  {}  {}  {}  {}\n", io::Escape(one.name),
               kKindNames.at(static_cast<size_t>(one.verdict.kind)), io::Escape(one.graph),
               io::Escape(one.verdict.note));
  }
  units_.push_back(std::move(unit));
}

std::string Report::CommandFor(const CaseResult& result) const {
  std::string command =
      ShellWord(program_invocation_name) + " conform " + ShellWord(options_.plugin);
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) command += fmt::format(" {} {}", flag, ShellWord(value));
  };
  for (const std::string& option : options_.plugin_options) add("--option", option);
  for (const std::string& file : options_.case_files) add("--cases", file);
  add("--reference", options_.reference);
  add("--precision", options_.precision);
  add("--seed", std::to_string(options_.seed));
  if (options_.timeout != Options().timeout) add("--timeout", fmt::format("{}", options_.timeout));
  if (options_.graphs != Options().graphs) add("--graphs", std::to_string(options_.graphs));
  add("--case", result.name);
  return options_.timings ? command + " --timings" : command;
}

std::string Report::FindGap() const {
  const bool is_whole = options_.ops.empty() && options_.only_case.empty();
  bool has_code = false;
  bool has_results = false;
  for (const UnitResult& unit : units_) {
    if (unit.name == kDevices || unit.name == kUnloading) continue;
    const bool has_run = unit.is_tested() || unit.has_failed();
    if (unit.name == kClaims && is_whole && !has_run) {
      return "none of its claims was tested. Give it a script for `claims` with --cases, or leave "
             "that row out with --op";
    }
    has_code = true;
    // One case on its own may well be one that is to be refused.
    has_results |= has_run || (!options_.only_case.empty() && unit.Count(Kind::kRefused) > 0);
  }
  const bool is_empty = is_whole && units_.size() == 1 && units_[0].name == kUnloading;
  return (has_code && !has_results) || is_empty ? "nothing of it was tested" : "";
}

int Report::Finish() const {
  constexpr int kMostShown = 3;
  int failed = 0;
  int passed = 0;
  for (const UnitResult& unit : units_) {
    failed += unit.has_failed() ? 1 : 0;
    passed += !unit.has_failed() && unit.is_tested() ? 1 : 0;
    int count = 0;
    for (const CaseResult& result : unit.cases) {
      if (result.verdict.kind != Kind::kFailed) continue;
      if (++count == 1) fmt::print("\n");
      fmt::print("{}: {}\n", io::Escape(result.name), io::Escape(result.verdict.note));
      const bool is_shrunk = result.name.ends_with("/graphs");
      if ((count <= kMostShown || is_shrunk) && !result.graph.empty())
        fmt::print("    {}\n", io::Escape(result.graph));
      fmt::print("    {}\n", CommandFor(result));
    }
  }
  fmt::print("\n{} passed, {} failed, {} untested\n", passed, failed,
             std::ssize(units_) - passed - failed);
  const std::string gap = FindGap();
  if (!gap.empty()) fmt::print("the plugin does not pass: {}\n", gap);
  if (!options_.junit.empty()) WriteJUnit();
  return failed > 0 || !gap.empty() ? 1 : 0;
}

void Report::WriteJUnit() const {
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  for (const UnitResult& unit : units_) {
    // A refusal of bad input must not make an op that never gave a result look tested.
    const auto is_skipped = [&](const CaseResult& result) {
      const Kind kind = result.verdict.kind;
      return kind == Kind::kSkipped || (kind != Kind::kFailed && !unit.is_tested());
    };
    xml += fmt::format("  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" skipped=\"{}\">\n",
                       XmlText(unit.name), unit.cases.size(), unit.Count(Kind::kFailed),
                       std::ranges::count_if(unit.cases, is_skipped));
    if (!options_.precision.empty()) {
      xml +=
          fmt::format("    <properties><property name=\"precision\" value=\"{}\"/></properties>\n",
                      options_.precision);
    }
    for (const CaseResult& result : unit.cases) {
      const std::string note = XmlText(result.verdict.note);
      xml += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.6f}">)",
                         XmlText(unit.name), XmlText(result.name), result.seconds);
      if (result.verdict.kind == Kind::kFailed) {
        xml += fmt::format("<failure message=\"{}\">{}\n{}</failure>", note, XmlText(result.graph),
                           XmlText(CommandFor(result)));
      } else if (is_skipped(result)) {
        xml += fmt::format("<skipped message=\"{}\"/>", note);
      } else if (!note.empty()) {
        xml += fmt::format("<system-out>{}</system-out>", note);
      }
      xml += "</testcase>\n";
    }
    xml += "  </testsuite>\n";
  }
  io::WriteFile(options_.junit, {xml, "</testsuites>\n"});
}

}  // namespace opdock::conform
