#include "job.h"

#include <fmt/format.h>

#include <charconv>
#include <future>
#include <random>
#include <ranges>
#include <set>

#include "convert.h"
#include "io/elements.h"
#include "io/npy.h"
#include "npz.h"

namespace opdock::cli {
namespace {

[[noreturn]] void Refuse(const std::string& problem) {
  throw Error(Code::kInvalidArgument, problem);
}

std::pair<std::string, std::string> Split(const std::string& argument, std::string_view flag,
                                          std::string_view form) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos)
    Refuse(fmt::format("{} {} must have the form {}", flag, argument, form));
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

// A signature's own name for an input comes before a node's.
Output FindInput(const Graph& graph, const ModelSignature& signature, const std::string& name) {
  if (const auto input = signature.inputs.find(name); input != signature.inputs.end())
    return input->second;
  if (!signature.inputs.empty() && !graph.FindOperation(name.substr(0, name.find(':')))) {
    throw Error(Code::kNotFound, fmt::format("there is no input '{}'; the signature takes {}", name,
                                             fmt::join(std::views::keys(signature.inputs), ", ")));
  }
  return graph.GetOutput(name);
}

std::string InputName(const ModelSignature& signature, Output input) {
  for (const auto& [name, output] : signature.inputs) {
    if (output == input) return name;
  }
  return input.operation().name();
}

// The placeholders that the run needs, and that are not fed.
std::vector<Output> OpenInputs(const Job& job) {
  std::vector<Operation> pending = job.targets;
  const auto follow = [&](const std::vector<Output>& outputs) {
    for (const Output& output : outputs) {
      if (std::ranges::count(job.feeds, output, &Feed::output) == 0)
        pending.push_back(output.operation());
    }
  };
  follow(job.fetches);
  std::vector<Output> open;
  for (std::set<const void*> seen; !pending.empty();) {
    const Operation node = pending.back();
    pending.pop_back();
    if (!seen.insert(node.node()).second) continue;
    if (node.op() == "Placeholder" &&
        std::ranges::count(job.feeds, Output(node), &Feed::output) == 0)
      open.emplace_back(node);
    follow(node.inputs());
    std::ranges::copy(node.control_inputs(), std::back_inserter(pending));
  }
  return open;
}

Shape ParseShape(const std::string& text) {
  std::vector<int64_t> dims;
  for (const auto part : std::views::split(text, ',')) {
    const std::string_view digits(part.begin(), part.end());
    int64_t& size = dims.emplace_back(-1);
    if (std::from_chars(digits.begin(), digits.end(), size).ptr != digits.end() || size < 0)
      Refuse(fmt::format("'{}' is no shape; write it like 1,224,224,3", text));
  }
  return dims;
}

Shape SeededShape(const std::string& name, const Shape& declared, int64_t batch) {
  std::vector<int64_t> dims = declared.dims();
  if (!dims.empty() && dims[0] == Shape::kUnknown) dims[0] = batch;
  if (!declared.has_rank() || !Shape(dims).is_known()) {
    Refuse(fmt::format(
        "input '{0}' has shape {1}: give its sizes with --shape {0}=SIZE,..., or feed it", name,
        declared.ToString()));
  }
  return dims;
}

template <class T>
Tensor Converted(const Shape& shape, const std::vector<float>& noise) {
  Tensor tensor(kDType<T>, shape);
  std::ranges::transform(noise, tensor.mutable_values<T>().begin(),
                         [](float value) { return static_cast<T>(value); });
  return tensor;
}

// Floats are uniform in [0, 1). Integers are 0 or 1, which are valid as labels and as indices.
Tensor Seeded(DType dtype, const Shape& shape, std::mt19937& random) {
  Tensor zeros = Tensor::Zeros(dtype, shape);
  std::vector<float> noise(zeros.size());
  for (float& value : noise) value = std::uniform_real_distribution<float>()(random);
  switch (dtype) {
    case DType::kFloat32: return Converted<float>(shape, noise);
    case DType::kFloat64: return Converted<double>(shape, noise);
    case DType::kFloat16: return Converted<Half>(shape, noise);
    case DType::kBFloat16: return Converted<BFloat16>(shape, noise);
    default: break;
  }
  for (float& value : noise) value *= dtype == DType::kString ? 1000 : 2;
  if (dtype == DType::kInt32) return Converted<int32_t>(shape, noise);
  if (dtype == DType::kInt64) return Converted<int64_t>(shape, noise);
  if (dtype == DType::kUInt8) return Converted<uint8_t>(shape, noise);
  if (dtype != DType::kString) return zeros;
  std::vector<std::string> words;
  words.reserve(noise.size());
  for (const float value : noise) words.push_back(fmt::format("word{}", static_cast<int>(value)));
  return Tensor::Strings(shape, words);
}

Feed FeedOf(const Graph& graph, const ModelSignature& signature, const std::string& name,
            const Tensor& value) {
  const Output input = FindInput(graph, signature, name);
  try {
    return {input, Convert(value, input.dtype())};
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("input '{}' {}", name, error.what()));
  }
}

