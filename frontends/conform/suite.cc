#include "conform/suite.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <cmath>
#include <thread>

#include "conform/claims.h"
#include "conform/saved_case.h"
#include "io/files.h"

namespace opdock::conform {
namespace {

namespace fs = std::filesystem;

// Far enough past that not all of the elements there can be right by chance.
constexpr int64_t kPast16Bits = (1 << 16) + 67;

// Puts NaN, infinities and zeros of both signs into the float tensors. False if there are none.
bool AddSpecialValues(Case& test, Random& random) {
  bool has_any = false;
  for (auto& [value, role, stays_finite] : test.inputs) {
    if (role == Case::Role::kConstant || stays_finite) continue;
    if (!IsFloat(value.dtype()) || value.size() < 2) continue;
    std::vector<double> numbers = ToNumbers(value);
    for (const double special : {0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan("")}) {
      numbers[random.Below(value.size())] = special;
    }
    value = FromNumbers(value.dtype(), value.shape(), numbers);
    has_any = true;
  }
  return has_any;
}

// Gives one input another shape or, if it may hold indices, a value that is likely out of range.
bool Mutate(Case& test, Random& random, bool is_script) {
  if (test.inputs.empty()) return false;
  test.hides_shapes = true;
  Case::Input& input = test.inputs[random.Below(std::ssize(test.inputs))];
  Tensor& value = input.value;
  if (is_script && input.role == Case::Role::kConstant)
    return false;  // it could then wait for ever
  const bool is_index = value.dtype() == DType::kInt32 || value.dtype() == DType::kInt64;
  if (is_index && value.size() > 0 && random.Below(3) > 0) {
    std::vector<double> numbers = ToNumbers(value);
    numbers[random.Below(value.size())] = random.Pick<double>({-100, 100});
    value = FromNumbers(value.dtype(), value.shape(), numbers);
    return true;
  }
  std::vector<int64_t> dims = value.shape().dims();
  const int64_t change = dims.empty() ? 0 : random.Below(4);
  if (change == 0) {
    dims.push_back(2);
  } else if (change == 1) {
    dims.pop_back();
  } else {
    dims[random.Below(std::ssize(dims))] += change == 2 ? 1 : -1;
  }
  value = RandomTensor(random, value.dtype(), dims, 1, 3);
  return true;
}

// One case of a recipe. Its kind is the last part of its name, without a number.
class RecipeCase {
 public:
  RecipeCase(Harness& harness, CaseSpec spec, const Announce& announce)
      : harness_(harness),
        spec_(std::move(spec)),
        announce_(announce),
        random_(spec_.seed, spec_.name + "+") {}

  Verdict Run(std::string_view kind) {
    if (kind == "wide" || kind == "concurrent") spec_.scale = Scale::kWide;
    if (kind == "long") spec_.scale = Scale::kLeast;
    if (kind == "long") spec_.n = kPast16Bits;
    if (kind == "empty") spec_.n = 0;
    if (kind == "special" || kind == "gradient") spec_.n = 5;
    if (kind == "timing") spec_.scale = Scale::kWide;
    if (kind == "large" || kind == "timing") spec_.n = LargeN();
    GeneratedCase generated = Make(0);
    Case& test = generated.test;
    if (!generated.uses_n && (kind == "empty" || kind == "large" || kind == "long")) {
      return Verdict::Skipped("the recipe has no size n");
    }
    if ((kind == "special" && !AddSpecialValues(test, random_)) ||
        (kind == "invalid" && !Mutate(test, random_, spec_.recipe->is_script))) {
      return Verdict::Skipped("no input lends itself to this");
    }
    announce_(test.ToString());

    const std::string& op = spec_.op;
    if (kind == "gradient") return CheckGradient(harness_, op, test, random_);
    if (kind == "concurrent")
      return CheckConcurrency(harness_, op, {test, Make(1).test, Make(2).test});
    if (kind == "hostile") return CheckHostile(harness_, op, test, random_, announce_);
    if (kind == "leak") return CheckLeaks(harness_, op, test);
    if (kind == "timing") return Time(harness_, op, test);
    if (kind != "odd" && kind != "wide") return CheckResults(harness_, op, test, nullptr);
    const Case other = Make(1).test;
    return CheckResults(harness_, op, test, &other);
  }

 private:
  GeneratedCase Make(int variant) {
    spec_.variant = variant;
    return Generate(spec_, harness_.ops, harness_.reference);
  }

  // The n at which the input that grows fastest is just past 2^16 elements.
  int64_t LargeN() {
    spec_.n = 1;
    const Case one = Make(0).test;
    spec_.n = 2;
    const Case two = Make(0).test;
    int64_t growth = 1;
    for (size_t i = 0; i < one.inputs.size(); ++i) {
      growth = std::max(growth, two.inputs[i].value.size() - one.inputs[i].value.size());
    }
    return (kPast16Bits + growth - 1) / growth;
  }

