// Arithmetic on static shapes, and the shape functions that several families share.
//
// Everything here accepts unknown ranks and sizes, and fails with OD_INVALID_ARGUMENT only on what
// is wrong however they turn out. `what` names the argument for the message.
#pragma once

#include <opdock/plugin/inference.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace std_ops {

using od::Inference;
using od::kUnknown;
using od::kUnknownValue;
using od::Shape;
using Ints = std::vector<int64_t>;

// As in "[?,3]".
std::string Show(const Shape& shape);

int64_t AddSizes(int64_t a, int64_t b);
int64_t MultiplySizes(int64_t a, int64_t b);
int64_t ElementCount(const Shape& shape);

// What two descriptions of one size or shape say together. `what` is plural: "the inputs".
int64_t MergeSizes(int64_t a, int64_t b, std::string_view what);
Shape Merge(const Shape& a, const Shape& b, std::string_view what);
// The shapes of inputs [begin, end), merged.
Shape MergeInputs(const Inference& node, int begin, int end);
Shape Broadcast(const Shape& a, const Shape& b);

Shape WithRank(const Shape& shape, int64_t rank, std::string_view what);
Shape WithRankAtLeast(const Shape& shape, int64_t rank, std::string_view what);
void RequireScalar(const Shape& shape, std::string_view what);
// The length of a vector.
int64_t Length(const Shape& shape, std::string_view what);

// An axis in [-rank, rank), counted from the front.
int Axis(int64_t axis, int rank);

// Axes [begin, end), and axes from `begin` on, of a shape whose rank is unknown or large enough.
Shape Part(const Shape& shape, int64_t begin, int64_t end);
Shape From(const Shape& shape, int64_t begin);
Shape Join(const Shape& front, const Shape& back);
// These three take a shape of known rank, and an axis counted from the front.
Shape Replace(const Shape& shape, int axis, int64_t size);
Shape Insert(const Shape& shape, int axis, int64_t size);
Shape Remove(const Shape& shape, int axis);

// The elements of an index tensor, with kUnknownValue for those not known. Nothing if their number
// is unknown, or too large to be worth following.
std::optional<Ints> PartialValues(od::Info info);
// The elements of an index tensor, if all are known.
std::optional<Ints> KnownValues(od::Info info);
// The element of an index tensor that has just one, if it is known.
std::optional<int64_t> KnownValue(od::Info info);
// The value of a scalar that gives a size, or kUnknown.
int64_t SizeFromValue(od::Info info, std::string_view what);
// The shape that a vector of sizes spells.
Shape ShapeFromValues(od::Info info, std::string_view what);
// Sets a shape, and the values too if any is known.
void SetWithValues(const Inference& node, int output, const Shape& shape,
                   const std::optional<Ints>& values);
// Sets an output to the vector of the sizes of `shape`.
void SetSizes(const Inference& node, int output, const Shape& shape);

// The shape of the variable behind a ref or a resource handle.
Shape VariableShape(od::Info info);

using od::SameShape;
void ScalarShape(Inference& node);
void MergedShape(Inference& node);     // of all inputs
void BroadcastShape(Inference& node);  // of all inputs

// For an op whose input `kInput` gives its output's sizes.
template <int kInput>
void ShapeFromInput(Inference& node) {
  node.Set(0, ShapeFromValues(node.input(kInput), "the shape"));
}

}  // namespace std_ops
