// Ops that check or show what passes through a graph.
#include <cmath>
#include <cstdio>

#include "drivers/text.h"

namespace portable {
namespace {

class Assert {
 public:
  explicit Assert(const od::Node& node) : summarize_(node.Int("summarize")) {}

  void operator()(od::Call& call, od::In<bool> condition) const {
    if (condition.Scalar("condition")) return;
    std::string message = "assertion failed:";
    for (int i = 1; i < call.input_count(); ++i)
      message += od::Text(" [", Summary(call.input(i), summarize_), "]");
    od::Fail(OD_INVALID_ARGUMENT, message);
  }

 private:
  int64_t summarize_;
};

void Emit(FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

class Print {
 public:
  explicit Print(const od::Node& node)
      : name_(node.name()),
        message_(node.Str("message")),
        most_(node.Int("first_n")),
        summarize_(node.Int("summarize")) {}

  void operator()(od::Call& call, od::Tensor input) const {
    call.Share(0, input);
    if (most_ >= 0) {
      const od::Record count = call.Open("print count", "", name_);
      call.Lock(count, od::Access::kWrite);
      if (count.WriteState<int64_t>()++ >= most_) return;
    }
    std::string line = message_;
    for (int i = 1; i < call.input_count(); ++i)
      line += od::Text("[", Summary(call.input(i), summarize_), "]");
    Emit(stderr, line + '\n');
  }

 private:
  std::string name_;
  std::string message_;
  int64_t most_;
  int64_t summarize_;
};

class PrintText {
 public:
  explicit PrintText(const od::Node& node)
      : end_(node.Str("end")), stream_(node.Str("output_stream") == "stdout" ? stdout : stderr) {
    const std::string_view name = node.Str("output_stream");
    if (name != "stdout" && name != "stderr" && !name.starts_with("log("))
      od::Decline("output_stream must be stdout, stderr or a log");
  }

  void operator()(od::Call& /*call*/, Strings input) const {
    Emit(stream_, od::Text(input.Scalar("input").view(), end_));
  }

 private:
  std::string end_;
  FILE* stream_;
};

class CheckNumerics {
 public:
  explicit CheckNumerics(const od::Node& node) : message_(node.Str("message")) {}

  void operator()(od::Call& call, od::Tensor tensor) const {
    bool has_infinity = false;
    bool has_nan = false;
    Dispatch(tensor.dtype(), od::kFloats, [&]<class T>() {
      for (const od::Wide<T> value : od::In<T>(tensor)) {
        has_infinity |= std::isinf(value);
        has_nan |= std::isnan(value);
      }
    });
    od::Require(!has_infinity, message_, ": the tensor holds ", has_nan ? "Inf and NaN" : "Inf");
    od::Require(!has_nan, message_, ": the tensor holds NaN");
    call.Share(0, tensor);
  }

 private:
  std::string message_;
};

}  // namespace

void RegisterDebugging(od::Plugin& plugin) {
  plugin.Kernel<Assert>("Assert");
  plugin.Kernel<Print>("Print");
  plugin.Kernel<PrintText>("PrintV2");
  plugin.Kernel<CheckNumerics>("CheckNumerics");
  plugin.Kernel<CheckNumerics>("CheckNumericsV2");
}

}  // namespace portable
