// Joining tensors along an axis, and splitting them again.
#include <algorithm>

#include "definitions.h"

namespace std_ops {
namespace {

// The known values of inputs [begin, end), one after another.
std::optional<Ints> JoinValues(const Inference& node, int begin, int end) {
  Ints joined;
  for (int i = begin; i < end; ++i) {
    const std::optional<Ints> values = PartialValues(node.input(i));
    if (!values) return std::nullopt;
    joined.insert(joined.end(), values->begin(), values->end());
  }
  return joined;
}

std::vector<Value> OutputGradients(const Gradient& g) {
  std::vector<Value> gradients;
  gradients.reserve(g.output_count());
  for (int i = 0; i < g.output_count(); ++i) gradients.push_back(g.dy(i));
  return gradients;
}

// Concat takes its axis before the values, and ConcatV2 after them.
struct ConcatInputs {
  explicit ConcatInputs(const od::Node& node)
      : begin(node.op() == "Concat" ? 1 : 0),
        end(begin + node.input_count() - 1),
        axis(begin == 1 ? 0 : end) {}

  int begin;
  int end;
  int axis;
};

void ConcatShape(Inference& node) {
  const ConcatInputs inputs(node);
  int rank = kUnknown;
  for (int i = inputs.begin; i < inputs.end; ++i) {
    rank = static_cast<int>(MergeSizes(rank, node.shape(i).rank(), "the ranks of the values"));
  }
  if (rank == kUnknown) return;
  od::Require(rank > 0, "scalars cannot be concatenated; use Pack");
  const auto known_axis = KnownValue(node.input(inputs.axis));
  if (!known_axis) {
    node.Set(0, Shape::OfRank(rank));
    return;
  }
  const int axis = Axis(*known_axis, rank);
  Shape others;
  int64_t total = 0;
  for (int i = inputs.begin; i < inputs.end; ++i) {
    const Shape shape = WithRank(node.shape(i), rank, "a value");
    others =
        Merge(others, Replace(shape, axis, kUnknown), "apart from the joined axis, the values");
    total = AddSizes(total, shape.dim(axis));
  }
  SetWithValues(node, 0, Replace(others, axis, total),
                axis == 0 ? JoinValues(node, inputs.begin, inputs.end) : std::nullopt);
}

// The size of each value on the joined axis.
Value PartSizes(const Gradient& g, const ConcatInputs& inputs, Value axis) {
  std::vector<Value> shapes;
  for (int i = inputs.begin; i < inputs.end; ++i) shapes.push_back(ShapeOf(g.x(i), OD_INT64));
  return Apply("Gather", {Pack(shapes, 1), axis});
}

void ConcatGradient(Gradient& g) {
  const ConcatInputs inputs(g);
  const Value axis = AxisFromFront(g.x(inputs.axis), g.y());
  const Value parts = Apply("SplitV", {g.dy(), PartSizes(g, inputs, axis), axis},
                            {{"num_split", inputs.end - inputs.begin}});
  for (int i = inputs.begin; i < inputs.end; ++i) g.Set(i, parts.output(i - inputs.begin));
}

void ConcatOffsetShape(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(i + 1));
}

// Gives each output the shape of `value`, with `size_of(output, whole)` on the split axis.
template <class SizeOf>
void SetParts(const Inference& node, const Shape& value, od::Info axis_info,
              const SizeOf& size_of) {
  if (!WithRankAtLeast(value, 1, "value").has_rank()) return;
  const auto known_axis = KnownValue(axis_info);
  for (int i = 0; i < node.output_count(); ++i) {
    if (known_axis) {
      const int axis = Axis(*known_axis, value.rank());
      node.Set(i, Replace(value, axis, size_of(i, value.dim(axis))));
    } else {
      node.Set(i, Shape::OfRank(value.rank()));
    }
  }
}

void SplitShape(Inference& node) {
  const int parts = node.output_count();
  SetParts(node, node.shape(1), node.input(0), [&](int /*output*/, int64_t whole) {
    if (whole == kUnknown) return kUnknown;
    od::Require(whole % parts == 0, "an axis of size ", whole, " does not split into ", parts,
                " equal parts");
    return whole / parts;
  });
}

void SplitVShape(Inference& node) {
  const int parts = node.output_count();
  const Shape sizes =
      WithRank(ShapeFromValues(node.input(1), "size_splits"), parts, "the shape in size_splits");
  const auto open = std::ranges::count(sizes.dims(), kUnknown);
  int64_t given = 0;
  for (const int64_t size : sizes.dims()) given = AddSizes(given, std::max<int64_t>(size, 0));
  SetParts(node, node.shape(0), node.input(2), [&](int output, int64_t whole) {
    if (whole == kUnknown) return sizes.dim(output);
    if (open == 0 ? given != whole : given > whole) {
      od::Fail(OD_INVALID_ARGUMENT, "size_splits, ", Show(sizes),
               ", does not add up to the axis's size, ", whole);
    }
    return open == 1 && sizes.dim(output) == kUnknown ? whole - given : sizes.dim(output);
  });
}

template <int kValue, int kAxis>
void SplitGradient(Gradient& g) {
  g.Set(kValue, Concat(OutputGradients(g), g.x(kAxis)));
}

void PackShape(Inference& node) {
  const int count = node.input_count();
  const Shape part = MergeInputs(node, 0, count);
  if (!part.has_rank()) return;
  const int axis = Axis(node.Int("axis"), part.rank() + 1);
  SetWithValues(node, 0, Insert(part, axis, count),
                axis == 0 ? JoinValues(node, 0, count) : std::nullopt);
}

void PackGradient(Gradient& g) {
  const Value parts =
      Apply("Unpack", {g.dy()}, {{"num", g.input_count()}, {"axis", g.Int("axis")}});
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, parts.output(i));
}

