// A greedy search. It applies one choice at a time to the best config so far, and keeps it if the
// results stay right and it wins a race. It goes over the choices again for as long as one is kept.
//
// In a race two processes take turns, in short slices. The best of many races is partly the
// luckiest, and a process has luck of its own, as in where its pages lie. So the gain that is
// reported comes from a last comparison with the default, in which each sample is a fresh pair of
// processes and whose length does not depend on what it shows.

#include "tune/search.h"

#include <fmt/format.h>
#include <opdock/difference.h>
#include <opdock/escape.h>

#include "tune/config_text.h"

namespace opdock::cli {
namespace {

constexpr double kNarrowTolerance = 0.01;
constexpr int kMostRounds = 10;  // of a race
constexpr int kMostPairs = 10;   // of the confirmation
constexpr int kRoundsOfPair = 2;
// Speedups that leave no doubt, and need no second look.
constexpr double kClearWin = 1.25;
constexpr double kClearLoss = 0.5;

Clock::time_point After(Clock::time_point start, Seconds duration) {
  return start + std::chrono::duration_cast<Clock::duration>(duration);
}

std::string FirstLine(const Error& error) {
  constexpr size_t kLongest = 400;
  const std::string_view message = error.what();
  return std::string(message.substr(0, std::min(message.find('\n'), kLongest)));
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The config that a race defends has failed, which is no fault of the challenger.
struct HolderFailed {
  Error error;
};

class Searcher {
 public:
  Searcher(const Config& given, const ModelOptions& model, const TuneOptions& options)
      : model_(model),
        options_(options),
        budget_(options.seconds),
        slice_(std::clamp(options.seconds / 1500, 0.005, 0.25)),
        limits_{model.timeout > 0 ? Seconds(model.timeout) : budget_, After(start_, budget_)},
        choices_(given, options.narrows) {}

  Outcome Run() {
    try {
      FindDefault();
    } catch (const OutOfTime&) {
      throw Error(Code::kDeadlineExceeded,
                  fmt::format("the model takes more than {} s to load and warm up twice; raise "
                              "--seconds",
                              options_.seconds));
    }
    const Clock::time_point end = limits_.end;
    limits_.end = After(end, -TimeToConfirm());
    try {
      while (TryAllChoices()) {
      }
    } catch (const OutOfTime&) {
      Show("the time for the search is up");
    }
    holder_.reset();
    limits_.end = end;
    Confirm();
    return outcome_;
  }

 private:
  using Process = std::unique_ptr<Worker>;

  void Show(const std::string& line) const {
    fmt::print(stderr, "[{:5.1f} s] {}\n", Seconds(Clock::now() - start_).count(),
               EscapeControls(line));
  }

  void Record(const std::string& label, const std::string& verdict) {
    Show(outcome_.trials.emplace_back(label + ": " + verdict));
  }

  const Candidate& base() const { return kept_.front(); }

  double Time(Worker& worker) const {
    return worker.Time(slice_, outcome_.callers, options_.goal == "throughput");
  }

  double ToleranceOf(const Candidate& candidate) const {
    return options_.tolerance.value_or(candidate.narrows ? kNarrowTolerance : kDefaultTolerance);
  }

  void FindDefault() {
    const std::vector<Config> configs = choices_.Defaults();
    for (const Config& config : configs) {
      try {
        StartDefault(config);
        return;
      } catch (const Error& error) {
        if (&config == &configs.back()) throw;
        Show(fmt::format("{}: {}",
                         &config == &configs.front() ? "without the config's own plugins"
                                                     : "with " + config.plugins.back().name,
                         FirstLine(error)));
      }
    }
  }

  // It runs in two processes, to show which results repeat.
  void StartDefault(const Config& config) {
    const Clock::time_point before = Clock::now();
    holder_ = std::make_unique<Worker>(config, config, model_, limits_);
    const RuntimeReport report = holder_->LoadPlugins(LogLevel::kWarning);
    expected_ = holder_->LoadAndRun();
    outcome_.callers = options_.callers;
    if (options_.callers == 0) outcome_.callers = options_.goal == "latency" ? 1 : report.threads;
    Time(*holder_);
    start_time_ = Clock::now() - before;

    const Clock::time_point warm = Clock::now();
    outcome_.default_seconds = Time(*holder_);
    turn_time_ = Clock::now() - warm;
    kept_ = {{.config = config, .threads = report.threads, .costs = holder_->Trace()}};
    ForgetRandomResults();
    choices_.Learn(report);
    choices_.Learn(base().costs);
    tried_.insert(ConfigText(config));
    if (model_.timeout == 0) limits_.patience = budget_ / 10 + 5 * start_time_;
    Show("the default: " + SpeedText(outcome_.default_seconds, options_));
  }

  void ForgetRandomResults() {
    Worker twin(base().config, base().config, model_, limits_);
    twin.LoadPlugins(LogLevel::kSilent);
    const std::vector<Result> again = twin.LoadAndRun();
    std::set<std::string> random;
    for (size_t i = 0; i < again.size(); ++i) {
      if (MeasureDifference(expected_[i].value, again[i].value).size > ToleranceOf(base()))
        random.insert(again[i].name);
    }
    for (Result& result : expected_) {
      if (random.contains(result.name)) result.value = {};
    }
    compares_nodes_ = !random.empty() || expected_.empty() || !model_.targets.empty();
    for (const std::string& name : random)
      Show(fmt::format("'{}' differs from load to load, so nodes are compared instead", name));
  }

  // Enough for five pairs, if that leaves the search half of the time.
  Seconds TimeToConfirm() const {
    const Seconds pair = 2 * (start_time_ + kRoundsOfPair * turn_time_);
    return std::clamp<Seconds>(5 * pair, budget_ / 5, budget_ / 2);
  }

  // Loads a candidate, checks its results, and warms it up.
  Process Start(Candidate& candidate, const std::string& needed_plugin = "") {
    auto worker = std::make_unique<Worker>(candidate.config, base().config, model_, limits_);
    const RuntimeReport report = worker->LoadPlugins(LogLevel::kSilent);
    choices_.Learn(report);
    candidate.threads = report.threads;
    if (!needed_plugin.empty() &&
        std::ranges::count(report.plugins, needed_plugin, &PluginInfo::name) == 0) {
      throw Error(Code::kFailedPrecondition, needed_plugin + " is optional, and does not load");
    }
    const std::vector<Result> results = worker->LoadAndRun();
    const double tolerance = ToleranceOf(candidate);
    for (size_t i = 0; i < expected_.size(); ++i) {
      if (!expected_[i].value) continue;
      const Difference difference = MeasureDifference(expected_[i].value, results.at(i).value);
      if (difference.size <= tolerance) continue;
      throw Error(Code::kFailedPrecondition,
                  fmt::format("'{}' {}: a difference of {:.2g}, over the tolerance of {}",
                              results[i].name, difference.detail, difference.size, tolerance));
    }
    Time(*worker);
    return worker;
  }

  // Returns whether the best config has changed.
  bool TryAllChoices() {
    const std::string before = ConfigText(kept_.back().config);
    for (const auto stage :
         {&Choices::OfPlugins, &Choices::OfThreads, &Choices::OfOptions, &Choices::OfPlacements}) {
      try {
        for (const Choice& choice : (choices_.*stage)(kept_.back())) Try(choice);
      } catch (const HolderFailed& failure) {
        DropBest(failure.error);
        return true;
      }
    }
    outcome_.is_complete = true;
    return ConfigText(kept_.back().config) != before;
  }

  void Try(const Choice& choice) {
    Candidate candidate = kept_.back();
    choice.apply(candidate.config);
    candidate.labels.push_back(choice.label);
    candidate.narrows = candidate.narrows || choice.narrows;
    if (hopeless_.contains(choice.label)) return;
    if (!tried_.insert(ConfigText(candidate.config)).second) return;
    try {
      Process challenger = Start(candidate, choice.plugin);
      candidate.costs = challenger->Trace();
      choices_.Learn(candidate.costs);
      if (compares_nodes_) challenger->CompareNodes(ToleranceOf(candidate));
      Speedup speedup = Race(*challenger);
      if (speedup.is_gain() && speedup.low() < kClearWin) {
        holder_.reset();
        challenger.reset();
        challenger = Start(candidate);
        speedup = Race(*challenger);
      }
      Record(choice.label, SpeedupText(speedup) + (speedup.is_gain() ? ", kept" : ""));
      if (speedup.estimate() < kClearLoss) hopeless_.insert(choice.label);
      if (!speedup.is_gain()) return;
      kept_.push_back(std::move(candidate));
      holder_ = std::move(challenger);
    } catch (const Error& error) {
      Record(choice.label, "dropped: " + FirstLine(error));
      hopeless_.insert(choice.label);
    }
  }

  double TimeHolder() try {
    if (holder_ == nullptr) holder_ = Start(kept_.back());
    return Time(*holder_);
  } catch (const Error& error) {
    throw HolderFailed{error};
  }

  // It ends as soon as the answer is plain. The two take turns at going first.
  Speedup Race(Worker& challenger) {
    Speedup speedup;
    for (int round = 1; round <= kMostRounds; ++round) {
      const bool challenger_leads = round % 2 == 0;
      const double first = challenger_leads ? Time(challenger) : TimeHolder();
      const double second = challenger_leads ? TimeHolder() : Time(challenger);
      speedup.Add(challenger_leads ? second / first : first / second);
      if (round >= 2 && speedup.estimate() < kClearLoss) break;
      if (round >= 4 && (speedup.is_gain() || speedup.high() < Speedup::kLeastGain)) break;
    }
    return speedup;
  }

  // Goes back to the config that was best before it. Without the default there is nothing to do.
  void DropBest(const Error& error) {
    if (kept_.size() == 1)
      throw Error(error.code(), fmt::format("the default stopped working: {}", error.what()));
    Record(kept_.back().labels.back(), "dropped after all: " + FirstLine(error));
    hopeless_.insert(kept_.back().labels.back());
    kept_.pop_back();
    holder_.reset();
  }

  // Times a fresh process of the default and one of the best, and appends each side's times.
  double TimeFreshPair(std::vector<double>& of_default, std::vector<double>& of_best) {
    const Process slow = Start(kept_.front());
    const Process fast = Start(kept_.back());
    Speedup speedup;
    for (int round = 0; round < kRoundsOfPair; ++round) {
      if (round % 2 == 0) of_default.push_back(Time(*slow));
      of_best.push_back(Time(*fast));
      if (round % 2 == 1) of_default.push_back(Time(*slow));
      speedup.Add(of_default.back() / of_best.back());
    }
    return speedup.estimate();
  }

  void Confirm() {
    outcome_.chosen = base();
    outcome_.chosen_seconds = outcome_.default_seconds;
    if (kept_.size() == 1) return;
    Show("confirming in fresh processes");
    Speedup speedup;
    std::vector<double> of_default;
    std::vector<double> of_best;
    try {
      while (speedup.samples() < kMostPairs) speedup.Add(TimeFreshPair(of_default, of_best));
    } catch (const OutOfTime&) {
      Show(fmt::format("the time is up after {} pairs of processes", speedup.samples()));
    } catch (const Error& error) {
      DropBest(error);
      Confirm();
      return;
    }
    if (speedup.samples() >= 2) outcome_.speedup = speedup;
    if (!outcome_.speedup || !speedup.is_gain()) {
      outcome_.unconfirmed = kept_.back().labels;
      return;
    }
    outcome_.chosen = kept_.back();
    outcome_.default_seconds = Median(of_default);
    outcome_.chosen_seconds = Median(of_best);
  }

  const ModelOptions& model_;
  const TuneOptions& options_;
  const Clock::time_point start_ = Clock::now();
  const Seconds budget_;
  const Seconds slice_;  // for which a process runs in its turn, unless one run takes longer
  TimeLimits limits_;
  Seconds start_time_{};  // that the default takes until it is warm
  Seconds turn_time_{};   // that one of its turns takes

  Choices choices_;
  std::vector<Result> expected_;    // the default's; without a value if it does not repeat
  bool compares_nodes_ = false;     // since those results would not show every fault
  std::vector<Candidate> kept_;     // the default, and then each that beat the one before it
  Process holder_;                  // of the last of those; null until a race needs it
  std::set<std::string> tried_;     // configs, as text
  std::set<std::string> hopeless_;  // the labels of choices that are not to be tried again
  Outcome outcome_;
};

}  // namespace

Outcome Search(const Config& given, const ModelOptions& model, const TuneOptions& options) {
  return Searcher(given, model, options).Run();
}

std::string SpeedupText(const Speedup& speedup) {
  if (speedup.estimate() < kClearLoss) return fmt::format("{:.2f}x", speedup.estimate());
  return fmt::format("{:.2f}x ({:.2f}x to {:.2f}x)", speedup.estimate(), speedup.low(),
                     speedup.high());
}

std::string SpeedText(double seconds, const TuneOptions& options) {
  if (options.goal == "throughput") return fmt::format("{:.1f} runs/s", 1 / seconds);
  if (seconds < 1e-3) return fmt::format("{:.2f} us a run", seconds * 1e6);
  return fmt::format("{:.2f} ms a run", seconds * 1e3);
}

}  // namespace opdock::cli
