#include "common/tensor_list.h"

#include "common/arguments.h"

namespace common {
namespace {

od_record* const* RecordsOf(od::Tensor variants) {
  return reinterpret_cast<od_record* const*>(variants.bytes());
}

bool IsKnown(const PartialShape& shape) {
  return shape && std::ranges::count(*shape, od::kUnknown) == 0;
}

}  // namespace

od::Record NewVariant(od::Call& call, const char* type) {
  return call.Open(type, "", "", OD_LIFETIME_HANDLES);
}

od::Record VariantAt(od::Call& call, od::Tensor variants, int64_t index, std::string_view type) {
  const od::Record record(call.raw(), RecordsOf(variants)[index]);
  od::Require(record.raw() != nullptr, "the variant is empty, but must be of type '", type, "'");
  od::Require(record.type() == type, "the variant is of type '", record.type(), "', not '", type,
              "'");
  return record;
}

od::Record InputVariant(od::Call& call, std::string_view type) {
  call.input(0).RequireRank(0, type);
  return VariantAt(call, call.input(0), 0, type);
}

od::Record EditVariant(od::Call& call, int input) {
  od_record* raw = nullptr;
  od::Check(od::Host().edit_variant(call.raw(), input, &raw));
  return {call.raw(), raw};
}

void Refine(PartialShape& shape, od::Dims dims, std::string_view what) {
  if (!shape) {
    shape.emplace(dims);
    return;
  }
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == od::kUnknown || b == od::kUnknown;
  };
  od::Require(std::ranges::equal(*shape, dims, agree), "the list's elements have shape ",
              od::Dims(*shape), ", which does not fit ", what, " ", dims);
  for (size_t i = 0; i < dims.size(); ++i) (*shape)[i] = std::max((*shape)[i], dims[i]);
}

List::List(od::Record record) : record_(record) {
  if (record.FindState<State>() == nullptr || record.size() < kListWindow) {
    od::Fail(OD_INVALID_ARGUMENT, "the list was made by a plugin that lays lists out differently");
  }
}

List List::New(od::Call& call, od_dtype dtype, const PartialShape& element_shape,
               int32_t max_size) {
  const od::Record record = NewVariant(call, kListType);
  record.WriteState<State>() = {dtype, max_size, 0, 0};
  record.Resize(kListWindow);
  const List list(record);
  if (element_shape) list.SetElementShape(*element_shape);
  return list;
}

PartialShape List::element_shape() const {
  const std::optional<od::Tensor> sizes = record_.Find(kListElementShape);
  if (!sizes) return std::nullopt;
  return sizes->Indices();
}

void List::SetElementShape(od::Dims sizes) const {
  const int64_t rank = std::ssize(sizes);
  const od::Out<int64_t> stored = record_.Allocate(kListElementShape, OD_INT64, {&rank, 1});
  std::ranges::copy(sizes, stored.begin());
}

void List::Resize(int64_t size) const {
  if (size < window_end()) {
    record_.Resize(kListWindow + std::max<int64_t>(size - window_begin(), 0));
  }
  record_.WriteState<State>().size = size;
}

int64_t List::PlaceFor(int64_t index) const {
  const int64_t count = window_size();
  int64_t begin = count == 0 ? index : window_begin();
  if (index < begin) {
    // The window at least doubles, so that filling a list from its end takes linear time too.
    const int64_t shift = std::clamp(count, begin - index, begin);
    for (int64_t place = kListWindow + count - 1; place >= kListWindow; --place) {
      const std::optional<od::Tensor> element = record_.Find(place);
      if (!element) continue;
      record_.Store(place + shift, *element);
      record_.Clear(place);
    }
    begin -= shift;
  }
  if (begin != window_begin() || index >= size()) {
    State& changed = record_.WriteState<State>();
    changed.window_begin = begin;
    changed.size = std::max(changed.size, index + 1);
  }
  return kListWindow + index - begin;
}

List EditList(od::Call& call, int input) {
  const od::Record record = EditVariant(call, input);
  call.OutputHandle(0, record);
  return List(record);
}