void AddFeeds(Job& job, const ModelOptions& options, const ModelSignature& signature) {
  const Graph& graph = job.model.graph();
  for (const std::string& argument : options.feeds) {
    if (argument.ends_with(".npz")) {
      if (argument.find('=') != std::string::npos && !std::filesystem::exists(argument))
        Refuse(fmt::format("--feed {}: a .npz file names its arrays itself, so leave out NAME=",
                           argument));
      for (const auto& [name, value] : ReadNpz(argument))
        job.feeds.push_back(FeedOf(graph, signature, name, value));
    } else {
      const auto [name, file] = Split(argument, "--feed", "NAME=FILE.npy or FILE.npz");
      job.feeds.push_back(FeedOf(graph, signature, name, io::ReadNpy(file)));
    }
  }
  for (const auto& [name, value] : signature.defaults) {
    const Output input = FindInput(graph, signature, name);
    if (std::ranges::count(job.feeds, input, &Feed::output) == 0)
      job.feeds.push_back({input, value, PathUse::kNone});
  }
}

// TensorFlow takes such a feed, and so do we, but it is the likely cause of an error further on.
void WarnOfOddShapes(const Job& job, const ModelSignature& signature) {
  for (const auto& [input, value, paths] : job.feeds) {
    const Shape& declared = input.shape();
    const auto fits = [](int64_t wanted, int64_t size) {
      return wanted == Shape::kUnknown || wanted == size;
    };
    if (!declared.has_rank() || std::ranges::equal(declared.dims(), value.dims(), fits)) continue;
    Log(LogLevel::kWarning, fmt::format("input '{}' has shape {}, but the model declares {}",
                                        io::Escape(InputName(signature, input)),
                                        value.shape().ToString(), declared.ToString()));
  }
}

void AddSeededFeeds(Job& job, const ModelOptions& options, const ModelSignature& signature) {
  std::mt19937 random(options.seed);
  for (const std::string& argument : options.shapes) {
    const auto [name, sizes] = Split(argument, "--shape", "NAME=SIZE,...");
    const Output input = FindInput(job.model.graph(), signature, name);
    job.feeds.push_back({input, Seeded(input.dtype(), ParseShape(sizes), random)});
  }
  for (const Output& input : OpenInputs(job)) {
    job.feeds.push_back(
        {input,
         Seeded(input.dtype(),
                SeededShape(InputName(signature, input), input.shape(), options.batch), random)});
  }
}

std::vector<double> TimeOneCaller(Job& job, Seconds duration) {
  std::vector<double> latencies;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point before = start; latencies.empty() || before - start < duration;) {
    job.Run();
    const Clock::time_point after = Clock::now();
    latencies.push_back(Seconds(after - before).count() * 1e6);
    before = after;
  }
  return latencies;
}

}  // namespace

