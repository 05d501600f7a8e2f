// Graphs and sessions, under the names and the ABI of TensorFlow's C API.
//
// What a TF_New... call returns, the matching TF_Delete... frees; those accept null. Arguments are
// copied unless a comment says otherwise. A rank or a size of -1 means unknown. A call that fills
// an array takes its capacity, and writes no more than that.
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

// The TensorFlow release that this library stands in for, followed by "-opdock".
const char* TF_Version(void);

// ---- Graphs

// Thread-safe. It only grows, also under a live session, and its sessions keep it alive.
typedef struct TF_Graph TF_Graph;
// A node, which belongs to its graph and never changes.
typedef struct TF_Operation TF_Operation;

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

TF_Graph* TF_NewGraph(void);
void TF_DeleteGraph(TF_Graph* graph);

// These two give null if there is none. Start `*position` at 0.
TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

// The static shape. `rank` must be what the first call gave.
int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank,
                            TF_Status* status);
// Adds to it, for the nodes to come. It must not contradict what is known, and no run checks it.
void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank,
                            TF_Status* status);
// A HandleData that the caller owns, or null if nothing is known of what the output holds.
TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output handle);
// These two have no effect.
void TF_SetFullType(TF_Graph* graph, TF_Operation* operation, const TF_Buffer* proto);
void TF_SetRequireShapeInferenceFns(TF_Graph* graph, bool requires_them);
// Makes `to` the tensor of a TensorProto.
void TF_TensorFromProto(const TF_Buffer* proto, TF_Tensor* to, TF_Status* status);
// Whether the value follows from constants and static shapes. If so, the caller owns `*result`.
unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status);

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status);
void TF_GraphGetOpDef(TF_Graph* graph, const char* op, TF_Buffer* op_def, TF_Status* status);
void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status);

// Adds nodes for d(sum of ys)/dx, one for each x. `seeds` weights the ys, and null means ones. A
// gradient that StopGradient blocks has a null `oper`. A `prefix` must be null or unused.
void TF_AddGradients(TF_Graph* graph, TF_Output* ys, int y_count, TF_Output* xs, int x_count,
                     TF_Output* seeds, TF_Status* status, TF_Output* gradients);
void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* ys, int y_count,
                               TF_Output* xs, int x_count, TF_Output* seeds, TF_Status* status,
                               TF_Output* gradients);

// ---- Adding an operation

// Errors are held back until TF_FinishOperation, which frees the description either way.
typedef struct TF_OperationDescription TF_OperationDescription;

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op, const char* name);
TF_Operation* TF_FinishOperation(TF_OperationDescription* node, TF_Status* status);
// The same two.
TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op, const char* name);
TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* node, TF_Status* status);

void TF_SetDevice(TF_OperationDescription* node, const char* device);
// Notes the wish in the attribute _class. A node without a device gets that of the other.
void TF_ColocateWith(TF_OperationDescription* node, TF_Operation* other);
// One call of either for each argument of the op, in order.
void TF_AddInput(TF_OperationDescription* node, TF_Output input);
void TF_AddInputList(TF_OperationDescription* node, const TF_Output* inputs, int count);
void TF_AddControlInput(TF_OperationDescription* node, TF_Operation* input);

// Types and lengths that the inputs imply may be left out.
void TF_SetAttrInt(TF_OperationDescription* node, const char* name, int64_t value);
void TF_SetAttrIntList(TF_OperationDescription* node, const char* name, const int64_t* values,
                       int count);
void TF_SetAttrFloat(TF_OperationDescription* node, const char* name, float value);
void TF_SetAttrFloatList(TF_OperationDescription* node, const char* name, const float* values,
                         int count);
void TF_SetAttrBool(TF_OperationDescription* node, const char* name, unsigned char value);
void TF_SetAttrBoolList(TF_OperationDescription* node, const char* name,
                        const unsigned char* values, int count);
void TF_SetAttrString(TF_OperationDescription* node, const char* name, const void* value,
                      size_t length);
void TF_SetAttrStringList(TF_OperationDescription* node, const char* name,
                          const void* const* values, const size_t* lengths, int count);
void TF_SetAttrType(TF_OperationDescription* node, const char* name, TF_DataType value);
void TF_SetAttrTypeList(TF_OperationDescription* node, const char* name, const TF_DataType* values,
                        int count);
void TF_SetAttrShape(TF_OperationDescription* node, const char* name, const int64_t* dims,
                     int rank);
