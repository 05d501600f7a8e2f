// A C99 client that opens libtensorflow with dlopen: tf-process LIBRARY SCENARIO. Each scenario
// starts after a run that is large enough to wake the thread pool.
#define _POSIX_C_SOURCE 200809L

#include <dlfcn.h>
#include <opdock/c_extensions.h>
#include <stdio.h>
#include <sys/wait.h>
#include <tensorflow/c/c_api_experimental.h>
#include <unistd.h>

#define CALL(function) ((__typeof__(&(function)))dlsym(library, #function))

enum { kSize = 256, kSecondsAllowed = 60 };

static void* library;
static TF_Status* status;
static TF_Graph* graph;
static TF_Session* session;
static TF_Output x;
static TF_Output y;

static void Start(const char* path) {
  library = dlopen(path, RTLD_NOW);
  if (library == NULL) exit(2);
  status = CALL(TF_NewStatus)();
  graph = CALL(TF_NewGraph)();
  TF_OperationDescription* node = CALL(TF_NewOperation)(graph, "Placeholder", "x");
  CALL(TF_SetAttrType)(node, "dtype", TF_FLOAT);
  x.oper = CALL(TF_FinishOperation)(node, status);
  node = CALL(TF_NewOperation)(graph, "MatMul", "y");
  CALL(TF_AddInput)(node, x);
  CALL(TF_AddInput)(node, x);
  y.oper = CALL(TF_FinishOperation)(node, status);
  session = CALL(TF_NewSession)(graph, NULL, status);
  if (session == NULL) exit(3);
}

// Exits unless a matrix of ones has the right square.
static void Run(void) {
  const int64_t dims[] = {kSize, kSize};
  TF_Tensor* ones = CALL(TF_AllocateTensor)(TF_FLOAT, dims, 2, sizeof(float) * kSize * kSize);
  float* data = CALL(TF_TensorData)(ones);
  for (int i = 0; i < kSize * kSize; ++i) data[i] = 1;
  TF_Tensor* square = NULL;
  CALL(TF_SessionRun)(session, NULL, &x, &ones, 1, &y, &square, 1, NULL, 0, NULL, status);
  if (square == NULL || *(float*)CALL(TF_TensorData)(square) != kSize) _exit(4);
  CALL(TF_DeleteTensor)(square);
  CALL(TF_DeleteTensor)(ones);
}

static void Listen(const char* line) { printf("heard: %s\n", line); }

// Prints the status, and a log line about the field gpu_options.
static void Report(void) {
  CALL(TF_RegisterLogListener)(Listen);
  TF_SessionOptions* options = CALL(TF_NewSessionOptions)();
  CALL(TF_SetConfig)(options, "\x32\x00", 2, status);
  CALL(TF_DeleteSession)(CALL(TF_NewSession)(graph, options, status), status);
  CALL(TF_DeleteSessionOptions)(options);
  TF_Buffer* json = CALL(opdock_status_json)(status);
  puts(json->data);
  CALL(TF_DeleteBuffer)(json);
}

int main(int argc, char** argv) {
  if (argc != 3) return 1;
  alarm(kSecondsAllowed);
  Start(argv[1]);
  Run();
  if (strcmp(argv[2], "report") == 0) Report();
  if (strcmp(argv[2], "dlclose") == 0) {
    CALL(TF_DeleteSession)(session, status);
    CALL(TF_DeleteGraph)(graph);
    CALL(TF_DeleteStatus)(status);
    dlclose(library);
    Start(argv[1]);
    Run();
    dlclose(library);
  }
  if (strcmp(argv[2], "fork") == 0) {
    const pid_t child = fork();
    alarm(kSecondsAllowed);
    Run();
    if (child == 0) CALL(TF_DeleteSession)(session, status);
    int outcome = 0;
    if (child != 0 && (waitpid(child, &outcome, 0) != child || outcome != 0)) return 5;
  }
  return 0;  // with the session open
}
