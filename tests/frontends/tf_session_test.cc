// Sessions through the C API: options, SavedModels, partial runs and logs.

#include <opdock/c_extensions.h>

#include "support/saved_model.h"
#include "tf_support.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(CApi, PlacementIsSoftOnlyIfTheConfigSaysSo) {
  const TF_Output y =
      Add("Neg", "y", {Const("x", 1)}, [](auto* node) { TF_SetDevice(node, "/device:TPU:0"); });
  EXPECT_EQ(Run(y), nullptr);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "TPU"));
  Open("\x38\x01");
  EXPECT_EQ(FloatsOf(Run(y)), Floats{-1});
  Open("\x0a\x7f");
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "ConfigProto"));
}

TEST_F(CApi, BothTimeoutsEndAnEndlessLoop) {
  TF_Output start = Const("start", 1);
  TF_WhileParams loop = TF_NewWhile(graph_, &start, 1, status_);
  target_ = loop.cond_graph;
  loop.cond_output = Add("Equal", "always", {loop.cond_inputs[0], loop.cond_inputs[0]});
  loop.body_outputs[0] = loop.body_inputs[0];
  loop.name = "loop";
  TF_Output end{};
  TF_FinishWhile(&loop, status_, &end);
  Run(end, {}, NewBuffer("\x10\x05").get());
  EXPECT_TRUE(Is(TF_DEADLINE_EXCEEDED));
  Open("\x58\x05");
  Run(end);
  EXPECT_TRUE(Is(TF_DEADLINE_EXCEEDED));
}

TEST_F(CApi, ASessionNeedsNoGraph) {
  TF_Session* session = TF_NewSession(nullptr, nullptr, status_);
  ASSERT_TRUE(Is(TF_OK));
  TF_DeviceList* devices = TF_SessionListDevices(session, status_);
  EXPECT_EQ(TF_DeviceListCount(devices), 1);
  TF_DeleteDeviceList(devices);
  TF_DeleteSession(session, status_);
}

TEST_F(CApi, RunMetadataIsAnEmptyMessage) {
  Open();
  const TF_Operation* target = Add("NoOp", "target").oper;
  const auto metadata = NewBuffer();
  TF_SessionRun(session_, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0, &target, 1,
                metadata.get(), status_);
  EXPECT_TRUE(Is(TF_OK));
  EXPECT_NE(metadata->data, nullptr);
  EXPECT_EQ(metadata->length, 0);
}

TEST_F(CApi, AnIgnoredFieldIsLoggedOnce) {
  std::vector<std::string> lines;
  opdock_set_log_sink(
      [](void* data, opdock_log_level /*level*/, const char* line) {
        static_cast<std::vector<std::string>*>(data)->emplace_back(line);
      },
      &lines);
  for (int i = 0; i < 2; ++i) Open("\x10\x01\x28\x01\x40\x01");
  opdock_set_log_sink(nullptr, nullptr);
  EXPECT_THAT(lines, ElementsAre(HasSubstr("log_device_placement")));
}

TEST_F(CApi, DevicesKernelsAndOpsAreListed) {
  Open();
  const Owned<TF_DeviceList> list(TF_SessionListDevices(session_, status_), TF_DeleteDeviceList);
  EXPECT_STREQ(TF_DeviceListType(list.get(), 0, status_), "CPU");
  EXPECT_EQ(TF_DeviceListName(list.get(), TF_DeviceListCount(list.get()), status_), nullptr);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT));
  const Owned<TF_Buffer> kernels(TF_GetRegisteredKernelsForOp("Neg", status_), TF_DeleteBuffer);
  EXPECT_THAT(BytesOf(*kernels), HasSubstr("\x0a\x03Neg\x12\x03"
                                           "CPU"));
  const Owned<TF_Buffer> ops(TF_GetAllOpList(), TF_DeleteBuffer);
  EXPECT_THAT(BytesOf(*ops), HasSubstr("transpose_a"));
  EXPECT_EQ(TF_LoadLibrary("absent.so", status_), nullptr);
  EXPECT_TRUE(Is(TF_NOT_FOUND, "absent"));
}

TEST_F(CApi, LoadsASavedModel) {
  const TempFolder folder;
  WriteSavedModel(folder.path());
  const auto meta_graph = NewBuffer();
  const auto load = [&](const char* tag) {
    session_ = TF_LoadSessionFromSavedModel(nullptr, NewBuffer().get(), folder.path().c_str(), &tag,
                                            1, graph_, meta_graph.get(), status_);
  };
  load("train");
  EXPECT_TRUE(Is(TF_NOT_FOUND, "serve"));
  load("serve");
  ASSERT_TRUE(Is(TF_OK));
  EXPECT_THAT(BytesOf(*meta_graph), HasSubstr("serving_default"));
  EXPECT_EQ(FloatsOf(Run(Find("product"), {{Find("x_in"), NewTensor(Floats{2}, {1})}})), Floats{6});
}

TEST_F(CApi, APartialRunRunsEachNodeOnce) {
  const TF_Output v = Variable("v");
  Run(Add("Assign", "init", {v, Const("ten", 10)}));
  const std::array feeds = {Placeholder("a"), Placeholder("b")};
  const TF_Output grown = Add("AssignAdd", "grown", {v, feeds[0]});
  const std::array fetches = {Add("Neg", "early", {grown}), Add("Mul", "late", {grown, feeds[1]})};
  const char* handle = nullptr;
  TF_SessionPRunSetup(session_, feeds.data(), 2, fetches.data(), 2, nullptr, 0, &handle, status_);
  const auto step = [&](int feed, int fetch) {
    const TfTensor two = NewTensor(Floats{2});
    TF_Tensor* value = two.get();
    TF_Tensor* result = nullptr;
    TF_SessionPRun(session_, handle, &feeds[feed], &value, 1, &fetches[fetch], &result, 1, nullptr,
                   0, status_);
    return FloatsOf(Own(result));
  };
  step(0, 1);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "'b:0' must be fed"));
  EXPECT_EQ(step(0, 0), Floats{-12});
  step(0, 1);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "already fed"));
  EXPECT_EQ(step(1, 1), Floats{24});
  EXPECT_EQ(FloatsOf(Run(v)), Floats{12});
  TF_DeletePRunHandle(handle);
}

}  // namespace
}  // namespace opdock::testing
