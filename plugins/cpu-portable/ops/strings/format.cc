// Writing tensors as text, and reading numbers from it.
#include <charconv>
#include <clocale>
#include <cstdio>

#include "drivers/text.h"

namespace portable {
namespace {

// Gives this thread the C locale for a while, whichever the program has chosen.
class InCLocale {
 public:
  InCLocale() : locale_(newlocale(LC_ALL_MASK, "C", nullptr)) {
    if (locale_ == nullptr) throw std::bad_alloc();
    earlier_ = uselocale(locale_);
  }
  InCLocale(const InCLocale&) = delete;
  InCLocale& operator=(const InCLocale&) = delete;
  ~InCLocale() {
    uselocale(earlier_);
    freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t earlier_;
};

template <class... Values>
void AppendFormatted(Chars& text, const char* format, Values... values) {
  const size_t start = text.size();
  for (size_t room = 32;;) {
    text.resize(start + room);
    const size_t needed = std::max(std::snprintf(&text[start], room, format, values...), 0);
    if (needed < room) return text.resize(start + needed);
    room = needed + 1;
  }
}

class AsString {
 public:
  explicit AsString(const od::Node& node)
      : width_(std::max<int64_t>(node.Int("width"), 0)), precision_(node.Int("precision")) {
    const std::string_view fill = node.Str("fill");
    od::Require(fill.empty() || (fill.size() == 1 && fill.find_first_of(" +-0#") == 0),
                "fill must be one of ' ', '+', '-', '0' and '#'");
    od::Require(!node.Bool("scientific") || !node.Bool("shortest"),
                "scientific and shortest exclude each other");
    od::Require(std::max(width_, precision_) <= kWidest, "width and precision must not exceed ",
                kWidest);
    const bool is_fraction = IsAmong(node.Type("T"), kFractions);
    od::Require(
        is_fraction || (precision_ < 0 && !node.Bool("scientific") && !node.Bool("shortest")),
        "precision, scientific and shortest are for floats only");
    const char* conversion = node.Type("T") == OD_UINT64 ? "llu" : "lld";
    if (is_fraction) conversion = ".*f";
    if (node.Bool("shortest")) conversion = ".*g";
    if (node.Bool("scientific")) conversion = ".*e";
    format_ = od::Text("%", fill, "*", conversion);
  }

  void operator()(od::Call& call, od::Tensor input) const {
    const InCLocale for_snprintf;
    const int width = static_cast<int>(width_);
    const auto real = [&](Chars& text, double value) {
      AppendFormatted(text, format_.c_str(), width,
                      static_cast<int>(std::max<int64_t>(precision_, -1)), value);
    };
    OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
      Dispatch(input.dtype(), kNumbers + od::Types<bool, od::String>{}, [&]<class T>() {
        const T value = Elements<T>(input)[i];
        if constexpr (std::is_same_v<T, od::String>) {
          text.append(std::max<int64_t>(width_ - std::ssize(value.view()), 0), ' ')
              .append(value.view());
        } else if constexpr (std::is_same_v<T, bool>) {
          text += value ? "true" : "false";
        } else if constexpr (kIsComplex<T>) {
          real(text += '(', value.real());
          real(text += ',', value.imag());
          text += ')';
        } else if constexpr (std::is_integral_v<T>) {
          if (format_ == "%*lld" && width == 0) {
            text += od::Text(value);  // the same, but faster
          } else {
            AppendFormatted(text, format_.c_str(), width, static_cast<long long>(value));
          }
        } else {
          real(text, value);
        }
      });
    });
  }

 private:
  static constexpr int64_t kWidest = 1 << 16;

  int64_t width_;
  int64_t precision_;
  std::string format_;
};

// As TensorFlow prints it: %g with the digits that the type always keeps, or else with enough to
// tell it from its neighbours.
template <class T>
void AppendFloat(Chars& text, T value) {
  std::array<char, 32> buffer{};
  const auto print = [&](int digits) {
    char* begin = buffer.data();
    const char* end =
        std::to_chars(begin, begin + buffer.size(), value, std::chars_format::general, digits).ptr;
    return std::string_view(begin, end);
  };
  std::string_view printed = print(std::numeric_limits<T>::digits10);
  T parsed = 0;
  ParseNumber(printed, od::kDType<T>, &parsed);
  if (parsed != value) printed = print(std::numeric_limits<T>::max_digits10);
  text += printed;
}

// Fills each placeholder of a template with a tensor, in nested brackets.
class Format {
 public:
  explicit Format(const od::Node& node)
      : template_(node.Str("template")),
        placeholder_(node.Str("placeholder")),
        edge_(node.Int("summarize")) {
    od::Require(!placeholder_.empty(), "placeholder is empty");
  }

  void operator()(od::Call& call) const {
    OutputStrings(call, {}, [&](int64_t /*only*/, Chars& text) {
      std::string_view rest = template_;
      for (int i = 0; i <= call.input_count(); ++i) {
        const size_t at = rest.find(placeholder_);
        od::Require((at == std::string_view::npos) == (i == call.input_count()),
                    "the template must have one placeholder for each of ", call.input_count(),
                    " inputs");
        text += rest.substr(0, at);
        if (i == call.input_count()) break;
        Show(call.input(i), 0, 0, text);
        rest.remove_prefix(at + placeholder_.size());
      }
    });
  }

 private:
  void Show(od::Tensor tensor, int axis, int64_t index, Chars& text) const {
    if (axis == tensor.rank()) return ShowElement(tensor, index, text);
    const int64_t size = tensor.dim(axis);
    const std::string gap = std::string(tensor.rank() - axis - 1, '\n') +
                            std::string(axis + 1 == tensor.rank() ? 1 : axis + 1, ' ');
    text += '[';
    for (int64_t i = 0; i < size && tensor.size() > 0; ++i) {
      if (i > 0) text += gap;
      if (i == edge_ && size > 2 * edge_) {
        text += "...";
        i = size - edge_ - 1;
      } else {
        Show(tensor, axis + 1, index * size + i, text);
      }
    }
    text += ']';
  }

  static void ShowElement(od::Tensor tensor, int64_t index, Chars& text) {
    Dispatch(tensor.dtype(), kReals + od::Types<bool, od::String>{}, [&]<class T>() {
      const od::Wide<T> value = Elements<T>(tensor)[index];
      if constexpr (std::is_same_v<T, od::String>) {
        const char* quote = tensor.rank() > 0 ? "\"" : "";
        text += od::Text(quote, value, quote);
      } else if constexpr (std::is_floating_point_v<od::Wide<T>>) {
        AppendFloat(text, value);
      } else {
        text += od::Text(value);
      }
    });
  }

  std::string template_;
  std::string placeholder_;
  int64_t edge_;  // how many entries to show at each end of an axis; negative for all
};

void ToNumber(od::Call& call, Strings input) {
  const od::MutableTensor numbers = call.Output(0, input.dims());
  for (int64_t i = 0; i < input.size(); ++i) {
    od::Require(
        ParseNumber(input[i], numbers.dtype(), numbers.mutable_bytes() + i * ElementSize(numbers)),
        "'", input[i].view(), "' is no ", od::NameOf(numbers.dtype()));
  }
}

}  // namespace

void RegisterStringsFormat(od::Plugin& plugin) {
  plugin.Kernel<AsString>("AsString");
  plugin.Kernel<Format>("StringFormat");
  plugin.Kernel<ToNumber>("StringToNumber");
}

}  // namespace portable
