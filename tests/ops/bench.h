// For the tests of ops that a line of a family file cannot state. Tensors are written as there.
#pragma once

#include <numeric>

#include "ops/case_graph.h"

namespace opdock::testing {

inline AttrValue Ints(std::vector<int64_t> values) { return values; }

// Of the first few tensors. Floats must agree to their precision, and all else exactly.
inline void ExpectTensors(const std::vector<Tensor>& got, const std::vector<const char*>& wanted) {
  ASSERT_GE(got.size(), wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Tensor literal = Literal(wanted[i]);
    EXPECT_TRUE(literal.dtype() == DType::kFloat32 ? Near(got[i], literal) : Same(got[i], literal))
        << "output " << i << " should be " << wanted[i];
  }
}

inline Tensor SizesOf(const Tensor& x) {
  return Tensor::Of({x.rank()}, std::vector<int32_t>(x.dims().begin(), x.dims().end()));
}

// Of two tensors of doubles.
inline double Dot(const Tensor& a, const Tensor& b) {
  const std::span<const double> first = a.values<double>();
  return std::inner_product(first.begin(), first.end(), b.values<double>().begin(), 0.0);
}

inline ::testing::AssertionResult Refuses(const std::string& message,
                                          const std::function<void()>& action) {
  return Fails(Code::kInvalidArgument, {message}, action);
}

// A graph and its session on cpu-portable.
struct Bench {
  Output Constant(const char* literal) { return graph.Constant(Literal(literal)); }
  Output Placeholder(DType dtype, const Shape& shape = Shape::Unknown()) {
    return graph.Add("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}});
  }
  // A variable that is already assigned. `op` is VariableV2 or VarHandleOp.
  Output Variable(const char* op, const char* literal, const Shape& shape = Shape::Unknown()) {
    const Output variable =
        graph.Add(op, {}, {{"dtype", Literal(literal).dtype()}, {"shape", shape}});
    Run(variable.is_ref() ? "Assign" : "AssignVariableOp", {variable}, {literal});
    return variable;
  }

  // Runs a new node on `inputs` followed by `literals`, which are fed, and gives all its outputs.
  std::vector<Tensor> Run(const std::string& op, std::vector<Output> inputs,
                          const std::vector<const char*>& literals = {}, const Attrs& attrs = {}) {
    std::vector<Feed> feeds;
    for (const char* literal : literals) {
      const Tensor value = Literal(literal);
      inputs.push_back(Placeholder(value.dtype()));
      feeds.push_back({inputs.back(), value});
    }
    const Operation node = graph.Add(op, inputs, attrs);
    return session.Run(feeds, node.outputs(), {node});
  }
  std::vector<Tensor> Fetch(Output output) { return session.Run({}, {output}); }

  Graph graph{Portable()};
  Session session{graph};
};

}  // namespace opdock::testing
