// Plays the scripts in examples/. Most results are TensorFlow 2.19's; the rest were worked out.
//
// A line is a call, and an indented line goes on in the same graph and session:
//
//   name = Op attribute=value ... | input | input ... => output | output ...
//
// Tensors are written as for Literal. An input may be `$name` or `$name:1`, an output `_` is not
// compared, and `=> !words` wants a refusal. Each call is run with its inputs fed, and again with
// them as constants, when the inferred shapes must fit the results. Its gradients by the inputs
// marked `~` are compared with central differences.
#include <map>

#include "table.h"

namespace opdock::testing {
namespace {

using Words = std::vector<std::string>;

Words Split(std::string_view text, std::string_view separator) {
  Words parts;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) parts.emplace_back(text.substr(begin, end - begin));
    begin = end + separator.size();
  }
  return parts;
}

template <class T, class Parse>
std::vector<T> ParseList(std::string_view text, const Parse& parse) {
  std::vector<T> values;
  for (const std::string& item : Split(text.substr(1, text.size() - 2), ","))
    values.push_back(parse(item));
  return values;
}

AttrValue ParseAttr(const std::string& name, const std::string& text) {
  const auto integer = [](const std::string& item) { return int64_t{std::stoll(item)}; };
  const auto quoted = [](const std::string& item) { return item.substr(1, item.size() - 2); };
  const auto dtype = [](const std::string& item) { return ParseDType(item); };
  if (text.starts_with("shapes"))
    return std::vector{Shape(ParseList<int64_t>(text.substr(6), integer))};
  if (text.starts_with("shape")) return Shape(ParseList<int64_t>(text.substr(5), integer));
  if (text == "true" || text == "false") return text == "true";
  if (text[0] == '\'') return quoted(text);
  if (std::isalpha(text[0]) != 0) return dtype(text);
  if (text[0] != '[')
    return text.find('.') != std::string::npos ? AttrValue(std::stod(text))
                                               : AttrValue(integer(text));
  if (text[1] == '\'' || name.ends_with("keys")) return ParseList<std::string>(text, quoted);
  if (name.ends_with("types")) return ParseList<DType>(text, dtype);
  return ParseList<int64_t>(text, integer);
}

struct Script {
  std::string op;  // of its first line
  Words lines;
};

void PrintTo(const Script& script, std::ostream* out) { *out << script.lines[0]; }

std::vector<Script> AllScripts() {
  std::vector<Script> scripts;
  for (const std::string file : {"arrays", "images", "layers", "math", "sparse", "state", "text"}) {
    for (const std::string& line :
         Split(ReadFile(OPDOCK_SOURCE_DIR "/tests/cpu-portable/examples/" + file + ".txt"), "\n")) {
      if (line[0] == '#') continue;
      const Words words = Split(line, " ");
      if (line[0] != ' ') scripts.push_back({words[words.size() > 2 && words[1] == "=" ? 2 : 0]});
      scripts.back().lines.push_back(line);
    }
  }
  return scripts;
}

class Player {
 public:
  explicit Player(bool feeds) : feeds_inputs_(feeds) {}

  void Play(const std::string& line) {
    SCOPED_TRACE(line);
    const Words sides = Split(line, " => ");
    const std::string wanted = sides.size() > 1 ? sides[1] : "";
    if (wanted.starts_with('!')) {
      if (!feeds_inputs_) return;
      EXPECT_THAT([&] { Run(Add(sides[0])); },
                  ::testing::ThrowsMessage<Error>(::testing::HasSubstr(wanted.substr(1))));
      return;
    }
    const Operation node = Add(sides[0]);
    const Words outputs = Split(wanted, " | ");
    ASSERT_EQ(std::ssize(outputs), node.output_count());
    if (!outputs.empty() && std::ranges::count(outputs, "_") == node.output_count()) return;
    const std::vector<Tensor> results = Run(node);
    for (int i = 0; i < node.output_count(); ++i) {
      if (outputs[i] == "_") continue;
      const Tensor literal = Literal(outputs[i]);
      EXPECT_TRUE(IsReal(literal) || literal.dtype() == DType::kComplex64
                      ? Near(results[i], literal, literal.dtype() == DType::kFloat64 ? 1e-13 : 2e-6)
                      : Same(results[i], literal))
          << "output " << i;
      const Shape inferred = node.output(i).shape();
      EXPECT_TRUE(!inferred.has_rank() ||
                  std::ranges::equal(inferred.dims(), literal.shape().dims(),
                                     [](int64_t a, int64_t b) { return a < 0 || a == b; }))
          << "output " << i << " is inferred as " << inferred.ToString();
      if (IsReal(literal) && !varied_.empty() && !IsFlow(node))
        CheckGradients(node.output(i), literal.shape());
    }
  }

