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
int64_t SubtractSizes(int64_t size, int64_t margin);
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
// What is left of `data` once the axes that `indices` covers are taken from its front.
Shape RowShape(const Shape& data, const Shape& indices, std::string_view what);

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
// The sum of each row of a [count, 2] matrix of paddings or crops.
Ints Margins(od::Info info, int64_t count);
// Sets a shape, and the values too if any is known.
void SetWithValues(const Inference& node, int output, const Shape& shape,
                   const std::optional<Ints>& values);
// Sets an output to the vector of the sizes of `shape`.
void SetSizes(const Inference& node, int output, const Shape& shape);

// The shape of the variable behind a ref or a resource handle.
Shape VariableShape(od::Info info);

using od::SameShape;
void ForwardShape(Inference& node);  // all that is known of input 0
void ScalarShape(Inference& node);
void MergedShape(Inference& node);     // of all inputs
void BroadcastShape(Inference& node);  // of all inputs
// Input 0 without the axes that input 1 lists, or with those at size 1 if keep_dims is set.
void ReductionShape(Inference& node);
// Outputs 0 to 2 are the indices, values and shape of a sparse tensor, or of a sparse matrix.
void SparseShapes(Inference& node);
void SparseMatrixShapes(Inference& node);

// For an op whose input `kInput` gives its output's sizes.
template <int kInput>
void ShapeFromInput(Inference& node) {
  node.Set(0, ShapeFromValues(node.input(kInput), "the shape"));
}

}  // namespace std_ops
