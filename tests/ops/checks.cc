#include "ops/checks.h"

#include <numeric>

#include "conform/generator.h"
#include "ops/backends.h"
#include "ops/case_graph.h"

namespace opdock::testing {
namespace {

using conform::Recipe;
using conform::Term;
using Words = std::span<const std::string>;

bool IsInexact(DType dtype) { return conform::IsFloat(dtype) || conform::IsComplex(dtype); }

bool Fits(const Tensor& value, const Shape& shape) {
  const auto agree = [](int64_t size, int64_t said) {
    return said == size || said == Shape::kUnknown;
  };
  return !shape.has_rank() || std::ranges::equal(value.dims(), shape.dims(), agree);
}

// How closely a result must match a value that is written down.
double Precision(DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) return 1e-6;
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) return 1e-14;
  return dtype == DType::kFloat16 ? 1e-3 : 0;
}

// The line's own tolerance or else `usual`, and on a device no less than it needs.
double Allowed(const Recipe& line, const Backend& backend, DType dtype, double usual) {
  if (!IsInexact(dtype)) return 0;
  const auto setting = line.settings.find("tolerance");
  const double tolerance = setting == line.settings.end() ? usual : std::stod(setting->second);
  return backend.is_device ? std::max(tolerance, ToleranceBetweenBackends(dtype)) : tolerance;
}

// `words` follow "error": a code, unless it is INVALID_ARGUMENT, and parts of the message.
void ExpectError(Words words, bool reads_message, const std::function<void()>& action) {
  Code code = Code::kInvalidArgument;
  for (od_code number = OD_CANCELLED; number <= OD_UNAUTHENTICATED; ++number) {
    if (!words.empty() && words[0] == NameOf(Code{number})) code = Code{number};
  }
  std::vector<std::string> parts;
  for (const std::string& word : words) {
    if (reads_message && word != NameOf(code)) parts.push_back(conform::Unquoted(word));
  }
  EXPECT_TRUE(Fails(code, parts, action));
}

// A sum of outputs, with a random weight for each element. One gradient of it tests all of them.
class Loss {
 public:
  void Add(Output y, const Tensor& value) {
    ys_.push_back(y);
    weights_.push_back(Random(value.dtype(), value.shape(), 1000 + weights_.size()));
  }

  // The gradient by a fed input, by central differences. A complex number counts as two.
  Tensor Measure(CaseGraph& graph, Feed& feed) const {
    const Tensor x = feed.value;
    const double step = x.dtype() == DType::kFloat32 ? 0x1p-8 : 1e-6;
    const auto loss_with_shift = [&](size_t element, double shift) {
      std::vector<double> shifted = ToDoubles(x);
      shifted[element] += shift;
      feed.value = FromDoubles(x.dtype(), x.shape(), shifted);
      return Evaluate(graph);
    };
    std::vector<double> slopes = ToDoubles(x);
    for (size_t i = 0; i < slopes.size(); ++i) {
      slopes[i] = (loss_with_shift(i, step) - loss_with_shift(i, -step)) / (2 * step);
    }
    feed.value = x;
    return FromDoubles(x.dtype(), x.shape(), slopes);
  }

  // The same from the ops' gradient functions.
  Tensor Derive(CaseGraph& graph, const Feed& feed) const {
    std::vector<Output> seeds;
    seeds.reserve(weights_.size());
    for (const Tensor& weight : weights_) seeds.push_back(graph.graph().Constant(weight));
    const Output gradient = graph.graph().AddGradients(ys_, {feed.output}, seeds)[0];
    if (!gradient) return Tensor::Zeros(feed.value.dtype(), feed.value.shape());
    return graph.Run({gradient})[0];
  }

 private:
  double Evaluate(CaseGraph& graph) const {
    const std::vector<Tensor> values = graph.Run(ys_);
    double sum = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const std::vector<double> y = ToDoubles(values[i]);
      sum = std::inner_product(y.begin(), y.end(), ToDoubles(weights_[i]).begin(), sum);
    }
    return sum;
  }

  std::vector<Output> ys_;
  std::vector<Tensor> weights_;
};

// One run of a check's steps, on one backend and at one level of knowledge.
class CheckRun {
 public:
  // `slopes` holds what earlier runs of the check have measured, in the order of its use.
  CheckRun(const Recipe& check, const Backend& backend, Known known, std::vector<Tensor>& slopes)
      : check_(check),
        backend_(backend),
        known_(known),
        graph_(backend.runtime, check, known),
        slopes_(slopes) {}

