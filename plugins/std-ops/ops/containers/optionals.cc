// Optionals, in which TensorFlow's gradients of conditionals keep the forward pass's values.
#include "definitions.h"

namespace std_ops {
namespace {

void OptionalValueShapes(Inference& node) {
  const std::span<const od_shape> shapes = node.Shapes("output_shapes");
  od::Require(std::ssize(shapes) == node.output_count(), "output_shapes has ", shapes.size(),
              " entries, but output_types has ", node.output_count());
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, Shape(shapes[i]));
}

void OptionalFromValueGradient(Gradient& g) {
  const std::span<const od_dtype> types = g.TypeList("Toutput_types");
  std::vector<od_shape> shapes(types.size());
  for (int i = 0; i < g.input_count(); ++i) shapes[i] = g.input(i).raw()->shape;
  const Value parts =
      Apply("OptionalGetValue", {g.dy()},
            {od_attr{"output_types", OD_ATTR_TYPE, 1, types.size(), types.data()},
             od_attr{"output_shapes", OD_ATTR_SHAPE, 1, shapes.size(), shapes.data()}});
  for (int i = 0; i < g.input_count(); ++i) {
    if (g.wants(i)) g.Set(i, parts.output(i));
  }
}

void OptionalGetValueGradient(Gradient& g) {
  std::vector<Value> parts(g.output_count());
  for (int i = 0; i < g.output_count(); ++i) parts[i] = g.dy(i);
  g.Set(0, g.Add("OptionalFromValue", parts));
}

}  // namespace

void RegisterContainersOptionals(od::Plugin& plugin) {
  plugin.Op(
      "OptionalFromValue(components: Toutput_types) -> (optional: variant) "
      "{Toutput_types: list(type) >= 1}",
      {"An optional that holds these tensors.", ScalarShape, OptionalFromValueGradient});
  plugin.Op("OptionalNone() -> (optional: variant)",
            {"An optional that holds nothing.", ScalarShape});
  plugin.Op("OptionalHasValue(optional: variant) -> (has_value: bool)",
            {"Whether an optional holds tensors.", ScalarShape});
  plugin.Op(
      "OptionalGetValue(optional: variant) -> (components: output_types) "
      "{output_types: list(type) >= 1; output_shapes: list(shape) >= 1}",
      {"The tensors that an optional holds.", OptionalValueShapes, OptionalGetValueGradient});
}

}  // namespace std_ops
