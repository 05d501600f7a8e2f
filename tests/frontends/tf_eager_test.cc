// The TFE_ calls.

#include <opdock/c_extensions.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "tf_support.h"

namespace opdock::testing {
namespace {

using Handle = Owned<TFE_TensorHandle>;

class Eager : public CApi {
 protected:
  ~Eager() override { TFE_DeleteContext(context_); }

  // Thread-safe, given a status for each thread.
  Handle Execute(TF_Status* status, const char* name, const std::vector<Handle>& inputs,
                 const std::function<void(TFE_Op*)>& setup = {}) {
    const Owned<TFE_Op> op(TFE_NewOp(context_, name, status), TFE_DeleteOp);
    if (op == nullptr) return nullptr;
    for (const Handle& input : inputs) TFE_OpAddInput(op.get(), input.get(), status);
    if (setup) setup(op.get());
    TFE_TensorHandle* result = nullptr;
    int count = 1;
    TFE_Execute(op.get(), &result, &count, status);
    return {result, TFE_DeleteTensorHandle};
  }
  Handle Hold(const TfTensor& tensor) {
    return {TFE_NewTensorHandle(tensor.get(), status_), TFE_DeleteTensorHandle};
  }
  Floats Read(const Handle& handle) {
    EXPECT_TRUE(Is(TF_OK));
    return FloatsOf(Own(TFE_TensorHandleResolve(handle.get(), status_)));
  }

  TFE_Context* context_ = TFE_NewContext(nullptr, status_);
};

TEST_F(Eager, InputsDecideTypesAndLengths) {
  const Handle two = Hold(NewTensor(Floats{2}));
  EXPECT_EQ(Read(Execute(status_, "Fill", {Hold(NewTensor<int64_t>({3}, {1})), two},
                         [](TFE_Op* op) { TFE_OpSetAttrType(op, "index_type", TF_INT32); })),
            (Floats{2, 2, 2}));
  EXPECT_EQ(Read(Execute(status_, "AddN", {two, two, two})), Floats{6});
  EXPECT_EQ(Read(Execute(status_, "AddN", {},
                         [&](TFE_Op* op) {
                           std::array list = {two.get(), two.get()};
                           TFE_OpAddInputList(op, list.data(), 2, status_);
                         })),
            Floats{4});
}

TEST_F(Eager, MistakesBecomeStatuses) {
  const Handle x = Hold(NewTensor(Floats{1, 2}, {2}));
  Execute(status_, "Ngate", {x});
  EXPECT_TRUE(Is(TF_NOT_FOUND, "Ngate"));
  Execute(status_, "Neg", {x, x});
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "takes 1"));
  Execute(status_, "Unique", {x});
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "room for 1"));
  EXPECT_EQ(TFE_TensorHandleDim(x.get(), 1, status_), -1);
  EXPECT_EQ(TFE_TensorHandleCopyToDevice(x.get(), context_, "/device:TPU:0", status_), nullptr);
  const Handle copy(TFE_TensorHandleCopyToDevice(x.get(), context_, "/cpu:0", status_),
                    TFE_DeleteTensorHandle);
  EXPECT_THAT(TFE_TensorHandleDeviceName(copy.get(), status_),
              ::testing::EndsWith("/device:CPU:0"));
}

TEST_F(Eager, VariablesLiveBetweenOpsAndThreads) {
  const auto of_floats = [](TFE_Op* op) { TFE_OpSetAttrType(op, "dtype", TF_FLOAT); };
  const auto new_variable = [&] {
    Handle handle = Execute(status_, "VarHandleOp", {}, [&](TFE_Op* op) {
      constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
      of_floats(op);
      TFE_OpSetAttrShape(op, "shape", nullptr, 0, status_);
      TFE_OpSetAttrString(op, "shared_name", kAnonymous.data(), kAnonymous.size());
    });
    Execute(status_, "AssignVariableOp", {handle, Hold(NewTensor(Floats{0}))});
    return handle;
  };
  const Handle counter = new_variable();
  const Handle other = new_variable();
  const Handle one = Hold(NewTensor(Floats{1}));
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Owned<TF_Status> status(TF_NewStatus(), TF_DeleteStatus);
      for (int i = 0; i < 50; ++i) Execute(status.get(), "AssignAddVariableOp", {counter, one});
    });
  }
  threads.clear();
  TFE_ContextClearCaches(context_);
  EXPECT_EQ(Read(Execute(status_, "ReadVariableOp", {counter}, of_floats)), Floats{400});
  EXPECT_EQ(Read(Execute(status_, "ReadVariableOp", {other}, of_floats)), Floats{0});
}

TEST_F(Eager, DistinctCallsTakeBoundedMemoryAndKeepTheState) {
  const auto as_floats = [](TFE_Op* op) { TFE_OpSetAttrType(op, "dtype", TF_FLOAT); };
  const auto variable = [&] {
    return Execute(status_, "VarHandleOp", {}, [&](TFE_Op* op) {
      as_floats(op);
      TFE_OpSetAttrShape(op, "shape", nullptr, 0, status_);
      TFE_OpSetAttrString(op, "shared_name", "v", 1);
    });
  };
  const auto draw = [&] {
    return Read(
        Execute(status_, "RandomUniform", {Hold(NewTensor<int32_t>({4}, {1}))}, [&](TFE_Op* op) {
          as_floats(op);
          TFE_OpSetAttrInt(op, "seed", 7);
        }));
  };
  const auto bytes_in_use = [&] {
    const Owned<TF_Buffer> json(opdock_status_json(status_), TF_DeleteBuffer);
    return nlohmann::json::parse(static_cast<const char*>(json->data))["memory"]["bytes"]
        .get<double>();
  };
  const Handle two = Hold(NewTensor(Floats{-2}));
  Execute(status_, "AssignVariableOp", {variable(), two});
  const std::vector<Floats> stream = {draw(), draw()};
  TFE_ContextClearCaches(context_);
  EXPECT_EQ(draw(), stream[0]);

  std::array<double, 2> peaks{};  // of the first quarter, and of the rest
  for (int i = 0; i < 12'000; ++i) {
    const auto set_slope = [&](TFE_Op* op) { TFE_OpSetAttrFloat(op, "alpha", i); };
    ASSERT_EQ(Read(Execute(status_, "LeakyRelu", {two}, set_slope)), Floats{-2.0F * i});
    double& peak = peaks[i < 3'000 ? 0 : 1];
    if (i % 100 == 0) peak = std::max(peak, bytes_in_use());
  }
  EXPECT_LT(peaks[1], 1.5 * peaks[0]);
  EXPECT_EQ(Read(Execute(status_, "ReadVariableOp", {variable()}, as_floats)), Floats{-2});
  EXPECT_EQ(draw(), stream[1]);
}

}  // namespace
}  // namespace opdock::testing
