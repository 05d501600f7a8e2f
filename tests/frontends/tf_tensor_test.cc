// TF_Tensor: who owns which memory, and the layouts of strings.

#include "tf_support.h"

namespace opdock::testing {
namespace {

void Count(void* /*data*/, size_t /*length*/, void* calls) { ++*static_cast<int*>(calls); }

std::string TextOf(const TfTensor& tensor, int index = 0) {
  const auto* string = static_cast<TF_TString*>(TF_TensorData(tensor.get())) + index;
  EXPECT_EQ(TF_StringGetDataPointer(string)[TF_StringGetSize(string)], '\0');
  return {TF_StringGetDataPointer(string), TF_StringGetSize(string)};
}

TEST_F(CApi, AlignedNumbersAreNeverCopied) {
  alignas(64) std::array<float, 2> data = {1, 2};
  const int64_t size = 2;
  int calls = 0;
  TfTensor fed = Own(TF_NewTensor(TF_FLOAT, &size, 1, data.data(), sizeof data, Count, &calls));
  const TF_Output x = Placeholder("x");
  TfTensor fetched = Run(Add("Identity", "y", {x}), {{x, fed}});
  fed.reset();
  EXPECT_EQ(TF_TensorData(fetched.get()), data.data());
  EXPECT_EQ(calls, 0);
  fetched.reset();
  EXPECT_EQ(calls, 1);
}

TEST_F(CApi, OtherNumbersAreReleasedAtOnce) {
  alignas(64) std::array<float, 4> data = {0, 1, 2, 3};
  int64_t size = 2;
  const auto spoil_dims = [](void* /*data*/, size_t /*length*/, void* dims) {
    *static_cast<int64_t*>(dims) = -1;
  };
  const TfTensor copy = Own(TF_NewTensor(TF_FLOAT, &size, 1, &data[1], 12, spoil_dims, &size));
  EXPECT_EQ(size, -1);
  EXPECT_EQ(FloatsOf(copy), (Floats{1, 2}));
  EXPECT_EQ(TF_TensorByteSize(copy.get()), 12);

  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, &size, 1, 4), nullptr);
  size = 5;
  int calls = 0;
  for (float* start : {data.data(), &data[1]}) {
    EXPECT_EQ(TF_NewTensor(TF_FLOAT, &size, 1, start, 12, Count, &calls), nullptr);
  }
  EXPECT_EQ(calls, 2);
}

TEST_F(CApi, WritesToTensorsDoNotReachTheGraph) {
  const auto write = [](const TfTensor& tensor) {
    *static_cast<float*>(TF_TensorData(tensor.get())) = 9;
  };
  const TfTensor value = NewTensor(Floats{1});
  const TF_Output constant = Const("c", value);
  const TF_Output x = Placeholder("x");
  const TF_Output v = Variable("v");
  Run(Add("Assign", "assign", {v, x}), {{x, value}});
  write(value);
  for (const TF_Output output : {constant, v}) {
    write(Run(output));
    EXPECT_EQ(FloatsOf(Run(output)), Floats{1});
  }
}

TEST_F(CApi, ATensorCanBeBitcastOntoItself) {
  const TfTensor tensor = NewTensor<int32_t>({0x3f800000, 0x40000000}, {2});
  const std::array<int64_t, 2> dims = {1, 2};
  TF_TensorBitcastFrom(tensor.get(), TF_DOUBLE, tensor.get(), dims.data(), 2, status_);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "8 bytes"));
  TF_TensorBitcastFrom(tensor.get(), TF_FLOAT, tensor.get(), dims.data(), 2, status_);
  EXPECT_EQ(TF_NumDims(tensor.get()), 2);
  EXPECT_EQ(FloatsOf(tensor), (Floats{1, 2}));
}

TEST_F(CApi, StringsMayBeWrittenAfterTheirTensorIsMade) {
  const TF_Output x = Placeholder("x", TF_STRING);
  const TF_Output y = Add("Identity", "y", {x});
  for (const size_t size : {0, 15, 22, 23, 1000}) {
    const std::string text(size, 'a');
    std::array<TF_TString, 2> strings{};
    memset(strings.data(), 0xFF, sizeof strings);
    const int64_t count = 2;
    const TfTensor tensor =
        Own(TF_NewTensor(TF_STRING, &count, 1, strings.data(), sizeof strings, nullptr, nullptr));
    for (TF_TString& string : strings) TF_StringInit(&string);
    TF_StringCopy(strings.data(), text.data(), size);
    TF_StringAssignView(&strings[1], text.data(), size);
    const TfTensor result = Run(y, {{x, Run(y, {{x, tensor}})}});
    EXPECT_EQ(TextOf(result, 0), text);
    EXPECT_EQ(TextOf(result, 1), text);
    TF_StringDealloc(strings.data());
  }
}

TEST_F(CApi, StringsInTheLayoutOfTensorFlow1AreRecognized) {
  const TF_Output x = Placeholder("x", TF_STRING);
  const auto pass = [&](const std::string& bytes, int64_t count) {
    const TfTensor tensor = Own(TF_AllocateTensor(TF_STRING, &count, 1, bytes.size()));
    bytes.copy(static_cast<char*>(TF_TensorData(tensor.get())), bytes.size());
    return Run(Add("Identity", std::to_string(bytes.size()).c_str(), {x}), {{x, tensor}});
  };
  const std::string zero(8, '\0');
  // This one is as long as a TF_TString.
  EXPECT_EQ(TextOf(pass(zero + "\x0f" + std::string(15, 'a'), 1)), std::string(15, 'a'));
  // The second length, 130, lacks its continuation bit.
  const std::string offsets = zero + '\3' + zero.substr(1);
  const TfTensor two = pass(offsets + "\2xy" + "\2\1" + std::string(130, 'z'), 2);
  EXPECT_EQ(TextOf(two, 0), "xy");
  EXPECT_EQ(TextOf(two, 1), std::string(130, 'z'));
  EXPECT_EQ(pass(offsets + "\7xy", 2), nullptr);
  EXPECT_TRUE(Is(TF_INVALID_ARGUMENT, "48 bytes"));
}

}  // namespace
}  // namespace opdock::testing
