// Ops that look outside the graph, or check what passes through it: files, printing and assertions.
#include <cmath>
#include <cstdio>

#include "drivers/files.h"
#include "drivers/rows.h"
#include "drivers/text.h"
#include "state/families.h"

namespace portable {
namespace {

void ReadWholeFile(od::Call& call, Strings filename) {
  call.Output<od::String>(0, {})[0] = ReadFile(call, PathArgument(filename, "filename"));
}

void WriteWholeFile(od::Call& call, Strings filename, Strings contents) {
  WriteFile(call, PathArgument(filename, "filename"), contents.Scalar("contents"));
}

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
    od::Require(!has_infinity && !has_nan, message_, ": the tensor holds ",
                !has_nan       ? "Inf"
                : has_infinity ? "Inf and NaN"
                               : "NaN");
    call.Share(0, tensor);
  }

 private:
  std::string message_;
};

class EnsureShape {
 public:
  explicit EnsureShape(const od::Node& node) : shape_(node.ShapeAttr("shape")) {}

  void operator()(od::Call& call, od::Tensor input) const {
    od::Require(!shape_.has_rank() || Fits(input.dims(), shape_.dims()), "shape ", input.dims(),
                " does not fit the expected shape ", shape_.dims());
    call.Share(0, input);
  }

 private:
  od::Shape shape_;
};

class CountUpTo {
 public:
  explicit CountUpTo(const od::Node& node) : dtype_(node.Type("T")), limit_(node.Int("limit")) {}

  void operator()(od::Call& call) const {
    const od::Record variable = call.Handle(0);
    call.Lock(variable, od::Access::kWrite);
    const od::Tensor value = ReadVariable(variable, dtype_);
    value.RequireRank(0, "the variable");
    const int64_t count = value.Index(0);
    if (count >= limit_) od::Fail(OD_OUT_OF_RANGE, "the count has reached its limit of ", limit_);
    OutputIndices(call, 0, {}, Sizes(count));
    ConvertInto(call, OD_INT64, Sizes(count + 1).data(), variable.Write());
  }

 private:
  od_dtype dtype_;
  int64_t limit_;
};

// Its elements start as zeros.
class Temporary {
 public:
  explicit Temporary(const od::Node& node)
      : name_(node.name()), dtype_(node.Type("dtype")), shape_(node.ShapeAttr("shape")) {
    od::Require(shape_.is_known(), "shape must give every size");
  }

  void operator()(od::Call& call) const {
    const od::Record variable = call.Open(OD_VARIABLE_TYPE, "", name_, OD_LIFETIME_HANDLES);
    const od::MutableTensor value = variable.Allocate(0, dtype_, shape_.dims());
    ZeroBytes(call, value.mutable_bytes(), value.size() * ElementSize(value));
    call.OutputHandle(0, variable);
  }

 private:
  std::string name_;
  od_dtype dtype_;
  od::Shape shape_;
};

// The variable ends with its last handle.
void ReadTemporary(od::Call& call) {
  const od::Record variable = call.Handle(0);
  call.Lock(variable, od::Access::kRead);
  call.Share(0, variable.Read());
}

void DoNothing(od::Call& /*call*/) {}

}  // namespace

void RegisterEffects(od::Plugin& plugin) {
  plugin.Kernel<ReadWholeFile>("ReadFile");
  plugin.Kernel<WriteWholeFile>("WriteFile");
  plugin.Kernel<Print>("Print");
  plugin.Kernel<PrintText>("PrintV2");
  plugin.Kernel<CheckNumerics>("CheckNumerics");
  plugin.Kernel<CheckNumerics>("CheckNumericsV2");
  plugin.Kernel<EnsureShape>("EnsureShape", {}, {.carried_inputs = od::Args(0)});
  plugin.Kernel<CountUpTo>("CountUpTo");
  plugin.Kernel<CountUpTo>("ResourceCountUpTo");
  plugin.Kernel<Temporary>("TemporaryVariable");
  plugin.Kernel<ReadTemporary>("DestroyTemporaryVariable");
  plugin.Kernel<DoNothing>("DisableCopyOnRead");
}

}  // namespace portable