List InputList(od::Call& call) { return List(InputVariant(call, kListType)); }

List InputList(od::Call& call, od_dtype dtype) {
  const List list = InputList(call);
  od::Require(list.dtype() == dtype, "the list holds ", od::NameOf(list.dtype()), ", not ",
              od::NameOf(dtype));
  return list;
}

PartialShape ParseShape(od::Tensor element_shape) {
  if (element_shape.rank() == 0 && element_shape.Index(0) == od::kUnknown) return std::nullopt;
  od::Require(element_shape.rank() == 1, "element_shape must be a vector, or the scalar -1");
  od::DimVector sizes = element_shape.Indices();
  od::Require(std::ranges::all_of(sizes, [](int64_t size) { return size >= od::kUnknown; }),
              "element_shape ", od::Dims(sizes), " has a size below -1");
  return sizes;
}

od::DimVector ResolveShape(const List& list, od::Tensor element_shape) {
  PartialShape shape = list.element_shape();
  if (const PartialShape given = ParseShape(element_shape)) Refine(shape, *given, "element_shape");
  for (int64_t i = list.window_begin(); i < list.window_end() && !IsKnown(shape); ++i) {
    if (const auto element = list.Find(i)) Refine(shape, element->dims(), "an element of shape");
  }
  if (!shape || !IsKnown(shape)) {
    od::Fail(OD_INVALID_ARGUMENT, "no element is set, so element_shape must give every size");
  }
  return *shape;
}

void RequireRows(od::Tensor tensor, PartialShape shape) {
  RequireMinRank(tensor, 1, "tensor");
  Refine(shape, tensor.dims().subspan(1), "the tensor's slices of shape");
}

List OutputListFor(od::Call& call, od::Tensor tensor, od::Tensor element_shape) {
  const PartialShape shape = ParseShape(element_shape);
  RequireRows(tensor, shape);
  const List list = List::New(call, tensor.dtype(), shape);
  call.OutputHandle(0, list.record());
  return list;
}

od::DimVector StackedShape(const List& list, od::Tensor element_shape, int64_t size) {
  od::Require(size == od::kUnknown || size == list.size(), "num_elements is ", size,
              ", but the list has ", list.size());
  return JoinDims(std::array{list.size()}, ResolveShape(list, element_shape));
}

void AddTo(const List& sum, const List& addend, const ElementAdder& add) {
  od::Require(sum.dtype() == addend.dtype() && sum.size() == addend.size(), "cannot add a list of ",
              sum.size(), " ", od::NameOf(sum.dtype()), " to one of ", addend.size(), " ",
              od::NameOf(addend.dtype()));
  if (const PartialShape other = addend.element_shape()) {
    PartialShape shape = sum.element_shape();
    Refine(shape, *other, "the other list's");
    if (shape) sum.SetElementShape(*shape);
  }
  for (int64_t i = addend.window_begin(); i < addend.window_end(); ++i) {
    const std::optional<od::Tensor> element = addend.Find(i);
    if (!element) continue;
    if (sum.Find(i)) {
      add(sum, i, *element);
    } else {
      sum.Store(i, *element);
    }
  }
}

std::vector<List> InputLists(od::Call& call) {
  std::vector<List> lists;
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.input(i).rank() != 0) continue;
    const od::Record record(call.raw(), *RecordsOf(call.input(i)));
    if (record.raw() != nullptr && record.type() == kListType) lists.emplace_back(record);
  }
  return lists;
}

// The others are added to the fullest list, which is copied only if something else holds it.
void OutputSum(od::Call& call, std::span<const List> lists, const ElementAdder& add) {
  const auto fullest = std::ranges::max_element(lists, {}, &List::window_size) - lists.begin();
  const List sum = EditList(call, static_cast<int>(fullest));
  for (int i = 0; i < std::ssize(lists); ++i) {
    if (i != fullest) AddTo(sum, lists[i], add);
  }
}

}  // namespace common
