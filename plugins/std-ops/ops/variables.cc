// Variables, as refs and as resources.
#include "definitions.h"

namespace std_ops {
namespace {

constexpr uint32_t kHandle = OD_OP_STATEFUL | OD_OP_HANDLE;

void VariableV2Shape(Inference& node) { node.Set(0, node.ShapeAttr("shape")); }

// The old op cannot tell a scalar from an unknown shape.
void OldVariableShape(Inference& node) {
  if (node.ShapeAttr("shape").rank() != 0) VariableV2Shape(node);
}

void AssignShape(Inference& node) {
  node.Set(0, node.Bool("validate_shape")
                  ? Merge(node.shape(0), node.shape(1), "the variable and the value")
                  : node.shape(1));
}

void VarHandleShape(Inference& node) {
  node.SetHandle(0, node.Type("dtype"), node.ShapeAttr("shape"));
}

// The shape of the variable in input 0, which must hold the node's dtype.
Shape HeldShape(const Inference& node) {
  const od_dtype held = node.input(0).held_dtype();
  od::Require(held == OD_NO_DTYPE || held == node.Type("dtype"), "the variable holds ",
              od::NameOf(held), ", not ", od::NameOf(node.Type("dtype")));
  return VariableShape(node.input(0));
}

void ReadShape(Inference& node) { node.Set(0, HeldShape(node)); }

void AssignResourceShape(Inference& node) {
  Merge(HeldShape(node), node.shape(1), "the variable and the value");
}

void VariableShapeShape(Inference& node) { SetSizes(node, 0, VariableShape(node.input(0))); }

}  // namespace

void RegisterVariables(od::Plugin& plugin) {
  plugin.Op(
      "Variable() -> (ref: ref dtype) "
      "{shape: shape; dtype: type; container: string = ''; shared_name: string = ''}",
      {"The older form of VariableV2.", OldVariableShape, NoGradient, kHandle});
  plugin.Op(
      "VariableV2() -> (ref: ref dtype) "
      "{shape: shape; dtype: type; container: string = ''; shared_name: string = ''}",
      {"A ref to a tensor that lasts from run to run.", VariableV2Shape, NoGradient, kHandle});
  plugin.Op("IsVariableInitialized(ref: ref dtype) -> (is_initialized: bool) {dtype: type}",
            {"Whether a ref variable has a value.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op(
      "Assign(ref: ref T, value: T) -> (output_ref: ref T) "
      "{T: type; validate_shape: bool = true; use_locking: bool = true}",
      {"Gives a ref variable a value.", AssignShape, nullptr, kWrites});
  plugin.Op(
      "AssignAdd(ref: ref T, value: T) -> (output_ref: ref T) "
      "{T: type in [numeric]; use_locking: bool = false}",
      {"Adds to a ref variable.", MergedShape, nullptr, kWrites});
  plugin.Op(
      "AssignSub(ref: ref T, value: T) -> (output_ref: ref T) "
      "{T: type in [numeric]; use_locking: bool = false}",
      {"Subtracts from a ref variable.", MergedShape, nullptr, kWrites});
  plugin.Op("CountUpTo(ref: ref T) -> (output: T) {limit: int; T: type in [int32,int64]}",
            {"The value of a ref variable, which then rises by 1 up to a limit.", ScalarShape,
             nullptr, kWrites});
  plugin.Op(
      "TemporaryVariable() -> (ref: ref dtype) "
      "{shape: shape; dtype: type; var_name: string = ''}",
      {"A ref variable that lasts for one run.", VariableV2Shape, nullptr, OD_OP_STATEFUL});
  plugin.Op("DestroyTemporaryVariable(ref: ref T) -> (value: T) {T: type; var_name: string}",
            {"The last value of a temporary variable.", SameShape, nullptr, OD_OP_STATEFUL});

  plugin.Op(
      "VarHandleOp() -> (resource: resource) "
      "{container: string = ''; shared_name: string = ''; debug_name: string = ''; "
      "dtype: type; shape: shape; allowed_devices: list(string) = []}",
      {"A handle to the variable with this container and name.", VarHandleShape, NoGradient,
       kHandle});
  plugin.Op("VarIsInitializedOp(resource: resource) -> (is_initialized: bool)",
            {"Whether a variable has a value.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op(
      "VariableShape(input: resource) -> (output: out_type) "
      "{out_type: type in [int32,int64] = int32}",
      {"The shape of a variable's value.", VariableShapeShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op("ReadVariableOp(resource: resource) -> (value: dtype) {dtype: type}",
            {"A variable's value, which later updates leave alone.", ReadShape, IdentityGradient,
             OD_OP_STATEFUL});
  plugin.Op(
      "AssignVariableOp(resource: resource, value: dtype) -> () "
      "{dtype: type; validate_shape: bool = false}",
      {"Gives a variable a value.", AssignResourceShape, nullptr, kWrites});
  plugin.Op("AssignAddVariableOp(resource: resource, value: dtype) -> () {dtype: type}",
            {"Adds to a variable.", AssignResourceShape, nullptr, kWrites});
  plugin.Op("AssignSubVariableOp(resource: resource, value: dtype) -> () {dtype: type}",
            {"Subtracts from a variable.", AssignResourceShape, nullptr, kWrites});
  plugin.Op("DestroyResourceOp(resource: resource) -> () {ignore_lookup_error: bool = true}",
            {"Drops what a resource holds.", nullptr, nullptr, kWrites});
  plugin.Op(
      "ResourceCountUpTo(resource: resource) -> (output: T) {limit: int; "
      "T: type in [int32,int64]}",
      {"The value of a variable, which then rises by 1 up to a limit.", ScalarShape, nullptr,
       kWrites});
  plugin.Op(
      "DisableCopyOnRead(resource: resource) -> ()",
      {.summary = "Does nothing, as a read never copies a variable.", .flags = OD_OP_STATEFUL});
}

}  // namespace std_ops
