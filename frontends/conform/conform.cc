// The parent process. It never loads the plugin, and so outlives whatever that does.

#include "conform/conform.h"

#include <fmt/core.h>

#include "conform/child.h"
#include "conform/report.h"
#include "conform/suite.h"

namespace opdock::conform {
namespace {

using Clock = std::chrono::steady_clock;

void PostVerdict(const Post& post, const Verdict& verdict) {
  post({"verdict", std::to_string(static_cast<int>(verdict.kind)), verdict.note});
}

class Driver {
 public:
  explicit Driver(const Options& options) : options_(options), suite_(options) {}

  int Run() {
    ListUnits();
    std::vector<std::string> passing = units_;
    if (options_.case_files.empty()) units_.emplace_back(kUnloading);
    std::erase_if(units_, [&](const std::string& unit) { return !IsSelected(unit); });
    if (units_.empty()) throw Error(Code::kNotFound, "the options select none of the plugin's ops");
    if (units_ != std::vector<std::string>{kUnloading}) passing = units_;
    std::erase(passing, kUnloading);

    Report report(options_, title_, units_);
    size_t case_count = 0;
    for (const std::string& unit : units_) {
      UnitResult result = unit == kUnloading ? TestUnloading(passing) : Test(unit);
      if (result.has_failed()) std::erase(passing, unit);
      case_count += result.cases.size();
      report.Add(std::move(result));
    }
    if (case_count == 0 && !options_.only_case.empty()) {
      throw Error(Code::kNotFound,
                  "no case is called " + options_.only_case + "; --verbose lists them");
    }
    return report.Finish();
  }

 private:
  bool IsSelected(const std::string& unit) const {
    const std::string& only = options_.only_case;
    if (!only.empty() && !Matches(only.substr(0, only.find('/')), unit)) return false;
    return options_.ops.empty() || std::ranges::any_of(options_.ops, [&](const auto& pattern) {
             return Matches(pattern, unit);
           });
  }

  std::string Isolate(const std::function<void(const Post&)>& work, const Post& receive,
                      double timeout) const {
    if (!options_.in_process) return RunInChild(work, receive, timeout);
    work(receive);
    return "";
  }

  // The host loads the plugin by itself first, since it best explains why that fails.
  void ListUnits() {
    if (!std::filesystem::exists(options_.plugin))
      throw Error(Code::kNotFound,
                  "there is no file " + options_.plugin + "; name the plugin's .so file");
    const auto work = [&](const Post& post) {
      for (const PluginInfo& plugin : Runtime({.plugins = {ConfigOfTested(options_)}}).Plugins()) {
        if (plugin.name != kTested) continue;
        post({"title", fmt::format("{}, version {}, build {}", options_.plugin, plugin.version,
                                   plugin.build_id)});
      }
      const Harness harness(options_, Runtime(ConfigOfReference(options_)));
      for (const std::string& unit : suite_.Units(harness)) post({"unit", unit});
    };
    const auto receive = [&](const Message& message) {
      (message[0] == "title" ? title_ : units_.emplace_back()) = message[1];
    };
    const std::string death = Isolate(work, receive, TimeToLoad());
    if (!death.empty()) {
      throw Error(Code::kAborted,
                  "while it is loaded or unloaded, " + options_.plugin + " " + death);
    }
  }

  // Runs a child, which reports on cases. Returns whether it died in one, and so left others
  // undone.
  bool Collect(UnitResult& unit, const std::function<void(const Post&)>& work,
               double timeout) const {
    std::optional<Clock::time_point> start;
    const auto finish = [&](Verdict verdict) {
      unit.cases.back().verdict = std::move(verdict);
      unit.cases.back().seconds = std::chrono::duration<double>(Clock::now() - *start).count();
      start.reset();
    };
    const auto receive = [&](const Message& message) {
      if (message[0] == "case") {
        unit.cases.push_back({message[1]});
        start = Clock::now();
      } else if (message[0] == "graph") {
        unit.cases.back().graph = message[1];
      } else {
        finish({static_cast<Verdict::Kind>(std::stoi(message[1])), message[2]});
      }
    };
    const std::string death = Isolate(work, receive, timeout);
    if (death.empty()) return false;
    if (start) {
      finish(Verdict::Failed(death));
      return true;
    }
    unit.cases.push_back({unit.name + "/*", "", Verdict::Failed("outside any case, it " + death)});
    return false;
  }

  UnitResult Test(const std::string& name) const {
    UnitResult unit{name};
    const auto work = [&](const Post& post) {
      Harness harness(options_, Runtime(ConfigOfReference(options_)));
      std::vector<Job> jobs = suite_.Jobs(harness, name);
      std::erase_if(jobs, [&](const Job& job) {
        return !options_.only_case.empty() && !Matches(options_.only_case, job.name);
      });
      for (const Job& job : std::span(jobs).subspan(unit.cases.size())) {
        post({"case", job.name});
        PostVerdict(post,
                    RunJob(harness, job, [&](const std::string& text) { post({"graph", text}); }));
      }
    };
    while (Collect(unit, work, options_.timeout)) {
    }
    return unit;
  }

  UnitResult TestUnloading(const std::vector<std::string>& passing) const {
    UnitResult unit{kUnloading};
    const auto work = [&](const Post& post) {
      post({"case", kUnloading});
      PostVerdict(post, suite_.CheckUnloading(passing));
    };
    Collect(unit, work, TimeToLoad());
    return unit;
  }

  // A driver may compile its kernels, so this is longer than the default for a case.
  double TimeToLoad() const {
    return options_.timeout == Options().timeout ? 2 * options_.timeout : options_.timeout;
  }

  const Options& options_;
  Suite suite_;
  std::string title_;
  std::vector<std::string> units_;
};

}  // namespace

int Run(const Options& options) { return Driver(options).Run(); }

}  // namespace opdock::conform