void UnpackShape(Inference& node) {
  const Shape value = node.shape(0);
  if (!value.has_rank()) return;
  const int axis = Axis(node.Int("axis"), value.rank());
  MergeSizes(value.dim(axis), node.output_count(), "the size of the axis and num");
  const std::optional<Ints> values =
      value.rank() == 1 ? PartialValues(node.input(0)) : std::nullopt;
  for (int i = 0; i < node.output_count(); ++i) {
    SetWithValues(node, i, Remove(value, axis), Ints{values ? values->at(i) : kUnknownValue});
  }
}

void UnpackGradient(Gradient& g) { g.Set(0, Apply("Pack", OutputGradients(g), g.Copy({"axis"}))); }

void ParallelConcatShape(Inference& node) {
  const Shape shape = node.ShapeAttr("shape");
  od::Require(shape.is_known() && shape.rank() > 0 && shape.dim(0) == node.input_count(),
              "shape must be known, and have a row for each value, but is ", Show(shape));
  Merge(MergeInputs(node, 0, node.input_count()), Replace(shape, 0, 1), "the values and the rows");
  node.Set(0, shape);
}

}  // namespace

void RegisterConcat(od::Plugin& plugin) {
  plugin.Op("Concat(concat_dim: int32, values: N*T) -> (output: T) {N: int >= 2; T: type}",
            {"The older form of ConcatV2, with the axis first.", ConcatShape, ConcatGradient});
  plugin.Op(
      "ConcatV2(values: N*T, axis: Tidx) -> (output: T) "
      "{N: int >= 2; T: type; Tidx: type in [int32,int64] = int32}",
      {"Joins tensors end to end along an axis.", ConcatShape, ConcatGradient});
  plugin.Op(
      "ConcatOffset(concat_dim: int32, shape: N*shape_type) -> (offset: N*shape_type) "
      "{N: int >= 2; shape_type: type in [int32,int64] = int32}",
      {"Where tensors of these shapes start within their concatenation.", ConcatOffsetShape,
       NoGradient});
  plugin.Op(
      "Split(split_dim: int32, value: T) -> (output: num_split*T) "
      "{num_split: int >= 1; T: type}",
      {"Cuts a tensor into equal parts along an axis.", SplitShape, SplitGradient<1, 0>});
  plugin.Op(
      "SplitV(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split*T) "
      "{num_split: int >= 1; T: type; Tlen: type in [int8,int32,int64] = int64}",
      {"Cuts a tensor along an axis into parts of given sizes, of which one may be -1.",
       SplitVShape, SplitGradient<0, 2>});
  plugin.Op("Pack(values: N*T) -> (output: T) {N: int >= 1; T: type; axis: int = 0}",
            {"Stacks tensors of one shape along a new axis.", PackShape, PackGradient});
  plugin.Op(
      "Unpack(value: T) -> (output: num*T) {num: int >= 0; T: type; axis: int = 0}",
      {"Takes a tensor apart along an axis, which the parts lack.", UnpackShape, UnpackGradient});
  plugin.Op("ParallelConcat(values: N*T) -> (output: T) {N: int >= 1; T: type; shape: shape}",
            {"Joins tensors of one row each.", ParallelConcatShape});
}

}  // namespace std_ops
