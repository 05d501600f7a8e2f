// The gRPC requests that run a model, from their bytes to a job that makes the reply's bytes.
#pragma once

#include "serve/core/catalog.h"
#include "serve/core/servable.h"

namespace opdock::serve {

// `api` is kPredict, kClassify, kRegress or kMultiInference.
Job DecodeInference(Api api, std::string_view request, const ServableFinder& find,
                    const Settings& settings);

}  // namespace opdock::serve
