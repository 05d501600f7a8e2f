#include "table.h"

#include <sstream>

namespace opdock::testing {
namespace {

double Tolerance(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kComplex64: return 1e-6;
    case DType::kFloat64:
    case DType::kComplex128: return 1e-14;
    case DType::kFloat16: return 1e-3;
    default: return 0;
  }
}

std::string Unescape(std::string word) {
  for (size_t at = word.find('%'); at != std::string::npos; at = word.find('%', at + 1)) {
    word.replace(at, 3, 1, static_cast<char>(std::stoi(word.substr(at + 1, 2), nullptr, 16)));
  }
  return word == "''" ? "" : word;
}

std::string Describe(const char* op, const std::vector<const char*>& inputs) {
  std::string text = op;
  for (const char* input : inputs) text.append(" | ").append(input);
  return text;
}

}  // namespace

DType ParseDType(const std::string& name) {
  if (name.empty()) return DType::kFloat32;
  for (od_dtype dtype = 1; od::IsDType(dtype); ++dtype) {
    if (od::NameOf(dtype) == name) return static_cast<DType>(dtype);
  }
  throw std::invalid_argument("no dtype is called " + name);
}

Tensor Literal(std::string_view text) {
  std::istringstream words{std::string(text)};
  std::string head;
  words >> head;
  const size_t bracket = std::min(head.find('['), head.size());
  const DType dtype = ParseDType(head.substr(0, bracket));
  std::vector<int64_t> dims;
  std::istringstream sizes(head.substr(bracket));
  for (int64_t size = 0; sizes.ignore() >> size;) dims.push_back(size);

  std::vector<std::string> strings;
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  for (std::string word; words >> word;) {
    strings.push_back(Unescape(word));
    if (dtype == DType::kInt64) integers.push_back(std::stoll(word));
    if (dtype != DType::kString) numbers.push_back(std::stod(word));
  }
  if (dtype == DType::kString) return Tensor::Strings(dims, strings);
  if (dtype == DType::kInt64) return Tensor::Of(dims, integers);
  const Tensor tensor = FromDoubles(dtype, dims, numbers);
  if (ToDoubles(tensor).size() != numbers.size()) throw std::invalid_argument(std::string(text));
  return tensor;
}

std::vector<Tensor> Literals(const std::vector<const char*>& texts) {
  std::vector<Tensor> tensors(texts.size());
  std::transform(texts.begin(), texts.end(), tensors.begin(), Literal);
  return tensors;
}

void ExpectTensors(const std::vector<Tensor>& got, const std::vector<const char*>& wanted) {
  ASSERT_GE(got.size(), wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Tensor literal = Literal(wanted[i]);
    const double tolerance = Tolerance(literal.dtype());
    EXPECT_TRUE(tolerance > 0 ? Near(got[i], literal, tolerance) : Same(got[i], literal))
        << "output " << i << " should be " << wanted[i];
  }
}

void ExpectResults(const std::vector<Example>& examples) {
  for (const Example& example : examples) {
    SCOPED_TRACE(Describe(example.op, example.inputs));
    EXPECT_NO_THROW(
        ExpectTensors(RunOp(example.op, Literals(example.inputs), example.attrs), example.outputs));
  }
}

void ExpectRefusals(const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    EXPECT_TRUE(Fails(mistake.code, {mistake.message}, [&] {
      RunOp(mistake.op, Literals(mistake.inputs), mistake.attrs);
    })) << Describe(mistake.op, mistake.inputs);
  }
}

Operation Bench::Variable(const char* value) {
  const Operation variable = graph_.Add(
      "VariableV2", {}, {{"dtype", Literal(value).dtype()}, {"shape", Shape::Unknown()}});
  Run("Assign", {variable}, {value});
  return variable;
}

Operation Bench::Resource(const char* value) {
  const Operation handle = graph_.Add(
      "VarHandleOp", {}, {{"dtype", Literal(value).dtype()}, {"shape", Shape::Unknown()}});
  Run("AssignVariableOp", {handle}, {value});
  return handle;
}

std::vector<Tensor> Bench::Run(const std::string& op, std::vector<Output> state,
                               const std::vector<const char*>& inputs, const Attrs& attrs) {
  std::vector<Feed> feeds;
  for (const Tensor& input : Literals(inputs)) {
    state.emplace_back(graph_.Add("Placeholder", {}, {{"dtype", input.dtype()}}));
    feeds.push_back({state.back(), input});
  }
  const Operation node = graph_.Add(op, state, attrs);
  return session_.Run(feeds, node.outputs(), {node});
}

}  // namespace opdock::testing
