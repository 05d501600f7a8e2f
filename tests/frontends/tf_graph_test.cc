// Graphs through the C API: building, reading, importing, functions and loops.

#include "tf_support.h"

namespace opdock::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST_F(CApi, GradientsTakeTheirPrefix) {
  TF_Output x = Placeholder("x");
  TF_Output y = Add("Square", "y", {x});
  TF_Output dx{};
  for (const char* scope : {"gradients/", "gradients_1/"}) {
    TF_AddGradients(graph_, &y, 1, &x, 1, nullptr, status_, &dx);
    EXPECT_THAT(TF_OperationName(dx.oper), StartsWith(scope));
  }
  TF_AddGradientsWithPrefix(graph_, "a/b", &y, 1, &x, 1, nullptr, status_, &dx);
  EXPECT_THAT(TF_OperationName(dx.oper), StartsWith("a/b/"));
  EXPECT_EQ(FloatsOf(Run(dx, {{x, NewTensor(Floats{3})}})), Floats{6});
  TF_AddGradientsWithPrefix(graph_, "a/b", &y, 1, &x, 1, nullptr, status_, &dx);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "another prefix"));

  TF_AddGradients(graph_, &y, 1, nullptr, 0, nullptr, status_, nullptr);
  EXPECT_TRUE(Is(TF_OK));
  y = Add("StopGradient", "stop", {y});
  TF_AddGradients(graph_, &y, 1, &x, 1, nullptr, status_, &dx);
  EXPECT_TRUE(Is(TF_OK));
  EXPECT_EQ(dx.oper, nullptr);
}

TEST_F(CApi, ErrorsBecomeStatuses) {
  const TF_Output x = Placeholder("x");
  EXPECT_EQ(Add("AddN", "y", {x}).oper, nullptr);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "must be a list"));
  EXPECT_EQ(Run(Add("Neg", "y", {x}), {{x, NewTensor<int32_t>({1})}}), nullptr);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "x:0"));
  EXPECT_EQ(TF_OperationInput({x.oper, 5}).oper, nullptr);
  EXPECT_EQ(TF_OperationOutputType({x.oper, 5}), 0U);
}

TEST_F(CApi, EdgesCanBeFollowedBothWaysWhileTheGraphGrows) {
  const TF_Output v = Variable("v");
  EXPECT_EQ(TF_OperationOutputNumConsumers(v), 0);
  const TF_Output assign = Add("Assign", "assign", {v, v});
  const TF_Output after = Add("NoOp", "after", {}, [&](auto* n) { TF_AddControlInput(n, v.oper); });

  std::array<TF_Input, 2> consumers{};
  EXPECT_EQ(TF_OperationOutputConsumers(v, consumers.data(), 1), 2);
  EXPECT_EQ(consumers[0].oper, assign.oper);
  EXPECT_EQ(consumers[1].oper, nullptr);
  TF_Operation* other = nullptr;
  EXPECT_EQ(TF_OperationGetControlOutputs(v.oper, &other, 1), 1);
  EXPECT_EQ(other, after.oper);
  EXPECT_EQ(TF_OperationGetControlInputs(after.oper, &other, 1), 1);
  EXPECT_EQ(other, v.oper);
  EXPECT_EQ(TF_OperationInputType({assign.oper, 0}), 100U + TF_FLOAT);
  EXPECT_EQ(TF_OperationInputType({assign.oper, 1}), TF_FLOAT);

  std::string names;
  for (size_t at = 0; TF_Operation* node = TF_GraphNextOperation(graph_, &at);)
    names += TF_OperationName(node);
  EXPECT_EQ(names, "vassignafter");
}

