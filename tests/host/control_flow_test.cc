// Functions, branches and loops, and their gradients.

#include "building.h"

namespace opdock::testing {
namespace {

using namespace std::chrono_literals;
using Outputs = std::vector<Output>;

const std::vector kOneFloat = {DType::kFloat32};

class Functions : public ::testing::Test {
 protected:
  // Defines a function of float arguments.
  FunctionRef Define(const std::string& name, int arguments,
                     const std::function<Outputs(Graph&, const Outputs&)>& make) {
    Outputs inputs(arguments);
    for (Output& input : inputs) input = Input(graph_);
    graph_.AddFunction(graph_, {name, inputs, make(graph_, inputs)});
    return {name, {}};
  }
  FunctionRef Unary(const std::string& op) {
    return Define("Do" + op, 1, [&](Graph& g, const Outputs& x) { return Outputs{g.Add(op, x)}; });
  }
  float At(Output y, float x, std::vector<Feed> feeds = {}) {
    feeds.push_back({x_, Tensor::Scalar(x)});
    return Evaluate(graph_, y, feeds).scalar<float>();
  }
  Output Derivative(Output y) { return graph_.AddGradients({y}, {x_})[0]; }

  Graph graph_{Portable()};
  Output x_ = Input(graph_, DType::kFloat32, {}, "x");
};

TEST_F(Functions, AreCalledByNameOrPartitionedAndSurviveExport) {
  Graph body(Portable());
  const Output argument = Input(body);
  graph_.AddFunction(
      body, {"Cubed", {argument}, {body.Add("Mul", {body.Add("Square", {argument}), argument})}});
  const Output by_name = graph_.Add("Cubed", {x_});
  const Output y =
      graph_.Add("PartitionedCall", {by_name}, {{"f", Unary("Neg")}, {"Tout", kOneFloat}}, "y");
  EXPECT_EQ(y.shape(), Shape());
  EXPECT_EQ(At(y, 2), -8);
  EXPECT_EQ(At(Derivative(y), 2), -12);
  EXPECT_EQ(At(Derivative(Derivative(y)), 3), -18);

  Graph copy(Portable());
  copy.Import(graph_.Export());
  EXPECT_EQ(Evaluate(copy, copy.GetOutput("y"), {{copy.GetOutput("x"), Tensor::Scalar(3.0F)}})
                .scalar<float>(),
            -27);
}

TEST_F(Functions, GradientDefReplacesTheDerivative) {
  Define("Slope", 2, [](Graph& g, const Outputs& in) { return Outputs{g.Add("AddV2", in)}; });
  graph_.SetGradient(Unary("Floor").name, "Slope");
  EXPECT_EQ(At(Derivative(graph_.Add("DoFloor", {x_})), 2.5), 3.5);
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"DoFloor", "Slope"},
                    [&] { graph_.SetGradient("DoFloor", "Other"); }));
}

TEST_F(Functions, GradientDefOfAPolymorphicFunctionTakesItsAttributes) {
  const std::string type = "attr { key: 'T' value { placeholder: 'T' } }";
  const std::string tail =
      "output_arg { name: 'y' type_attr: 'T' } attr { name: 'T' type: 'type' } }";
  const std::string x = "input_arg { name: 'x' type_attr: 'T' } ";
  graph_.Import("library { function { signature { name: 'F' " + x + tail +
                    "node_def { name: 'n' op: 'Exp' input: 'x' " + type +
                    "} ret { key: 'y' value: 'n:y:0' } } function { signature { name: 'G' " + x +
                    "input_arg { name: 'dy' type_attr: 'T' } " + tail +
                    "node_def { name: 'n' op: 'Square' input: 'x' " + type +
                    "} ret { key: 'y' value: 'n:y:0' } }"
                    "gradient { function_name: 'F' gradient_func: 'G' } }",
                {GraphFormat::kText});
  EXPECT_EQ(At(Derivative(graph_.Add("F", {x_})), 3), 9);
}

