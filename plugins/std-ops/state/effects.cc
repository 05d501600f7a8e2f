// Ops that look outside the graph, or check what passes through it.
#include "expressions.h"
#include "state/families.h"

namespace std_ops {
namespace {

void PassedShape(Inference& node) { node.Forward(0, 0); }
void PassedGradient(Gradient& g) { g.Set(0, g.dy()); }

void CheckGradient(Gradient& g) {
  g.Set(0, Apply(std::string(g.op()).c_str(), {g.dy()},
                 {{"message", od::Text("the gradient at ", g.Str("message"))}}));
}

void DeclaredShape(Inference& node) { node.Set(0, node.ShapeAttr("shape")); }

void EnsuredShape(Inference& node) {
  SetWithValues(node, 0, Merge(node.shape(0), node.ShapeAttr("shape"), "the input and shape"),
                PartialValues(node.input(0)));
}

}  // namespace

void DefineEffects(od::Plugin& plugin) {
  constexpr uint32_t kChanges = OD_OP_STATEFUL | OD_OP_WRITES;
  plugin.Op("ReadFile(filename: string) -> (contents: string)",
            {"The bytes of a file.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op("WriteFile(filename: string, contents: string) -> ()",
            {.summary = "Writes a file, and makes the folders above it.", .flags = OD_OP_STATEFUL});
  plugin.Op(
      "Print(input: T, data: U) -> (output: T) {T: type; U: list(type) >= 0; "
      "message: string = ''; first_n: int = -1; summarize: int = 3}",
      {"Passes its input on, and prints data to standard error.", PassedShape, PassedGradient,
       OD_OP_STATEFUL});
  plugin.Op("PrintV2(input: string) -> () {output_stream: string = 'stderr'; end: string = '\n'}",
            {.summary = "Prints a string to standard output or standard error.",
             .flags = OD_OP_STATEFUL});
  plugin.Op("CheckNumerics(tensor: T) -> (output: T) {T: type in [floats]; message: string}",
            {"Passes on a tensor, or fails if it holds an infinity or NaN.", SameShape,
             CheckGradient, OD_OP_STATEFUL});
  plugin.Op("CheckNumericsV2(tensor: T) -> (output: T) {T: type in [floats]; message: string}",
            {"The same as CheckNumerics.", SameShape, CheckGradient, OD_OP_STATEFUL});
  plugin.Op(
      "EnsureShape(input: T) -> (output: T) {shape: shape; T: type}",
      {"Passes on a tensor, or fails if it has another shape.", EnsuredShape, PassedGradient});
  plugin.Op("GuaranteeConst(input: T) -> (output: T) {T: type}",
            {"The same as Identity.", PassedShape, PassedGradient, OD_OP_FORWARDS});
  plugin.Op("DeepCopy(x: T) -> (y: T) {T: type}",
            {"The same as Identity, as no op changes a tensor that another reads.", PassedShape,
             PassedGradient, OD_OP_FORWARDS});
  plugin.Op("CountUpTo(ref: ref T) -> (output: T) {limit: int; T: type in [int32,int64]}",
            {"The value of a ref variable, which then rises by 1 up to a limit.", ScalarShape,
             nullptr, kChanges});
  plugin.Op(
      "ResourceCountUpTo(resource: resource) -> (output: T) {limit: int; "
      "T: type in [int32,int64]}",
      {"The value of a variable, which then rises by 1 up to a limit.", ScalarShape, nullptr,
       kChanges});
  plugin.Op(
      "DisableCopyOnRead(resource: resource) -> ()",
      {.summary = "Does nothing, as a read never copies a variable.", .flags = OD_OP_STATEFUL});
  plugin.Op(
      "TemporaryVariable() -> (ref: ref dtype) "
      "{shape: shape; dtype: type; var_name: string = ''}",
      {"A ref variable that lasts for one run.", DeclaredShape, nullptr, OD_OP_STATEFUL});
  plugin.Op("DestroyTemporaryVariable(ref: ref T) -> (value: T) {T: type; var_name: string}",
            {"The last value of a temporary variable.", SameShape, nullptr, OD_OP_STATEFUL});
}

}  // namespace std_ops
