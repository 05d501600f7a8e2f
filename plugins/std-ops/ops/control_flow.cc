// The ops that give a graph its structure. The host runs all but Snapshot and FakeParam itself, and
// it also finds the shapes and gradients of those that call functions.
#include "definitions.h"

namespace std_ops {
namespace {

void PreventedGradient(Gradient& g) {
  const std::string_view reason = g.Str("message");
  od::Fail(OD_NOT_FOUND, "no gradient may pass this node", reason.empty() ? "" : ": ", reason);
}

void SwitchShape(Inference& node) {
  RequireScalar(node.shape(1), "pred");
  node.Forward(0, 0);
  node.Forward(1, 0);
}

// A branch that sends no gradient gives zeros, which exist only when that branch is taken.
void SwitchGradient(Gradient& g) {
  if (!g.wants(0)) return;
  const auto of_branch = [&](int branch) {
    if (g.has_dy(branch) || g.Type("T") != OD_RESOURCE) return g.dy(branch);
    const od::TypeValue held{g.dy(1 - branch).dtype()};
    return ZerosLike(Apply("ReadVariableOp", {g.y(branch)}, {{"dtype", held}}));
  };
  g.Set(0, Apply("Merge", {of_branch(0), of_branch(1)}));
}

// What holds for a tensor that has one shape or the other.
Shape Either(const Shape& a, const Shape& b) {
  if (!a.has_rank() || a.rank() != b.rank()) return {};
  Ints dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (dims[axis] != b.dim(axis)) dims[axis] = kUnknown;
  }
  return dims;
}

void MergeShape(Inference& node) {
  Shape shape = node.shape(0);
  od_dtype held_dtype = node.input(0).held_dtype();
  Shape held_shape = node.input(0).held_shape();
  for (int i = 1; i < node.input_count(); ++i) {
    shape = Either(shape, node.shape(i));
    held_shape = Either(held_shape, node.input(i).held_shape());
    if (node.input(i).held_dtype() != held_dtype) held_dtype = OD_NO_DTYPE;
  }
  if (held_dtype != OD_NO_DTYPE) {
    node.SetHandle(0, held_dtype, held_shape);
  } else {
    node.Set(0, shape);
  }
  node.Set(1, Shape::Scalar());
}

// Only the input that was taken gets a gradient, so the other branches stay dead going backward.
void MergeGradient(Gradient& g) {
  if (!g.has_dy(0)) return;
  for (int i = 0; i < g.input_count(); ++i) {
    if (!g.wants(i)) continue;
    const Value taken = Apply("Equal", {g.y(1), Index(g.y(1), i)});
    g.Set(i, Apply("Switch", {g.dy(), taken}).output(1));
  }
}

// A loop variable may change its shape from one iteration to the next.
void EnterShape(Inference& node) {
  if (node.Bool("is_constant")) node.Forward(0, 0);
}

void LoopCondShape(Inference& node) { node.Set(0, WithRank(node.shape(0), 0, "input")); }

// Each has a second form, whose name starts with Ref, that carries refs.
void DefineDataflow(od::Plugin& plugin, std::string_view prefix, std::string_view ref) {
  const std::string unary = od::Text("(data: ", ref, "T) -> (output: ", ref, "T) {T: type");
  plugin.Op(od::Text(prefix, "Switch(data: ", ref, "T, pred: bool) -> (output_false: ", ref,
                     "T, output_true: ", ref, "T) {T: type}"),
            {"Sends data to the output that pred picks; the other is dead.", SwitchShape,
             SwitchGradient});
  plugin.Op(
      od::Text(prefix, "Merge(inputs: ", ref, "N*T) -> (output: ", ref,
               "T, value_index: int32) {T: type; N: int >= 1}"),
      {"Passes on the input that is not dead, and tells which it was.", MergeShape, MergeGradient});
  plugin.Op(
      od::Text(prefix, "Enter", unary,
               "; frame_name: string; is_constant: bool = false; parallel_iterations: int = 10}"),
      {"Carries data into a loop.", EnterShape});
  plugin.Op(od::Text(prefix, "Exit", unary, "}"), {"Carries data out of a loop.", ForwardShape});
  plugin.Op(od::Text(prefix, "NextIteration", unary, "}"),
            {"Carries data to a loop's next iteration.", ForwardShape});
}

}  // namespace

