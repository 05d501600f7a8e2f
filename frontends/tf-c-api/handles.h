// The types behind the TensorFlow C API's handles.
#pragma once

#include <opdock/opdock.h>

#include <mutex>
#include <optional>

// The 24 bytes of TensorFlow's string. The low two bits of its first byte tell the form.
union TF_TString {
  struct {
    uint8_t tagged_size;
    char text[23];
  } small;
  struct {
    size_t tagged_size;
    size_t capacity;
    char* text;  // from malloc
  } large;
  struct {
    uint32_t tagged_size;
    uint32_t distance;  // from this union to the text
  } offset;
  struct {
    size_t tagged_size;
    const char* text;
  } view;
};

struct TF_Status {
  opdock::Code code = opdock::Code::kOk;
  std::string message;
};

struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);
};

struct TF_Tensor {
  explicit TF_Tensor(opdock::Tensor source);
  TF_Tensor(const TF_Tensor&) = delete;
  TF_Tensor& operator=(const TF_Tensor&) = delete;
  ~TF_Tensor();

  // The tensor as the program has left it.
  opdock::Tensor Current() const;

  opdock::Tensor value;
  std::vector<TF_TString> strings;  // the elements of a string tensor, as programs see them
  std::once_flag is_exposed;
  void* data = nullptr;  // once the program has asked for it
};

// Stands for an opdock::internal::Node.
struct TF_Operation;

struct TF_Output {
  TF_Operation* oper;
  int index;
};

struct TF_Graph {
  std::optional<opdock::Graph> graph;
  std::optional<opdock::Error> failure;  // of the runtime, which TF_NewGraph cannot report

  opdock::Graph& Get() {
    if (failure) throw *failure;
    return *graph;
  }
};

namespace opdock::tf {

inline Operation Unwrap(const TF_Operation* operation) {
  return Operation(reinterpret_cast<const internal::Node*>(operation));
}
inline Output Unwrap(TF_Output output) { return {Unwrap(output.oper), output.index}; }

inline TF_Operation* Wrap(Operation operation) {
  return reinterpret_cast<TF_Operation*>(const_cast<internal::Node*>(operation.node()));
}

inline std::vector<Output> Unwrap(const TF_Output* outputs, int count) {
  std::vector<Output> unwrapped(std::max(count, 0));
  for (int i = 0; i < count; ++i) unwrapped[i] = Unwrap(outputs[i]);
  return unwrapped;
}

// In a catch block.
void StoreCurrentError(TF_Status& status);

// Runs `body` and sets the status, whatever it held before. Gives zero or null on failure.
template <class Body>
auto Guard(TF_Status* status, const Body& body) noexcept {
  status->code = Code::kOk;
  status->message.clear();
  try {
    return body();
  } catch (...) {
    StoreCurrentError(*status);
    return decltype(body())();
  }
}

}  // namespace opdock::tf