TEST_F(CApi, AttributesReadBack) {
  const std::array<int64_t, 2> dims = {2, -1};
  TF_Operation* node =
      Add("NoOp", "n", {}, [&](auto* n) {
        const std::array<const void*, 2> texts = {"ab", "cde"};
        TF_SetAttrStringList(n, "_texts", texts.data(), std::array<size_t, 2>{2, 3}.data(), 2);
        const std::array<const int64_t*, 2> shapes = {nullptr, dims.data()};
        TF_SetAttrShapeList(n, "_shapes", shapes.data(), std::array{-1, 2}.data(), 2);
        TF_SetAttrValueProto(n, "_int", "\x18\x07", 2, status_);
      }).oper;
  ASSERT_TRUE(Is(TF_OK));

  const TF_AttrMetadata metadata = TF_OperationGetAttrMetadata(node, "_texts", status_);
  EXPECT_EQ(std::tuple(metadata.list_size, metadata.type, metadata.total_size),
            std::tuple(2, TF_ATTR_STRING, 5));
  std::array<void*, 2> texts{};
  std::array<size_t, 2> lengths{};
  std::string storage(5, ' ');
  TF_OperationGetAttrStringList(node, "_texts", texts.data(), lengths.data(), 2, storage.data(), 4,
                                status_);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "does not fit"));
  TF_OperationGetAttrStringList(node, "_texts", texts.data(), lengths.data(), 2, storage.data(), 5,
                                status_);
  EXPECT_EQ(std::string(static_cast<char*>(texts[1]), lengths[1]), "cde");

  std::array<int64_t*, 2> shapes{};
  std::array<int, 2> ranks{};
  std::array<int64_t, 2> sizes{};
  TF_OperationGetAttrShapeList(node, "_shapes", shapes.data(), ranks.data(), 2, sizes.data(), 2,
                               status_);
  EXPECT_EQ(ranks, (std::array{-1, 2}));
  EXPECT_EQ(sizes, dims);

  int64_t number = 0;
  TF_OperationGetAttrInt(node, "_int", &number, status_);
  EXPECT_EQ(number, 7);
  TF_OperationGetAttrInt(node, "_texts", &number, status_);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "a list of string"));
}

TEST_F(CApi, ImportsMapRenameAndReport) {
  const TF_Output x = Placeholder("x");
  Add("Neg", "y", {x}, [&](auto* node) { TF_AddControlInput(node, x.oper); });
  const auto graph_def = NewBuffer();
  TF_GraphToGraphDef(graph_, graph_def.get(), status_);
  const TF_Output two = Const("two", 2);
  const TF_Output first = Add("NoOp", "first");

  const Owned<TF_ImportGraphDefOptions> owned(TF_NewImportGraphDefOptions(),
                                              TF_DeleteImportGraphDefOptions);
  TF_ImportGraphDefOptions* options = owned.get();
  TF_GraphImportGraphDef(graph_, graph_def.get(), options, status_);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "already has"));

  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:0");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, two);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 3, two);
  TF_ImportGraphDefOptionsRemapControlDependency(options, "x", two.oper);
  TF_ImportGraphDefOptionsAddControlDependency(options, first.oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  const Owned<TF_ImportGraphDefResults> results(
      TF_GraphImportGraphDefWithResults(graph_, graph_def.get(), options, status_),
      TF_DeleteImportGraphDefResults);
  ASSERT_TRUE(Is(TF_OK));
  int count = 0;
  TF_Output* y = nullptr;
  TF_ImportGraphDefResultsReturnOutputs(results.get(), &count, &y);
  EXPECT_STREQ(TF_OperationName(y->oper), "y_1");
  EXPECT_STREQ(TF_OperationDevice(y->oper), "/cpu:0");
  EXPECT_EQ(TF_OperationNumControlInputs(y->oper), 2);
  EXPECT_EQ(FloatsOf(Run(*y)), Floats{-2});
  const char** names = nullptr;
  int* indices = nullptr;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results.get(), &count, &names, &indices);
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(names[0], "absent");

  TF_ImportGraphDefOptionsSetPrefix(options, "two");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_GraphImportGraphDefWithReturnOutputs(graph_, graph_def.get(), options, y, 1, status_);
  EXPECT_STREQ(TF_OperationName(y->oper), "two_1/y");
  TF_ImportGraphDefOptionsAddReturnOperation(options, "absent");
  TF_GraphImportGraphDef(graph_, graph_def.get(), options, status_);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "absent"));
  EXPECT_EQ(Find("two_2/y").oper, nullptr);
}

