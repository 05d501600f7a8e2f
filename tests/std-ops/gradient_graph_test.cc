// What central differences cannot show: gradients by variables, at corners, and their size.
#include "std-ops/literals.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

class GradientGraphTest : public ::testing::Test {
 protected:
  Output Input(const Shape& shape) { return Placeholder(graph_, DType::kFloat32, shape); }
  Output Floats(const Shape& shape, const std::vector<float>& values) {
    return graph_.Constant(Tensor::Of(shape, values));
  }
  // A variable of this op and static shape, already assigned.
  Output Variable(const std::string& op, const Shape& shape, Output value) {
    const Output variable = graph_.Add(op, {}, {{"dtype", DType::kFloat32}, {"shape", shape}});
    const char* const assign = variable.is_ref() ? "Assign" : "AssignVariableOp";
    session_.Run({}, {}, {graph_.Add(assign, {variable, value})});
    return variable;
  }

  std::vector<double> Gradient(Output y, Output x) {
    return ToDoubles(session_.Run({}, graph_.AddGradients({y}, {x}))[0]);
  }
  // The ops, other than constants, that differentiating adds.
  std::vector<std::string> AddedOps(Output y, const std::vector<Output>& xs) {
    const Output seed = Input(y.shape());
    const size_t before = graph_.Operations().size();
    graph_.AddGradients({y}, xs, {seed});
    const std::vector<Operation> all = graph_.Operations();
    std::vector<std::string> ops;
    for (size_t i = before; i < all.size(); ++i) {
      if (all[i].op() != "Const") ops.push_back(all[i].op());
    }
    return ops;
  }

  Graph graph_{Portable()};
  Session session_{graph_};
  const Attrs read_float_ = {{"dtype", DType::kFloat32}};
};

TEST_F(GradientGraphTest, ReadPassesItsGradientToTheHandle) {
  const Output handle = Variable("VarHandleOp", {2}, Floats({2}, {1, 3}));
  const Output y = graph_.Add("Square", {graph_.Add("ReadVariableOp", {handle}, read_float_)});
  EXPECT_THAT(Gradient(y, handle), ElementsAre(2, 6));
}

TEST_F(GradientGraphTest, ResourceGatherGivesADenseGradient) {
  for (const Shape& shape : {Shape{3, 1}, Shape::Unknown()}) {
    const Output handle = Variable("VarHandleOp", shape, Floats({3, 1}, {1, 2, 3}));
    const Output rows =
        graph_.Add("ResourceGather", {handle, graph_.Constant(Ints({2, 0, 2}))}, read_float_);
    EXPECT_THAT(Gradient(graph_.Add("Square", {rows}), handle), ElementsAre(2, 0, 12));
  }
}

TEST_F(GradientGraphTest, PassesThroughRefs) {
  const Output variable = Variable("VariableV2", {2}, Floats({2}, {1, 3}));
  const Operation fork = graph_.Add(
      "RefSwitch", {graph_.Add("RefIdentity", {variable}), graph_.Constant(Tensor::Scalar(true))});
  const Output y = graph_.Add("Square", {graph_.Add("RefMerge", fork.outputs())});
  EXPECT_THAT(Gradient(y, variable), ElementsAre(2, 6));
}

TEST_F(GradientGraphTest, AHandleInABranchNotTakenGetsZeros) {
  const Output handle = Variable("VarHandleOp", {2}, Floats({2}, {1, 3}));
  const Output pred = graph_.Constant(Tensor::Scalar(false));
  const Output read =
      graph_.Add("ReadVariableOp", {graph_.Add("Switch", {handle, pred}).output(1)}, read_float_);
  const Output other = graph_.Add("Switch", {Floats({2}, {5, 5}), pred});
  EXPECT_THAT(Gradient(graph_.Add("Merge", {other, read}), handle), ElementsAre(0, 0));
}

TEST_F(GradientGraphTest, TiesAndCorners) {
  const Output x = Floats({3}, {0, 6, 6});
  EXPECT_THAT(Gradient(graph_.Add("Max", {x, graph_.Constant(Int(0))}), x),
              ElementsAre(0, 0.5, 0.5));
  EXPECT_THAT(Gradient(graph_.Add("Maximum", {x, Floats({}, {6})}), x), ElementsAre(0, 1, 1));
  EXPECT_THAT(Gradient(graph_.Add("Maximum", {Floats({}, {6}), x}), x), ElementsAre(0, 0, 0));
  EXPECT_THAT(Gradient(graph_.Add("Relu6", {x}), x), ElementsAre(0, 0, 0));
  EXPECT_THAT(Gradient(graph_.Add("Abs", {x}), x), ElementsAre(0, 1, 1));
  EXPECT_THAT(Gradient(graph_.Add("Pow", {Floats({}, {-2}), x}), x), ElementsAre(0, 0, 0));
}

TEST_F(GradientGraphTest, MeanOfManyHalvesKeepsItsGradient) {
  const Output x = graph_.Constant(Tensor::Zeros(DType::kFloat16, {1 << 17}));
  EXPECT_EQ(Gradient(graph_.Add("Mean", {x, graph_.Constant(Int(0))}), x)[0], 1.0 / (1 << 17));
}

TEST_F(GradientGraphTest, PreventGradientFailsWithItsMessage) {
  const Output x = Input({2});
  const Output y = graph_.Add("PreventGradient", {x}, {{"message", "frozen layer"}});
  EXPECT_TRUE(Fails(Code::kNotFound, {"frozen layer"}, [&] { graph_.AddGradients({y}, {x}); }));
}

TEST_F(GradientGraphTest, StaticShapesGiveLeanGraphs) {
  const Output a = Input({4, 3});
  const Output b = Input({4, 3});
  const Output batch = Input({-1, 3});
  const Output bias = Input({3});
  const Output weights = Input({3, 2});
  EXPECT_THAT(AddedOps(graph_.Add("Mul", {a, b}), {a, b}), ElementsAre("Mul", "Mul"));
  EXPECT_THAT(AddedOps(graph_.Add("AddV2", {batch, bias}), {batch, bias}), ElementsAre("Sum"));
  EXPECT_THAT(AddedOps(graph_.Add("MatMul", {batch, weights}), {weights}), ElementsAre("MatMul"));
  EXPECT_THAT(AddedOps(graph_.Add("Reshape", {batch, graph_.Constant(Ints({-1}))}), {batch}),
              ElementsAre("Reshape"));
  EXPECT_THAT(AddedOps(graph_.Add("Sum", {a, graph_.Constant(Int(1))}), {a}),
              UnorderedElementsAre("ExpandDims", "BroadcastTo"));
}

}  // namespace
}  // namespace opdock::testing