 private:
  static bool IsReal(const Tensor& tensor) {
    return tensor.dtype() == DType::kFloat32 || tensor.dtype() == DType::kFloat64;
  }
  // These ops' floats are an array's flow, or come from its gradient array.
  static bool IsFlow(const Operation& node) {
    return node.op().starts_with("TensorArray") &&
           (node.op() == "TensorArrayV3" || !node.attrs().contains("dtype") ||
            node.inputs()[0].operation().op() != "TensorArrayV3");
  }

  Operation Add(const std::string& call) {
    const Words parts = Split(call, " | ");
    Words head = Split(parts[0], " ");
    const std::string name = head.size() > 2 && head[1] == "=" ? head[0] : "";
    if (!name.empty()) head.erase(head.begin(), head.begin() + 2);
    Attrs attrs;
    for (const std::string& setting : std::span(head).subspan(1)) {
      const std::string key = setting.substr(0, setting.find('='));
      attrs.emplace(key, ParseAttr(key, setting.substr(key.size() + 1)));
    }
    std::vector<Output> inputs;
    for (const std::string& input : std::span(parts).subspan(1)) inputs.push_back(Input(input));
    return named_[name] = graph_.Add(head[0], inputs, attrs);
  }

  Output Input(const std::string& text) {
    if (text[0] == '$') {
      const Words parts = Split(text.substr(1), ":");
      return named_.at(parts[0]).output(parts.size() > 1 ? std::stoi(parts[1]) : 0);
    }
    const bool varies = text[0] == '~';
    const Tensor value = Literal(text.substr(varies ? 1 : 0));
    if (!feeds_inputs_ && !varies) return graph_.Constant(value);
    if (varies) varied_.push_back(feeds_.size());
    const Output place = graph_.Add(
        "Placeholder", {},
        {{"dtype", value.dtype()}, {"shape", feeds_inputs_ ? Shape::Unknown() : value.shape()}});
    feeds_.push_back({place, value});
    return place;
  }

  std::vector<Tensor> Run(const Operation& node) {
    return session_.Run(feeds_, node.outputs(), {node});
  }

  void CheckGradients(Output y, const Shape& shape) {
    constexpr double kStep = 0x1p-8;
    const Tensor weights = Random(y.dtype(), shape, 1);
    const Output loss = graph_.Add("Mul", {y, graph_.Constant(weights)});
    for (const size_t index : varied_) {
      auto& [x, value, paths] = feeds_[index];
      const Tensor original = value;
      std::vector<double> slopes;
      for (size_t i = 0; i < ToDoubles(original).size(); ++i) {
        slopes.push_back(0);
        for (const double step : {kStep, -kStep}) {
          std::vector<double> moved = ToDoubles(original);
          moved[i] += step;
          value = FromDoubles(original.dtype(), original.shape(), moved);
          for (const double term : ToDoubles(session_.Run(feeds_, {loss})[0]))
            slopes.back() += term / (2 * step);
        }
      }
      value = original;
      if (std::ranges::count(slopes, 0) == std::ssize(slopes)) continue;
      const Tensor derived = session_.Run(feeds_, graph_.AddGradients({loss}, {x}))[0];
      EXPECT_TRUE(Near(derived, FromDoubles(original.dtype(), original.shape(), slopes), 2e-3))
          << "the gradient by fed input " << index;
    }
  }

  bool feeds_inputs_;
  Graph graph_{Portable()};
  Session session_{graph_};
  std::map<std::string, Operation> named_;
  std::vector<Feed> feeds_;
  std::vector<size_t> varied_;  // among the feeds
};

class ExampleTest : public ::testing::TestWithParam<Script> {};

TEST_P(ExampleTest, GivesItsResults) {
  for (const bool feeds : {true, false}) {
    Player player(feeds);
    for (const std::string& line : GetParam().lines) player.Play(line);
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, ExampleTest, ::testing::ValuesIn(AllScripts()), [](const auto& row) {
  return row.param.op + "_" + std::to_string(row.index);
});

}  // namespace
}  // namespace opdock::testing
