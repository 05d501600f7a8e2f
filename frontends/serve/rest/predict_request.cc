// The body of a request to predict, in rows ("instances") or in columns ("inputs").

#include "serve/rest/json_replies.h"
#include "serve/rest/json_requests.h"
#include "serve/rest/tensor_builder.h"

namespace opdock::serve {
namespace {

using Tensors = std::map<std::string, Tensor>;

class InputReader {
 public:
  explicit InputReader(const ServedSignature& signature) : signature_(signature) {
    for (const auto& [key, input] : signature.definition.inputs) {
      builders_.try_emplace(key, input.dtype());
    }
  }

  // There are no tensors if the list is empty.
  Tensors ReadRows(json::Array instances) {
    int64_t rows = 0;
    for (auto item : instances) {
      json::Value& instance = json::Checked(item);
      ReadRow(instance, rows++);
    }
    Tensors tensors;
    if (rows == 0) return tensors;
    for (const auto& [key, builder] : builders_) tensors.emplace(key, builder.Stacked());
    return tensors;
  }

  Tensors ReadColumns(json::Value& inputs) {
    constexpr std::string_view kNeedsNames =
        "inputs is a plain value/list, but expecting an object as multiple input tensors required "
        "as per tensorinfo_map";
    if (!json::IsObject(inputs)) {
      OnlyBuilder(kNeedsNames).AddBlock(inputs);
    } else if (json::Object object = json::Checked(inputs.get_object()); json::IsBinary(object)) {
      OnlyBuilder(kNeedsNames).AddBinary(object);
    } else {
      ReadNamedColumns(object);
    }
    Tensors tensors;
    for (const auto& [key, builder] : builders_) {
      if (builder.blocks() > 0) {
        tensors.emplace(key, builder.Whole());
      } else if (!signature_.definition.defaults.contains(key)) {
        Refuse("Missing named input: {} in 'inputs' object.", key);
      }
    }
    return tensors;
  }

 private:
  void RequireInputs() const {
    if (builders_.empty()) Refuse("Failed to get input map for signature: {}", signature_.name);
  }

  TensorBuilder& OnlyBuilder(std::string_view otherwise) {
    RequireInputs();
    if (builders_.size() > 1) Refuse("{}", otherwise);
    return builders_.begin()->second;
  }

  void ReadRow(json::Value& instance, int64_t row) {
    RequireInputs();
    std::optional<json::Object> object;
    if (json::IsObject(instance)) object = json::Checked(instance.get_object());
    const bool is_named = object && !json::IsBinary(*object);
    if (row == 0) are_rows_named_ = is_named;
    if (is_named && !are_rows_named_) {
      Refuse("Expecting value/list but got object at item {} of input list", row);
    }
    if (!is_named && are_rows_named_) {
      Refuse("Expecting object but got list at item {} of input list", row);
    }
    if (is_named) return ReadNamedRow(*object, row);

    TensorBuilder& builder = OnlyBuilder(
        "instances is a plain list, but expecting list of objects as multiple input tensors "
        "required as per tensorinfo_map");
    try {
      if (object) return builder.AddBinary(*object);
      builder.AddBlock(instance);
    } catch (const Error& error) {
      Refuse("Failed to process element: {} of 'instances' list. Error: {}: {}", row,
             NameOf(error.code()), error.what());
    }
  }

  void ReadNamedRow(json::Object& instance, int64_t row) {
    for (auto member : instance) {
      json::Field& field = json::Checked(member);
      const std::string_view key = json::Checked(field.unescaped_key());
      try {
        const auto found = builders_.find(key);
        if (found == builders_.end()) Refuse("JSON object: does not have named input: {}", key);
        found->second.AddBlock(field.value());
      } catch (const Error& error) {
        Refuse("Failed to process element: {} key: {} of 'instances' list. Error: {}: {}", row, key,
               NameOf(error.code()), error.what());
      }
    }
    for (const auto& [key, builder] : builders_) {
      if (builder.blocks() == row + 1) continue;
      Refuse(
          "Failed to process element: {} of 'instances' list. JSON object: {{...}} keys must be "
          "equal to: {}",
          row, JoinKeys(builders_));
    }
  }

  // Keys that name no input are ignored.
  void ReadNamedColumns(json::Object& inputs) {
    for (auto member : inputs) {
      json::Field& field = json::Checked(member);
      const auto found = builders_.find(json::Checked(field.unescaped_key()));
      if (found == builders_.end()) continue;
      if (found->second.blocks() > 0) Refuse("'inputs' has the key '{}' twice", found->first);
      found->second.AddBlock(field.value());
    }
  }

  const ServedSignature& signature_;
  std::map<std::string, TensorBuilder, std::less<>> builders_;
  bool are_rows_named_ = false;
};

}  // namespace

Job DecodePredictJson(std::string& body, std::shared_ptr<Servable> servable,
                      const Settings& settings) {
  json::Document document(body);
  const std::string name = document.SignatureName();
  ServedSignature* signature = servable->FindSignature(SignatureNameOr(name));
  if (signature == nullptr) {
    Refuse(R"(Serving signature name: "{}" not found in signature def)", SignatureNameOr(name));
  }

  std::optional<Tensors> inputs;
  bool is_in_rows = false;
  document.ReadMembers([&](std::string_view key, json::Value& value) {
    if (key != "instances" && key != "inputs") return;
    if (inputs) {
      document.RefuseForm(
          "Not formatted correctly expecting only one of 'inputs' or 'instances' keys to exist ");
    }
    is_in_rows = key == "instances";
    if (!is_in_rows) {
      inputs = InputReader(*signature).ReadColumns(value);
      return;
    }
    if (!json::IsList(value)) document.RefuseForm("Expecting 'instances' to be an list/array");
    inputs = InputReader(*signature).ReadRows(json::Checked(value.get_array()));
    if (inputs->empty()) document.RefuseForm("No values in 'instances' array");
  });
  if (!inputs) Refuse("Missing 'inputs' or 'instances' key");

  auto [job, keys] = PlanPredict(std::move(servable), *signature, *inputs, {}, settings);
  job.encode = [write = is_in_rows ? RowsJson : ColumnsJson, keys = std::move(keys)](
                   std::span<const Tensor> results) { return write(keys, results); };
  return std::move(job);
}

}  // namespace opdock::serve
