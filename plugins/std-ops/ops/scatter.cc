// Updating slices by index, in tensors and in variables.
#include "definitions.h"

namespace std_ops {
namespace {

// The updates are one scalar for all, or a row for each index.
void ScatterShape(Inference& node) {
  const Shape variable = WithRankAtLeast(VariableShape(node.input(0)), 1, "the variable");
  if (node.shape(2).rank() != 0) {
    Merge(Join(node.shape(1), From(variable, 1)), node.shape(2), "the indexed rows and updates");
  }
  if (node.output_count() > 0) node.Set(0, variable);
}

void ScatterNdGradient(Gradient& g) { g.Set(1, GatherNd(g, g.dy(), g.x(0))); }

void ScatterAddGradient(Gradient& g) {
  g.Set(0, g.dy());
  if (!g.wants(2)) return;
  const Value picked = GatherNd(g, g.dy(), g.x(1));
  g.Set(2, g.op().ends_with("Sub") ? -picked : picked);
}

void UpdateGradient(Gradient& g) {
  if (g.wants(2)) g.Set(2, GatherNd(g, g.dy(), g.x(1)));
  if (!g.wants(0)) return;
  g.Set(0, Apply("TensorScatterUpdate", {g.dy(), g.x(1), ZerosLike(g.x(2))},
                 g.Copy({"bad_indices_policy"})));
}

// Equal extremes share the gradient.
void ExtremeGradient(Gradient& g) {
  const od_dtype dtype = g.Type("T");
  const Value stays = Cast(Apply("Equal", {g.x(), g.y()}), dtype);
  const Value wins = Cast(Apply("Equal", {g.x(2), GatherNd(g, g.y(), g.x(1))}), dtype);
  const Value share = g.dy() / (stays + ScatterNd(g, g.x(1), wins, ShapeOf(g.x(), OD_INT64)));
  g.Set(0, share * stays);
  g.Set(2, GatherNd(g, share, g.x(1)) * wins);
}

void SliceUpdateGradient(Gradient& g) {
  const auto masks = SliceMasks(g);
  g.Set(0, Apply("TensorStridedSliceUpdate", {g.dy(), g.x(1), g.x(2), g.x(3), ZerosLike(g.x(4))},
                 masks));
  const Value slice = Apply("StridedSlice", {g.dy(), g.x(1), g.x(2), g.x(3)}, masks);
  g.Set(4, Unbroadcast(slice, g.x(4), slice));
}

void InplaceGradient(Gradient& g) {
  const bool replaces = g.op() == "InplaceUpdate";
  g.Set(0, replaces ? Apply("InplaceUpdate", {g.dy(), g.x(1), ZerosLike(g.x(2))}) : g.dy());
  const Value picked = Apply("Gather", {g.dy(), g.x(1)});
  g.Set(2, g.op() == "InplaceSub" ? -picked : picked);
}

struct Combiner {
  std::string_view name;
  const char* verb;
  void (*gradient)(Gradient&) = nullptr;
};

void DefineByCoordinates(od::Plugin& plugin, const Combiner& how) {
  const bool replaces = how.name == "Update";
  const auto summary = [&](const char* subject) {
    return od::Text(how.verb, " slices of ", subject, " at some coordinates.");
  };
  const std::string rest = "indices: Tindices, updates: T) -> ";
  const std::string policy = "bad_indices_policy: string = ''}";
  plugin.Op(od::Text("TensorScatter", how.name, "(tensor: T, ", rest,
                     "(output: T) {T: type; Tindices: type in [", replaces ? "int16,uint16," : "",
                     "int32,int64]; ", policy),
            {summary("a copy of a tensor").c_str(), SameShape, how.gradient});
  plugin.Op(od::Text("ScatterNd", how.name, "(ref: ref T, ", rest, "(output_ref: ref T) {T: type",
                     replaces ? "" : " in [numeric]",
                     "; Tindices: type in [int32,int64]; use_locking: bool = ",
                     replaces ? "true; " : "false; ", policy),
            {summary("a ref variable").c_str(), SameShape, nullptr, kWrites});
  plugin.Op(
      od::Text("ResourceScatterNd", how.name, "(ref: resource, ", rest,
               "() {T: type; Tindices: type in [int32,int64]; use_locking: bool = true; ", policy),
      {.summary = summary("a variable").c_str(), .flags = kWrites});
}

void DefineByRows(od::Plugin& plugin, const Combiner& how, const char* ref_types) {
  plugin.Op(
      od::Text("Scatter", how.name,
               "(ref: ref T, indices: Tindices, updates: T) -> (output_ref: ref T) {T: type in [",
               ref_types, "]; Tindices: type in [int32,int64]; use_locking: bool = false}"),
      {od::Text(how.verb, " rows of a ref variable.").c_str(), ScatterShape, nullptr, kWrites});
  plugin.Op(od::Text("ResourceScatter", how.name,
                     "(resource: resource, indices: Tindices, updates: dtype) -> () "
                     "{dtype: type in [numeric]; Tindices: type in [int32,int64]}"),
            {od::Text(how.verb, " rows of a variable.").c_str(), ScatterShape, nullptr, kWrites});
}

}  // namespace

void RegisterScatter(od::Plugin& plugin) {
  plugin.Op(
      "ScatterUpdate(ref: ref T, indices: Tindices, updates: T) -> (output_ref: ref T) "
      "{T: type; Tindices: type in [int32,int64]; use_locking: bool = true}",
      {"Replaces rows of a ref variable.", ScatterShape, nullptr, kWrites});
  plugin.Op(
      "ResourceScatterUpdate(resource: resource, indices: Tindices, updates: dtype) -> () "
      "{dtype: type; Tindices: type in [int32,int64]}",
      {"Replaces rows of a variable.", ScatterShape, nullptr, kWrites});
  plugin.Op(
      "ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T) {T: type; "
      "Tindices: type in [int16,int32,int64]; bad_indices_policy: string = ''}",
      {"Adds slices to zeros, at some coordinates.", ShapeFromInput<2>, ScatterNdGradient});
  plugin.Op(
      "ScatterNdNonAliasingAdd(input: T, indices: Tindices, updates: T) -> (output: T) "
      "{T: type in [numeric,bool]; Tindices: type in [int32,int64]; "
      "bad_indices_policy: string = ''}",
      {"The older name of TensorScatterAdd.", SameShape, ScatterAddGradient});
  for (const Combiner& how : {Combiner{"Update", "Replaces", UpdateGradient},
                              Combiner{"Add", "Adds to", ScatterAddGradient},
                              Combiner{"Sub", "Subtracts from", ScatterAddGradient}}) {
    DefineByCoordinates(plugin, how);
    plugin.Op(
        od::Text("Inplace", how.name, "(x: T, i: int32, v: T) -> (y: T) {T: type}"),
        {od::Text(how.verb, " rows of a copy of a tensor.").c_str(), SameShape, InplaceGradient});
  }
  for (const Combiner& how : {Combiner{"Max", "Sets lower bounds on", ExtremeGradient},
                              Combiner{"Min", "Sets upper bounds on", ExtremeGradient}}) {
    DefineByCoordinates(plugin, how);
    DefineByRows(plugin, how, "floats,int32,int64");
  }
  DefineByRows(plugin, {"Add", "Adds to"}, "numeric");
  DefineByRows(plugin, {"Sub", "Subtracts from"}, "numeric");
  DefineByRows(plugin, {"Mul", "Multiplies"}, "numeric");
  DefineByRows(plugin, {"Div", "Divides"}, "numeric");
  const auto slice = [&](const char* head, const char* outputs, const od::OpOptions& options) {
    plugin.Op(od::Text(head, ", begin: Index, end: Index, strides: Index, value: T) -> (", outputs,
                       ") {T: type; Index: type in [int32,int64]; begin_mask: int = 0; "
                       "end_mask: int = 0; ellipsis_mask: int = 0; new_axis_mask: int = 0; "
                       "shrink_axis_mask: int = 0}"),
              options);
  };
  slice("TensorStridedSliceUpdate(input: T", "output: T",
        {"Replaces a strided slice of a copy of a tensor.", SameShape, SliceUpdateGradient});
  slice("StridedSliceAssign(ref: ref T", "output_ref: ref T",
        {"Replaces a strided slice of a ref variable.", SameShape, nullptr, kWrites});
  slice("ResourceStridedSliceAssign(ref: resource", "",
        {.summary = "Replaces a strided slice of a variable.", .flags = kWrites});
}

}  // namespace std_ops
