#include "save_request.h"

namespace checkpoint {

void SaveRequest::Add(std::string_view name, std::string_view spec, od::Tensor tensor) {
  const Subject subject{name, path};
  if (tensor.dtype() == OD_RESOURCE) {
    subject.Fail(OD_INVALID_ARGUMENT, "a handle cannot be saved; save the variable's value");
  }
  if (tensor.dtype() == OD_VARIANT) subject.Fail(OD_UNIMPLEMENTED, "variants cannot be saved");
  if (!IsValidShape(tensor.dims())) subject.Fail(OD_INVALID_ARGUMENT, "its shape is too large");

  auto [shape, slice] = spec.empty() ? SliceSpec{tensor.dims(), WholeOf(tensor.dims())}
                                     : ParseSliceSpec(spec, subject);
  if (!IsWhole(slice, tensor.dims())) {
    subject.Fail(OD_INVALID_ARGUMENT, "it has shape ", tensor.dims(), ", but the slice '", spec,
                 "' has shape ", DimsOf(slice));
  }
  items.push_back({name, slice, IsWhole(slice, shape), tensor});
  layouts[name].Add({tensor.dtype(), std::move(shape), {std::move(slice)}}, OD_INVALID_ARGUMENT,
                    subject);
}

void SaveRequest::RequireDisjoint() const {
  for (const auto& [name, layout] : layouts)
    layout.RequireDisjoint(OD_INVALID_ARGUMENT, {name, path});
}

}  // namespace checkpoint
