// The body of a request to classify or to regress, whose examples become tf.Examples.

#include <cmath>

#include "opdock_serving.pb.h"
#include "serve/rest/json_reader.h"
#include "serve/rest/json_replies.h"
#include "serve/rest/json_requests.h"

namespace opdock::serve {
namespace {

using Feature = wire::Example::Feature;

// The first value settles the kind of a feature.
class FeatureReader {
 public:
  FeatureReader(std::string_view name, Feature& feature) : name_(name), feature_(feature) {}

  void Read(json::Value& value) {
    if (!json::IsList(value)) return Add(value);
    for (auto item : json::Checked(value.get_array())) {
      json::Value& element = json::Checked(item);
      Add(element);
    }
  }

 private:
  void Add(json::Value& value) {
    if (json::IsString(value)) return AddBytes(std::string(json::Checked(value.get_string())));
    if (json::IsObject(value)) {
      json::Object object = json::Checked(value.get_object());
      if (!json::IsBinary(object)) RefuseType("Object");
      return AddBytes(json::ReadBinary(object));
    }
    const std::string_view text = json::TextOf(value);
    if (text == "true" || text == "false") return AddInteger(text == "true" ? 1 : 0);
    if (const auto integer = json::ReadNumber<int64_t>(value)) return AddInteger(*integer);
    if (json::ReadNumber<uint64_t>(value)) {
      Refuse("Feature: {} has uint64_t element. Only int64_t is supported.", name_);
    }
    const std::optional<double> number = json::ReadNumber<double>(value);
    if (!number) RefuseType(json::TypeOf(value));
    RequireKind(Feature::kFloats);
    const auto element = static_cast<float>(*number);
    if (std::isfinite(*number) && std::isinf(element)) {
      Refuse("Feature: {} has the element {}, which is too large for a float", name_, *number);
    }
    feature_.mutable_floats()->add_values(element);
  }

  void AddBytes(std::string bytes) {
    RequireKind(Feature::kStrings);
    feature_.mutable_strings()->add_values(std::move(bytes));
  }

  void AddInteger(int64_t value) {
    RequireKind(Feature::kInts);
    feature_.mutable_ints()->add_values(value);
  }

  void RequireKind(Feature::KindCase kind) const {
    static constexpr std::array kNames = {"", "bytes", "float", "int64"};
    const Feature::KindCase current = feature_.kind_case();
    if (current == kind || current == Feature::KIND_NOT_SET) return;
    Refuse("Unexpected element type in feature: {} expecting type: {}", name_, kNames.at(current));
  }

  [[noreturn]] void RefuseType(std::string_view type) const {
    Refuse("Feature: {} has element with unexpected JSON type: {}", name_, type);
  }

  const std::string_view name_;
  Feature& feature_;
};

// Gives it serialized.
std::string ReadExample(json::Value& value) {
  if (!json::IsObject(value)) {
    Refuse("Example must be JSON object but got JSON {}", json::TypeOf(value));
  }
  wire::Example example;
  for (auto member : json::Checked(value.get_object())) {
    json::Field& field = json::Checked(member);
    wire::Example::NamedFeature& entry = *example.mutable_features()->add_entries();
    entry.set_key(std::string(json::Checked(field.unescaped_key())));
    FeatureReader(entry.key(), *entry.mutable_value()).Read(field.value());
  }
  return example.SerializeAsString();
}

Tensor ReadExamples(json::Document& document, const Limits& limits) {
  std::string context;
  std::optional<std::vector<std::string>> examples;
  document.ReadMembers([&](std::string_view key, json::Value& value) {
    if (key == "context") context = ReadExample(value);
    if (key != "examples") return;
    if (examples) document.RefuseForm("has the key 'examples' twice");
    if (!json::IsList(value)) document.RefuseForm("Expecting 'examples' value to be an list/array");
    examples.emplace();
    for (auto item : json::Checked(value.get_array())) {
      json::Value& example = json::Checked(item);
      examples->push_back(ReadExample(example));
    }
  });
  if (!examples) {
    document.RefuseForm("When method is classify, key 'examples' is expected and was not found");
  }
  if (examples->empty()) document.RefuseForm("'examples' value is an empty array");
  const std::vector<std::string_view> views(examples->begin(), examples->end());
  return JoinExamples(context, views, limits);
}

}  // namespace

Job DecodeExamplesJson(Api api, std::string& body, std::shared_ptr<Servable> servable,
                       const Settings& settings) {
  json::Document document(body);
  const std::string name = document.SignatureName();
  const Tensor examples = ReadExamples(document, settings.limits);
  Job job = PlanExamples(api, std::move(servable), SignatureNameOr(name), examples, settings);
  job.encode = [api, &signature = job.signature->definition,
                count = examples.size()](std::span<const Tensor> results) {
    if (api == Api::kRegress) return RegressionJson(ReadRegression(results[0], count));
    return ClassificationJson(ReadClassification(signature, results, count));
  };
  return job;
}

}  // namespace opdock::serve
