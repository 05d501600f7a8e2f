// Attributes of operations.
#pragma once

#include <opdock/tensor.h>

#include <map>

namespace opdock {

enum class AttrKind : od_attr_kind {
  kInt = OD_ATTR_INT,
  kFloat = OD_ATTR_FLOAT,
  kBool = OD_ATTR_BOOL,
  kString = OD_ATTR_STRING,
  kType = OD_ATTR_TYPE,
  kShape = OD_ATTR_SHAPE,
  kTensor = OD_ATTR_TENSOR,
  kFunction = OD_ATTR_FUNC,
};

// As in a signature: "int", "type", "func" and so on.
std::string_view NameOf(AttrKind kind);

struct FunctionRef;

// One value of any kind, or a list of values of one kind. Immutable, and cheap to copy.
class AttrValue {
 public:
  AttrValue(int64_t value);
  AttrValue(int value) : AttrValue(int64_t{value}) {}
  AttrValue(float value);
  AttrValue(double value) : AttrValue(static_cast<float>(value)) {}
  AttrValue(bool value);
  AttrValue(std::string value);
  AttrValue(const char* value) : AttrValue(std::string(value)) {}
  AttrValue(DType value);
  AttrValue(Shape value);
  AttrValue(Tensor value);
  AttrValue(FunctionRef value);

  AttrValue(std::vector<int64_t> values);
  AttrValue(std::vector<float> values);
  AttrValue(const std::vector<bool>& values);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<Shape> values);
  AttrValue(std::vector<Tensor> values);
  AttrValue(std::vector<FunctionRef> values);

  AttrKind kind() const { return kind_; }
  bool is_list() const { return is_list_; }
  size_t size() const { return size_; }

  // The values, of which there is one unless this is a list. Empty for another kind.
  std::span<const int64_t> ints() const;
  std::span<const float> floats() const;
  std::span<const uint8_t> bools() const;
  std::span<const std::string> strings() const;
  std::span<const DType> types() const;
  std::span<const Shape> shapes() const;
  std::span<const Tensor> tensors() const;
  std::span<const FunctionRef> functions() const;

  // A view for plugins, valid as long as this value and `name`.
  od_attr ToAbi(const char* name) const;
  // In the notation of signatures. A tensor shows only its dtype and shape.
  std::string ToString() const;

 private:
  template <class T>
  AttrValue(AttrKind kind, bool is_list, std::vector<T> values);
  template <class T>
  std::span<const T> ValuesIf(AttrKind kind) const;

  AttrKind kind_;
  bool is_list_;
  size_t size_;
  const void* values_ = nullptr;      // as the accessors give them
  const void* abi_values_ = nullptr;  // as od_attr gives them
  std::shared_ptr<const void> owner_;
};

using Attrs = std::map<std::string, AttrValue, std::less<>>;

// A function of the graph's library, with values for its attributes.
struct FunctionRef {
  std::string name;
  Attrs attrs;
};

}  // namespace opdock
