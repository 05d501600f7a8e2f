// The JSON of replies. As in TensorFlow Serving, it may hold NaN, Infinity and -Infinity.
#pragma once

#include "serve/core/methods.h"

namespace opdock::serve {

std::string ErrorJson(std::string_view message);

// These two take a key for each tensor. The first throws unless all have the same number of rows.
std::string RowsJson(std::span<const std::string_view> keys, std::span<const Tensor> tensors);
std::string ColumnsJson(std::span<const std::string_view> keys, std::span<const Tensor> tensors);

std::string ClassificationJson(const Classification& classification);
std::string RegressionJson(std::span<const float> values);

}  // namespace opdock::serve
