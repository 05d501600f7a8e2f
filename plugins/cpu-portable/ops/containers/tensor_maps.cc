// Tensor maps: variants that map tensors to tensors.
#include "drivers/rows.h"
#include "drivers/tensor_map.h"
#include "drivers/text.h"

namespace portable {
namespace {

TensorMap InputMap(od::Call& call) { return TensorMap(InputVariant(call, kTensorMapType)); }

od::Tensor ValueOf(od::Call& call, od::Tensor key) {
  const std::optional<od::Tensor> value = InputMap(call).Find(key);
  if (!value) od::Fail(OD_INVALID_ARGUMENT, "the map has no key ", Summary(key, 3));
  return *value;
}

void Empty(od::Call& call) { call.OutputHandle(0, TensorMap::New(call).record()); }

void Size(od::Call& call) { OutputIndices(call, 0, {}, Sizes(InputMap(call).size())); }

void HasKey(od::Call& call, od::Tensor /*map*/, od::Tensor key) {
  call.Output<bool>(0, {})[0] = InputMap(call).Find(key).has_value();
}

void Insert(od::Call& call, od::Tensor /*map*/, od::Tensor key, od::Tensor value) {
  InputVariant(call, kTensorMapType);
  TensorMap map(EditVariant(call));
  map.Set(call, key, value);
  call.OutputHandle(0, map.record());
}

void Erase(od::Call& call, od::Tensor /*map*/, od::Tensor key) {
  ValueOf(call, key);
  const TensorMap map(EditVariant(call));
  map.Erase(key);
  call.OutputHandle(0, map.record());
}

class Lookup {
 public:
  explicit Lookup(const od::Node& node) : dtype_(node.Type("value_dtype")) {}

  void operator()(od::Call& call, od::Tensor /*map*/, od::Tensor key) const {
    const od::Tensor value = ValueOf(call, key);
    od::Require(value.dtype() == dtype_, "the key's value is of ", od::NameOf(value.dtype()),
                ", not of ", od::NameOf(dtype_));
    call.Share(0, value);
  }

 private:
  od_dtype dtype_;
};

void StackKeys(od::Call& call) {
  const TensorMap map = InputMap(call);
  od::Require(map.size() > 0, "the map is empty, so the shape of its keys is not known");
  std::optional<od::MutableTensor> keys;
  size_t at = 0;
  map.ForEach([&](od::Tensor key, od::Tensor /*value*/) {
    if (!keys) keys = call.Output(0, JoinDims(Sizes(map.size()), key.dims()));
    od::Require(key.dtype() == keys->dtype(), "a key is of ", od::NameOf(key.dtype()), ", not of ",
                od::NameOf(keys->dtype()));
    RequireDims(key, keys->dims().subspan(1), "each key");
    std::copy_n(key.bytes(), key.byte_size(), keys->mutable_bytes() + at);
    at += key.byte_size();
  });
}

}  // namespace

void RegisterContainersTensorMaps(od::Plugin& plugin) {
  plugin.Kernel<Empty>("EmptyTensorMap");
  plugin.Kernel<Size>("TensorMapSize");
  plugin.Kernel<HasKey>("TensorMapHasKey");
  plugin.Kernel<Insert>("TensorMapInsert");
  plugin.Kernel<Erase>("TensorMapErase");
  plugin.Kernel<Lookup>("TensorMapLookup");
  plugin.Kernel<StackKeys>("TensorMapStackKeys");
}

}  // namespace portable