void TF_SetAttrShapeList(TF_OperationDescription* node, const char* name,
                         const int64_t* const* dims, const int* ranks, int count);
void TF_SetAttrFuncName(TF_OperationDescription* node, const char* name, const char* value,
                        size_t length);
void TF_SetAttrTensor(TF_OperationDescription* node, const char* name, TF_Tensor* value,
                      TF_Status* status);
void TF_SetAttrTensorList(TF_OperationDescription* node, const char* name, TF_Tensor* const* values,
                          int count, TF_Status* status);
void TF_SetAttrTensorShapeProto(TF_OperationDescription* node, const char* name, const void* proto,
                                size_t length, TF_Status* status);
void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* node, const char* name,
                                    const void* const* protos, const size_t* lengths, int count,
                                    TF_Status* status);
void TF_SetAttrValueProto(TF_OperationDescription* node, const char* name, const void* proto,
                          size_t length, TF_Status* status);

// ---- Reading an operation. Without a status, a bad index gives zero or null.

const char* TF_OperationName(TF_Operation* operation);
const char* TF_OperationOpType(TF_Operation* operation);
const char* TF_OperationDevice(TF_Operation* operation);
void TF_OperationToNodeDef(TF_Operation* operation, TF_Buffer* node_def, TF_Status* status);

int TF_OperationNumInputs(TF_Operation* operation);
int TF_OperationNumOutputs(TF_Operation* operation);
TF_Output TF_OperationInput(TF_Input input);
void TF_OperationAllInputs(TF_Operation* operation, TF_Output* inputs, int capacity);
TF_DataType TF_OperationInputType(TF_Input input);
TF_DataType TF_OperationOutputType(TF_Output output);
// How many tensors an argument of the op stands for.
int TF_OperationInputListLength(TF_Operation* operation, const char* argument, TF_Status* status);
int TF_OperationOutputListLength(TF_Operation* operation, const char* argument, TF_Status* status);

// The calls that fill an array return the full count, which grows with the graph.
int TF_OperationOutputNumConsumers(TF_Output output);
int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity);
int TF_OperationNumControlInputs(TF_Operation* operation);
int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int capacity);
int TF_OperationNumControlOutputs(TF_Operation* operation);
int TF_OperationGetControlOutputs(TF_Operation* operation, TF_Operation** outputs, int capacity);

// The attributes by their names' order. A bad index has length -1. No NUL ends the name.
int TF_OperationGetNumAttrs(TF_Operation* operation);
int TF_OperationGetAttrNameLength(TF_Operation* operation, int index);
void TF_OperationGetAttrName(TF_Operation* operation, int index, char* name, TF_Status* status);

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;  // -1 unless it is a list
  TF_AttrType type;
  int64_t total_size;  // the sum of the strings' lengths or the shapes' ranks; otherwise -1
} TF_AttrMetadata;

// A missing attribute, or one of another kind, is TF_INVALID_ARGUMENT.
TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* operation, const char* name,
                                            TF_Status* status);
void TF_OperationGetAttrInt(TF_Operation* operation, const char* name, int64_t* value,
                            TF_Status* status);
void TF_OperationGetAttrIntList(TF_Operation* operation, const char* name, int64_t* values,
                                int capacity, TF_Status* status);
void TF_OperationGetAttrFloat(TF_Operation* operation, const char* name, float* value,
                              TF_Status* status);
void TF_OperationGetAttrFloatList(TF_Operation* operation, const char* name, float* values,
                                  int capacity, TF_Status* status);
void TF_OperationGetAttrBool(TF_Operation* operation, const char* name, unsigned char* value,
                             TF_Status* status);
void TF_OperationGetAttrBoolList(TF_Operation* operation, const char* name, unsigned char* values,
                                 int capacity, TF_Status* status);
void TF_OperationGetAttrType(TF_Operation* operation, const char* name, TF_DataType* value,
                             TF_Status* status);
void TF_OperationGetAttrTypeList(TF_Operation* operation, const char* name, TF_DataType* values,
                                 int capacity, TF_Status* status);
void TF_OperationGetAttrString(TF_Operation* operation, const char* name, void* value,
                               size_t capacity, TF_Status* status);
void TF_OperationGetAttrShape(TF_Operation* operation, const char* name, int64_t* dims,
                              int capacity, TF_Status* status);
void TF_OperationGetAttrValueProto(TF_Operation* operation, const char* name, TF_Buffer* proto,
                                   TF_Status* status);
