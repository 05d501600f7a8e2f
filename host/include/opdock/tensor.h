// Tensors, their dtypes and their static shapes.
#pragma once

#include <opdock/error.h>
#include <opdock/plugin/dtype.hpp>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace opdock {

enum class DType : od_dtype {
  kNone = OD_NO_DTYPE,
  kFloat32 = OD_FLOAT32,
  kFloat64 = OD_FLOAT64,
  kFloat16 = OD_FLOAT16,
  kBFloat16 = OD_BFLOAT16,
  kInt8 = OD_INT8,
  kInt16 = OD_INT16,
  kInt32 = OD_INT32,
  kInt64 = OD_INT64,
  kUInt8 = OD_UINT8,
  kUInt16 = OD_UINT16,
  kUInt32 = OD_UINT32,
  kUInt64 = OD_UINT64,
  kBool = OD_BOOL,
  kString = OD_STRING,
  kComplex64 = OD_COMPLEX64,
  kComplex128 = OD_COMPLEX128,
  kQInt8 = OD_QINT8,
  kQUInt8 = OD_QUINT8,
  kQInt16 = OD_QINT16,
  kQUInt16 = OD_QUINT16,
  kQInt32 = OD_QINT32,
  kResource = OD_RESOURCE,
  kVariant = OD_VARIANT,
  kFloat8E5M2 = OD_FLOAT8_E5M2,
  kFloat8E4M3FN = OD_FLOAT8_E4M3FN,
  kFloat8E4M3FNUZ = OD_FLOAT8_E4M3FNUZ,
  kFloat8E4M3B11FNUZ = OD_FLOAT8_E4M3B11FNUZ,
  kFloat8E5M2FNUZ = OD_FLOAT8_E5M2FNUZ,
  kInt4 = OD_INT4,
  kUInt4 = OD_UINT4,
};

using od::BFloat16;
using od::Half;
using od::String;

template <class T>
inline constexpr DType kDType = static_cast<DType>(od::kDType<T>);

constexpr std::string_view NameOf(DType dtype) { return od::NameOf(static_cast<od_dtype>(dtype)); }
constexpr size_t SizeOf(DType dtype) { return od::SizeOf(static_cast<od_dtype>(dtype)); }

// A shape in which any size, or the rank itself, may be unknown.
class Shape {
 public:
  static constexpr int64_t kUnknown = OD_UNKNOWN_SIZE;

  Shape() = default;  // a scalar
  Shape(std::initializer_list<int64_t> dims) : dims_(dims) {}
  Shape(std::vector<int64_t> dims) : dims_(std::move(dims)) {}
  Shape(std::span<const int64_t> dims) : dims_(dims.begin(), dims.end()) {}
  static Shape Unknown();

  bool has_rank() const { return has_rank_; }
  int rank() const { return has_rank_ ? static_cast<int>(dims_.size()) : OD_UNKNOWN_SIZE; }
  const std::vector<int64_t>& dims() const { return dims_; }
  bool is_known() const;
  std::string ToString() const;  // "[?,3]", or "?" for an unknown rank

  bool operator==(const Shape& other) const = default;

 private:
  std::vector<int64_t> dims_;
  bool has_rank_ = true;
};

namespace internal {
class Buffer;
struct TensorAccess;
}  // namespace internal

// A dense, row-major array in host memory. Copies share their elements, and may go to other
// threads. A tensor may outlive its session and its runtime.
class Tensor {
 public:
  static constexpr int kMaxRank = 254;

  Tensor() = default;  // holds nothing
  // Numbers are uninitialized, and strings are empty.
  Tensor(DType dtype, const Shape& shape);
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor();

  // These copy their values.
  template <class T>
  static Tensor Of(const Shape& shape, std::span<const T> values) {
    return FromElements(kDType<T>, shape, values.data(), values.size());
  }
  template <class T>
  static Tensor Of(const Shape& shape, std::initializer_list<T> values) {
    return Of(shape, std::span<const T>(values.begin(), values.size()));
  }
  template <class T>
  static Tensor Of(const Shape& shape, const std::vector<T>& values) {
    return Of(shape, std::span<const T>(values));
  }
  template <class T>
    requires(kDType<T> != DType::kNone)
  static Tensor Scalar(T value) {
    return Of<T>({}, {value});
  }
  static Tensor Scalar(std::string_view text) { return Scalar(String(text)); }
  static Tensor Strings(const Shape& shape, const std::vector<std::string>& values);
  static Tensor Zeros(DType dtype, const Shape& shape);
  // Numbers or bools that stay where they are, aligned for their dtype. opdock never writes them,
  // and the program must not during a run that is fed them. `owner` goes with the last tensor that
  // shares them: a result may, but no variable and no attribute does.
  static Tensor Borrow(DType dtype, const Shape& shape, const void* data,
                       std::shared_ptr<void> owner);

  explicit operator bool() const { return buffer_ != nullptr; }
  DType dtype() const { return static_cast<DType>(raw_.dtype); }
  int rank() const { return raw_.rank; }
  std::span<const int64_t> dims() const { return {raw_.dims, static_cast<size_t>(raw_.rank)}; }
  Shape shape() const { return {dims()}; }
  int64_t size() const { return raw_.count; }

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(raw_.data), size() * SizeOf(dtype())};
  }
  // Strings read as opdock::String. Throws if T is not the element type.
  template <class T>
  std::span<const T> values() const {
    RequireDType(kDType<T>);
    return {static_cast<const T*>(raw_.data), static_cast<size_t>(size())};
  }
  // The one element.
  template <class T>
  T scalar() const {
    RequireOneElement();
    return values<T>()[0];
  }

  // For numbers and bools. The elements are copied first if another tensor shares them.
  std::span<std::byte> mutable_bytes();
  template <class T>
  std::span<T> mutable_values() {
    RequireDType(kDType<T>);
    return {reinterpret_cast<T*>(mutable_bytes().data()), static_cast<size_t>(size())};
  }

  // The same elements under another shape.
  Tensor Reshaped(const Shape& shape) const;

 private:
  friend struct internal::TensorAccess;
  static constexpr size_t kInlineRank = 6;

  static Tensor FromElements(DType dtype, const Shape& shape, const void* values, size_t count);
  void RequireDType(DType wanted) const;
  void RequireOneElement() const;

  od_tensor raw_{.struct_size = sizeof(od_tensor)};  // first, so that the host can cast back to us
  internal::Buffer* buffer_ = nullptr;               // one counted reference
  std::array<int64_t, kInlineRank> inline_dims_{};   // a larger rank has its dims on the heap
};

}  // namespace opdock
