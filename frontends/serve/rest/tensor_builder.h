// From nested JSON lists to a tensor, in one pass.
#pragma once

#include <opdock/tensor.h>

#include "serve/rest/json_reader.h"

namespace opdock::serve {

// Gathers blocks of one shape: the rows of a tensor, or all of it as one block. The first scalar of
// a block settles its rank, and the first list at each level that level's size.
class TensorBuilder {
 public:
  static constexpr size_t kDeepestList = 100;

  explicit TensorBuilder(DType dtype) : dtype_(dtype) {}

  void AddBlock(json::Value& value);
  // For an object that is {"b64": "..."}.
  void AddBinary(json::Object& object);
  int64_t blocks() const { return blocks_; }

  // With an axis for the blocks.
  Tensor Stacked() const;
  // There is one block.
  Tensor Whole() const { return WithShape(first_dims_); }

 private:
  static constexpr size_t kOpenRank = -1;

  void Read(json::Value& value, size_t level);
  void ReadList(json::Value& list, size_t level);
  void ReadElement(json::Value& value);
  template <class T>
  void ReadNumber(json::Value& value);
  void ReadString(json::Value& value);
  [[noreturn]] void RefuseType(json::Value& value) const;
  void EndBlock();
  Tensor WithShape(const Shape& shape) const;

  template <class T>
  void Append(T element) {
    if (used_ + sizeof(T) > numbers_.size()) numbers_.resize(2 * numbers_.size() + 64);
    std::memcpy(&numbers_[used_], &element, sizeof(T));
    used_ += sizeof(T);
  }

  const DType dtype_;
  std::vector<std::byte> numbers_;
  size_t used_ = 0;
  std::vector<std::string> strings_;
  int64_t blocks_ = 0;
  std::vector<int64_t> first_dims_;

  // Of the block that is being read.
  size_t rank_ = kOpenRank;
  std::vector<int64_t> dims_;
};

}  // namespace opdock::serve
