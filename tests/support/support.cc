#include "support/support.h"

#include <sys/wait.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

namespace opdock::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

// Calls `visit` with a value of the real type that a dtype's elements are made of.
template <class Visit>
void WithComponentType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kComplex64: return visit(float{});
    case DType::kFloat64:
    case DType::kComplex128: return visit(double{});
    case DType::kFloat16: return visit(Half{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUInt8: return visit(uint8_t{});
    case DType::kUInt16: return visit(uint16_t{});
    case DType::kUInt32: return visit(uint32_t{});
    case DType::kUInt64: return visit(uint64_t{});
    case DType::kBool: return visit(bool{});
    default: throw Error(Code::kInvalidArgument, std::string(NameOf(dtype)) + " is not a number");
  }
}

Tensor Generate(DType dtype, const Shape& shape, const std::function<double(size_t)>& value) {
  Tensor tensor(dtype, shape);
  const std::span<std::byte> bytes = tensor.mutable_bytes();
  WithComponentType(dtype, [&]<class T>(T /*zero*/) {
    T* elements = reinterpret_cast<T*>(bytes.data());
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
      elements[i] = static_cast<T>(std::is_integral_v<T> ? std::floor(value(i)) : value(i));
    }
  });
  return tensor;
}

AssertionResult SameLayout(const Tensor& got, const Tensor& wanted) {
  if (got.dtype() == wanted.dtype() && got.shape() == wanted.shape()) return AssertionSuccess();
  return AssertionFailure() << "got " << NameOf(got.dtype()) << got.shape().ToString() << ", not "
                            << NameOf(wanted.dtype()) << wanted.shape().ToString();
}

// Tests, and the programs that they start, must not depend on the settings of whoever runs them.
const bool kSettingsAreCleared = [] {
  for (const char* name : {"OPDOCK_CONFIG", "OPDOCK_VERBOSE", "TF_CPP_MIN_LOG_LEVEL",
                           "TF_NUM_INTEROP_THREADS", "TF_NUM_INTRAOP_THREADS"}) {
    unsetenv(name);
  }
  SetLogLevel(LogLevel::kNotice);
  return true;
}();

}  // namespace

const Runtime& Portable() {
  static const Runtime kRuntime{Config{.plugins = {{"cpu-portable"}}}};
  return kRuntime;
}

const Runtime& Tuned() {
  static const Runtime kRuntime{
      Config{.plugins = {{.name = "cpu-onednn", .optional = !OPDOCK_ONEDNN}}}};
  return kRuntime;
}

Tensor Random(DType dtype, const Shape& shape, unsigned seed, double low, double high) {
  std::mt19937 engine(seed);
  return Generate(dtype, shape, [&](size_t /*index*/) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine()), -32);
  });
}

std::vector<double> ToDoubles(const Tensor& tensor) {
  std::vector<double> values;
  WithComponentType(tensor.dtype(), [&]<class T>(T /*zero*/) {
    const T* elements = reinterpret_cast<const T*>(tensor.bytes().data());
    values.assign(elements, elements + tensor.bytes().size() / sizeof(T));
  });
  return values;
}

Tensor FromDoubles(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return Generate(dtype, shape, [&](size_t index) { return values.at(index); });
}

std::vector<Tensor> RunOp(const std::string& op, const std::vector<Tensor>& inputs,
                          const Attrs& attrs, const Runtime& runtime) {
  Graph graph(runtime);
  std::vector<Output> placeholders;
  std::vector<Feed> feeds;
  for (const Tensor& input : inputs) {
    placeholders.emplace_back(graph.Add("Placeholder", {}, {{"dtype", input.dtype()}}));
    feeds.push_back({placeholders.back(), input});
  }
  const Operation node = graph.Add(op, placeholders, attrs);
  return Session(graph).Run(feeds, node.outputs(), {node});
}

AssertionResult Near(const Tensor& got, const Tensor& wanted, double tolerance) {
  if (AssertionResult layout = SameLayout(got, wanted); !layout) return layout;
  const std::vector<double> a = ToDoubles(got);
  const std::vector<double> b = ToDoubles(wanted);
  for (size_t i = 0; i < a.size(); ++i) {
    const bool near =
        std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]));
    if (!near && a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      return AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
    }
  }
  return AssertionSuccess();
}

AssertionResult Same(const Tensor& got, const Tensor& wanted) {
  if (AssertionResult layout = SameLayout(got, wanted); !layout) return layout;
  if (got.dtype() == DType::kString) {
    for (int64_t i = 0; i < got.size(); ++i) {
      const std::string_view a = got.values<String>()[i];
      const std::string_view b = wanted.values<String>()[i];
      if (a != b) return AssertionFailure() << "element " << i << " is " << a << ", not " << b;
    }
    return AssertionSuccess();
  }
  if (std::ranges::equal(got.bytes(), wanted.bytes())) return AssertionSuccess();
  return AssertionFailure() << "the bits differ. " << Near(got, wanted, 0).message();
}

AssertionResult Fails(Code code, const std::vector<std::string>& words,
                      const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return AssertionFailure() << NameOf(error.code()) << ", not " << NameOf(code) << ": "
                                << message;
    }
    for (const std::string& word : words) {
      if (message.find(word) == std::string_view::npos) {
        return AssertionFailure() << "\"" << message << "\" omits \"" << word << "\"";
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "it succeeded";
}

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "opdock-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = pattern;
}

TempFolder::~TempFolder() { std::filesystem::remove_all(path_); }

std::filesystem::path TempFolder::Write(const std::string& name, std::string_view content) const {
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

ProcessResult Shell(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the tests write these commands themselves.
  FILE* pipe = popen(("(" + command + ") 2>&1").c_str(), "r");
  if (pipe == nullptr) throw std::system_error(errno, std::generic_category());
  ProcessResult result;
  for (int next = fgetc(pipe); next != EOF; next = fgetc(pipe)) {
    result.output += static_cast<char>(next);
  }
  const int status = pclose(pipe);
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return result;
}

}  // namespace opdock::testing