TEST_F(Functions, EffectsRunAndHandlesHaveGradients) {
  Session session(graph_);
  const Output v = Variable(graph_, session, Tensor::Scalar(3.0F));
  const Output handle = Input(graph_, DType::kResource);
  const Output factor = Input(graph_);
  graph_.AddFunction(
      graph_, {"Scale", {handle, factor}, {graph_.Add("Mul", {Read(graph_, handle), factor})}});
  graph_.AddFunction(
      graph_,
      {"Bump", {handle, factor}, {}, {graph_.Add("AssignAddVariableOp", {handle, factor})}});
  const std::vector<Feed> feeds = {{x_, Tensor::Scalar(2.0F)}};
  session.Run(feeds, {}, {graph_.Add("Bump", {v, x_})});
  const auto gradients =
      session.Run(feeds, graph_.AddGradients({graph_.Add("Scale", {v, x_})}, {v, x_}));
  EXPECT_EQ(gradients[0].scalar<float>(), 2);
  EXPECT_EQ(gradients[1].scalar<float>(), 5);
}

TEST_F(Functions, IfAndCaseRunOneBranchAndHaveGradients) {
  const Output positive = graph_.Add("Greater", {x_, Scalar(graph_, 0.0F)});
  const Output y = graph_.Add(
      "If", {positive, x_},
      {{"then_branch", Unary("Square")}, {"else_branch", Unary("Neg")}, {"Tout", kOneFloat}});
  EXPECT_EQ(At(y, 3), 9);
  EXPECT_EQ(At(y, -3), 3);
  EXPECT_EQ(At(Derivative(y), 3), 6);
  EXPECT_EQ(At(Derivative(y), -3), -1);

  const Output index = Input(graph_, DType::kInt32);
  const Output z = graph_.Add(
      "Case", {index, x_},
      {{"branches", std::vector<FunctionRef>{{"DoSquare"}, {"DoNeg"}}}, {"Tout", kOneFloat}});
  for (const auto& [branch, value, slope] :
       {std::tuple(0, 9, 6), {1, -3, -1}, {7, -3, -1}, {-1, -3, -1}}) {
    EXPECT_EQ(At(z, 3, {{index, Tensor::Scalar(branch)}}), value);
    EXPECT_EQ(At(Derivative(z), 3, {{index, Tensor::Scalar(branch)}}), slope);
  }
}

TEST_F(Functions, WhileRunsAndHasGradients) {
  const FunctionRef below = Define("Below", 1, [](Graph& g, const Outputs& x) {
    return Outputs{g.Add("Less", {x[0], Scalar(g, 100.0F)})};
  });
  const Output y = graph_.Add("While", {x_}, {{"cond", below}, {"body", Unary("Square")}});
  EXPECT_EQ(At(y, 2), 256);
  EXPECT_EQ(At(y, 200), 200);
  EXPECT_EQ(At(Derivative(y), 2), 1024);  // of x to the power of 8
  EXPECT_EQ(At(Derivative(y), 200), 1);
  EXPECT_EQ(At(Derivative(Derivative(y)), 2), 3584);
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {}, [&] {
    Session(graph_).Run({{x_, Tensor::Scalar(1.0F)}}, {y}, {}, {.timeout = 20ms});
  }));
}

TEST_F(Functions, ForRunsOverItsRange) {
  const Output index = Input(graph_, DType::kInt32);
  const Output number = Input(graph_);
  const Output digit = graph_.Add("Cast", {index}, {{"DstT", DType::kFloat32}});
  const Output shifted = graph_.Add("Mul", {number, Scalar(graph_, 10.0F)});
  graph_.AddFunction(graph_, {"Append", {index, number}, {graph_.Add("AddV2", {shifted, digit})}});
  const auto over = [&](int start, int limit, int delta) -> Output {
    return graph_.Add("For",
                      {Scalar(graph_, start), Scalar(graph_, limit), Scalar(graph_, delta), x_},
                      {{"body", FunctionRef{"Append"}}});
  };
  EXPECT_EQ(At(over(1, 7, 2), 9), 9135);
  EXPECT_EQ(At(over(3, 0, -1), 9), 9321);
  EXPECT_EQ(At(over(4, 4, 0), 9), 9);
  EXPECT_EQ(At(over(5, INT32_MAX, INT32_MAX), 9), 95);
  for (const int delta : {0, -1}) {
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {"from 0 to 3"}, [&] { At(over(0, 3, delta), 9); }));
  }
  EXPECT_TRUE(Fails(Code::kNotFound, {"While"}, [&] { Derivative(over(0, 3, 1)); }));
}