  void Step(const Term& step) {
    const Words expected = step.expected;
    if (expected.empty()) {
      graph_.Add(step);
      if (step.binding.empty()) graph_.Run({});
    } else if (expected[0] == "error") {
      // With more known, a shape function would refuse the node before its kernel could.
      if (known_ != Known::kNothing) return;
      const bool reads_message = backend_.plugin == "cpu-portable";  // each has its own words
      ExpectError(expected.subspan(1), reads_message, [&] { graph_.Run(graph_.Add(step)); });
    } else if (expected[0] == "gradient") {
      ExpectGradient(graph_.Add(step), expected.subspan(1));
    } else {
      ExpectValues(graph_.Add(step), expected);
    }
  }

 private:
  std::vector<Tensor> RunAndCheckShapes(const std::vector<Output>& outputs) {
    std::vector<Tensor> values = graph_.Run(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(Fits(values[i], outputs[i].shape()))
          << "output " << i << " is inferred as " << outputs[i].shape().ToString();
    }
    return values;
  }

  void ExpectValues(const std::vector<Output>& outputs, Words expected) {
    ASSERT_EQ(outputs.size(), expected.size()) << "each output needs a value, or a _";
    const std::vector<Tensor> values = RunAndCheckShapes(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (expected[i] == "_") continue;
      const Tensor wanted = Literal(expected[i]);
      const double tolerance = Allowed(check_, backend_, wanted.dtype(), Precision(wanted.dtype()));
      EXPECT_TRUE(tolerance > 0 ? Near(values[i], wanted, tolerance) : Same(values[i], wanted))
          << "output " << i << " should be " << expected[i];
      if (!IsInexact(wanted.dtype())) continue;
      Loss loss;
      loss.Add(outputs[i], values[i]);
      // An output may depend on only some of the inputs, and have no gradient by the others.
      CompareGradients(loss, /*skips_flat=*/true);
    }
  }

  // `numbers` pick among the outputs. None picks all that are not integers.
  void ExpectGradient(const std::vector<Output>& outputs, Words numbers) {
    ASSERT_GT(graph_.varied_count(), 0) << "no input is marked with @";
    const std::vector<Tensor> values = RunAndCheckShapes(outputs);
    Loss loss;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool is_picked = numbers.empty() || std::ranges::count(numbers, std::to_string(i)) > 0;
      if (is_picked && IsInexact(values[i].dtype())) loss.Add(outputs[i], values[i]);
    }
    CompareGradients(loss, /*skips_flat=*/false);
  }

  void CompareGradients(const Loss& loss, bool skips_flat) {
    for (size_t i = 0; i < graph_.varied_count(); ++i) {
      Feed& feed = graph_.varied(i);
      if (slopes_used_ == slopes_.size()) slopes_.push_back(loss.Measure(graph_, feed));
      const Tensor& measured = slopes_[slopes_used_++];
      const bool is_flat =
          std::ranges::all_of(ToDoubles(measured), [](double x) { return x == 0; });
      if (skips_flat && is_flat) continue;
      const double tolerance = measured.dtype() == DType::kFloat32 ? 2e-3 : 1e-6;
      EXPECT_TRUE(Near(loss.Derive(graph_, feed), measured, tolerance))
          << "the gradient by the input with mark number " << i << ", against central differences";
    }
  }

  const Recipe& check_;
  const Backend& backend_;
  Known known_;
  CaseGraph graph_;
  std::vector<Tensor>& slopes_;
  size_t slopes_used_ = 0;
};

// No kernel runs, so one backend is enough.
void CheckStaticShapes(const Recipe& check, const std::vector<Term>& steps) {
  CaseGraph graph(Portable(), check, Known::kAsWritten);
  for (const Term& step : steps) {
    const Words expected = Words(step.expected).subspan(step.expected.empty() ? 0 : 1);
    if (!expected.empty() && expected[0] == "error") {
      ExpectError(expected.subspan(1), /*reads_message=*/true, [&] { graph.Add(step); });
      continue;
    }
    std::vector<std::string> shapes;
    for (const Output& output : graph.Add(step)) shapes.push_back(output.shape().ToString());
    if (step.expected.empty()) continue;
    EXPECT_THAT(shapes, ::testing::ElementsAreArray(expected.begin(), expected.end())) << step.text;
  }
}

