// What predict, classify and regress mean, for either protocol.
//
// The errors are worded as TensorFlow Serving's, since clients match them. Each job still lacks its
// `encode`. No string that a job feeds counts as a path that the model may open.
#pragma once

#include "serve/core/servable.h"

namespace opdock::serve {

inline constexpr std::string_view kPredictMethod = "tensorflow/serving/predict";
inline constexpr std::string_view kClassifyMethod = "tensorflow/serving/classify";
inline constexpr std::string_view kRegressMethod = "tensorflow/serving/regress";

struct Prediction {
  Job job;
  std::vector<std::string_view> output_keys;  // of the job's fetches; valid as long as its servable
};

// An empty filter asks for all outputs.
Prediction PlanPredict(std::shared_ptr<Servable> servable, ServedSignature& signature,
                       const std::map<std::string, Tensor>& inputs,
                       const std::vector<std::string>& output_filter, const Settings& settings);

// Puts the context before each serialized tf.Example, which merges the two.
Tensor JoinExamples(std::string_view context, std::span<const std::string_view> examples,
                    const Limits& limits);

// `api` is kClassify or kRegress.
Job PlanExamples(Api api, std::shared_ptr<Servable> servable, std::string_view signature_name,
                 const Tensor& examples, const Settings& settings);

// A row of classes for each example. It points into the results of the job.
struct Classification {
  std::string_view label(int64_t row, int64_t column) const {
    return labels.empty() ? "" : labels[row * columns + column].view();
  }
  float score(int64_t row, int64_t column) const {
    return scores.empty() ? 0 : scores[row * columns + column];
  }

  int64_t rows = 0;
  int64_t columns = 0;
  std::span<const String> labels;
  std::span<const float> scores;
};

// These throw if the results are not what their method promises for that many examples.
Classification ReadClassification(const ModelSignature& signature, std::span<const Tensor> results,
                                  int64_t examples);
std::span<const float> ReadRegression(const Tensor& result, int64_t examples);

}  // namespace opdock::serve