  Harness& harness_;
  CaseSpec spec_;
  const Announce& announce_;
  Random random_;
};

// The choices of types that the plugin takes, grouped by their first type.
std::vector<std::vector<Types>> TypeGroups(const Harness& harness, const std::string& op,
                                           const Recipe& recipe) {
  const Signature claims = Signature::Parse("Claims() -> () {T: type in [floats]}");
  std::vector<std::vector<Types>> groups;
  for (const Types& types :
       TypeChoices(op == kClaims ? claims : harness.ops.at(op).signature, recipe)) {
    if (op != kClaims && !harness.probe.HasKernel(op, types)) continue;
    if (groups.empty() || groups.back()[0][0] != types[0]) groups.emplace_back();
    groups.back().push_back(types);
  }
  return groups;
}

void AddJobs(Harness& harness, const std::string& op, const std::shared_ptr<const Recipe>& recipe,
             size_t number, std::vector<Job>& jobs) {
  bool is_first = true;
  for (const std::vector<Types>& group : TypeGroups(harness, op, *recipe)) {
    const DType dtype = group[0].empty() ? DType::kNone : group[0][0].second;
    std::vector<std::string> kinds = {"odd1", "odd2", "odd3", "wide", "empty", "large", "long"};
    if (IsFloat(dtype) || dtype == DType::kNone) kinds.emplace_back("special");
    for (int i = 1; i <= (is_first ? 6 : 2); ++i) kinds.push_back(fmt::format("invalid{}", i));
    if (op != kClaims && harness.ops.at(op).has_gradient && !harness.ops.at(op).is_stateful &&
        !recipe->is_script && (is_first || dtype == DType::kFloat64)) {
      kinds.emplace_back("gradient");
    }
    if (is_first || dtype == DType::kInt32) kinds.emplace_back("hostile");
    if (is_first) kinds.insert(kinds.end(), {"concurrent", "leak"});
    if (is_first && number == 1 && harness.options.timings) kinds.emplace_back("timing");
    is_first = false;

    for (size_t i = 0; i < kinds.size(); ++i) {
      const std::string name = fmt::format("{}/{}/{}/{}", op, number,
                                           group[0].empty() ? "any" : NameOf(dtype), kinds[i]);
      // The other types take turns. Finite differences need the most precise of them.
      const Types& types = group[kinds[i] == "gradient" ? 0 : i % group.size()];
      const CaseSpec spec{recipe.get(), op, types, name, harness.options.seed};
      const std::string kind = kinds[i].substr(0, kinds[i].find_first_of("123456789"));
      jobs.push_back({name, [&harness, recipe, spec, kind](const Announce& announce) {
                        return RecipeCase(harness, spec, announce).Run(kind);
                      }});
    }
  }
}

// Whether the reference runs the recipe at all.
bool Suits(const Harness& harness, const std::string& op, const Recipe& recipe) {
  for (const std::vector<Types>& group : TypeGroups(harness, op, recipe)) {
    try {
      const CaseSpec spec{&recipe, op, group[0], op, 0, Scale::kWide, 2};
      const Case test = Generate(spec, harness.ops, harness.reference).test;
      if (!Trial(harness.reference, test).Run(test).error) return true;
    } catch (const Error&) {
      continue;  // a shape function has refused it
    }
  }
  return false;
}

int64_t CountEntries(const char* folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

}  // namespace

bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Suite::Suite(const Options& options) : options_(options) {
  if (options.case_files.empty()) recipes_ = BuiltInRecipes();
  for (const std::string& path : options.case_files) {
    if (fs::is_directory(path)) {
      saved_cases_.emplace_back(path);
    } else {
      std::ranges::move(ParseRecipes(path, io::ReadFile(path)), std::back_inserter(recipes_));
    }
  }
}

std::vector<std::string> Suite::Units(const Harness& harness) const {
  std::vector<std::string> units;
  for (const PluginInfo& plugin : harness.tested->Plugins()) {
    if (plugin.name == kTested) units = plugin.kernel_ops;
  }
  if (harness.probe.has_claimer()) units.emplace_back(kClaims);
  if (!harness.probe.devices().empty()) units.emplace_back(kDevices);
  if (options_.case_files.empty()) return units;

  std::erase_if(units, [&](const std::string& unit) {
    return std::ranges::none_of(recipes_, [&](const Recipe& one) { return one.Serves(unit); });
  });
  for (const fs::path& folder : saved_cases_) {
    const std::string op = LoadCase(folder, *harness.tested).op;
    if (std::ranges::count(units, op) == 0) units.push_back(op);
  }
  return units;
}

std::vector<Recipe> Suite::RecipesFor(const Harness& harness, const std::string& op) const {
  std::vector<Recipe> recipes;
  std::ranges::copy_if(recipes_, std::back_inserter(recipes),
                       [&](const Recipe& recipe) { return recipe.Serves(op); });
  if (!recipes.empty() || !options_.case_files.empty()) return recipes;

  Guesses guesses = GuessRecipes(harness.ops.at(op).signature);
  for (const std::vector<Recipe>& tier : {guesses.elementwise, guesses.others}) {
    std::ranges::copy_if(tier, std::back_inserter(recipes),
                         [&](const Recipe& recipe) { return Suits(harness, op, recipe); });
    if (!recipes.empty()) return recipes;
  }
  // Only the plugin could tell which of them suit, and it must not run outside a case.
  std::ranges::move(guesses.others, std::back_inserter(guesses.elementwise));
  return guesses.elementwise;
}

std::vector<Job> Suite::Jobs(Harness& harness, const std::string& unit) const {
  std::vector<Job> jobs;
  if (unit == kDevices) {
    for (size_t i = 0; i < harness.probe.devices().size(); ++i) {
      for (const char* part : kDeviceParts) {
        jobs.push_back(
            {fmt::format("{}/{}/{}", unit, i + 1, part), [&harness, i, part](const Announce&) {
               return CheckDevice(harness.probe.host(), harness.probe.devices()[i], part);
             }});
      }
    }
    return jobs;
  }
  if (unit != kClaims && !harness.ops.contains(unit)) {
    return {{unit, [](const Announce&) { return Verdict::Skipped("no plugin defines this op"); }}};
  }
  size_t number = 0;
  for (const Recipe& recipe : RecipesFor(harness, unit)) {
    AddJobs(harness, unit, std::make_shared<Recipe>(recipe), ++number, jobs);
  }
  if (unit == kClaims && options_.case_files.empty())
    std::ranges::move(RandomGraphJobs(harness, recipes_), std::back_inserter(jobs));
  for (const fs::path& folder : saved_cases_) {
    const SavedCase saved = LoadCase(folder, *harness.tested);
    if (saved.op != unit) continue;
    jobs.push_back(
        {fmt::format("{}/{}/saved", unit, ++number), [&harness, saved](const Announce& announce) {
           announce(saved.test.ToString());
           return CheckResults(harness, saved.op, saved.test, nullptr);
         }});
  }
  return jobs;
}

Verdict Suite::CheckUnloading(const std::vector<std::string>& units) const {
  const Runtime reference(ConfigOfReference(options_));
  std::map<std::string, int64_t> held;
  // A driver may start threads and open files once, so the second load is held against the first.
  for (int load = 0; load < 2; ++load) {
    Harness harness(options_, reference);
    for (const std::string& unit : units) {
      const std::vector<Job> jobs = Jobs(harness, unit);
      if (!jobs.empty()) RunJob(harness, jobs[0], [](const std::string&) {});
    }
    harness.tested.reset();
    harness.probe.Close();
    if (const std::string fault = harness.probe.TakeFault(); !fault.empty()) {
      return Verdict::Failed(fault);
    }
    for (const auto& [what, folder] :
         {std::pair("threads", "/proc/self/task"), {"open files", "/proc/self/fd"}}) {
      const int64_t before = held.emplace(what, CountEntries(folder)).first->second;
      for (int tries = 100; tries > 0 && CountEntries(folder) > before; --tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
      if (const int64_t more = CountEntries(folder) - before; more > 0) {
        return Verdict::Failed(fmt::format("each load leaves {} behind: {} more", what, more));
      }
    }
  }
  return {};
}

Verdict RunJob(Harness& harness, const Job& job, const Announce& announce) {
  harness.probe.handling = {};
  harness.probe.claim_calls = 0;
  Verdict verdict;
  try {
    verdict = job.run(announce);
  } catch (const BadRecipe& error) {
    throw Error(Code::kInvalidArgument, error.what());
  } catch (const Error& error) {
    verdict = Verdict::Skipped(error.what());  // there is no such graph
  }
  const std::string fault = harness.probe.TakeFault();
  if (!fault.empty()) return Verdict::Failed(fault);
  // The host runs the nodes of a claim that fails, and they are not the ones under test.
  const bool has_passed =
      verdict.kind != Verdict::Kind::kFailed && verdict.kind != Verdict::Kind::kSkipped;
  if (has_passed && job.name.starts_with(kClaims) && harness.probe.claim_calls == 0) {
    return Verdict::Skipped("none of its claims gave a result");
  }
  return verdict;
}

}  // namespace opdock::conform
