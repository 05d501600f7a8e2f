// A TensorArray, kept in a record.
//
// An element is written once. With clear_after_read it is also read once, and then only its shape
// stays. A gradient array starts as zeros wherever its forward array was written, and adds up its
// writes.
#pragma once

#include "drivers/pieces.h"

namespace portable {

inline constexpr const char* kTensorArrayType = "tensor array";

// A view of a locked record.
class TensorArray {
 public:
  struct Spec {
    od_dtype dtype;
    bool grows;
    bool has_one_shape;
    bool clears_after_read;
    bool adds_writes;
  };

  // Fails if the record holds no array, or a closed one.
  explicit TensorArray(od::Record record);
  static TensorArray Create(od::Record record, const Spec& spec, const PartialShape& element_shape,
                            int64_t size);
  // Frees the elements. An array may be closed twice.
  static void Close(od::Record record);

  od::Record record() const { return record_; }
  od_dtype dtype() const { return state_.spec.dtype; }
  int64_t size() const;
  // The pair of strings that serves as a handle before V3. This makes a ref to the record read so.
  od::Out<od::String> AllocateName() const;

  // How many elements Pack and Concat take. For a gradient array, those are the ones that Unpack or
  // Split wrote to its forward array, which may have grown since.
  int64_t joined_size() const;
  void SetSplitSize(int64_t size) const;

  std::optional<od::Record> FindGradient(od::Call& call, std::string_view name) const;
  // Makes `record` a gradient array of this one, whose elements have the axes `front` before
  // theirs.
  void AddGradient(od::Call& call, od::Record record, od::Dims front) const;

  // The element, or nothing if it was never written. Call MarkRead once it is of no more use.
  std::optional<od::Tensor> Find(int64_t index) const;
  void MarkRead(int64_t index) const;
  // The shape of an element that was never written, of which `hint` may tell more.
  od::DimVector ShapeOfZeros(const PartialShape& hint) const;

  // To call before a Write or a Copy.
  void CheckWrite(int64_t index, od::Dims dims) const;
  // Fails if writing at all of `indices` would write an element twice.
  void CheckRepeats(od::Call& call, std::span<const int64_t> indices) const;
  void Write(od::Call& call, int64_t index, od::Tensor value) const;
  void Copy(od::Call& call, int64_t index, od::Dims dims, const std::byte* elements) const;

 private:
  struct State {
    Spec spec;
    bool is_open;
    int64_t split_size;  // -1 if there was no Unpack or Split
  };

  PartialShape element_shape() const;
  void LearnShape(od::Dims dims) const;
  void StoreShape(int64_t place, od::Dims dims) const;
  void RequireIndex(bool is_valid, int64_t index) const;

  od::Record record_;
  State state_{};
};

}  // namespace portable
