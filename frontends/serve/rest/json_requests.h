// The REST requests that run a model, from their JSON to a job that makes the reply's JSON.
//
// The errors are worded as TensorFlow Serving's, since clients match them. The body is padded.
#pragma once

#include "serve/core/servable.h"

namespace opdock::serve {

Job DecodePredictJson(std::string& body, std::shared_ptr<Servable> servable,
                      const Settings& settings);

// `api` is kClassify or kRegress.
Job DecodeExamplesJson(Api api, std::string& body, std::shared_ptr<Servable> servable,
                       const Settings& settings);

}  // namespace opdock::serve
