// The calls of the C API that few programs make.

#include <opdock/serialized.h>
#include <tensorflow/c/eager/c_api.h>

#include <thread>

#include "tf_support.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(CApi, ARefinedShapeReachesLaterNodes) {
  const TF_Output x = Placeholder("x");
  const auto refine = [&](std::vector<int64_t> dims) {
    TF_GraphSetTensorShape(graph_, x, dims.data(), static_cast<int>(dims.size()), status_);
  };
  refine({2, -1});
  refine({-1, 3});
  std::array<int64_t, 2> dims{};
  TF_GraphGetTensorShape(graph_, Add("Neg", "y", {x}), dims.data(), 2, status_);
  EXPECT_THAT(dims, ElementsAre(2, 3));
  refine({2, 4});
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "[2,3], which cannot become [2,4]"));
  refine({2});
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT));
}

TEST_F(CApi, ListsInputsAttributesAndColocations) {
  const TF_Output a = Add("NoOp", "a", {}, [](auto* node) { TF_SetDevice(node, "/cpu:0"); });
  const TF_Output x = Placeholder("x");
  const TF_Output y = Const("y", 1);
  TF_Operation* sum =
      Add("AddV2", "sum", {x, y}, [&](auto* node) { TF_ColocateWith(node, a.oper); }).oper;
  EXPECT_STREQ(TF_OperationDevice(sum), "/cpu:0");
  std::array<TF_Output, 2> inputs{};
  TF_OperationAllInputs(sum, inputs.data(), 2);
  EXPECT_EQ(inputs[1].oper, y.oper);
  ASSERT_EQ(TF_OperationGetNumAttrs(sum), 2);
  std::string name(TF_OperationGetAttrNameLength(sum, 1), ' ');
  TF_OperationGetAttrName(sum, 1, name.data(), status_);
  EXPECT_EQ(name, "_class");
  EXPECT_EQ(TF_OperationGetAttrNameLength(sum, 2), -1);
}

TEST_F(CApi, AFunctionNamesItsControlOutputs) {
  const TF_Output x = Placeholder("x");
  const TF_Output y = Add("Neg", "y", {x});
  const TF_Operation* check = Add("CheckNumerics", "check", {x}, [](auto* node) {
                                TF_SetAttrString(node, "message", "", 0);
                              }).oper;
  const char* label = "is_finite";
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(
      graph_, "f", 0, -1, nullptr, 1, &x, 1, &y, nullptr, 1, &check, &label, nullptr, "", status_);
  ASSERT_TRUE(Is(TF_OK));
  const Owned<TF_Buffer> proto = NewBuffer();
  TF_FunctionToFunctionDef(function, proto.get(), status_);
  EXPECT_THAT(BytesOf(*proto), HasSubstr(label));
  TF_GraphCopyFunction(graph_, function, nullptr, status_);
  TF_DeleteFunction(function);
  EXPECT_THAT(FloatsOf(Run(Add("f", "good", {Const("one", 1)}))), ElementsAre(-1));
  Run(Add("f", "bad", {Const("infinity", std::numeric_limits<float>::infinity())}));
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "check"));
}

TEST_F(CApi, MovesOnlyATensorThatIsAlone) {
  const TfTensor tensor = NewTensor(Floats{1, 2, 3, 4}, {4});
  EXPECT_TRUE(TF_TensorIsAligned(tensor.get()));
  TF_SetShape(tensor.get(), std::array<int64_t, 2>{2, 2}.data(), 2);
  EXPECT_EQ(TF_Dim(tensor.get(), 1), 2);
  EXPECT_EQ(TF_TensorMaybeMove(tensor.get()), tensor.get());
  const TF_Output x = Placeholder("x");
  const TfTensor alias = Run(Add("Identity", "same", {x}), {{x, tensor}});
  EXPECT_EQ(TF_TensorMaybeMove(tensor.get()), nullptr);
  EXPECT_EQ(TF_TensorMaybeMove(alias.get()), nullptr);

  // An AttrValue is a tag and a length before its tensor.
  const std::string proto = SerializeAttrValue(Tensor::Of<float>({2}, {5, 6})).substr(2);
  TF_TensorFromProto(NewBuffer(proto).get(), alias.get(), status_);
  EXPECT_THAT(FloatsOf(alias), ElementsAre(5, 6));
  EXPECT_THAT(FloatsOf(tensor), ElementsAre(1, 2, 3, 4));
  TF_TensorFromProto(NewBuffer("\xff").get(), alias.get(), status_);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT));
}

TEST_F(CApi, AStatusKeepsPayloadsUntilItIsSet) {
  const auto payloads = [&] {
    std::string text;
    const auto append = [](const char* key, const char* value, void* all) {
      *static_cast<std::string*>(all) += std::string(key) + "=" + value;
    };
    TF_ForEachPayload(status_, append, &text);
    return text;
  };
  TF_SetStatusFromIOError(status_, ENOENT, "model.pb");
  EXPECT_TRUE(Is(TF_NOT_FOUND, "model.pb; No such file"));
  TF_SetPayload(status_, "k", "old");
  TF_SetPayload(status_, "k", "new");
  EXPECT_EQ(payloads(), "k=new");
  Placeholder("x");
  EXPECT_EQ(payloads(), "");
}

