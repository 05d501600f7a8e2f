#include "conform/graph_check.h"

#include <fmt/core.h>

#include <cmath>
#include <future>
#include <latch>
#include <utility>

namespace opdock::conform {
namespace {

using Role = Case::Role;
using Dims = std::vector<int64_t>;

// Its values are drawn from the old ones, so they suit whatever the old ones suited.
Tensor Resampled(const Tensor& old, const Shape& shape, Random& random) {
  const std::vector<double> pool = ToNumbers(old);
  std::vector<double> numbers = ToNumbers(Tensor::Zeros(old.dtype(), shape));
  for (double& number : numbers)
    number = pool[random.Below(std::ssize(pool))] * random.Between(0.7, 1);
  return FromNumbers(old.dtype(), shape, numbers);
}

bool CanVary(const Case::Input& input, Role role) {
  return input.role == role && IsFloat(input.value.dtype()) && input.value.size() > 0;
}

Case WithNewValues(Case test, Role role, Random& random) {
  for (Case::Input& input : test.inputs) {
    if (CanVary(input, role)) input.value = Resampled(input.value, input.value.shape(), random);
  }
  return test;
}

// Changes the shapes of the first feed, and of the feeds that are like it. The graph may no longer
// be valid then, and the plugin must refuse it too.
Case WithShapes(Case test, Random& random, const std::function<void(Dims&)>& change) {
  std::optional<Dims> first;
  for (Case::Input& input : test.inputs) {
    if (!CanVary(input, Role::kFed) || input.value.rank() == 0) continue;
    Dims dims = input.value.shape().dims();
    if (!first) first = dims;
    if (dims.size() != first->size() || dims[0] != first->front()) continue;
    change(dims);
    input.value = Resampled(input.value, dims, random);
  }
  return test;
}

Case WithNan(Case test, Random& random) {
  if (test.inputs.empty() || !CanVary(test.inputs[0], Role::kFed) || test.inputs[0].stays_finite)
    return test;
  Tensor& value = test.inputs[0].value;
  std::vector<double> numbers = ToNumbers(value);
  numbers[random.Below(value.size())] = std::nan("");
  value = FromNumbers(value.dtype(), value.shape(), numbers);
  return test;
}

// Past where an exponential overflows.
Case WithLargeValues(Case test) {
  if (test.inputs.empty() || !CanVary(test.inputs[0], Role::kFed)) return test;
  Tensor& value = test.inputs[0].value;
  std::vector<double> numbers = ToNumbers(value);
  for (double& number : numbers) number *= 64;
  value = FromNumbers(value.dtype(), value.shape(), numbers);
  return test;
}

struct Round {
  std::string when;  // starts a sentence
  Case test;
  bool assigns = false;  // the variables
};

std::vector<Round> RoundsOf(const Case& first, GraphCheck& check) {
  Random& random = check.random;
  std::vector<Round> rounds = {{"", first, true}};
  // The host makes a program of a plan in its third run.
  for (int run = 2; run <= 5; ++run) {
    rounds.push_back({fmt::format("in run {}, with new feeds, ", run),
                      WithNewValues(first, Role::kFed, random)});
  }
  const Case test = WithNewValues(first, Role::kWeight, random);
  rounds.push_back({"after its variables changed, ", test, true});
  const auto reshape = [&](const char* when, const std::function<void(Dims&)>& change) {
    rounds.push_back({when, WithShapes(test, random, change)});
  };
  reshape("with a larger batch, ", [](Dims& dims) { dims[0] += 2; });
  reshape("with two sizes exchanged, ",
          [](Dims& dims) { std::swap(dims[dims.size() / 2], dims[(dims.size() - 1) / 2]); });
  reshape("with an empty batch, ", [](Dims& dims) { dims[0] = 0; });
  if (check.goes_large && CanGoLarge(test)) {
    const int64_t times = (1 << 16) / test.inputs.at(0).value.size() + 2;
    reshape("with a very large batch, ", [&](Dims& dims) { dims[0] *= times; });
  }
  rounds.push_back({"back on its first shapes, ", WithNewValues(test, Role::kFed, random)});
  rounds.push_back({"with a NaN in a feed, ", WithNan(test, random)});
  if (test.nodes.size() == 1) rounds.push_back({"with large values, ", WithLargeValues(test)});
  return rounds;
}

// Whether the reference itself misses the tolerance when its inputs are a little off. Rounding may
// then be all that is wrong.
bool IsIllConditioned(const Harness& harness, const Case& test, const Outcome& wanted,
                      const Tolerance& tolerance, Random random) {
  constexpr int kTries = 4;
  for (int i = 0; i < kTries; ++i) {
    Case moved = test;
    for (Case::Input& input : moved.inputs) {
      const DType dtype = input.value.dtype();
      if (!IsFloat(dtype)) continue;
      const double most = std::max(ToleranceOf(dtype), DeclaredTolerance(harness.options)) / 8;
      std::vector<double> numbers = ToNumbers(input.value);
      for (double& number : numbers) number *= 1 + random.Between(-most, most);
      input.value = FromNumbers(dtype, input.value.shape(), numbers);
    }
    if (!Mismatch(Trial(harness.reference, moved).Run(moved), wanted, tolerance).empty())
      return true;
  }
  return false;
}

std::string Judge(const Harness& harness, const Case& test, const Outcome& got,
                  const Outcome& wanted, Random random) {
  if (IsMissing(wanted)) return "";
  Tolerance tolerance{.at_least = DeclaredTolerance(harness.options),
                      .largest_input = test.LargestInput()};
  std::string mismatch = Mismatch(got, wanted, tolerance);
  if (mismatch.empty() || got.error || wanted.error) return mismatch;
  // A gross error is excused only where the reference's is as gross.
  Tolerance gross = tolerance;
  gross.at_least = std::max(0.05, 4 * tolerance.at_least);
  if (!Mismatch(got, wanted, gross).empty()) tolerance = gross;
  return IsIllConditioned(harness, test, wanted, tolerance, random) ? "" : mismatch;
}

// Each has fewer nodes or, with as many, fewer fetches.
std::vector<Case> SmallerThan(const Case& test, int index, const Runtime& reference) {
  std::vector<Case> smaller;
  const Case::Node& node = test.nodes[index];
  const auto redirect = [&](Case changed, Case::Source to) {
    for (Case::Node& reader : changed.nodes) {
      for (Case::Source& source : reader.sources) {
        if (source.node == index && source.index == 0) source = to;
      }
    }
    smaller.push_back(changed.Pruned());
  };
  if (node.is_result) {
    Case unfetched = test;
    unfetched.nodes[index].is_result = false;
    smaller.push_back(unfetched.Pruned());
    for (const Case::Source& source : node.sources) {
      if (source.node != Case::kInput) unfetched.nodes[source.node].is_result = true;
    }
    smaller.push_back(unfetched.Pruned());
  } else {
    // Its readers get its value as a feed, or else its first input.
    Case alone = test;
    for (Case::Node& other : alone.nodes) other.is_result = &other == &alone.nodes[index];
    const Outcome outcome = Trial(reference, alone).Run(alone);
    if (!outcome.values.empty()) {
      Case cut = test;
      cut.inputs.push_back({outcome.values[0]});
      redirect(cut, {Case::kInput, static_cast<int>(test.inputs.size())});
    }
    if (!node.sources.empty()) redirect(test, node.sources[0]);
  }
  const auto size = [](const Case& one) {
    return std::pair(one.nodes.size(), std::ranges::count_if(one.nodes, &Case::Node::is_result));
  };
  std::erase_if(smaller,
                [&](const Case& one) { return one.nodes.empty() || size(one) >= size(test); });
  return smaller;
}

}  // namespace

bool CanGoLarge(const Case& test) {
  constexpr int64_t kLeastElements = 16;  // or the other tensors might grow out of all bounds
  return !test.inputs.empty() && test.inputs[0].value.size() >= kLeastElements;
}

std::string FindFault(Harness& harness, const Case& test, GraphCheck check) {
  Trial trial(*harness.tested, test);
  Trial reference(harness.reference, test);
  bool reuses_inputs = true;
  for (const auto& [when, inputs, assigns] : RoundsOf(test, check)) {
    reuses_inputs = !reuses_inputs;
    harness.probe.handling = {.fences = check.fences, .reuses_inputs = reuses_inputs};
    const Outcome wanted = assigns ? reference.Run(inputs) : reference.Rerun(inputs);
    const Outcome got = assigns ? trial.Run(inputs) : trial.Rerun(inputs);
    std::string fault = harness.probe.TakeFault();
    if (fault.empty()) fault = Judge(harness, inputs, got, wanted, check.random);
    if (!fault.empty()) return when + fault;
  }
  return "";
}

std::string FindRace(Harness& harness, const Case& test, Random random) {
  constexpr int kThreads = 3;
  constexpr int kRuns = 8;
  harness.probe.handling = {};
  Trial trial(*harness.tested, test);
  trial.Run(test);
  std::vector<std::pair<Case, Outcome>> alone;
  for (int i = 0; i < kThreads; ++i) {
    const Case variant = WithNewValues(test, Role::kFed, random);
    alone.emplace_back(variant, trial.Rerun(variant));
  }
  harness.probe.handling.overlaps = true;
  std::latch start(kThreads);
  std::vector<std::future<std::string>> threads;
  threads.reserve(kThreads);
  for (const std::pair<Case, Outcome>& own : alone) {
    threads.push_back(std::async(std::launch::async, [&] {
      start.arrive_and_wait();
      std::string mismatch;
      for (int run = 0; run < kRuns && mismatch.empty(); ++run)
        mismatch = Mismatch(trial.Rerun(own.first), own.second, {.is_exact = true});
      return mismatch;
    }));
  }
  for (std::future<std::string>& thread : threads) {
    if (const std::string why = thread.get(); !why.empty())
      return "concurrent runs of one session disturb each other: " + why;
  }
  return "";
}

Case Shrink(Case test, const Runtime& reference, const std::function<bool(const Case&)>& find) {
  const auto still_fails = [&](const Case& smaller) {
    try {
      return find(smaller);
    } catch (const Error&) {
      return false;  // there is no such graph
    }
  };
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    for (int index = static_cast<int>(test.nodes.size()) - 1; index >= 0; --index) {
      if (index >= std::ssize(test.nodes)) continue;
      const std::vector<Case> smaller = SmallerThan(test, index, reference);
      const auto failing = std::ranges::find_if(smaller, still_fails);
      if (failing == smaller.end()) continue;
      test = *failing;
      has_shrunk = true;
    }
  }
  return test;
}

}  // namespace opdock::conform
