#include "drivers/variant.h"

namespace portable {

od::Record NewVariant(od::Call& call, const char* type) {
  return call.Open(type, "", "", OD_LIFETIME_HANDLES);
}

od::Record InputVariant(od::Call& call, std::string_view type) {
  const od::Tensor input = call.input(0);
  input.RequireRank(0, type);
  const od::Record record(call.raw(), *Elements<od_record*>(input));
  od::Require(record.raw() != nullptr, "the variant is empty, but must be of type '", type, "'");
  od::Require(record.type() == type, "the variant is of type '", record.type(), "', not '", type,
              "'");
  return record;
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
  const auto* state = record.FindState<State>();
  if (state == nullptr || record.size() < common::kListFirstElement) {
    od::Fail(OD_INVALID_ARGUMENT, "the list was made by a plugin that lays lists out differently");
  }
  state_ = *state;
}

List List::New(od::Call& call, od_dtype dtype, const PartialShape& element_shape,
               int32_t max_size) {
  const od::Record record = NewVariant(call, kListType);
  record.WriteState<State>() = {dtype, max_size};
  record.Resize(common::kListFirstElement);
  if (element_shape) {
    const int64_t rank = std::ssize(*element_shape);
    const od::Out<int64_t> sizes = record.Allocate(common::kListElementShape, OD_INT64, {&rank, 1});
    std::ranges::copy(*element_shape, sizes.begin());
  }
  return List(record);
}

PartialShape List::element_shape() const {
  const std::optional<od::Tensor> sizes = record_.Find(common::kListElementShape);
  if (!sizes) return std::nullopt;
  return sizes->Indices();
}

}  // namespace portable
