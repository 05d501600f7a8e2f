// TensorArrays in their three versions, which differ in the type of the handle.
//
// The scalar `flow` carries no value. It orders reads after writes, and gradients pass along it.
#include "definitions.h"

namespace std_ops {
namespace {

void HandleShapes(Inference& node) {
  if (node.output_count() == 1) return node.Set(0, {2});
  if (node.Has("element_shape"))
    node.SetHandle(0, node.Type("dtype"), node.ShapeAttr("element_shape"));
  node.Set(1, Shape::Scalar());
}

Shape ArrayElementShape(const Inference& node) {
  Shape held = node.input(0).held_dtype() == OD_NO_DTYPE ? Shape() : node.input(0).held_shape();
  if (!node.Has("element_shape")) return held;
  return Merge(held, node.ShapeAttr("element_shape"), "the array's elements and element_shape");
}

void ArrayReadShape(Inference& node) { node.Set(0, ArrayElementShape(node)); }

void ArrayGatherShape(Inference& node) {
  const int64_t count = node.input_count() == 3 ? Length(node.shape(1), "indices") : kUnknown;
  node.Set(0, Join({count}, ArrayElementShape(node)));
}

void ArrayConcatShapes(Inference& node) {
  node.Set(0, Join({kUnknown}, node.ShapeAttr("element_shape_except0")));
  node.Set(1, {kUnknown});
}

// The gradient array of a V3 node, to use once `flow` has arrived. Its other output is that flow.
Value GradientArray(const Gradient& g, Value flow) {
  // Each differentiation has its own array, and names its nodes under its own scope.
  const Value ordered = Apply("Identity", {flow});
  const std::string_view name = od::Host().describe_node(flow.builder(), ordered.edge().node)->name;
  return Apply("TensorArrayGradV3", {g.x(), ordered}, {{"source", name.substr(0, name.find('/'))}});
}

// A read's gradient is a write, and the reverse.
void ReadGradient(Gradient& g) {
  const Value array = GradientArray(g, g.x(2));
  const char* op = g.op() == "TensorArrayReadV3" ? "TensorArrayWriteV3" : "TensorArrayScatterV3";
  g.Set(2, Apply(op, {array, g.x(1), g.dy(), array.output(1)}));
}

void ArrayConcatGradient(Gradient& g) {
  const Value array = GradientArray(g, g.x(1));
  g.Set(1, Apply("TensorArraySplitV3", {array, g.dy(), g.y(1), array.output(1)}));
}

void WriteGradient(Gradient& g) {
  const Value array = GradientArray(g, g.dy() + g.y());
  const std::vector<od::Attr> dtype = {{"dtype", od::TypeValue{g.Type("T")}}};
  if (g.op() == "TensorArraySplitV3") {
    g.Set(1, Apply("TensorArrayConcatV3", {array, array.output(1)}, dtype));
  } else {
    const char* op = g.op() == "TensorArrayWriteV3" ? "TensorArrayReadV3" : "TensorArrayGatherV3";
    g.Set(2, Apply(op, {array, g.x(1), array.output(1)}, dtype));
  }
  g.Set(3, g.dy());
}

void DefineVersion(od::Plugin& plugin, std::string_view version, std::string_view handle) {
  const bool is_latest = version == "V3";
  const auto define = [&](const char* verb, const std::string& rest, od::OpOptions options) {
    const std::string older = od::Text("An older form of TensorArray", verb, "V3.");
    if (!is_latest) options = {older.c_str(), options.infer};
    options.flags = OD_OP_STATEFUL;
    plugin.Op(od::Text("TensorArray", verb, version, rest), options);
  };
  const std::string self = od::Text("(handle: ", handle, ", ");
  const std::string written = "flow_in: float) -> (flow_out: float) {T: type}";
  define("",
         od::Text("(size: int32) -> (handle: ", handle, is_latest ? ", flow: float" : "",
                  ") {dtype: type; element_shape: shape = ?; dynamic_size: bool = false; "
                  "clear_after_read: bool = true; ",
                  is_latest ? "identical_element_shapes: bool = false; " : "",
                  "tensor_array_name: string = ''}"),
         {"A new array of tensors, each written once. With clear_after_read, a read frees it.",
          HandleShapes, NoGradient});
  define("Grad",
         od::Text("(handle: ", is_latest ? "resource" : "string",
                  ", flow_in: float) -> (grad_handle: ", handle,
                  is_latest ? ", flow_out: float" : "", ") {source: string}"),
         {"The array that adds up an array's gradients for one source.", HandleShapes, NoGradient});
  define("Write", self + "index: int32, value: T, " + written,
         {"Sets one element of an array.", ScalarShape, WriteGradient});
  define("Scatter", self + "indices: int32, value: T, " + written,
         {"Sets some elements of an array to the rows of a tensor.", ScalarShape, WriteGradient});
  define("Split", self + "value: T, lengths: int64, " + written,
         {"Sets an array's elements to runs of a tensor's rows.", ScalarShape, WriteGradient});
  define(
      "Read", self + "index: int32, flow_in: float) -> (value: dtype) {dtype: type}",
      {"One element of an array, or zeros if it was never written.", ArrayReadShape, ReadGradient});
  define("Gather",
         self +
             "indices: int32, flow_in: float) -> (value: dtype) "
             "{dtype: type; element_shape: shape = ?}",
         {"Stacks some elements of an array.", ArrayGatherShape, ReadGradient});
  define("Concat",
         self +
             "flow_in: float) -> (value: dtype, lengths: int64) "
             "{dtype: type; element_shape_except0: shape = ?}",
         {"Joins an array's elements along their first axis.", ArrayConcatShapes,
          ArrayConcatGradient});
  define("Size", self + "flow_in: float) -> (size: int32)",
         {"The number of an array's elements.", ScalarShape, NoGradient});
  define("Close", od::Text("(handle: ", handle, ") -> ()"),
         {"Empties an array, and ends its use."});
}

}  // namespace

void RegisterContainersTensorArrays(od::Plugin& plugin) {
  DefineVersion(plugin, "", "ref string");
  DefineVersion(plugin, "V2", "string");
  DefineVersion(plugin, "V3", "resource");
  plugin.Op(
      "TensorArrayGradWithShape(handle: resource, flow_in: float, shape_to_prepend: int32) "
      "-> (grad_handle: resource, flow_out: float) {source: string}",
      {"A gradient array whose elements have more axes in front.", HandleShapes, nullptr,
       OD_OP_STATEFUL});
  plugin.Op(
      "TensorArrayPack(handle: ref string, flow_in: float) -> (value: dtype) {dtype: type; "
      "element_shape: shape = ?}",
      {"Stacks all elements of an array.", ArrayGatherShape, nullptr, OD_OP_STATEFUL});
  plugin.Op(
      "TensorArrayUnpack(handle: ref string, value: T, flow_in: float) -> (flow_out: float) "
      "{T: type}",
      {"Sets an array's elements to the rows of a tensor.", ScalarShape, nullptr, OD_OP_STATEFUL});
}

}  // namespace std_ops
