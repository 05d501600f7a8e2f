// libtensorflow.so.2, through declarations of our own, as a program written for TensorFlow has
// them.

#include "support/support.h"

extern "C" {
struct TF_Output {
  void* oper;
  int index;
};
void* TF_NewStatus();
void TF_DeleteStatus(void*);
int TF_GetCode(void*);
const char* TF_Message(void*);
void* TF_NewBuffer();
void TF_DeleteBuffer(void*);
void* TF_AllocateTensor(int, const int64_t*, int, size_t);
void TF_DeleteTensor(void*);
void* TF_TensorData(void*);
void TF_StringInit(void*);
void TF_StringCopy(void*, const char*, size_t);
const char* TF_StringGetDataPointer(const void*);
size_t TF_StringGetSize(const void*);
void* TF_NewGraph();
void TF_DeleteGraph(void*);
void* TF_GraphOperationByName(void*, const char*);
void* TF_NewOperation(void*, const char*, const char*);
void* TF_FinishOperation(void*, void*);
void TF_AddInput(void*, TF_Output);
void TF_AddInputList(void*, const TF_Output*, int);
void TF_SetAttrType(void*, const char*, int);
void TF_SetAttrTensor(void*, const char*, void*, void*);
void TF_AddGradients(void*, TF_Output*, int, TF_Output*, int, TF_Output*, void*, TF_Output*);
void TF_GraphToGraphDef(void*, void*, void*);
void* TF_NewImportGraphDefOptions();
void TF_ImportGraphDefOptionsSetPrefix(void*, const char*);
void TF_DeleteImportGraphDefOptions(void*);
void TF_GraphImportGraphDef(void*, void*, void*, void*);
void* TF_NewSessionOptions();
void TF_DeleteSessionOptions(void*);
void* TF_NewSession(void*, void*, void*);
void TF_DeleteSession(void*, void*);
void TF_SessionRun(void*, void*, const TF_Output*, void* const*, int, const TF_Output*, void**, int,
                   void* const*, int, void*, void*);
}

namespace opdock::testing {
namespace {

using TensorPointer = std::unique_ptr<void, decltype(&TF_DeleteTensor)>;

float& ValueOf(const TensorPointer& tensor) {
  return *static_cast<float*>(TF_TensorData(tensor.get()));
}

class CApi : public ::testing::Test {
 protected:
  CApi() {
    void* options = TF_NewSessionOptions();
    session_ = TF_NewSession(graph_, options, status_);
    TF_DeleteSessionOptions(options);
  }
  ~CApi() override {
    TF_DeleteSession(session_, status_);
    TF_DeleteGraph(graph_);
    TF_DeleteStatus(status_);
  }

  static TensorPointer NewScalar(od_dtype dtype) {
    return {TF_AllocateTensor(dtype, nullptr, 0, 24), TF_DeleteTensor};
  }
  TF_Output Placeholder(od_dtype dtype) {
    void* node = TF_NewOperation(graph_, "Placeholder", "x");
    TF_SetAttrType(node, "dtype", dtype);
    return {TF_FinishOperation(node, status_), 0};
  }
  TF_Output Unary(const char* op, TF_Output input) {
    void* node = TF_NewOperation(graph_, op, "y");
    TF_AddInput(node, input);
    return {TF_FinishOperation(node, status_), 0};
  }
  TensorPointer Run(TF_Output fetch, TF_Output feed = {}, void* value = nullptr) {
    void* result = nullptr;
    TF_SessionRun(session_, nullptr, &feed, &value, value != nullptr ? 1 : 0, &fetch, &result, 1,
                  nullptr, 0, nullptr, status_);
    return {result, TF_DeleteTensor};
  }

  void* status_ = TF_NewStatus();
  void* graph_ = TF_NewGraph();
  void* session_;
};

TEST_F(CApi, BuildsDifferentiatesExportsAndRuns) {
  TF_Output x = Placeholder(OD_FLOAT32);
  TF_Output y = Unary("Square", x);
  TF_Output dx{};
  TF_AddGradients(graph_, &y, 1, &x, 1, nullptr, status_, &dx);
  const TensorPointer three = NewScalar(OD_FLOAT32);
  ValueOf(three) = 3;
  EXPECT_EQ(ValueOf(Run(dx, x, three.get())), 6);

  void* graph_def = TF_NewBuffer();
  void* options = TF_NewImportGraphDefOptions();
  TF_GraphToGraphDef(graph_, graph_def, status_);
  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_GraphImportGraphDef(graph_, graph_def, options, status_);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(graph_def);
  EXPECT_EQ(ValueOf(Run({TF_GraphOperationByName(graph_, "copy/y"), 0},
                        {TF_GraphOperationByName(graph_, "copy/x"), 0}, three.get())),
            9);
}

TEST_F(CApi, ErrorsBecomeStatuses) {
  const TF_Output x = Placeholder(OD_FLOAT32);
  EXPECT_EQ(Unary("AddN", x).oper, nullptr);
  EXPECT_THAT(TF_Message(status_), ::testing::HasSubstr("must be a list"));
  EXPECT_EQ(Run(Unary("Neg", x), x, NewScalar(OD_INT32).get()), nullptr);
  EXPECT_EQ(TF_GetCode(status_), OD_INVALID_ARGUMENT);
  const int64_t negative = -1;
  EXPECT_EQ(TF_AllocateTensor(OD_FLOAT32, &negative, 1, 4), nullptr);
}

TEST_F(CApi, WritesToTensorsDoNotReachTheGraph) {
  const TensorPointer value = NewScalar(OD_FLOAT32);
  ValueOf(value) = 1;
  void* node = TF_NewOperation(graph_, "Const", "c");
  TF_SetAttrType(node, "dtype", OD_FLOAT32);
  TF_SetAttrTensor(node, "value", value.get(), status_);
  const TF_Output constant{TF_FinishOperation(node, status_), 0};
  ValueOf(value) = 2;
  ValueOf(Run(constant)) = 3;
  EXPECT_EQ(ValueOf(Run(constant)), 1);
}

TEST_F(CApi, StringsOfEveryFormPass) {
  const std::array<TF_Output, 2> twice = {Placeholder(OD_STRING),
                                          {TF_GraphOperationByName(graph_, "x"), 0}};
  void* node = TF_NewOperation(graph_, "StringJoin", "y");
  TF_AddInputList(node, twice.data(), 2);
  const TF_Output y{TF_FinishOperation(node, status_), 0};
  for (const size_t size : {0, 22, 23, 1000}) {
    const TensorPointer text = NewScalar(OD_STRING);
    TF_StringInit(TF_TensorData(text.get()));
    TF_StringCopy(TF_TensorData(text.get()), std::string(size, 'a').data(), size);
    const TensorPointer result = Run(y, twice[0], Run(y, twice[0], text.get()).get());
    const void* element = TF_TensorData(result.get());
    EXPECT_EQ(std::string(TF_StringGetDataPointer(element), TF_StringGetSize(element)),
              std::string(4 * size, 'a'));
  }
}

}  // namespace
}  // namespace opdock::testing