TEST_F(CApi, FunctionsTravelAsBytes) {
  const auto body = NewGraph();
  target_ = body.get();
  const TF_Output x = Placeholder("x");
  const TF_Output y = Add("Square", "y", {x});
  const char* name = "squared";
  EXPECT_EQ(
      TF_GraphToFunction(body.get(), "F", 0, 0, nullptr, 1, &x, 1, &y, &name, nullptr, "", status_),
      nullptr);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "y:0"));
  Owned<TF_Function> function(TF_GraphToFunction(body.get(), "F", 0, -1, nullptr, 1, &x, 1, &y,
                                                 &name, nullptr, "", status_),
                              TF_DeleteFunction);
  TF_FunctionSetAttrValueProto(function.get(), "a", "\x18\x07", 2, status_);
  const auto bytes = NewBuffer();
  TF_FunctionToFunctionDef(function.get(), bytes.get(), status_);
  function.reset(TF_FunctionImportFunctionDef(bytes->data, bytes->length, status_),
                 TF_DeleteFunction);
  const auto attr = NewBuffer();
  TF_FunctionGetAttrValueProto(function.get(), "a", attr.get(), status_);
  EXPECT_EQ(BytesOf(*attr), "\x18\x07");

  target_ = graph_;
  TF_GraphCopyFunction(graph_, function.get(), nullptr, status_);
  EXPECT_EQ(TF_GraphNumFunctions(graph_), 1);
  const TF_Output call = Add("F", "call", {Const("three", 3)});
  EXPECT_EQ(TF_OperationOutputListLength(call.oper, "squared", status_), 1);
  EXPECT_EQ(FloatsOf(Run(call)), Floats{9});
  const auto op_def = NewBuffer();
  TF_GraphGetOpDef(graph_, "F", op_def.get(), status_);
  EXPECT_THAT(BytesOf(*op_def), HasSubstr("squared"));
}

TEST_F(CApi, LoopsAreBuiltFromTwoGraphs) {
  TF_Output start = Const("start", 1);
  TF_Output end{};
  TF_WhileParams unfinished = TF_NewWhile(graph_, &start, 1, status_);
  unfinished.name = "loop";
  TF_FinishWhile(&unfinished, status_, &end);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "cond_output"));

  for (const char* node : {"loop/While", "loop/While_1"}) {
    TF_WhileParams loop = TF_NewWhile(graph_, &start, 1, status_);
    target_ = loop.cond_graph;
    loop.cond_output = Add("Less", "less", {loop.cond_inputs[0], Const("limit", 100)});
    target_ = loop.body_graph;
    loop.body_outputs[0] = Add("Mul", "next", {loop.body_inputs[0], Const("factor", 3)});
    loop.name = "loop";
    TF_FinishWhile(&loop, status_, &end);
    EXPECT_EQ(FloatsOf(Run(end)), Floats{243});
    EXPECT_STREQ(TF_OperationName(end.oper), node);
    TF_Output slope{};
    TF_AddGradients(graph_, &end, 1, &start, 1, nullptr, status_, &slope);
    EXPECT_EQ(FloatsOf(Run(slope)), Floats{243});
  }
}

TEST_F(CApi, ConstantsAreEvaluatedWithoutASession) {
  const TF_Output x = Add("Placeholder", "x", {}, [](auto* node) {
    TF_SetAttrType(node, "dtype", TF_FLOAT);
    TF_SetAttrShape(node, "shape", std::array<int64_t, 2>{2, 5}.data(), 2);
  });
  const TF_Output sizes = Add("Cast", "cast", {Add("Shape", "shape", {x})},
                              [](auto* node) { TF_SetAttrType(node, "DstT", TF_FLOAT); });
  TF_Tensor* value = nullptr;
  EXPECT_TRUE(TF_TryEvaluateConstant(graph_, Add("Neg", "a", {sizes}), &value, status_));
  EXPECT_EQ(FloatsOf(Own(value)), (Floats{-2, -5}));
  for (const TF_Output unknown : {Add("Neg", "b", {x}), Variable("v")}) {
    EXPECT_FALSE(TF_TryEvaluateConstant(graph_, unknown, &value, status_));
    EXPECT_TRUE(Is(TF_OK));
  }
}

}  // namespace
}  // namespace opdock::testing