void RegisterControlFlow(od::Plugin& plugin) {
  plugin.Op("NoOp() -> ()", {"Does nothing, once its control inputs have run.", nullptr, NoGradient,
                             OD_OP_FORWARDS});
  plugin.Op("ControlTrigger() -> ()",
            {.summary = "Does nothing, and is not dead even when its control inputs are.",
             .flags = OD_OP_FORWARDS});
  plugin.Op("Identity(input: T) -> (output: T) {T: type}",
            {"Passes a tensor on.", nullptr, IdentityGradient, OD_OP_FORWARDS});
  plugin.Op("IdentityN(input: T) -> (output: T) {T: list(type) >= 1}",
            {"Passes several tensors on.", nullptr, IdentityGradient, OD_OP_FORWARDS});
  plugin.Op("RefIdentity(input: ref T) -> (output: ref T) {T: type}",
            {"Passes a ref on.", nullptr, IdentityGradient, OD_OP_FORWARDS});
  plugin.Op("Snapshot(input: T) -> (output: T) {T: type}",
            {"Passes on the value that a tensor has now.", od::SameShape, IdentityGradient});
  plugin.Op("GuaranteeConst(input: T) -> (output: T) {T: type}",
            {"The same as Identity.", ForwardShape, IdentityGradient, OD_OP_FORWARDS});
  plugin.Op("DeepCopy(x: T) -> (y: T) {T: type}",
            {"The same as Identity, as no op changes a tensor that another reads.", ForwardShape,
             IdentityGradient, OD_OP_FORWARDS});
  plugin.Op(
      "StopGradient(input: T) -> (output: T) {T: type}",
      {"Passes a tensor on, and lets no gradient back.", nullptr, NoGradient, OD_OP_FORWARDS});
  plugin.Op("PreventGradient(input: T) -> (output: T) {T: type; message: string = ''}",
            {"Passes a tensor on, and makes differentiating through it an error.", nullptr,
             PreventedGradient, OD_OP_FORWARDS});

  DefineDataflow(plugin, "", "");
  DefineDataflow(plugin, "Ref", "ref ");
  plugin.Op("LoopCond(input: bool) -> (output: bool)",
            {"Marks the condition of a loop.", LoopCondShape, NoGradient, OD_OP_FORWARDS});

  const auto both = [&](const char* stateful, const char* stateless, const char* rest,
                        const char* summary) {
    plugin.Op(od::Text(stateful, rest), {.summary = summary, .flags = OD_OP_STATEFUL});
    plugin.Op(od::Text(stateless, rest), {.summary = summary});
  };
  both("StatefulPartitionedCall", "PartitionedCall",
       "(args: Tin) -> (output: Tout) {Tin: list(type) >= 0; Tout: list(type) >= 0; f: func; "
       "config: string = ''; config_proto: string = ''; executor_type: string = ''}",
       "Calls the function f.");
  plugin.Op(
      "BatchFunction(in_tensors: Tin, captured_tensors: Tcaptured) -> (out_tensors: Tout) "
      "{f: func; num_batch_threads: int; max_batch_size: int; batch_timeout_micros: int; "
      "max_enqueued_batches: int = 10; allowed_batch_sizes: list(int) = []; "
      "container: string = ''; shared_name: string = ''; batching_queue: string = ''; "
      "low_priority_max_batch_size: int = 0; low_priority_batch_timeout_micros: int = 0; "
      "low_priority_allowed_batch_sizes: list(int) = []; "
      "low_priority_max_enqueued_batches: int = 0; "
      "mixed_priority_policy: string = 'low_priority_padding_with_max_batch_size'; "
      "batch_padding_policy: string = 'PAD_UP'; Tin: list(type) >= 1; "
      "Tcaptured: list(type) >= 0; Tout: list(type) >= 1; "
      "enable_large_batch_splitting: bool = false}",
      {.summary = "Calls the function f on this run's rows alone. The server does the batching.",
       .flags = OD_OP_STATEFUL});
  both("If", "StatelessIf",
       "(cond: Tcond, input: Tin) -> (output: Tout) {Tcond: type; Tin: list(type) >= 0; "
       "Tout: list(type) >= 0; then_branch: func; else_branch: func; "
       "output_shapes: list(shape) = []}",
       "Calls one of two functions, as cond decides.");
  both("Case", "StatelessCase",
       "(branch_index: int32, input: Tin) -> (output: Tout) {Tin: list(type) >= 0; "
       "Tout: list(type) >= 0; branches: list(func) >= 1; output_shapes: list(shape) = []}",
       "Calls the branch with this index, or the last if there is none.");
  both("While", "StatelessWhile",
       "(input: T) -> (output: T) {T: list(type) >= 0; cond: func; body: func; "
       "output_shapes: list(shape) = []; parallel_iterations: int = 10}",
       "Applies body to the values for as long as cond holds for them.");
  plugin.Op(
      "For(start: int32, limit: int32, delta: int32, input: T) -> (output: T) "
      "{T: list(type) >= 0; body: func}",
      {.summary = "Applies body to each index of a range and to the values.",
       .flags = OD_OP_STATEFUL});
  plugin.Op(
      "SymbolicGradient(input: Tin) -> (output: Tout) "
      "{Tin: list(type) >= 1; Tout: list(type) >= 1; f: func}",
      {"The gradients of f's inputs, from those inputs and its outputs' gradients."});
  plugin.Op("FakeParam() -> (output: dtype) {dtype: type; shape: shape}",
            {.summary = "An empty stand-in for an output that one branch lacks."});
  plugin.Op("DeviceIndex() -> (index: int32) {device_names: list(string)}",
            {"The place of 'CPU' among the names, or else their number.", ScalarShape, NoGradient});
}

}  // namespace std_ops
