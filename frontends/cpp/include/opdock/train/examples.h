// Parsing the tf.train.Example messages that TFRecord files usually hold.
#pragma once

#include <opdock/scope.h>

namespace opdock::train {

// A feature that every example has, with this many values.
struct Feature {
  DType dtype = DType::kFloat32;  // or kInt64, or kString
  Shape shape;
};

// `serialized` is a vector of strings, such as a batch of a RecordReader. Each result has the batch
// as its first axis. ops::ParseExampleV2 also parses features that are optional or vary in length.
std::map<std::string, Output> ParseExamples(const Scope& scope, Output serialized,
                                            const std::map<std::string, Feature>& features);

}  // namespace opdock::train