TEST_F(Functions, RecursionWorksUpToALimit) {
  const FunctionRef one =
      Define("One", 1, [](Graph& g, const Outputs& x) { return Outputs{g.Add("OnesLike", x)}; });
  const auto factorial = [&](Graph& g, Output n) {
    return g.Add("If", {n, n},
                 {{"then_branch", FunctionRef{"Step"}}, {"else_branch", one}, {"Tout", kOneFloat}});
  };
  Define("Step", 1, [&](Graph& g, const Outputs& n) {
    return Outputs{g.Add("Mul", {n[0], factorial(g, g.Add("Sub", {n[0], Scalar(g, 1.0F)}))})};
  });
  EXPECT_EQ(At(factorial(graph_, x_), 5), 120);
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"limit"}, [&] { At(factorial(graph_, x_), -1); }));

  Define("Forever", 1, [](Graph& g, const Outputs& x) {
    return Outputs{
        g.Add("PartitionedCall", x, {{"f", FunctionRef{"Forever"}}, {"Tout", kOneFloat}})};
  });
  EXPECT_TRUE(
      Fails(Code::kInvalidArgument, {"limit"}, [&] { At(graph_.Add("Forever", {x_}), 1); }));
}

TEST_F(Functions, CallOnAnUntakenBranchIsDead) {
  const Output taken = Input(graph_, DType::kBool);
  const Operation fork = graph_.Add("Switch", {x_, taken});
  Define("Seven", 1, [](Graph& g, const Outputs& /*unused*/) { return Outputs{Scalar(g, 7.0F)}; });
  const Output seven = graph_.Add("Seven", {fork.output(1)});
  const Output y = graph_.Add("Merge", {seven, fork.output(0)});
  EXPECT_EQ(At(y, 1, {{taken, Tensor::Scalar(true)}}), 7);
  EXPECT_EQ(At(y, 1, {{taken, Tensor::Scalar(false)}}), 1);
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"not taken"},
                    [&] { At(seven, 1, {{taken, Tensor::Scalar(false)}}); }));
}

// Loops of Enter and Exit have back edges, which only a GraphDef can state.
class OldLoops : public Functions {
 protected:
  void Node(const std::string& name, const std::string& op, const std::vector<std::string>& inputs,
            const std::string& attrs = "") {
    text_ += "node { name: '" + name + "' op: '" + op + "' " + attrs;
    for (const std::string& input : inputs) text_ += " input: '" + input + "'";
    text_ += " attr { key: 'T' value { type: DT_FLOAT } } }\n";
  }
  void Enter(const std::string& name, const std::string& input, const std::string& frame,
             bool is_constant, const std::string& op = "Enter") {
    Node(name, op, {input},
         "attr { key: 'frame_name' value { s: '" + frame + "' } } attr { key: 'is_constant' " +
             "value { b: " + (is_constant ? "true" : "false") + " } }");
  }
  void Number(const std::string& name, int value, const std::vector<std::string>& controls = {}) {
    Node(name, "Const", controls,
         "attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'value' value { tensor { "
         "dtype: DT_FLOAT float_val: " +
             std::to_string(value) + " } } }");
  }
  // The body reads `name`, and computes `name`/new. The result is `name`/exit.
  void Carry(const std::string& name, const std::string& start, const std::string& frame) {
    Enter(name + "/enter", start, frame, false);
    Node(name + "/merge", "Merge", {name + "/enter", name + "/next"},
         "attr { key: 'N' value { i: 2 } }");
    Node(name + "/switch", "Switch", {name + "/merge", frame + "/go"});
    Node(name, "Identity", {name + "/switch:1"});
    Node(name + "/next", "NextIteration", {name + "/new"});
    Node(name + "/exit", "Exit", {name + "/switch"});
  }
  // A counter that runs from `start` up to `limit`.
  void Count(const std::string& frame, const std::string& start, const std::string& limit) {
    Carry(frame, start, frame);
    Enter(frame + "/limit", limit, frame, true);
    Node(frame + "/less", "Less", {frame + "/merge", frame + "/limit"});
    Node(frame + "/go", "LoopCond", {frame + "/less"});
    Number(frame + "/one", 1, {"^" + frame});
    Node(frame + "/new", "AddV2", {frame, frame + "/one"});
  }

  std::string text_;
};

