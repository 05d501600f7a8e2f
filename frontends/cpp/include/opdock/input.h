// What the op builders take as an input: a value of the graph, or one to make a constant of.
#pragma once

#include <opdock/graph.h>

#include <concepts>
#include <utility>

namespace opdock {

class Scope;

// Numbers, bools and strings, alone or in lists, are literals: they take the dtype that their op
// calls for. Where it calls for none, reals are float32, and integers are int32 unless their C++
// type is wider. A Tensor keeps its dtype.
class Input {
 public:
  template <std::convertible_to<Output> T>
  Input(const T& output) : output_(output) {}
  Input(Tensor tensor) : tensor_(std::move(tensor)) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  Input(T number) : Input(std::vector<T>{number}) {
    tensor_ = tensor_.Reshaped({});
  }
  template <class T>
    requires std::is_arithmetic_v<T>
  Input(const std::vector<T>& numbers)
      : tensor_(Widen(numbers)), literal_dtype_(DefaultDType<T>()) {}

  Input(const char* text) : Input(std::string(text)) {}
  Input(const std::string& text) : tensor_(Tensor::Scalar(text)) {}
  Input(const std::vector<std::string>& texts)
      : tensor_(Tensor::Strings({std::ssize(texts)}, texts)) {}

  // Stacks its items along a new first axis: {{1, 2}, {3, 4}}, or {batch_size, -1}.
  Input(std::initializer_list<Input> items);

  // Its dtype, or for a literal the one that it gets by default.
  DType dtype() const;
  bool is_literal() const { return literal_dtype_ != DType::kNone; }

 private:
  friend class Scope;

  template <class T>
  static constexpr DType DefaultDType() {
    if (std::is_same_v<T, bool>) return DType::kBool;
    if (std::is_floating_point_v<T>) return DType::kFloat32;
    return sizeof(T) < 4 || std::is_same_v<T, int32_t> ? DType::kInt32 : DType::kInt64;
  }

  // A literal waits for its dtype in one that loses nothing.
  template <class T>
  static Tensor Widen(const std::vector<T>& numbers) {
    using Integer = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, Integer>;
    Tensor tensor(kDType<Wide>, {std::ssize(numbers)});
    std::copy(numbers.begin(), numbers.end(), tensor.mutable_values<Wide>().begin());
    return tensor;
  }

  // Holds nothing if a part of this input is computed by the graph.
  Tensor ToTensor(DType wanted) const;

  // One of these three holds the input. A list without items is an empty one.
  Output output_;
  Tensor tensor_;
  std::vector<Input> items_;
  DType literal_dtype_ = DType::kNone;
};

// The tensors of an argument that is a list, such as the values of ConcatV2.
class InputList {
 public:
  InputList(std::initializer_list<Input> inputs) : inputs_(inputs) {}
  template <std::convertible_to<Input> T>
  InputList(const std::vector<T>& inputs) : inputs_(inputs.begin(), inputs.end()) {}

  std::span<const Input> inputs() const { return inputs_; }

 private:
  std::vector<Input> inputs_;
};

// The dtype for inputs that must share one: that of the first that is no literal, or else the
// widest that the literals have by default. kNone if there are no inputs.
DType CommonDType(std::span<const Input> inputs);

}  // namespace opdock