Job::Job(const Runtime& runtime, const ModelOptions& options, Unfed unfed)
    : model(runtime, options.model, LoadOptionsOf(options)),
      fetches(FindOutputs(model.graph(), options.fetches)),
      labels(options.fetches),
      targets(FindOperations(model.graph(), options.targets)) {
  const bool names_nothing = fetches.empty() && targets.empty();
  const bool uses_signature =
      !options.signature.empty() || (names_nothing && !model.signatures().empty());
  const ModelSignature signature =
      uses_signature ? model.signature(options.signature) : ModelSignature();
  for (const auto& [name, output] : signature.outputs) {
    fetches.push_back(output);
    labels.push_back(name);
  }
  std::ranges::copy(signature.targets, std::back_inserter(targets));
  if (names_nothing && !uses_signature) {
    if (unfed == Unfed::kRefuse || !model.Variables().empty())
      Refuse(
          "say what to compute, with --fetch NAME or --target NAME; `opdock show` lists the "
          "outputs");
    fetches = Sinks(model.graph());
    for (const Output& fetch : fetches) labels.push_back(fetch.name());
  }

  AddFeeds(*this, options, signature);
  if (unfed == Unfed::kSeed) AddSeededFeeds(*this, options, signature);
  WarnOfOddShapes(*this, signature);
  // A path that cannot be written must show before the work, not after it.
  for (const std::filesystem::path result : {options.save, options.out, options.profile}) {
    if (result.has_parent_path()) std::filesystem::create_directories(result.parent_path());
  }
  for (const Output& input : OpenInputs(*this)) {
    Refuse(fmt::format("input '{0}' must be fed, with {1} of shape {2}: add --feed {0}=FILE.npy",
                       InputName(signature, input), NameOf(input.dtype()),
                       input.shape().ToString()));
  }
  for (const Operation& initializer : FindOperations(model.graph(), options.initializers))
    model.session().Run(feeds, {}, {initializer});
}

std::vector<double> TimeRuns(Job& job, Seconds duration, int callers) {
  std::vector<std::future<std::vector<double>>> others;
  for (int i = 1; i < callers; ++i)
    others.push_back(std::async(std::launch::async, TimeOneCaller, std::ref(job), duration));
  std::vector<double> latencies = TimeOneCaller(job, duration);
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(latencies));
  std::ranges::sort(latencies);
  return latencies;
}

LoadOptions LoadOptionsOf(const ModelOptions& options) {
  LoadOptions load{.checkpoint = options.restore,
                   .allows_no_checkpoint = !options.initializers.empty()};
  if (!options.tags.empty()) load.tags = options.tags;
  load.session.timeout =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(options.timeout));
  return load;
}

std::vector<Output> FindOutputs(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<Output> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names)
    outputs.push_back(graph.GetOutput(name.substr(0, name.find('='))));
  return outputs;
}

std::vector<Operation> FindOperations(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<Operation> operations;
  for (const std::string& name : names) {
    const Operation found = graph.FindOperation(name);
    operations.push_back(found ? found : graph.GetOutput(name).operation());
  }
  return operations;
}

std::vector<Output> Sinks(const Graph& graph) {
  const std::vector<Operation> nodes = graph.Operations();
  std::set<const void*> read;
  for (const Operation& node : nodes) {
    for (const Output& input : node.inputs()) read.insert(input.operation().node());
    for (const Operation& control : node.control_inputs()) read.insert(control.node());
  }
  std::vector<Output> sinks;
  for (const Operation& node : nodes) {
    // Loops and branches leave unread Exit and Identity nodes behind.
    const bool is_leftover =
        node.op() == "Exit" || node.op() == "Switch" ||
        (node.op() == "Identity" && node.inputs()[0].operation().op() == "Switch");
    if (!read.contains(node.node()) && node.output_count() > 0 && !node.inputs().empty() &&
        !is_leftover)
      sinks.emplace_back(node);
  }
  return sinks;
}

void ReportProfile(const ModelOptions& options, std::span<const Span> spans) {
  if (options.profile.empty()) return;
  WriteTrace(spans, options.profile);
  fmt::print("\n{}", CostliestNodes(spans));
}

}  // namespace opdock::cli