// A choice of types for each of the floats, or else for each dtype that the line asks for. `opdock
// conform` goes through all the others.
std::vector<conform::Types> TypesToCompare(const Signature& signature, const Recipe& line) {
  std::vector<conform::Types> picked;
  for (const conform::Types& types : conform::TypeChoices(signature, line)) {
    if (!types.empty()) {
      const auto& [name, dtype] = types[0];
      if (!picked.empty() && picked.back()[0].second == dtype) continue;
      if (!conform::IsFloat(dtype) && !line.settings.contains(name)) continue;
    }
    picked.push_back(types);
  }
  return picked;
}

// Whether the backend's own kernels run the nodes of `op`.
bool Serves(const Backend& backend, conform::Trial& trial, const std::string& op) {
  return std::ranges::all_of(trial.Placements(), [&](const Placement& placement) {
    return placement.op != op || placement.plugin == backend.plugin;
  });
}

// `agreement` is what follows the line's arrow. A recipe has none, and conform's tolerance.
void CompareCase(const Recipe& line, const conform::Case& test, const std::string& op,
                 Words agreement) {
  SCOPED_TRACE(test.ToString());
  std::optional<conform::Outcome> wanted;
  for (const Backend& backend : Backends()) {
    if (backend.plugin == "cpu-portable") continue;
    SCOPED_TRACE(backend.name);
    conform::Trial trial(backend.runtime, test);
    if (std::ranges::count(agreement, backend.plugin) > 0) {
      for (const conform::Case::Node& node : test.nodes) {
        EXPECT_TRUE(!node.is_result || Serves(backend, trial, node.op))
            << "it declines " << node.op;
      }
    } else if (std::ranges::count(agreement, "only") > 0 || !Serves(backend, trial, op)) {
      continue;
    }
    if (!wanted) wanted = conform::Trial(Portable(), test).Run(test);
    if (wanted->error && agreement.empty()) return;  // the reference lacks this dtype
    ASSERT_FALSE(wanted->error) << wanted->error->what();
    const conform::Outcome got = trial.Run(test);
    ASSERT_FALSE(got.error) << got.error->what();
    const conform::Outcome alone = conform::Trial(backend.runtime, test, {.threads = 1}).Run(test);
    for (size_t i = 0; i < got.values.size(); ++i) {
      SCOPED_TRACE(got.labels[i]);
      EXPECT_TRUE(Same(alone.values.at(i), got.values[i])) << "on one thread";
      const Tensor& value = wanted->values[i];
      if (agreement.empty()) {
        EXPECT_EQ(conform::Mismatch(got.values[i], value, {.largest_input = test.LargestInput()}),
                  "");
      } else {
        const double usual = ToleranceBetweenBackends(value.dtype());
        EXPECT_TRUE(Near(got.values[i], value, Allowed(line, backend, value.dtype(), usual)));
      }
    }
  }
}

}  // namespace

void RunCheck(const Recipe& check, const std::string& op) {
  const std::vector<Term> steps = check.Steps(op);
  const auto expects_shapes = [](const Term& step) {
    return !step.expected.empty() && step.expected[0] == "shapes";
  };
  if (std::ranges::any_of(steps, expects_shapes)) return CheckStaticShapes(check, steps);

  using enum Known;
  std::vector<Tensor> slopes;
  for (const Backend& backend : Backends()) {
    for (const Known known : {kNothing, kRanks, kOnlyConstants, kAllButBatch, kEverything}) {
      CheckRun run(check, backend, known, slopes);
      for (size_t i = 0; i < steps.size(); ++i) {
        SCOPED_TRACE(::testing::Message()
                     << "step " << i + 1 << ", " << steps[i].text << ", on " << backend.name
                     << " with Known " << static_cast<int>(known));
        ASSERT_NO_THROW(run.Step(steps[i]));
      }
      if (::testing::Test::HasFailure()) return;  // the other levels would only repeat it
    }
  }
}

void CompareBackends(const Recipe& line, const std::string& op) {
  const std::vector<std::string> agreement = line.Steps(op).back().expected;
  const std::vector<conform::Types> choices = TypesToCompare(StandardOps().at(op).signature, line);
  EXPECT_TRUE(agreement.empty() || !choices.empty()) << "the line must set a type";
  for (const conform::Types& types : choices) {
    conform::Case test;
    try {
      test = conform::Generate({&line, op, types, op}, StandardOps(), Portable()).test;
    } catch (const Error&) {
      if (!agreement.empty()) throw;
      continue;  // the reference cannot make an input in this dtype
    }
    test.hides_shapes = true;
    CompareCase(line, test, op, agreement);
  }
}

}  // namespace opdock::testing
