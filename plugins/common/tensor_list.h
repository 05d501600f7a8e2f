// Variants, and how a list of tensors lies in its record.
//
// The record has places only for a *window* of the elements, outside which all are unset. So a long
// list with one element set takes constant time to make and to add to another. The gradient of a
// loop over a list does both in each iteration.
//
// An element that was stored from a device stays there. A kernel that carries the list may find it
// anywhere, one on that device finds it there, and any other finds it on the host.
#pragma once

#include <opdock/plugin/call.hpp>

#include <functional>

namespace common {

inline constexpr const char* kListType = "list";

// The record's places. The first is empty if the elements' rank is unknown, and an element's is
// empty while it is unset.
inline constexpr int64_t kListElementShape = 0;
inline constexpr int64_t kListWindow = 1;

// The record's plain bytes.
struct ListState {
  od_dtype dtype;
  int32_t max_size;
  int64_t size;
  int64_t window_begin;  // the index of the window's first element
};

// Nothing if the element is unset, or outside the list.
inline std::optional<od::Tensor> FindInList(od::Record list, int64_t index) {
  const auto* state = list.FindState<ListState>();
  if (state == nullptr || index < state->window_begin) return std::nullopt;
  return list.Find(kListWindow + index - state->window_begin);
}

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
  int64_t window_size() const { return record_.size() - kListWindow; }
  int64_t window_end() const { return window_begin() + window_size(); }
  std::optional<od::Tensor> Find(int64_t index) const { return FindInList(record_, index); }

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
  using State = ListState;

  State state() const { return *record_.FindState<State>(); }
  // Widens the window to hold this element, and returns its place in the record.
  int64_t PlaceFor(int64_t index) const;

  od::Record record_;
};

// Makes output 0 the list of this input, and returns it to be changed.
List EditList(od::Call& call, int input = 0);

// The list in input 0. If a dtype is given, it must hold that.
List InputList(od::Call& call);
List InputList(od::Call& call, od_dtype dtype);

// An input `element_shape`.
PartialShape ParseShape(od::Tensor element_shape);
// The one shape of a list's elements. Those that are set fill in what is not declared.
od::DimVector ResolveShape(const List& list, od::Tensor element_shape);
// Fails unless the rows of `tensor` have this shape.
void RequireRows(od::Tensor tensor, PartialShape shape);
// A new list in output 0, fit for the rows of `tensor`.
List OutputListFor(od::Call& call, od::Tensor tensor, od::Tensor element_shape);
// The shape of the tensor that TensorListStack makes. `size` is its attribute `num_elements`.
od::DimVector StackedShape(const List& list, od::Tensor element_shape, int64_t size);

// Is given an element for a place that the sum has set already.
using ElementAdder = std::function<void(const List& sum, int64_t index, od::Tensor addend)>;
// Changes `sum`, in time that depends only on the window of `addend`.
void AddTo(const List& sum, const List& addend, const ElementAdder& add);
// The lists among the inputs, each of which must be a scalar to count.
std::vector<List> InputLists(od::Call& call);
// Outputs the sum of the lists, which are the inputs.
void OutputSum(od::Call& call, std::span<const List> lists, const ElementAdder& add);

}  // namespace common
