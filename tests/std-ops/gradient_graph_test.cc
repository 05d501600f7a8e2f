// What central differences cannot show: gradients by variables, at corners, and under odd feeds.
#include "std-ops/literals.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;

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

TEST_F(GradientGraphTest, AFeedMayContradictItsStaticShape) {
  const Output x = Input({1, 2});
  const Output w = Floats({2}, {1, 2});
  const Output axis = graph_.Constant(Int(0));
  const Output product = graph_.Add("Mul", {x, w});
  const Output joined = graph_.Add("ConcatV2", {product, x, axis});
  const Output tiled = graph_.Add("Tile", {joined, graph_.Constant(Ints({2, 1}))});
  const Output flat = graph_.Add("Reshape", {tiled, graph_.Constant(Ints({-1}))});
  const std::vector<Output> gradients =
      graph_.AddGradients({graph_.Add("Mean", {flat, axis})}, {w, x});
  // The mean is over 32 elements, among which each product and each x comes twice.
  const std::vector<Tensor> got = session_.Run(
      {{x, FromDoubles(DType::kFloat32, {4, 2}, {1, 2, 3, 4, 5, 6, 7, 8})}}, gradients);
  EXPECT_THAT(ToDoubles(got[0]), ElementsAre(16.0 / 16, 20.0 / 16));
  EXPECT_EQ(got[1].shape(), Shape({4, 2}));
  EXPECT_EQ(ToDoubles(got[1])[7], 3.0 / 16);
}

TEST_F(GradientGraphTest, AFeedMayReplaceAConstant) {
  const Output x = Floats({2, 2}, {1, 2, 3, 4});
  const Output axis = graph_.Constant(Int(0));
  const Output scale = Floats({}, {1});
  const Output y = graph_.Add("Mul", {graph_.Add("Sum", {x, axis}), scale});
  const std::vector<Tensor> got =
      session_.Run({{axis, Int(1)}, {scale, FromDoubles(DType::kFloat32, {2, 2}, {1, 2, 10, 20})}},
                   graph_.AddGradients({y}, {x}));
  EXPECT_THAT(ToDoubles(got[0]), ElementsAre(11, 11, 22, 22));
}

}  // namespace
}  // namespace opdock::testing