TEST_F(OldLoops, Nest) {
  // for i in [0, n): for j in [0, i): total += j
  Node("n", "Placeholder", {}, "attr { key: 'dtype' value { type: DT_FLOAT } }");
  Number("zero", 0);
  Count("i", "zero", "n");
  Carry("total", "zero", "i");
  Number("inner_zero", 0, {"^i"});
  Count("j", "inner_zero", "i");
  Carry("partial", "total", "j");
  Node("partial/new", "AddV2", {"partial", "j"});
  Node("total/new", "Identity", {"partial/exit"});
  graph_.Import(text_, {GraphFormat::kText});

  const Output n = graph_.GetOutput("n");
  const Output total = graph_.GetOutput("total/exit");
  Session session(graph_);
  for (const float count : {6.0F, 0.0F, 1.0F, 20.0F}) {
    EXPECT_EQ(session.Run({{n, Tensor::Scalar(count)}}, {total})[0].scalar<float>(),
              count * (count - 1) * (count - 2) / 6);
  }
  EXPECT_TRUE(Fails(Code::kUnimplemented, {"loop"}, [&] { graph_.AddGradients({total}, {n}); }));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"inside a loop"},
                    [&] { Evaluate(graph_, graph_.GetOutput("j"), {{n, Tensor::Scalar(1.0F)}}); }));
}

TEST_F(OldLoops, SeeTheirOwnUpdatesOfARefVariable) {
  const std::string scalar =
      "attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'shape' value { shape {} } }";
  Node("v", "VariableV2", {}, scalar);
  Number("zero", 0);
  Number("four", 4);
  Node("init", "Assign", {"v", "zero"});
  Node("v/read", "Identity", {"v"});
  Node("reset", "Assign", {"v", "four"});
  Count("i", "zero", "four");
  Carry("sum", "zero", "i");
  Enter("value", "v/read", "i", true);
  Enter("ref", "v", "i", true, "RefEnter");
  Node("bump", "AssignAdd", {"ref", "i/one"});
  Node("sum/new", "AddV2", {"sum", "value", "^bump"});
  graph_.Import(text_, {GraphFormat::kText});

  Session session(graph_);
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"'v'"},
                    [&] { session.Run({}, {}, {graph_.FindOperation("v/read")}); }));
  session.Run({}, {}, {graph_.FindOperation("init")});
  // The update outside the loop waits for the readers inside it.
  EXPECT_EQ(session.Run({}, {graph_.GetOutput("sum/exit")}, {graph_.FindOperation("reset")})[0]
                .scalar<float>(),
            1 + 2 + 3 + 4);
}

TEST_F(OldLoops, RunWhileAnotherNodeWaitsForThem) {
  const Output accumulator =
      graph_.Add("ConditionalAccumulator", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  const Output take = graph_.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph_, 1)},
                                 {{"dtype", DType::kFloat32}});
  Number("zero", 0);
  Number("five", 5);
  Count("i", "zero", "five");
  graph_.Import(text_, {GraphFormat::kText});
  const Operation apply =
      graph_.Add("AccumulatorApplyGradient",
                 {accumulator, Scalar(graph_, int64_t{9}), graph_.GetOutput("i/exit")});
  Session session(graph_);
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(session.Run({}, {take}, {apply}, {.timeout = 60s})[0].scalar<float>(), 5);
  }
}

TEST_F(Functions, BranchSeesItsOwnUpdateButASnapshotDoesNot) {
  const Output v = graph_.Add("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  const Output set = graph_.Add("Assign", {v, x_});
  const Output snapshot = graph_.Add("Snapshot", {set});
  const Output taken = After(graph_, snapshot.operation(), "Identity", {Scalar(graph_, true)});
  const Output value = graph_.Add("Switch", {set, taken}).output(1);
  const Operation bump = After(graph_, value.operation(), "AssignAdd",
                               {graph_.Add("RefSwitch", {set, taken}).output(1), x_});
  EXPECT_EQ(At(After(graph_, bump, "Neg", {value}), 3), -6);
  EXPECT_EQ(At(After(graph_, bump, "Neg", {snapshot}), 3), -3);
}

TEST_F(Functions, ConstantArgumentsAndStatedShapesGiveStaticShapes) {
  const Output data = Input(graph_);
  const Output sizes = Input(graph_, DType::kInt32);
  graph_.AddFunction(graph_, {"Mould", {data, sizes}, {graph_.Add("Reshape", {data, sizes})}});
  for (const int rows : {3, 4}) {
    const Output shape = graph_.Constant(Tensor::Of<int32_t>({2}, {rows, 2}));
    EXPECT_EQ(graph_.Add("Mould", {data, shape}).output(0).shape(), Shape({rows, 2}));
  }
  const Output stated =
      graph_.Add("Neg", {data}, {{"_output_shapes", std::vector<Shape>{{-1, 3}}}});
  EXPECT_EQ(stated.shape(), Shape({-1, 3}));
}

}  // namespace
}  // namespace opdock::testing
