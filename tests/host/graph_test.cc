// Building, importing and exporting graphs.

#include <opdock/serialized.h>

#include <random>

#include "building.h"

namespace opdock::testing {
namespace {

TEST(Signatures, PrintAndParseBackForEveryOp) {
  const std::vector<OpInfo> ops = Portable().Ops();
  EXPECT_GT(ops.size(), 180);
  for (const OpInfo& op : ops) {
    EXPECT_EQ(Signature::Parse(op.signature.ToString()).ToString(), op.signature.ToString());
  }
}

TEST(Tensors, CopiesShareUntilOneIsWritten) {
  const Tensor original = Tensor::Zeros(DType::kInt32, {1, 1, 1, 1, 1, 1, 1, 2});
  Tensor copy = original;
  EXPECT_EQ(copy.bytes().data(), original.bytes().data());
  copy.mutable_values<int32_t>()[1] = 7;
  EXPECT_EQ(original.values<int32_t>()[1], 0);
  EXPECT_TRUE(Same(copy.Reshaped({2}), Tensor::Of<int32_t>({2}, {0, 7})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"int32", "float"}, [&] { copy.values<float>(); }));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"too many"},
                    [] { Tensor(DType::kInt8, {int64_t{1} << 40, int64_t{1} << 40}); }));
}

TEST(Graphs, BuilderInfersTypesCountsAndShapes) {
  Graph graph(Portable());
  const Output x = Input(graph, DType::kInt64, {-1, 3}, "x");
  const Operation pack = graph.NewOperation("Pack", "pack")
                             .InputList({x, x})
                             .ControlInput(x.operation())
                             .Attr("axis", 1)
                             .Finish();
  EXPECT_EQ(pack.output(0).shape(), Shape({-1, 2, 3}));
  EXPECT_EQ(AttrValue(FunctionRef{"", pack.attrs()}).ToString(), "(N=2,T=int64,axis=1)");
  EXPECT_EQ(pack.control_inputs().at(0), x.operation());
  EXPECT_EQ(graph.FindOperation("pack"), pack);
  EXPECT_FALSE(graph.FindOperation("absent"));
  EXPECT_TRUE(Fails(Code::kNotFound, {"did you mean 'pack'"}, [&] { graph.GetOutput("pakc:0"); }));
}

TEST(Graphs, RefusedNodesLeaveNoTrace) {
  Graph graph(Portable());
  const Output x = Input(graph, DType::kFloat32, {2, 3}, "x");
  const Output i = Input(graph, DType::kInt32);
  const auto refuses = [&](const std::string& word, const std::string& op,
                           const std::vector<Output>& inputs, const Attrs& attrs = {}) {
    return Fails(Code::kInvalidArgument, {"'y'", word}, [&] { graph.Add(op, inputs, attrs, "y"); });
  };
  EXPECT_TRUE(refuses("int32", "Mul", {x, i}));
  EXPECT_TRUE(refuses("(x, y)", "Mul", {x}));
  EXPECT_TRUE(refuses("'DstT' is missing", "Cast", {x}));
  EXPECT_TRUE(refuses("must be float", "LeakyRelu", {x}, {{"alpha", 1}}));
  EXPECT_TRUE(refuses("reference", "Assign", {x, x}));
  EXPECT_TRUE(refuses("no output 1", "Neg", {{x.operation(), 1}}));
  EXPECT_TRUE(refuses("null", "Neg", {Output()}));
  EXPECT_TRUE(refuses("MatMul", "MatMul", {x, x}));
  EXPECT_TRUE(Fails(Code::kNotFound, {"did you mean 'MatMul'"}, [&] { graph.Add("Matmul"); }));
  EXPECT_TRUE(
      Fails(Code::kInvalidArgument, {"valid name"}, [&] { graph.Add("Neg", {x}, {}, "a b"); }));
  EXPECT_EQ(graph.Operations().size(), 2);
}

Graph WithEveryKindOfAttribute() {
  Graph graph(Portable());
  const Tensor words = Tensor::Strings({2}, {"", std::string("a\0\xff", 3)});
  const FunctionRef function{"f", {{"T", DType::kBool}}};
  graph.Add("Square", {graph.Constant(Floats({2, 3}), "x")},
            {{"_i", 1},
             {"_f", 0.5},
             {"_b", true},
             {"_s", "text"},
             {"_type", DType::kBFloat16},
             {"_shape", Shape::Unknown()},
             {"_tensor", words},
             {"_func", function},
             {"_is", std::vector<int64_t>{1, -2}},
             {"_fs", std::vector<float>{1.5F}},
             {"_bs", std::vector<bool>{true, false}},
             {"_ss", std::vector<std::string>{"a", "b"}},
             {"_types", std::vector{DType::kInt8}},
             {"_shapes", std::vector<Shape>{{}, {-1, 2}}},
             {"_tensors", std::vector{words, Floats({1})}},
             {"_funcs", std::vector{function}}},
            "y");
  return graph;
}

TEST(GraphDefs, RoundTripInBothFormats) {
  const Graph original = WithEveryKindOfAttribute();
  for (const GraphFormat format : {GraphFormat::kBinary, GraphFormat::kText}) {
    Graph copy(Portable());
    copy.Import(original.Export(format), {format});
    EXPECT_EQ(copy.Export(), original.Export());
    const Attrs& attrs = copy.FindOperation("y").attrs();
    const Attrs& wanted = original.FindOperation("y").attrs();
    for (const auto& [name, value] : wanted) EXPECT_EQ(attrs.at(name).ToString(), value.ToString());
    EXPECT_TRUE(Same(attrs.at("_tensor").tensors()[0], wanted.at("_tensor").tensors()[0]));
    copy.Import(original.Export(format), {format, "again"});
    EXPECT_TRUE(Same(Evaluate(copy, copy.GetOutput("again/y")), Floats({4, 9})));
  }
}

