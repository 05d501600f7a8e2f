// The records that variants point to: optionals, lists and others. They are values, so a kernel
// changes only one that it has made or that the host let it edit, and none needs a lock.
#pragma once

#include "common/tensor_list.h"
#include "drivers/basics.h"

namespace portable {

// An optional's places are its tensors. One that holds nothing has no places.
inline constexpr const char* kOptionalType = "optional";
using common::kListType;
// A ragged tensor's places are its values, and then its row splits from the outermost on.
inline constexpr const char* kRaggedType = "ragged tensor";
inline constexpr int64_t kRaggedValues = 0;
inline constexpr int64_t kRaggedFirstSplits = 1;

od::Record NewVariant(od::Call& call, const char* type);
// The record of an element of `variants`, which must be of this type.
od::Record VariantAt(od::Call& call, od::Tensor variants, int64_t index, std::string_view type);
// The same for the scalar in input 0.
od::Record InputVariant(od::Call& call, std::string_view type);
// The record of a scalar input, or a copy of it, for the kernel to change and to output.
od::Record EditVariant(od::Call& call, int input = 0);

// Sizes of which any may be od::kUnknown, or nothing if even the rank is unknown.
using PartialShape = std::optional<od::DimVector>;

// Adds what `dims` tells to `shape`, and fails if they disagree. `what` names `dims`.
void Refine(PartialShape& shape, od::Dims dims, std::string_view what);

// A view of a list's record. An element may be unset, and then stands for zeros.
class List {
 public:
  static constexpr int32_t kNoLimit = -1;

  explicit List(od::Record record);
  // A list with no elements.
  static List New(od::Call& call, od_dtype dtype, const PartialShape& element_shape,
                  int32_t max_size = kNoLimit);

  od::Record record() const { return record_; }
  od_dtype dtype() const { return state().dtype; }
  int32_t max_size() const { return state().max_size; }
  PartialShape element_shape() const;
  int64_t size() const { return state().size; }
  int64_t window_begin() const { return state().window_begin; }
  int64_t window_size() const { return record_.size() - common::kListWindow; }
  int64_t window_end() const { return window_begin() + window_size(); }
  std::optional<od::Tensor> Find(int64_t index) const { return common::FindInList(record_, index); }

  void SetElementShape(od::Dims sizes) const;
  void Resize(int64_t size) const;
  // These make the list longer if the index is past its end.
  void Store(int64_t index, od::Tensor element) const { record_.Store(PlaceFor(index), element); }
  od::MutableTensor Allocate(int64_t index, od::Dims dims) const {
    return record_.Allocate(PlaceFor(index), dtype(), dims);
  }
  // An element that is set, to change in place.
  od::MutableTensor Write(int64_t index) const { return record_.Write(PlaceFor(index)); }

 private:
  using State = common::ListState;

  State state() const { return *record_.FindState<State>(); }
  // Widens the window to hold this element, and returns its place in the record.
  int64_t PlaceFor(int64_t index) const;

  od::Record record_;
};

// Makes output 0 the list of this input, and returns it to be changed.
List EditList(od::Call& call, int input = 0);

}  // namespace portable
