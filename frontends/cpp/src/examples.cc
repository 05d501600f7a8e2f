#include <fmt/core.h>
#include <opdock/train/examples.h>

namespace opdock::train {

std::map<std::string, Output> ParseExamples(const Scope& scope, Output serialized,
                                            const std::map<std::string, Feature>& features) {
  const Scope constants = scope.Named("");
  std::vector<std::string> keys;
  std::vector<Output> defaults;
  std::vector<Shape> shapes;
  for (const auto& [key, feature] : features) {
    using enum DType;
    if (feature.dtype != kFloat32 && feature.dtype != kInt64 && feature.dtype != kString) {
      throw Error(Code::kInvalidArgument,
                  fmt::format("feature '{}' cannot be {}: an example holds float, int64 or string. "
                              "Parse it as one of those, and cast it",
                              key, NameOf(feature.dtype)));
    }
    if (!feature.shape.is_known()) {
      throw Error(Code::kInvalidArgument,
                  fmt::format("feature '{}' needs a fixed shape, without the batch, but has {}. "
                              "Parse one that varies in length with ParseExampleV2",
                              key, feature.shape.ToString()));
    }
    keys.push_back(key);
    defaults.push_back(constants.Value(Tensor(feature.dtype, {0})));  // none, so it is required
    shapes.push_back(feature.shape);
  }
  const Output no_names = constants.Value(std::vector<std::string>());
  const std::vector<DType> no_types;
  const Operation parse = scope.NewOperation("ParseExampleV2")
                              .Input(serialized)
                              .Input(no_names)
                              .Input(no_names)
                              .Input(constants.Value(keys))
                              .Input(no_names)
                              .InputList(defaults)
                              .Attr("num_sparse", 0)
                              .Attr("sparse_types", no_types)
                              .Attr("ragged_value_types", no_types)
                              .Attr("ragged_split_types", no_types)
                              .Attr("dense_shapes", shapes)
                              .Finish();
  std::map<std::string, Output> values;
  for (int i = 0; i < std::ssize(keys); ++i) values[keys[i]] = parse.output(i);
  return values;
}

}  // namespace opdock::train
