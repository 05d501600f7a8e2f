#include "drivers/variant.h"

namespace portable {

using common::kListElementShape, common::kListWindow;

od::Record NewVariant(od::Call& call, const char* type) {
  return call.Open(type, "", "", OD_LIFETIME_HANDLES);
}

od::Record VariantAt(od::Call& call, od::Tensor variants, int64_t index, std::string_view type) {
  const od::Record record(call.raw(), Elements<od_record*>(variants)[index]);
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

}  // namespace portable
