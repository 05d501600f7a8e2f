// A node as plugins see it: attributes, and what is known of its tensors before a run.
#pragma once

#include <opdock/plugin/tensor.hpp>

#include <optional>
#include <utility>

namespace od {

inline constexpr int64_t kUnknown = OD_UNKNOWN_SIZE;
inline constexpr int64_t kUnknownValue = OD_UNKNOWN_VALUE;

// A static shape, in which any size may be kUnknown. By default even the rank is unknown.
class Shape {
 public:
  Shape() = default;
  Shape(std::vector<int64_t> dims) : dims_(std::move(dims)), has_rank_(true) {}
  Shape(std::initializer_list<int64_t> dims) : dims_(dims), has_rank_(true) {}
  explicit Shape(od_shape raw) : has_rank_(raw.rank >= 0) {
    if (has_rank_) dims_.assign(raw.dims, raw.dims + raw.rank);
  }
  static Shape Scalar() { return {std::vector<int64_t>()}; }
  static Shape OfRank(size_t rank) { return {std::vector<int64_t>(rank, kUnknown)}; }

  bool has_rank() const { return has_rank_; }
  int rank() const { return has_rank_ ? static_cast<int>(dims_.size()) : OD_UNKNOWN_SIZE; }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t dim(int64_t axis) const { return has_rank_ ? dims_.at(axis) : kUnknown; }
  bool is_known() const {
    return has_rank_ && std::find(dims_.begin(), dims_.end(), kUnknown) == dims_.end();
  }
  od_shape raw() const { return {dims_.data(), rank()}; }

 private:
  std::vector<int64_t> dims_;
  bool has_rank_ = false;
};

class Info {
 public:
  explicit Info(const od_info* raw) : raw_(raw) {}

  const od_info* raw() const { return raw_; }
  od_dtype dtype() const { return raw_->dtype; }
  bool is_ref() const { return raw_->is_ref != 0; }
  Shape shape() const { return Shape(raw_->shape); }
  od_dtype held_dtype() const { return raw_->held_dtype; }
  Shape held_shape() const { return Shape(raw_->held_shape); }

  std::optional<Tensor> constant() const {
    return raw_->constant != nullptr ? std::optional(Tensor(raw_->constant)) : std::nullopt;
  }
  // The elements of a small index tensor, of which any may be kUnknownValue.
  std::optional<Dims> values() const {
    if (raw_->value_count < 0) return std::nullopt;
    return Dims(raw_->values, static_cast<size_t>(raw_->value_count));
  }

 private:
  const od_info* raw_;
};

// A node's attributes, or a plugin's options. Results point into the host's memory: copy what must
// outlive the callback.
class Attrs {
 public:
  explicit Attrs(std::span<const od_attr> all) : all_(all) {}

  std::span<const od_attr> attrs() const { return all_; }
  bool Has(std::string_view name) const { return Find(name) != nullptr; }

  int64_t Int(std::string_view name) const { return One<int64_t>(name, OD_ATTR_INT); }
  float Float(std::string_view name) const { return One<float>(name, OD_ATTR_FLOAT); }
  bool Bool(std::string_view name) const { return One<uint8_t>(name, OD_ATTR_BOOL) != 0; }
  std::string_view Str(std::string_view name) const { return One<String>(name, OD_ATTR_STRING); }
  od_dtype Type(std::string_view name) const { return One<od_dtype>(name, OD_ATTR_TYPE); }
  Shape ShapeAttr(std::string_view name) const { return Shape(One<od_shape>(name, OD_ATTR_SHAPE)); }
  Tensor TensorAttr(std::string_view name) const {
    return Tensor(One<const od_tensor*>(name, OD_ATTR_TENSOR));
  }

  Dims Ints(std::string_view name) const { return Values<int64_t>(name, OD_ATTR_INT, true); }
  auto Floats(std::string_view name) const { return Values<float>(name, OD_ATTR_FLOAT, true); }
  auto Strs(std::string_view name) const { return Values<String>(name, OD_ATTR_STRING, true); }
  auto TypeList(std::string_view name) const { return Values<od_dtype>(name, OD_ATTR_TYPE, true); }
  auto Shapes(std::string_view name) const { return Values<od_shape>(name, OD_ATTR_SHAPE, true); }

  const od_attr* Find(std::string_view name) const {
    for (const od_attr& attr : all_) {
      if (attr.name == name) return &attr;
    }
    return nullptr;
  }

 private:
  template <class T>
  std::span<const T> Values(std::string_view name, od_attr_kind kind, bool is_list) const {
    const od_attr* attr = Find(name);
    if (attr == nullptr) Fail(OD_INVALID_ARGUMENT, "'", name, "' is not set");
    const bool fits = (attr->kind == kind || attr->count == 0) && (attr->is_list != 0) == is_list;
    Require(fits, "'", name, "' has the wrong kind of value");
    return {static_cast<const T*>(attr->values), attr->count};
  }
  template <class T>
  T One(std::string_view name, od_attr_kind kind) const {
    return Values<T>(name, kind, false)[0];
  }

  std::span<const od_attr> all_;
};

// Valid for the callback that received it.
class Node : public Attrs {
 public:
  explicit Node(const od_node* raw)
      : Attrs({raw->attrs, static_cast<size_t>(raw->attr_count)}), raw_(raw) {}

  std::string_view name() const { return raw_->name; }
  std::string_view op() const { return raw_->op; }
  int producer() const { return raw_->producer; }
  int input_count() const { return raw_->input_count; }
  int output_count() const { return raw_->output_count; }
  Info input(int index) const { return Info(raw_->inputs[index]); }
  Info output(int index) const { return Info(raw_->outputs[index]); }

 private:
  const od_node* raw_;
};

}  // namespace od
