// Static shapes: from the op's plugin, or from the host for the ops that are graph structure.

#include <utility>

#include "base/errors.h"
#include "ir/for_loop.h"
#include "ir/library.h"
#include "memory/tensor_access.h"

struct od_inference {
  opdock::internal::Node* node;
};

namespace opdock::internal {
namespace {

// Index tensors up to this size have their values followed through the graph.
constexpr int64_t kMostValues = 2 * Tensor::kMaxRank;

void CopyKnowledge(const ValueInfo& from, ValueInfo& to) {
  to.shape = from.shape;
  to.values = from.values;
  to.held_dtype = from.held_dtype;
  to.held_shape = from.held_shape;
}

Shape ShapeFromAbi(od_shape raw) {
  if (raw.rank < 0) return Shape::Unknown();
  Require(raw.rank <= Tensor::kMaxRank, "rank {} is above the limit of {}", raw.rank,
          Tensor::kMaxRank);
  Shape shape(Dims(raw.dims, raw.rank));
  for (const int64_t size : shape.dims()) Require(size >= -1, "size {} is negative", size);
  return shape;
}

void SetOutputInfo(Node& node, int index, const od_info& raw) {
  Require(index >= 0 && std::cmp_less(index, node.outputs.size()), "there is no output {}", index);
  ValueInfo& output = node.outputs[index];
  output.shape = ShapeFromAbi(raw.shape);
  output.values.reset();
  if (raw.value_count >= 0 && raw.value_count <= kMostValues && output.shape.is_known() &&
      ElementCount(output.shape.dims()) == raw.value_count) {
    output.values.emplace(raw.values, raw.values + raw.value_count);
  }
  output.held_dtype = DType{raw.held_dtype};
  if (output.held_dtype != DType::kNone) output.held_shape = ShapeFromAbi(raw.held_shape);
}

void InferConst(Node& node) {
  const std::span<const Tensor> values = node.attrs.at("value").tensors();
  Require(values.size() == 1 && node.outputs.size() == 1, "attribute 'value' must be a tensor");
  const Tensor& value = values[0];
  ValueInfo& output = node.outputs[0];
  Require(value.dtype() == output.dtype, "its value is {}, but its dtype is {}",
          NameOf(value.dtype()), NameOf(output.dtype));
  output = InfoOfConstant(value);
}

void InferForward(Node& node, bool copies_shapes) {
  Require(node.inputs.size() == node.outputs.size(), "it must have an output for each input");
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueInfo& input = node.inputs[i].info();
    Require(input.dtype == node.outputs[i].dtype || input.dtype == DType::kNone,
            "each output must have its input's type");
    if (copies_shapes) CopyKnowledge(input, node.outputs[i]);
  }
}

// What holds for both shapes.
Shape Relax(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank() || !a.has_rank()) return Shape::Unknown();
  std::vector<int64_t> dims = a.dims();
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != b.dims()[i]) dims[i] = Shape::kUnknown;
  }
  return dims;
}

// Gives the node what is known whichever of the functions runs.
void InferFromBodies(Library& library, Node& node, const std::vector<FunctionRef>& functions,
                     size_t first_argument) {
  std::vector<std::shared_ptr<const Body>> bodies;
  for (const FunctionRef& function : functions) {
    if (library.IsInstantiating(function.name)) return;
    try {
      bodies.push_back(library.Instantiate(function, node.InputInfos(first_argument)));
      bodies.back()->RequireResults(node.outputs);
    } catch (const Error&) {
      // A function named in an attribute may arrive later. A run reports what is still wrong then.
      if (node.role() == Role::kFunction) throw;
      return;
    }
  }
  if (first_argument == 0) node.inlined_size = bodies[0]->inlined_size;  // a branch stays a call
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    ValueInfo& output = node.outputs[i];
    CopyKnowledge(bodies[0]->results[i].info(), output);
    for (const auto& body : std::span(bodies).subspan(1)) {
      output = {.dtype = output.dtype, .shape = Relax(output.shape, body->results[i].info().shape)};
    }
  }
}

void InferWhile(Node& node) {
  const size_t first = FirstVariableOf(node);
  Require(node.inputs.size() == first + node.outputs.size(),
          "it must have an output for each of its variables");
  std::span<const Shape> shapes;
  if (node.attrs.contains("output_shapes")) shapes = node.attrs.at("output_shapes").shapes();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    ValueInfo& output = node.outputs[i];
    if (output.dtype == DType::kResource) CopyKnowledge(node.inputs[first + i].info(), output);
    if (shapes.size() == node.outputs.size()) output.shape = shapes[i];
  }
}

void InferSymbolicGradient(Node& node) {
  for (size_t i = 0; i < std::min(node.inputs.size(), node.outputs.size()); ++i) {
    const ValueInfo& input = node.inputs[i].info();
    node.outputs[i].shape = input.dtype == DType::kResource ? input.held_shape : input.shape;
  }
}

// Fills unknown sizes from the shapes that an exporter noted on the node.
void AdoptStatedShapes(Node& node) {
  const auto stated = node.attrs.find("_output_shapes");
  if (stated == node.attrs.end() || stated->second.shapes().size() != node.outputs.size()) return;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Shape& noted = stated->second.shapes()[i];
    Shape& shape = node.outputs[i].shape;
    if (!noted.has_rank() || (shape.has_rank() && shape.rank() != noted.rank())) continue;
    std::vector<int64_t> dims = noted.dims();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape.dims()[axis] != Shape::kUnknown) dims[axis] = shape.dims()[axis];
    }
    shape = ShapeFromAbi({dims.data(), noted.rank()});
  }
}

void InferByRole(Library& library, Node& node) {
  switch (node.role()) {
    case Role::kConst: return InferConst(node);
    case Role::kFunction:
    case Role::kPartitionedCall: return InferFromBodies(library, node, {CalleeOf(node)}, 0);
    case Role::kIf:
    case Role::kCase: return InferFromBodies(library, node, BranchesOf(node), 1);
    case Role::kWhile: return InferWhile(node);
    case Role::kSymbolicGradient: return InferSymbolicGradient(node);
    default: break;
  }
  const std::shared_ptr<const Generation> generation = library.registry().current();
  const od_op& op = generation->FindOp(node.op_name)->abi;
  if (node.role() == Role::kForward) InferForward(node, op.infer == nullptr);
  if (op.infer != nullptr) {
    od_inference inference{&node};
    Check(op.infer(op.data, NodeView(node).get(), &inference));
  }
}

}  // namespace

ValueInfo InfoOfConstant(const Tensor& value) {
  ValueInfo info{.dtype = value.dtype(), .shape = value.shape(), .constant = value};
  if (value.size() > kMostValues) return info;
  if (value.dtype() == DType::kInt32) {
    info.values.emplace(value.values<int32_t>().begin(), value.values<int32_t>().end());
  } else if (value.dtype() == DType::kInt64) {
    info.values.emplace(value.values<int64_t>().begin(), value.values<int64_t>().end());
  }
  return info;
}

void InferOutputs(Library& library, Node& node) {
  InferByRole(library, node);
  AdoptStatedShapes(node);
}

void AddInferenceEntries(od_host& host) {
  host.set_output_info = [](od_inference* inference, int32_t index, const od_info* info) {
    return Guard([&] { SetOutputInfo(*inference->node, index, ReadStruct(info)); });
  };
}

}  // namespace opdock::internal