void TF_OperationGetAttrTensorShapeProto(TF_Operation* operation, const char* name,
                                         TF_Buffer* proto, TF_Status* status);
// The results point into `storage`, which needs room for the metadata's `total_size`.
void TF_OperationGetAttrStringList(TF_Operation* operation, const char* name, void** values,
                                   size_t* lengths, int capacity, void* storage,
                                   size_t storage_size, TF_Status* status);
void TF_OperationGetAttrShapeList(TF_Operation* operation, const char* name, int64_t** dims,
                                  int* ranks, int capacity, int64_t* storage, int storage_size,
                                  TF_Status* status);
// The caller owns the results.
void TF_OperationGetAttrTensor(TF_Operation* operation, const char* name, TF_Tensor** value,
                               TF_Status* status);
void TF_OperationGetAttrTensorList(TF_Operation* operation, const char* name, TF_Tensor** values,
                                   int capacity, TF_Status* status);
void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* operation, const char* name,
                                             TF_Buffer** protos, int capacity, TF_Status* status);

// ---- Importing a GraphDef. Names are the GraphDef's own, without the prefix.

typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);
void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix);
void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device);
// Whether a name or a prefix that is taken gets a suffix such as "_1".
void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                              unsigned char uniquify);
void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                               unsigned char uniquify);
// Imported nodes use `replacement`, which the graph already has, instead.
void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                             int index, TF_Output replacement);
void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* name, TF_Operation* replacement);
// It runs before every imported node.
void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* operation);
void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                             int index);
void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* name);
int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options);
int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options);

// A failure adds nothing. A node of an unknown op is kept, and fails only the runs that need it.
void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status);
void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int count, TF_Status* status);
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status);

// The arrays belong to the results.
void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs);
void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** operations);
// The mapped inputs that the GraphDef neither has nor reads.
void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** names,
                                                        int** indices);
void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

// ---- Functions and loops

typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;  // there are none: pass null

// The body is `operations`, or with a count of -1 all but the inputs' nodes. `output_names` and
// `description` may be null.
TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                int operation_count, const TF_Operation* const* operations,
                                int input_count, const TF_Output* inputs, int output_count,
                                const TF_Output* outputs, const char* const* output_names,
                                const TF_FunctionOptions* options, const char* description,
                                TF_Status* status);
// Each call also runs `controls`. `control_names` may be null.
TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int operation_count,
    const TF_Operation* const* operations, int input_count, const TF_Output* inputs,
    int output_count, const TF_Output* outputs, const char* const* output_names, int control_count,
    const TF_Operation* const* controls, const char* const* control_names,
    const TF_FunctionOptions* options, const char* description, TF_Status* status);
TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t length, TF_Status* status);
void TF_DeleteFunction(TF_Function* function);
const char* TF_FunctionName(TF_Function* function);
void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* proto, TF_Status* status);
void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* proto,
                                  size_t length, TF_Status* status);
void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* proto,
                                  TF_Status* status);

// Afterwards its name serves as an op. `gradient` may be null.
void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                          TF_Status* status);
int TF_GraphNumFunctions(TF_Graph* graph);
// Returns how many it wrote. The caller owns them.
int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int capacity, TF_Status* status);

// The caller builds in both graphs, and sets `cond_output`, `body_outputs` and `name`.
typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

// Each loop that was begun needs one call of Finish or Abort, which frees its graphs and arrays.
TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int count, TF_Status* status);
void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs);
void TF_AbortWhile(const TF_WhileParams* params);

// ---- Sessions

typedef struct TF_SessionOptions TF_SessionOptions;
// Thread-safe. It holds the variables.
typedef struct TF_Session TF_Session;

TF_SessionOptions* TF_NewSessionOptions(void);
void TF_DeleteSessionOptions(TF_SessionOptions* options);
// Only the empty target, this process, exists.
void TF_SetTarget(TF_SessionOptions* options, const char* target);
// A ConfigProto. Each field without effect is logged once.
void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t length, TF_Status* status);

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status);
// Fills an empty graph, restores the variables and runs the init op. Both buffers may be null.
TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status);
// Cancels the runs in progress and waits for them.
void TF_CloseSession(TF_Session* session, TF_Status* status);
void TF_DeleteSession(TF_Session* session, TF_Status* status);

