// Lists of tensors, in which TensorFlow's loops keep their inputs, outputs and values for
// gradients.
#include "definitions.h"

namespace std_ops {
namespace {

// What an element_shape argument spells: -1 is an unknown size or, as a scalar, an unknown rank.
Shape SpelledShape(od::Info info) {
  std::optional<Ints> sizes = info.shape().rank() == 1 ? PartialValues(info) : std::nullopt;
  if (!sizes) return {};
  for (int64_t& size : *sizes) size = std::max(size, kUnknown);
  return *sizes;
}

// Of the elements of the list in input 0, which input `argument` describes too.
Shape ElementShape(const Inference& node, int argument) {
  Shape spelled = SpelledShape(node.input(argument));
  if (node.input(0).held_dtype() == OD_NO_DTYPE) return spelled;
  return Merge(node.input(0).held_shape(), spelled, "the list and element_shape");
}

void NewListShape(Inference& node) {
  node.SetHandle(0, node.Type("element_dtype"), SpelledShape(node.input(0)));
}

void FromTensorShape(Inference& node) {
  WithRankAtLeast(node.shape(0), 1, "tensor");
  node.SetHandle(0, node.Type("element_dtype"), SpelledShape(node.input(1)));
}

void EditedListShape(Inference& node) {
  node.SetHandle(0, node.input(0).held_dtype(), node.input(0).held_shape());
}

void PopBackShapes(Inference& node) {
  EditedListShape(node);
  node.Set(1, ElementShape(node, 1));
}

void ItemShape(Inference& node) { node.Set(0, ElementShape(node, 2)); }

void DeclaredShapeShape(Inference& node) {
  const Shape held = node.input(0).held_shape();
  if (node.input(0).held_dtype() != OD_NO_DTYPE && held.has_rank()) node.Set(0, {held.rank()});
}

void StackedShape(Inference& node) {
  node.Set(0, Join({std::max(node.Int("num_elements"), kUnknown)}, ElementShape(node, 1)));
}

// For an op that makes a list whose element_shape is input `kInput`.
template <int kInput>
void FilledListShape(Inference& node) {
  node.SetHandle(0, node.Type("element_dtype"), SpelledShape(node.input(kInput)));
}

void ListGatherShape(Inference& node) {
  node.Set(0, Join({ElementCount(node.shape(1))}, ElementShape(node, 2)));
}

void ListConcatShapes(Inference& node) {
  const Shape element =
      node.input_count() > 1 ? SpelledShape(node.input(1)) : node.ShapeAttr("element_shape");
  node.Set(0, Join({kUnknown}, From(WithRankAtLeast(element, 1, "an element"), 1)));
  node.Set(1, {kUnknown});
}

// The gradient of a list is a list of the same length, in which an unset element means zeros.

Value LengthOf(Value list) { return Apply("TensorListLength", {list}); }

Value ElementShapeOf(Value list) {
  return Apply("TensorListElementShape", {list}, {{"shape_type", od::TypeValue{OD_INT32}}});
}

void PushBackGradient(Gradient& g) {
  const Value rest =
      Apply("TensorListPopBack", {g.dy(), ShapeOf(g.x(1))}, g.Copy({"element_dtype"}));
  g.Set(0, rest);
  g.Set(1, rest.output(1));
}

void PopBackGradient(Gradient& g) { g.Set(0, Apply("TensorListPushBack", {g.dy(0), g.dy(1)})); }

void GetItemGradient(Gradient& g) {
  const Value zeros = Apply("TensorListReserve", {ElementShapeOf(g.x()), LengthOf(g.x())},
                            g.Copy({"element_dtype"}));
  g.Set(0, Apply("TensorListSetItem", {zeros, g.x(1), g.dy()}));
}

void SetItemGradient(Gradient& g) {
  if (g.wants(0)) {
    const Value rest = Apply("TensorListSetItem", {g.dy(), g.x(1), ZerosLike(g.x(2))});
    const bool may_grow = g.Bool("resize_if_index_out_of_bounds");
    g.Set(0, may_grow ? Apply("TensorListResize", {rest, LengthOf(g.x())}) : rest);
  }
  if (g.wants(2)) {
    g.Set(2,
          Apply("TensorListGetItem", {g.dy(), g.x(1), ShapeOf(g.x(2))}, g.Copy({"element_dtype"})));
  }
}

void ListResizeGradient(Gradient& g) {
  g.Set(0, Apply("TensorListResize", {g.dy(), LengthOf(g.x())}));
}

void StackGradient(Gradient& g) {
  g.Set(0, Apply("TensorListFromTensor", {g.dy(), ElementShapeOf(g.x())}));
}

Value RowShapeOf(Value tensor) {
  return Subvector(ShapeOf(tensor), Index(tensor, 1), RankOf(tensor));
}

void FromTensorGradient(Gradient& g) {
  g.Set(0, Apply("TensorListStack", {g.dy(), RowShapeOf(g.x())}, g.Copy({"element_dtype"})));
}

// An index may repeat, so the rows are added up before they go into the list.
void ListGatherGradient(Gradient& g) {
  const Value distinct = Apply("Unique", {g.x(1)});
  const Value sums = Apply("UnsortedSegmentSum", {g.dy(), distinct.output(1), SizeOf(distinct)});
  g.Set(0, Apply("TensorListScatterV2", {sums, distinct, ElementShapeOf(g.x()), LengthOf(g.x())}));
}

void ScatterGradient(Gradient& g) {
  const int tensor = g.op() == "TensorListScatterIntoExistingList" ? 1 : 0;
  const Value indices = g.x(tensor + 1);
  g.Set(tensor, Apply("TensorListGather", {g.dy(), indices, RowShapeOf(g.x(tensor))},
                      g.Copy({"element_dtype"})));
  if (tensor == 0) return;
  const Value rest =
      Apply("TensorListScatterIntoExistingList", {g.dy(), ZerosLike(g.x(1)), indices});
  g.Set(0, Apply("TensorListResize", {rest, LengthOf(g.x())}));
}

void ListConcatGradient(Gradient& g) {
  g.Set(0, Apply("TensorListSplit", {g.dy(), ElementShapeOf(g.x()), g.y(1)}));
}

void ListSplitGradient(Gradient& g) {
  const Value shape = Concat({Indices(g.x(), {-1}), RowShapeOf(g.x())}, Index(g.x(), 0));
  g.Set(0, Apply("TensorListConcatV2", {g.dy(), shape, g.x(2)}, g.Copy({"element_dtype"})));
}

}  // namespace

void RegisterContainersTensorLists(od::Plugin& plugin) {
  const std::string both_types = " {element_dtype: type; shape_type: type in [int32,int64]}";
  plugin.Op(
      "EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)" +
          both_types,
      {"A list with no elements. A max_num_elements of -1 means no limit.", NewListShape,
       NoGradient});
  plugin.Op(
      "TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant)" +
          both_types,
      {"A list of unset elements, which read as zeros.", NewListShape, NoGradient});
  plugin.Op(
      "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) -> "
      "(output_handle: variant)" +
          both_types,
      {"A list of a tensor's slices along its first axis.", FromTensorShape, FromTensorGradient});
  plugin.Op(
      "TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype) "
      "{element_dtype: type; num_elements: int = -1}",
      {"Joins a list's elements along a new first axis.", StackedShape, StackGradient});
  plugin.Op("TensorListLength(input_handle: variant) -> (length: int32)",
            {"The number of a list's elements.", ScalarShape, NoGradient});
  plugin.Op(
      "TensorListElementShape(input_handle: variant) -> (element_shape: shape_type) "
      "{shape_type: type in [int32,int64]}",
      {"The shape that a list declares for its elements.", DeclaredShapeShape, NoGradient});
  plugin.Op(
      "TensorListPushBack(input_handle: variant, tensor: element_dtype) -> "
      "(output_handle: variant) {element_dtype: type}",
      {"The list with one more element at its end.", EditedListShape, PushBackGradient});
  plugin.Op(
      "TensorListPopBack(input_handle: variant, element_shape: int32) -> "
      "(output_handle: variant, tensor: element_dtype) {element_dtype: type}",
      {"The list without its last element, and that element.", PopBackShapes, PopBackGradient});
  plugin.Op(
      "TensorListGetItem(input_handle: variant, index: int32, element_shape: int32) -> "
      "(item: element_dtype) {element_dtype: type}",
      {"One element of a list.", ItemShape, GetItemGradient});
  plugin.Op(
      "TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> "
      "(output_handle: variant) {element_dtype: type; resize_if_index_out_of_bounds: bool = false}",
      {"The list with one element replaced.", EditedListShape, SetItemGradient});
  plugin.Op("TensorListResize(input_handle: variant, size: int32) -> (output_handle: variant)",
            {"The list cut short, or extended with unset elements.", EditedListShape,
             ListResizeGradient});

  plugin.Op(
      "TensorListGather(input_handle: variant, indices: int32, element_shape: int32) "
      "-> (values: element_dtype) {element_dtype: type}",
      {"Stacks some elements of a list.", ListGatherShape, ListGatherGradient});
  plugin.Op(
      "TensorListScatter(tensor: element_dtype, indices: int32, element_shape: shape_type) "
      "-> (output_handle: variant) {element_dtype: type; shape_type: type in [int32,int64]}",
      {"A list with a tensor's rows at some indices.", FilledListShape<2>, ScatterGradient});
  plugin.Op(
      "TensorListScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type, "
      "num_elements: int32) -> (output_handle: variant) {element_dtype: type; "
      "shape_type: type in [int32,int64]}",
      {"TensorListScatter, into a list of a given size.", FilledListShape<2>, ScatterGradient});
  plugin.Op(
      "TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype, "
      "indices: int32) -> (output_handle: variant) {element_dtype: type}",
      {"The list with a tensor's rows at some indices.", EditedListShape, ScatterGradient});
  plugin.Op(
      "TensorListSplit(tensor: element_dtype, element_shape: shape_type, lengths: int64) "
      "-> (output_handle: variant) {element_dtype: type; shape_type: type in [int32,int64]}",
      {"A list of runs of a tensor's rows.", FilledListShape<1>, ListSplitGradient});
  plugin.Op(
      "TensorListConcat(input_handle: variant) -> (tensor: element_dtype, lengths: int64) "
      "{element_dtype: type; element_shape: shape = ?}",
      {"Joins a list's elements along their first axis.", ListConcatShapes, ListConcatGradient});
  plugin.Op(
      "TensorListConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: int64) "
      "-> (tensor: element_dtype, lengths: int64) {element_dtype: type; "
      "shape_type: type in [int32,int64]}",
      {"TensorListConcat, told the lengths of unset elements.", ListConcatShapes,
       ListConcatGradient});
  plugin.Op(
      "TensorListConcatLists(input_a: variant, input_b: variant) -> (output: variant) "
      "{element_dtype: type}",
      {"Appends each list of one tensor to that of another.", MergedShape});
  plugin.Op(
      "TensorListPushBackBatch(input_handles: variant, tensor: element_dtype) "
      "-> (output_handles: variant) {element_dtype: type}",
      {"Adds one row of a tensor to each of some lists.", SameShape});
}

}  // namespace std_ops
