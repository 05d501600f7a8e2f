// Short ways to call libtensorflow.so.2.
#pragma once

#include <tensorflow/c/c_api_experimental.h>

#include "support/support.h"

namespace opdock::testing {

template <class T>
using Owned = std::shared_ptr<T>;
using TfTensor = Owned<TF_Tensor>;
using Floats = std::vector<float>;

inline TfTensor Own(TF_Tensor* tensor) { return {tensor, TF_DeleteTensor}; }
inline Owned<TF_Graph> NewGraph() { return {TF_NewGraph(), TF_DeleteGraph}; }
inline Owned<TF_Buffer> NewBuffer(std::string_view bytes = {}) {
  return {bytes.empty() ? TF_NewBuffer() : TF_NewBufferFromString(bytes.data(), bytes.size()),
          TF_DeleteBuffer};
}
inline std::string BytesOf(const TF_Buffer& buffer) {
  return {static_cast<const char*>(buffer.data), buffer.length};
}

template <class T = float>
TfTensor NewTensor(const std::vector<T>& values, const std::vector<int64_t>& dims = {}) {
  TF_Tensor* tensor = TF_AllocateTensor(static_cast<TF_DataType>(kDType<T>), dims.data(),
                                        static_cast<int>(dims.size()), values.size() * sizeof(T));
  std::ranges::copy(values, static_cast<T*>(TF_TensorData(tensor)));
  return Own(tensor);
}

// Empty for null.
inline Floats FloatsOf(const TfTensor& tensor) {
  if (tensor == nullptr) return {};
  const auto* data = static_cast<float*>(TF_TensorData(tensor.get()));
  return {data, data + TF_TensorElementCount(tensor.get())};
}

class CApi : public ::testing::Test {
 protected:
  using Setup = std::function<void(TF_OperationDescription*)>;
  using Feeds = std::vector<std::pair<TF_Output, TfTensor>>;

  ~CApi() override {
    TF_DeleteSession(session_, status_);
    TF_DeleteGraph(graph_);
    TF_DeleteStatus(status_);
  }

  ::testing::AssertionResult Is(TF_Code code, std::string_view words = "") const {
    const std::string_view message = TF_Message(status_);
    if (TF_GetCode(status_) == code && message.find(words) != std::string_view::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "code " << TF_GetCode(status_) << ": " << message;
  }

  // Replaces the session.
  void Open(std::string_view config = "") {
    TF_DeleteSession(session_, status_);
    TF_SessionOptions* options = TF_NewSessionOptions();
    TF_SetConfig(options, config.data(), config.size(), status_);
    session_ = Is(TF_OK) ? TF_NewSession(graph_, options, status_) : nullptr;
    TF_DeleteSessionOptions(options);
  }

  // These add to `target_`.
  TF_Output Add(const char* op, const char* name, const std::vector<TF_Output>& inputs = {},
                const Setup& setup = {}) {
    TF_OperationDescription* node = TF_NewOperation(target_, op, name);
    for (const TF_Output input : inputs) TF_AddInput(node, input);
    if (setup) setup(node);
    return {TF_FinishOperation(node, status_), 0};
  }
  TF_Output Placeholder(const char* name, TF_DataType dtype = TF_FLOAT) {
    return Add("Placeholder", name, {}, [&](auto* node) { TF_SetAttrType(node, "dtype", dtype); });
  }
  TF_Output Variable(const char* name) {
    return Add("VariableV2", name, {}, [&](auto* node) {
      TF_SetAttrType(node, "dtype", TF_FLOAT);
      TF_SetAttrShape(node, "shape", nullptr, 0);
    });
  }
  TF_Output Const(const char* name, const TfTensor& value) {
    return Add("Const", name, {}, [&](auto* node) {
      TF_SetAttrType(node, "dtype", TF_TensorType(value.get()));
      TF_SetAttrTensor(node, "value", value.get(), status_);
    });
  }
  TF_Output Const(const char* name, float value) { return Const(name, NewTensor(Floats{value})); }

  TF_Output Find(const char* name) { return {TF_GraphOperationByName(graph_, name), 0}; }

  TfTensor Run(TF_Output fetch, const Feeds& feeds = {}, const TF_Buffer* options = nullptr) {
    if (session_ == nullptr) Open();
    std::vector<TF_Output> inputs;
    std::vector<TF_Tensor*> values;
    for (const auto& [input, value] : feeds) {
      inputs.push_back(input);
      values.push_back(value.get());
    }
    TF_Tensor* result = nullptr;
    TF_SessionRun(session_, options, inputs.data(), values.data(), static_cast<int>(feeds.size()),
                  &fetch, &result, 1, nullptr, 0, nullptr, status_);
    return Own(result);
  }

  TF_Status* status_ = TF_NewStatus();
  TF_Graph* graph_ = TF_NewGraph();
  TF_Graph* target_ = graph_;
  TF_Session* session_ = nullptr;
};

}  // namespace opdock::testing