TEST_F(CApi, TheDeprecatedSessionGrowsAndRunsByName) {
  const auto exported = [&] {
    const Owned<TF_Buffer> proto = NewBuffer();
    TF_GraphToGraphDef(graph_, proto.get(), status_);
    return BytesOf(*proto);
  };
  Placeholder("x");
  const std::string first = exported();
  // A GraphDef whose one node is `name: "y" op: "Neg" input: "x"`, with T of float.
  const std::string second =
      "\x0a\x14\x0a\x01y\x12\x03Neg\x1a\x01x\x2a\x07\x0a\x01T\x12\x02\x30\x01";
  TF_DeprecatedSession* session = TF_NewDeprecatedSession(nullptr, status_);
  for (const std::string& proto : {first, second}) {
    TF_ExtendGraph(session, proto.data(), proto.size(), status_);
    ASSERT_TRUE(Is(TF_OK));
  }
  const TfTensor value = NewTensor(Floats{3});
  const auto run = [&](const char* output) {
    const char* input = "x:0";
    TF_Tensor* fed = value.get();
    TF_Tensor* result = nullptr;
    TF_Run(session, nullptr, &input, &fed, 1, &output, &result, 1, nullptr, 0, nullptr, status_);
    return FloatsOf(Own(result));
  };
  EXPECT_THAT(run("y"), ElementsAre(-3));
  run("z");
  EXPECT_TRUE(Is(TF_NOT_FOUND, "z"));
  TF_DeleteDeprecatedSession(session, status_);
}

TEST_F(CApi, AChangeWithoutAStatusFailsTheNextRun) {
  EXPECT_EQ(TF_NewServer("", 0, status_), nullptr);
  EXPECT_TRUE(Is(TF_UNIMPLEMENTED, "TF_NewServer"));
  const TF_Output one = Const("one", 1);
  EXPECT_THAT(FloatsOf(Run(one)), ElementsAre(1));
  TF_AddOperationControlInput(graph_, one.oper, Const("two", 2).oper);
  EXPECT_EQ(Run(one), nullptr);
  EXPECT_TRUE(Is(TF_UNIMPLEMENTED, "TF_AddOperationControlInput"));
}

TEST_F(CApi, ALeftOutOpSaysHowToGetPastIt) {
  // `name: "q" op: "QueueSizeV2"`
  const Owned<TF_Buffer> proto = NewBuffer("\x0a\x10\x0a\x01q\x12\x0bQueueSizeV2");
  TF_GraphImportGraphDef(graph_, proto.get(), nullptr, status_);
  Run(Find("q"));
  EXPECT_TRUE(Is(TF_NOT_FOUND, "queues and readers. Read the data yourself, and feed"));
}

TEST_F(CApi, AnEagerContextDescribesOpsAndDropsFunctions) {
  const Owned<TFE_Context> context(TFE_NewContext(nullptr, status_), TFE_DeleteContext);
  const Owned<TFE_TensorHandle> handle(TFE_NewTensorHandle(NewTensor(Floats{2}).get(), status_),
                                       TFE_DeleteTensorHandle);
  const Owned<TFE_Op> op(TFE_NewOp(context.get(), "IdentityN", status_), TFE_DeleteOp);
  std::array inputs = {handle.get(), handle.get()};
  TFE_OpAddInputList(op.get(), inputs.data(), 2, status_);
  EXPECT_EQ(TFE_OpGetOutputLength(op.get(), "output", status_), 2);
  EXPECT_EQ(TFE_OpGetInputLength(op.get(), "none", status_), -1);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "none"));
  EXPECT_EQ(TFE_TensorHandleDataType(TFE_OpGetFlatInput(op.get(), 1, status_)), TF_FLOAT);
  unsigned char is_list = 0;
  EXPECT_EQ(TFE_OpGetAttrType(op.get(), "T", &is_list, status_), TF_ATTR_TYPE);
  EXPECT_EQ(is_list, 1);

  const TF_Output x = Placeholder("x");
  const TF_Output y = Add("Neg", "y", {x});
  const Owned<TF_Function> function(
      TF_GraphToFunction(graph_, "f", 0, -1, nullptr, 1, &x, 1, &y, nullptr, nullptr, "", status_),
      TF_DeleteFunction);
  TFE_ContextAddFunction(context.get(), function.get(), status_);
  const Owned<TFE_Op> call(TFE_NewOp(context.get(), "f", status_), TFE_DeleteOp);
  EXPECT_EQ(TFE_ContextHasFunction(context.get(), "f"), 1);
  TFE_ContextRemoveFunction(context.get(), "f", status_);
  EXPECT_STREQ(TFE_OpGetName(call.get(), status_), "f");
  EXPECT_EQ(TFE_NewOp(context.get(), "f", status_), nullptr);

  TFE_ContextSetThreadLocalDevicePlacementPolicy(context.get(), TFE_DEVICE_PLACEMENT_WARN);
  EXPECT_EQ(TFE_ContextGetDevicePlacementPolicy(context.get()), TFE_DEVICE_PLACEMENT_WARN);
  std::thread([&] {
    EXPECT_EQ(TFE_ContextGetDevicePlacementPolicy(context.get()), TFE_DEVICE_PLACEMENT_SILENT);
  }).join();
}

}  // namespace
}  // namespace opdock::testing
