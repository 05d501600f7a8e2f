#include "conform/terms.h"

#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace opdock::conform {
namespace {

using Texts = std::vector<std::string>;

Texts Members(const std::string& list) {
  if (!list.starts_with('{') || !list.ends_with('}')) Refuse("'" + list + "' is no {list}");
  return Split(std::string_view(list).substr(1, list.size() - 2), ',');
}

double RealNumber(const std::string& text, Sizes& sizes) {
  if (text == "nan") return std::nan("");
  if (text == "inf") return HUGE_VAL;
  if (text == "-inf") return -HUGE_VAL;
  return sizes.Evaluate(text);
}

// A complex number is a pair in parentheses, or its real part alone.
void AppendComplex(const std::string& text, Sizes& sizes, std::vector<double>& numbers) {
  const bool is_pair = text.starts_with('(') && text.find(',') != std::string::npos;
  const Texts parts = is_pair ? Split(text.substr(1, text.size() - 2), ',') : Texts{text, "0"};
  for (const std::string& part : parts) numbers.push_back(RealNumber(part, sizes));
}

// The elements went through doubles, which hold only 53 bits.
void RestoreLongIntegers(const Texts& elements, std::span<int64_t> values) {
  for (size_t i = 0; i < elements.size(); ++i) {
    const char* const end = elements[i].data() + elements[i].size();
    int64_t exact = 0;
    const auto [stop, error] = std::from_chars(elements[i].data(), end, exact);
    if (error == std::errc() && stop == end) values[i] = exact;
  }
}

// The first steps of a Fisher-Yates shuffle.
Tensor RandomDistinct(DType dtype, const Shape& shape, double bound, Random& random) {
  const int64_t count = RandomTensor(random, DType::kBool, shape).size();
  if (bound < count || bound > 1e8) Refuse("~distinct does not suit " + shape.ToString());
  std::vector<double> numbers(static_cast<size_t>(bound));
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int64_t i = 0; i < count; ++i) {
    std::swap(numbers[i], numbers[i + random.Below(std::ssize(numbers) - i)]);
  }
  numbers.resize(count);
  return FromNumbers(dtype, shape, numbers);
}

}  // namespace

DType DTypeNamed(const std::string& name) {
  for (od_dtype dtype = OD_FLOAT32; od::IsDType(dtype); ++dtype) {
    if (od::NameOf(dtype) == name) return DType{dtype};
  }
  Refuse("'" + name + "' is no dtype");
}

std::string Unquoted(const std::string& text) {
  if (!text.starts_with('\'')) return text;
  std::string bytes = text.substr(1, text.size() - 2);
  for (size_t at = 0; (at = bytes.find("\\x", at)) != std::string::npos; ++at) {
    const int64_t byte = std::strtol(bytes.substr(at + 2, 2).c_str(), nullptr, 16);
    bytes.replace(at, 4, 1, static_cast<char>(byte));
  }
  return bytes;
}

Tensor MakeConstant(DType dtype, std::string_view text, Sizes& sizes) {
  const std::string_view stated_shape = text.substr(0, text.starts_with('[') ? text.find('{') : 0);
  Texts elements = {std::string(text.substr(stated_shape.size()))};
  std::vector<int64_t> dims;
  while (!elements.empty() && elements[0].starts_with('{')) {
    dims.push_back(std::ssize(Members(elements[0])));
    for (const std::string& list : std::exchange(elements, {})) {
      std::ranges::move(Members(list), std::back_inserter(elements));
    }
  }
  const Shape shape = stated_shape.empty() ? Shape(dims) : sizes.ShapeOf(stated_shape);

  if (dtype == DType::kString) {
    std::ranges::transform(elements, elements.begin(), Unquoted);
    return Tensor::Strings(shape, elements);
  }
  std::vector<double> numbers;
  for (const std::string& element : elements) {
    if (IsComplex(dtype)) {
      AppendComplex(element, sizes, numbers);
    } else {
      numbers.push_back(RealNumber(element, sizes));
    }
  }
  Tensor tensor = FromNumbers(dtype, shape, numbers);
  if (dtype == DType::kInt64) RestoreLongIntegers(elements, tensor.mutable_values<int64_t>());
  return tensor;
}

Tensor MakeRandom(DType dtype, const Shape& shape, const std::string& range, Sizes& sizes,
                  Random& random) {
  if (range.empty() || range == "finite") return RandomTensor(random, dtype, shape);
  if (range == "special") {
    const std::vector<double> specials = {-7, -1.5, -0.0, 0,        0.25,      1,
                                          2,  6,    9,    HUGE_VAL, -HUGE_VAL, std::nan("")};
    std::vector<double> numbers = ToNumbers(RandomTensor(random, dtype, shape));
    for (double& number : numbers) number = random.Pick(specials);
    return FromNumbers(dtype, shape, numbers);
  }
  if (range == "infinite_ends") {
    std::vector<double> numbers = ToNumbers(RandomTensor(random, dtype, shape, -1, 1));
    if (!numbers.empty()) numbers.front() = numbers.back() = HUGE_VAL;
    return FromNumbers(dtype, shape, numbers);
  }

  const Texts bounds = Split(range, ':');
  if (bounds.size() != 2) Refuse("'" + range + "' is no range");
  const double high = sizes.Evaluate(bounds[1]);
  if (bounds[0] == "distinct") return RandomDistinct(dtype, shape, high, random);
  if (bounds[0] == "sorted") {
    std::vector<double> numbers = ToNumbers(RandomTensor(random, dtype, shape, 0, high));
    std::ranges::sort(numbers);
    return FromNumbers(dtype, shape, numbers);
  }
  return RandomTensor(random, dtype, shape, sizes.Evaluate(bounds[0]), high);
}

AttrValue MakeAttr(const AttrSpec& spec, const std::string& text, Sizes& sizes,
                   const Types& types) {
  const auto each = [&](const auto& parse) -> AttrValue {
    if (!spec.is_list) return parse(text);
    std::vector<decltype(parse(text))> values;
    for (const std::string& member : Members(text)) values.push_back(parse(member));
    return values;
  };
  using Text = const std::string&;
  switch (spec.kind) {
    case AttrKind::kInt: return each([&](Text one) { return sizes.Integer(one); });
    case AttrKind::kFloat: return each([&](Text one) -> float { return sizes.Evaluate(one); });
    case AttrKind::kBool: return each([&](Text one) { return sizes.Evaluate(one) != 0; });
    case AttrKind::kString: return each(Unquoted);
    case AttrKind::kType:
      return each([&](Text one) {
        const auto tied = std::ranges::find(types, one, &Types::value_type::first);
        return tied != types.end() ? tied->second : DTypeNamed(one);
      });
    case AttrKind::kShape:
      return each([&](Text one) {
        std::vector<int64_t> dims;
        if (one == "?") return Shape::Unknown();
        for (Text size : Members(one)) dims.push_back(sizes.Integer(size));
        return Shape(dims);
      });
    default: Refuse("attribute '" + spec.name + "' is of a kind that a recipe cannot set");
  }
}

}  // namespace opdock::conform
