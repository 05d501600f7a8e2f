#include "conform/checks.h"

#include <fmt/core.h>

#include <charconv>
#include <future>
#include <latch>

namespace opdock::conform {
namespace {

using Kind = Verdict::Kind;

template <class Number>
std::optional<Number> Parse(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return {};
  return number;
}

AttrValue OptionValue(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  if (const std::optional<int64_t> number = Parse<int64_t>(text)) return *number;
  if (const std::optional<float> number = Parse<float>(text)) return *number;
  return text;
}

// Runs cases on the reference, which may lack the op or a kernel.
class Reference {
 public:
  Reference(const Harness& harness, const Case& test) {
    try {
      trial_.emplace(harness.reference, test);
    } catch (const Error& error) {
      refusal_ = Error(Code::kNotFound, error.what());
    }
  }
  Outcome Run(const Case& test) { return trial_ ? trial_->Run(test) : Outcome{.error = refusal_}; }

 private:
  std::optional<Trial> trial_;
  std::optional<Error> refusal_;
};

double BestMicroseconds(Trial& trial, const Case& test) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (int run = 0; run < 20; ++run) {
    const Clock::time_point start = Clock::now();
    if (trial.Run(test).error) return 0;
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double, std::micro>(best).count();
}

}  // namespace

PluginConfig ConfigOfTested(const Options& options) {
  PluginConfig plugin{.name = kTested, .path = options.plugin};
  for (const std::string& option : options.plugin_options) {
    const size_t equals = option.find('=');
    if (equals == std::string::npos) {
      throw Error(Code::kInvalidArgument, "--option " + option + " must have the form KEY=VALUE");
    }
    plugin.options.insert_or_assign(option.substr(0, equals),
                                    OptionValue(option.substr(equals + 1)));
  }
  return plugin;
}

Config ConfigOfReference(const Options& options) {
  // Not the machine's number, so that a case repeats on another, and chunks overlap even on one
  // core.
  constexpr int kThreads = 2;
  // Below 2^31, so that a wild size is refused on any machine.
  Config config{.threads = kThreads, .memory_limit = 2'000'000'000};
  config.cache.enabled = false;
  config.fallback = Fallback::kAllow;  // a claim may fail for any input
  // Seeded strings may be taken for paths.
  config.files = {.read = {{"/"}}, .write = {{"/dev/null"}}};
  if (!options.reference.empty()) config.plugins.push_back({"reference", options.reference});
  config.plugins.push_back({"cpu-portable"});  // and so no tuned kernel
  return config;
}

Harness::Harness(const Options& chosen, Runtime reference_runtime)
    : options(chosen), reference(std::move(reference_runtime)), probe(ConfigOfTested(options)) {
  Config config = ConfigOfReference(options);
  config.plugins.insert(config.plugins.begin(), probe.config());
  for (const OpInfo& op : tested.emplace(config).Ops()) ops.emplace(op.signature.name, op);
}

bool IsClaimed(const Placement& placement) {
  return placement.plugin == kTested && placement.reason.starts_with("claimed");
}

bool IsMissing(const Outcome& outcome) {
  return outcome.error && (outcome.error->code() == Code::kNotFound ||
                           outcome.error->code() == Code::kUnimplemented);
}

std::string Mismatch(const Outcome& got, const Outcome& wanted, const Tolerance& tolerance) {
  if (got.error && !wanted.error)
    return fmt::format("it refuses valid input: {}", got.error->what());
  if (wanted.error && !got.error) {
    return fmt::format("it accepts invalid input: {}", wanted.error->what());
  }
  for (size_t i = 0; i < got.values.size(); ++i) {
    const std::string mismatch = Mismatch(got.values[i], wanted.values[i], tolerance);
    if (!mismatch.empty()) return got.labels[i] + " " + mismatch;
  }
  return "";
}

std::string Declined(Trial& trial, const std::string& op) {
  std::string reason = op == kClaims ? kClaimsNothing : "the host runs this op itself";
  for (const Placement& placement : trial.Placements()) {
    if (op == kClaims) {
      if (IsClaimed(placement)) return "";
    } else if (placement.op == op) {
      if (placement.plugin == kTested) return "";
      reason = placement.reason;
    }
  }
  return reason;
}

double DeclaredTolerance(const Options& options) {
  if (options.precision.empty()) return 0;
  // A product rounds both its factors, and a sum has many products.
  return 4 * ToleranceOf(options.precision == "bfloat16" ? DType::kBFloat16 : DType::kFloat16);
}

Verdict CheckResults(Harness& harness, const std::string& op, const Case& test, const Case* other) {
  Trial trial(*harness.tested, test);
  Reference reference(harness, test);
  if (const std::string reason = Declined(trial, op); !reason.empty()) {
    // A kernel's `create` may also fail outright, and then no other plugin is asked.
    const Outcome got = trial.Run(test);
    const bool is_wrong = got.error && !reference.Run(test).error;
    return is_wrong ? Verdict::Failed(Mismatch(got, {}, {})) : Verdict::Skipped(reason);
  }
  const Tolerance tolerance{.at_least = DeclaredTolerance(harness.options),
                            .largest_input = test.LargestInput()};
  const Outcome wanted = reference.Run(test);
  const bool compares = !IsMissing(wanted);
  const Outcome got = trial.Run(test);
  if (const std::string why = compares ? Mismatch(got, wanted, tolerance) : ""; !why.empty()) {
    return Verdict::Failed(why);
  }
  if (got.error && got.error->code() == Code::kInternal) return Verdict::Failed(got.error->what());
  if (got.error) return {Kind::kRefused, got.error->what()};
  if (op != kClaims && harness.ops.at(op).plugin == kTested) {
    const std::string why = trial.AgainstStaticShapes(got);
    if (!why.empty()) return Verdict::Failed(why);
  }

  harness.probe.handling = {.filler = '\x7b'};
  const Outcome again = Trial(*harness.tested, test, {.threads = 1}).Run(test);
  if (const std::string why = Mismatch(again, got, {.is_exact = true}); !why.empty()) {
    return Verdict::Failed(
        "the result does not repeat on one thread, with other bytes in uninitialized memory: " +
        why);
  }
  if (other != nullptr && (compares || !harness.ops.at(test.nodes.back().op).is_stateful)) {
    const Outcome next =
        compares ? reference.Run(*other) : Trial(*harness.tested, test).Run(*other);
    harness.probe.handling = {.reuses_inputs = true};
    if (const std::string why = Mismatch(trial.Run(*other), next, tolerance); !why.empty()) {
      return Verdict::Failed("in a second run, with new values and outputs over inputs: " + why);
    }
  }
  if (!compares) return {Kind::kUncompared, "values not compared: the reference has no kernel"};
  return {};
}

Verdict CheckConcurrency(Harness& harness, const std::string& op,
                         const std::vector<Case>& variants) {
  constexpr int kRounds = 4;
  std::vector<Outcome> alone;
  for (const Case& test : variants) {
    Trial trial(*harness.tested, test);
    if (const std::string why = Declined(trial, op); !why.empty()) return Verdict::Skipped(why);
    const Outcome& outcome = alone.emplace_back(trial.Run(test));
    if (outcome.error) return {Kind::kRefused, outcome.error->what()};
  }
  harness.probe.handling.overlaps = true;
  for (int round = 0; round < kRounds; ++round) {
    std::deque<Trial> trials;
    for (const Case& test : variants) trials.emplace_back(*harness.tested, test).Placements();
    std::latch start(std::ssize(variants));
    std::vector<std::future<Outcome>> runs;
    runs.reserve(variants.size());
    for (size_t i = 0; i < variants.size(); ++i) {
      runs.push_back(std::async(std::launch::async, [&, i] {
        start.arrive_and_wait();
        return trials[i].Run(variants[i]);
      }));
    }
    for (size_t i = 0; i < variants.size(); ++i) {
      const std::string why = Mismatch(runs[i].get(), alone[i], {.is_exact = true});
      if (!why.empty()) return Verdict::Failed("concurrent calls disturb each other: " + why);
    }
  }
  return {Kind::kHeld};
}

Verdict Time(Harness& harness, const std::string& op, const Case& test) {
  Trial trial(*harness.tested, test);
  if (const std::string why = Declined(trial, op); !why.empty()) return Verdict::Skipped(why);
  harness.probe.handling.fences = false;
  const double own = BestMicroseconds(trial, test);
  if (own == 0) return Verdict::Skipped("it refuses the input");
  std::string note = fmt::format("{:.0f} us", own);
  if (!Reference(harness, test).Run(test).error) {
    Trial reference(harness.reference, test);
    note +=
        fmt::format(", {:.2f} of the reference's time", own / BestMicroseconds(reference, test));
  }
  return {Kind::kTimed, note};
}

}  // namespace opdock::conform
