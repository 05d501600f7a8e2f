// Stacks, on which a forward loop leaves its values for the backward loop.
#include "definitions.h"

namespace std_ops {
namespace {

void PushedShape(Inference& node) { node.Forward(0, 1); }

}  // namespace

void RegisterContainersStacks(od::Plugin& plugin) {
  // Push and Pop lack OD_OP_WRITES: the graph orders them, and a stack has no readers to run first.
  plugin.Op(
      "StackV2(max_size: int32) -> (handle: resource) {elem_type: type; stack_name: string = ''}",
      {"A new, empty stack. A negative max_size means no limit.", ScalarShape, nullptr,
       OD_OP_STATEFUL});
  plugin.Op(
      "StackPushV2(handle: resource, elem: T) -> (output: T) {T: type; swap_memory: bool = false}",
      {"Puts a tensor on a stack, and passes it on.", PushedShape, nullptr, OD_OP_STATEFUL});
  plugin.Op("StackPopV2(handle: resource) -> (elem: elem_type) {elem_type: type}",
            {.summary = "Takes the top tensor off a stack.", .flags = OD_OP_STATEFUL});
  plugin.Op("StackCloseV2(handle: resource) -> ()",
            {.summary = "Empties a stack, and ends its use.", .flags = OD_OP_STATEFUL});
  plugin.Op("Stack() -> (handle: ref string) {elem_type: type; stack_name: string = ''}",
            {.summary = "An older form of StackV2.", .flags = OD_OP_STATEFUL});
  plugin.Op(
      "StackPush(handle: ref string, elem: T) -> (output: T) {T: type; swap_memory: bool = false}",
      {"An older form of StackPushV2.", PushedShape, nullptr, OD_OP_STATEFUL});
  plugin.Op("StackPop(handle: ref string) -> (elem: elem_type) {elem_type: type}",
            {.summary = "An older form of StackPopV2.", .flags = OD_OP_STATEFUL});
  plugin.Op("StackClose(handle: ref string) -> ()",
            {.summary = "An older form of StackCloseV2.", .flags = OD_OP_STATEFUL});
}

}  // namespace std_ops