// The caller keeps the inputs and owns the outputs, which are null on failure. Both buffers may be
// null, and `run_metadata` gets an empty message.
void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                   TF_Tensor** output_values, int output_count, const TF_Operation* const* targets,
                   int target_count, TF_Buffer* run_metadata, TF_Status* status);

// One run, spread over several calls. Setup names all that they will feed and fetch, each once.
void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int input_count,
                         const TF_Output* outputs, int output_count,
                         const TF_Operation* const* targets, int target_count, const char** handle,
                         TF_Status* status);
void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                    TF_Tensor** output_values, int output_count, const TF_Operation* const* targets,
                    int target_count, TF_Status* status);
void TF_DeletePRunHandle(const char* handle);
// Has no effect.
void TF_ExtendSession(TF_Session* session, TF_Status* status);

// ---- Devices. A bad index gives null, -1 or, for the incarnation, 0.

typedef struct TF_DeviceList TF_DeviceList;

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
void TF_DeleteDeviceList(TF_DeviceList* list);
int TF_DeviceListCount(const TF_DeviceList* list);
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status);

// ---- Plugins and logs

typedef struct TF_Library TF_Library;

// Loads an opdock plugin, NAME.so, ahead of the others. It stays loaded when the handle is deleted.
TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
void TF_DeleteLibraryHandle(TF_Library* library);
// An OpList of the ops that it defines. The bytes belong to the handle.
TF_Buffer TF_GetOpList(TF_Library* library);

// The caller owns these: an OpList, and two KernelLists.
TF_Buffer* TF_GetAllOpList(void);
TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_Buffer* TF_GetRegisteredKernelsForOp(const char* op, TF_Status* status);

// Log lines then go to all listeners, and no longer to standard error. Calls never overlap, and a
// listener must not call this library.
void TF_RegisterLogListener(void (*listener)(const char* line));

// ---- A session with a graph of its own. Its calls are like those above, but take names.

typedef struct TF_DeprecatedSession TF_DeprecatedSession;

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status);
void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status);
// Adds the nodes of a GraphDef, which may read those that came before.
void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto, size_t length,
                    TF_Status* status);
void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names,
            TF_Tensor** inputs, int input_count, const char** output_names, TF_Tensor** outputs,
            int output_count, const char** target_names, int target_count, TF_Buffer* run_metadata,
            TF_Status* status);
void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names, int input_count,
                  const char** output_names, int output_count, const char** target_names,
                  int target_count, const char** handle, TF_Status* status);
void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** input_names,
             TF_Tensor** inputs, int input_count, const char** output_names, TF_Tensor** outputs,
             int output_count, const char** target_names, int target_count, TF_Status* status);

// ---- What opdock does not support. These set TF_UNIMPLEMENTED.

typedef struct TF_Server TF_Server;
TF_Server* TF_NewServer(const void* proto, size_t length, TF_Status* status);
void TF_ServerStart(TF_Server* server, TF_Status* status);
void TF_ServerStop(TF_Server* server, TF_Status* status);
void TF_ServerJoin(TF_Server* server, TF_Status* status);
const char* TF_ServerTarget(TF_Server* server);
void TF_DeleteServer(TF_Server* server);
void TF_Reset(const TF_SessionOptions* options, const char** containers, int count,
              TF_Status* status);

typedef struct TF_ApiDefMap TF_ApiDefMap;
TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status);
void TF_DeleteApiDefMap(TF_ApiDefMap* map);
void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t length, TF_Status* status);
TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* op, size_t length, TF_Status* status);

void TF_RegisterFilesystemPlugin(const char* path, TF_Status* status);
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);

void TF_UpdateEdge(TF_Graph* graph, TF_Output source, TF_Input input, TF_Status* status);
void TF_SetAttr(TF_Graph* graph, TF_Operation* operation, const char* name, TF_Buffer* proto,
                TF_Status* status);
void TF_ClearAttr(TF_Graph* graph, TF_Operation* operation, const char* name, TF_Status* status);
void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output handle, const void* proto, size_t length,
                              TF_Status* status);
void TF_AddWhileInputHack(TF_Graph* graph, TF_Output source, TF_Operation* loop, TF_Status* status);
// The status comes from TF_FinishOperation.
void TF_SetAttrPlaceholder(TF_OperationDescription* node, const char* name, const char* value);
// The status comes from each later call that builds on the graph, exports it or runs it.
void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* operation, TF_Operation* input);
void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* operation);
void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* operation, const char* device);

#ifdef __cplusplus
}
#endif

#endif
