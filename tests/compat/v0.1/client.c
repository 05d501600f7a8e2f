// Learns the slope of y = 2x through TensorFlow's C API, and exits with 0 if that worked.

#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/c_api.h>

static void Check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  (void)fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TF_OperationDescription* Start(TF_Graph* graph, const char* op, const char* name,
                                      int input_count, TF_Operation* const* inputs) {
  TF_OperationDescription* node = TF_NewOperation(graph, op, name);
  for (int i = 0; i < input_count; ++i) TF_AddInput(node, (TF_Output){inputs[i], 0});
  return node;
}

static TF_Operation* Finish(TF_OperationDescription* node, TF_Status* status) {
  TF_Operation* operation = TF_FinishOperation(node, status);
  Check(status);
  return operation;
}

static TF_Operation* Constant(TF_Graph* graph, const char* name, float value, TF_Status* status) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
  *(float*)TF_TensorData(tensor) = value;
  TF_OperationDescription* node = Start(graph, "Const", name, 0, NULL);
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  TF_SetAttrTensor(node, "value", tensor, status);
  TF_DeleteTensor(tensor);
  return Finish(node, status);
}

static TF_Operation* Binary(TF_Graph* graph, const char* op, TF_Operation* a, TF_Operation* b,
                            TF_Status* status) {
  return Finish(Start(graph, op, op, 2, (TF_Operation*[]){a, b}), status);
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* variable = Start(graph, "VariableV2", "slope", 0, NULL);
  TF_SetAttrType(variable, "dtype", TF_FLOAT);
  TF_SetAttrShape(variable, "shape", NULL, 0);
  TF_Operation* slope = Finish(variable, status);
  TF_Operation* init = Binary(graph, "Assign", slope, Constant(graph, "zero", 0, status), status);
  TF_Operation* guess = Binary(graph, "Mul", slope, Constant(graph, "x", 3, status), status);
  TF_Operation* error = Binary(graph, "Sub", guess, Constant(graph, "y", 6, status), status);
  TF_Output loss = {Finish(Start(graph, "Square", "loss", 1, &error), status), 0};
  TF_Output gradient;
  TF_AddGradients(graph, &loss, 1, &(TF_Output){slope, 0}, 1, NULL, status, &gradient);
  Check(status);
  TF_Operation* inputs[] = {slope, Constant(graph, "rate", 0.03125F, status), gradient.oper};
  TF_Operation* step = Finish(Start(graph, "ApplyGradientDescent", "step", 3, inputs), status);

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  Check(status);
  float learnt = 0;
  for (int i = 0; i <= 50; ++i) {
    TF_Tensor* result = NULL;
    TF_SessionRun(session, NULL, NULL, NULL, 0, &(TF_Output){i == 0 ? init : step, 0}, &result, 1,
                  NULL, 0, NULL, status);
    Check(status);
    learnt = *(float*)TF_TensorData(result);
    TF_DeleteTensor(result);
  }
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return learnt > 1.999F && learnt < 2.001F ? 0 : 1;
}
