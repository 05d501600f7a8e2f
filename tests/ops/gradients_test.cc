// What central differences cannot show: gradients by variables, at corners, and under odd feeds.
#include "ops/bench.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;

class Gradients : public ::testing::Test, public Bench {
 protected:
  std::vector<double> Gradient(Output y, Output x) {
    return ToDoubles(Fetch(graph.AddGradients({y}, {x})[0])[0]);
  }

  const Attrs read_float_ = {{"dtype", DType::kFloat32}};
};

TEST_F(Gradients, ReadPassesItsGradientToTheHandle) {
  const Output handle = Variable("VarHandleOp", "{1,3}", {2});
  const Output y = graph.Add("Square", {graph.Add("ReadVariableOp", {handle}, read_float_)});
  EXPECT_THAT(Gradient(y, handle), ElementsAre(2, 6));
}

TEST_F(Gradients, ResourceGatherGivesADenseGradient) {
  for (const Shape& shape : {Shape{3, 1}, Shape::Unknown()}) {
    const Output handle = Variable("VarHandleOp", "[3,1]{1,2,3}", shape);
    const Output rows =
        graph.Add("ResourceGather", {handle, Constant("int32:{2,0,2}")}, read_float_);
    EXPECT_THAT(Gradient(graph.Add("Square", {rows}), handle), ElementsAre(2, 0, 12));
  }
}

TEST_F(Gradients, PassesThroughRefs) {
  const Output variable = Variable("VariableV2", "{1,3}", {2});
  const Operation fork =
      graph.Add("RefSwitch", {graph.Add("RefIdentity", {variable}), Constant("true")});
  const Output y = graph.Add("Square", {graph.Add("RefMerge", fork.outputs())});
  EXPECT_THAT(Gradient(y, variable), ElementsAre(2, 6));
}

TEST_F(Gradients, AHandleInABranchNotTakenGetsZeros) {
  const Output handle = Variable("VarHandleOp", "{1,3}", {2});
  const Output pred = Constant("false");
  const Output read =
      graph.Add("ReadVariableOp", {graph.Add("Switch", {handle, pred}).output(1)}, read_float_);
  const Output other = graph.Add("Switch", {Constant("{5,5}"), pred});
  EXPECT_THAT(Gradient(graph.Add("Merge", {other, read}), handle), ElementsAre(0, 0));
}

TEST_F(Gradients, TiesAndCorners) {
  const Output x = Constant("{0,6,6}");
  EXPECT_THAT(Gradient(graph.Add("Max", {x, Constant("int32:0")}), x), ElementsAre(0, 0.5, 0.5));
  EXPECT_THAT(Gradient(graph.Add("Maximum", {x, Constant("6")}), x), ElementsAre(0, 1, 1));
  EXPECT_THAT(Gradient(graph.Add("Maximum", {Constant("6"), x}), x), ElementsAre(0, 0, 0));
  EXPECT_THAT(Gradient(graph.Add("Relu6", {x}), x), ElementsAre(0, 0, 0));
  EXPECT_THAT(Gradient(graph.Add("Abs", {x}), x), ElementsAre(0, 1, 1));
  EXPECT_THAT(Gradient(graph.Add("Pow", {Constant("-2"), x}), x), ElementsAre(0, 0, 0));
}

TEST_F(Gradients, ProdHasASecondGradientAtZeros) {
  const Output x = Constant("double:{{2,0,3},{0,5,0}}");
  const Output product = graph.Add("Prod", {x, Constant("int32:1")});
  const Output second = graph.AddGradients(graph.AddGradients({product}, {x}), {x})[0];
  // The slopes of (a, b, c) add up to ab + bc + ca.
  EXPECT_TRUE(Near(Fetch(second)[0], Literal("double:{{3,5,2},{5,0,5}}")));
}

TEST_F(Gradients, MeanOfManyHalvesKeepsItsGradient) {
  const Output x = graph.Constant(Tensor::Zeros(DType::kFloat16, {1 << 17}));
  EXPECT_EQ(Gradient(graph.Add("Mean", {x, Constant("int32:0")}), x)[0], 1.0 / (1 << 17));
}

TEST_F(Gradients, PreventGradientFailsWithItsMessage) {
  const Output x = Placeholder(DType::kFloat32, {2});
  const Output y = graph.Add("PreventGradient", {x}, {{"message", "frozen layer"}});
  EXPECT_TRUE(Fails(Code::kNotFound, {"frozen layer"}, [&] { graph.AddGradients({y}, {x}); }));
}

TEST_F(Gradients, AFeedMayContradictItsStaticShape) {
  const Output x = Placeholder(DType::kFloat32, {1, 2});
  const Output w = Constant("{1,2}");
  const Output axis = Constant("int32:0");
  const Output product = graph.Add("Mul", {x, w});
  const Output joined = graph.Add("ConcatV2", {product, x, axis});
  const Output tiled = graph.Add("Tile", {joined, Constant("int32:{2,1}")});
  const Output flat = graph.Add("Reshape", {tiled, Constant("int32:{-1}")});
  const std::vector<Output> gradients =
      graph.AddGradients({graph.Add("Mean", {flat, axis})}, {w, x});
  // The mean is over 32 elements, among which each product and each x comes twice.
  const std::vector<Tensor> got =
      session.Run({{x, Literal("{{1,2},{3,4},{5,6},{7,8}}")}}, gradients);
  EXPECT_THAT(ToDoubles(got[0]), ElementsAre(16.0 / 16, 20.0 / 16));
  EXPECT_EQ(got[1].shape(), Shape({4, 2}));
  EXPECT_EQ(ToDoubles(got[1])[7], 3.0 / 16);
}

TEST_F(Gradients, AFeedMayReplaceAConstant) {
  const Output x = Constant("{{1,2},{3,4}}");
  const Output axis = Constant("int32:0");
  const Output scale = Constant("1");
  const Output y = graph.Add("Mul", {graph.Add("Sum", {x, axis}), scale});
  const std::vector<Tensor> got =
      session.Run({{axis, Literal("int32:1")}, {scale, Literal("{{1,2},{10,20}}")}},
                  graph.AddGradients({y}, {x}));
  EXPECT_THAT(ToDoubles(got[0]), ElementsAre(11, 11, 22, 22));
}

}  // namespace
}  // namespace opdock::testing
