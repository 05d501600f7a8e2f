// The notation of gradient functions. Each function here adds nodes to its arguments' graph.
//
// A gradient relies on no static shape and on no constant's value, since a feed may contradict
// either. It computes shapes in the graph, where the executor keeps them from run to run.
#pragma once

#include <opdock/plugin/gradient.hpp>

#include <initializer_list>
#include <vector>

#include "shapes.h"

namespace std_ops {

using od::Gradient;
using od::Value;

// The first output of a new node.
Value Apply(const char* op, std::initializer_list<Value> inputs);
Value Apply(const char* op, const std::vector<Value>& inputs, const std::vector<od::Attr>& attrs);

// Constants in the graph of `like`. A Scalar has its dtype too.
Value Scalar(Value like, double value);
Value Index(Value like, int64_t value, od_dtype dtype = OD_INT32);
Value Indices(Value like, const Ints& values, od_dtype dtype = OD_INT32);

Value operator-(Value x);
Value operator+(Value x, Value y);
Value operator-(Value x, Value y);
Value operator*(Value x, Value y);
Value operator/(Value x, Value y);
inline Value operator+(Value x, double y) { return x + Scalar(x, y); }
inline Value operator-(Value x, double y) { return x - Scalar(x, y); }
inline Value operator-(double x, Value y) { return Scalar(y, x) - y; }
inline Value operator*(Value x, double y) { return x * Scalar(x, y); }

bool IsFloat(od_dtype dtype);
bool IsComplex(od_dtype dtype);
// These two add nothing where they would change nothing.
Value Conj(Value x);
Value Cast(Value x, od_dtype dtype);

Value ZerosLike(Value x);
Value Square(Value x);
Value Select(Value condition, Value if_true, Value if_false);
// `x` where `condition` holds, and 0 elsewhere.
Value Mask(Value condition, Value x);

// Of a resource handle, the shape of its variable.
Value ShapeOf(Value x, od_dtype dtype = OD_INT32);
Value RankOf(Value x);
Value SizeOf(Value x, od_dtype dtype = OD_INT32);
// The size of the first axis.
Value RowsOf(Value x, od_dtype dtype = OD_INT32);
// Elements [begin, end) of a vector. The bounds are scalars.
Value Subvector(Value vector, Value begin, Value end);
// 0, 1, ... up to `limit`.
Value Iota(Value limit);
// An axis of `x`, as an int32 scalar that counts from the front.
Value AxisFromFront(Value axis, Value x);

// The elements at `indices` along the last axis. A scalar index drops that axis.
Value GatherLast(Value x, Value indices);

Value Reshape(Value x, Value shape);
Value ReshapeLike(Value x, Value like);
Value ExpandDims(Value x, int64_t axis);
Value Pack(const std::vector<Value>& values, int axis = 0);
Value Concat(std::vector<Value> values, Value axis);

// Gathers rows, with zeros for negative indices.
Value GatherOrZero(Value rows, Value indices);
// These two treat bad indices as the node of `g` does.
Value GatherNd(const Gradient& g, Value params, Value indices);
Value ScatterNd(const Gradient& g, Value indices, Value updates, Value shape);
// The masks of a node that takes a strided slice.
std::vector<od::Attr> SliceMasks(const Gradient& g);

Value Sum(Value x, const Ints& axes, bool keep_dims = false);
Value SumAll(Value x);

// Sums a gradient over the axes along which `x` was repeated to broadcast against `other`.
Value Unbroadcast(Value gradient, Value x, Value other);
// The same for batches of matrices, whose last two axes take no part.
Value UnbroadcastBatch(Value gradient, Value x, Value other);

// The gradient of an op that does not pass gradients on.
void NoGradient(Gradient& g);
// Output i is input i.
void IdentityGradient(Gradient& g);
// The output is input 0 under another shape.
void ReshapeGradient(Gradient& g);
// For an op that is its own transpose, in its first input.
void SelfGradient(Gradient& g);

}  // namespace std_ops
