// Tensor maps: variants that map tensors to tensors. A map's gradient is a map, in which a missing
// key stands for zeros.
#include "definitions.h"

namespace std_ops {
namespace {

Value MapOfOne(const Gradient& g, Value key, Value value) {
  return Apply("TensorMapInsert", {g.Add("EmptyTensorMap", {}), key, value});
}

void MapLookupGradient(Gradient& g) { g.Set(0, MapOfOne(g, g.x(1), g.dy())); }

void MapEraseGradient(Gradient& g) { g.Set(0, g.dy()); }

void MapInsertGradient(Gradient& g) {
  const Value with_key = Apply("AddN", {g.dy(), MapOfOne(g, g.x(1), ZerosLike(g.x(2)))});
  g.Set(0, Apply("TensorMapErase", {with_key, g.x(1)}, g.Copy({"value_dtype"})));
  g.Set(2, Apply("TensorMapLookup", {with_key, g.x(1)}, g.Copy({"value_dtype"})));
}

}  // namespace

void RegisterContainersTensorMaps(od::Plugin& plugin) {
  plugin.Op("EmptyTensorMap() -> (handle: variant)",
            {"A map without keys.", ScalarShape, NoGradient});
  plugin.Op("TensorMapSize(input_handle: variant) -> (size: int32)",
            {"The number of keys in a map.", ScalarShape, NoGradient});
  plugin.Op(
      "TensorMapHasKey(input_handle: variant, key: key_dtype) -> (has_key: bool) {key_dtype: type}",
      {"Whether a map has a key.", ScalarShape, NoGradient});
  plugin.Op(
      "TensorMapInsert(input_handle: variant, key: key_dtype, value: value_dtype) "
      "-> (output_handle: variant) {key_dtype: type; value_dtype: type}",
      {"The map in which a key has this value.", ScalarShape, MapInsertGradient});
  plugin.Op(
      "TensorMapErase(input_handle: variant, key: key_dtype) -> (output_handle: variant) "
      "{key_dtype: type; value_dtype: type}",
      {"The map without a key.", ScalarShape, MapEraseGradient});
  plugin.Op(
      "TensorMapLookup(input_handle: variant, key: key_dtype) -> (value: value_dtype) "
      "{key_dtype: type; value_dtype: type}",
      {"The value of a key in a map.", nullptr, MapLookupGradient});
  plugin.Op("TensorMapStackKeys(input_handle: variant) -> (keys: key_dtype) {key_dtype: type}",
            {"The keys of a map, in no particular order.", nullptr, NoGradient});
}

}  // namespace std_ops