std::string NodeText(const std::string& name, const std::string& op, const std::string& input) {
  return "node { name: '" + name + "' op: '" + op + "' input: '" + input +
         "' attr { key: 'T' value { type: DT_FLOAT } } }\n";
}

const char* const kConstantText = R"(node { name: 'c' op: 'Const'
  attr { key: 'dtype' value { type: DT_FLOAT } }
  attr { key: 'value' value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 3 } }
                                       float_val: [1, 2] } } } }
)";

TEST(GraphDefs, MalformedOnesChangeNothing) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {NodeText("a", "Neg", "absent"), "'absent'"},
      {NodeText("a", "Neg", "b") + NodeText("b", "Neg", "a"), "cycle"},
      {NodeText("c", "Neg", "c"), "two nodes"},
      {NodeText("a", "Neg", "c:x"), "malformed"},
      {NodeText("a", "Neg", "c:1"), "no output 1"},
      {"node { name: 'a' op: 'Neg' input: 'c' }", "'T' is missing"},
      {"versions { min_consumer: 99999 }", "99999"},
      {"node {", "line 5"},
  };
  Graph graph(Portable());
  for (const auto& [text, word] : cases) {
    const std::string file = kConstantText + text;
    EXPECT_TRUE(
        Fails(Code::kInvalidArgument, {word}, [&] { graph.Import(file, {GraphFormat::kText}); }));
    EXPECT_TRUE(graph.Operations().empty());
  }
}

TEST(GraphDefs, DamagedBytesGiveAGraphOrAnError) {
  const std::string sound = WithEveryKindOfAttribute().Export();
  std::mt19937 random(1);
  int refused = 0;
  ::testing::internal::CaptureStderr();
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = sound;
    damaged[random() % damaged.size()] = static_cast<char>(random() % 128);
    Graph graph(Portable());
    try {
      graph.Import(damaged);
    } catch (const Error&) {
      ++refused;
      EXPECT_TRUE(graph.Operations().empty());
    }
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_GT(refused, 200);
}

TEST(GraphDefs, UnknownOpsFailOnlyTheRunsThatNeedThem) {
  Graph graph(Portable());
  graph.Import(NodeText("a", "Mystery", "c") + NodeText("b", "Enigma", "a:2") +
                   NodeText("y", "Neg", "b") + kConstantText,
               {GraphFormat::kText});
  const Output y = graph.GetOutput("y");
  EXPECT_TRUE(Same(Evaluate(graph, graph.GetOutput("c")), Floats({1, 2, 2})));
  EXPECT_TRUE(Same(Evaluate(graph, y, {{graph.GetOutput("b"), Floats({5})}}), Floats({-5})));
  EXPECT_TRUE(Fails(Code::kNotFound, {"Mystery", "Enigma"}, [&] { Evaluate(graph, y); }));
}

TEST(GraphDefs, AFunctionIsExportedWithWhatOpdockCannotRead) {
  Graph graph(Portable());
  graph.Import(R"(library { function { signature { name: 'F' }
    node_def { name: 'odd' op: 'Const'
      attr { key: 'dtype' value { placeholder: 'T' } }
      attr { key: 'g' value { func { name: 'G' attr { key: 'U' value { placeholder: 'T' } } } } }
      attr { key: 'value' value { tensor { dtype: 60 tensor_content: 'future' } } } } } })",
               {GraphFormat::kText});
  const std::string text = graph.Export(GraphFormat::kText);
  EXPECT_THAT(text, ::testing::ContainsRegex("placeholder.*placeholder.*dtype: 60.*future"));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'odd'"}, [&] { graph.Add("F"); }));

  const std::string unknown_field = "\xf8\x01\x07";  // field 31 is 7
  const std::string bytes = FunctionDef::AllOf(graph).at(0).bytes() + unknown_field;
  Graph copy(Portable());
  FunctionDef(bytes).AddTo(copy);
  EXPECT_EQ(FunctionDef::AllOf(copy).at(0).bytes(), bytes);
}

TEST(Gradients, SumOverPathsAndLeaveNoTraceOnFailure) {
  Graph graph(Portable());
  const Output x = Input(graph);
  const Output y = graph.Add("Mul", {graph.Add("Square", {x}), x});
  const Output dx = graph.AddGradients({y}, {x}, {graph.Constant(Floats({2}))})[0];
  EXPECT_TRUE(Same(Evaluate(graph, dx, {{x, Floats({3})}}), Floats({54})));
  EXPECT_FALSE(graph.AddGradients({graph.Add("StopGradient", {x})}, {x})[0]);

  const Output barred =
      graph.Add("Square", {graph.Add("PreventGradient", {x}, {{"message", "why"}})});
  const size_t size = graph.Operations().size();
  EXPECT_TRUE(Fails(Code::kNotFound, {"why"}, [&] { graph.AddGradients({barred}, {x}); }));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"no y"}, [&] { graph.AddGradients({x}, {y}); }));
  EXPECT_EQ(graph.Operations().size(), size);
}

}  // namespace
}  // namespace opdock::testing
