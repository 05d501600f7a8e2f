// The calls that have no meaning in opdock. They exist so that a program that names one starts.

#include <tensorflow/c/eager/c_api.h>

#include "handles.h"

namespace opdock::tf {
namespace {

constexpr const char* kNoServers = "opdock runs in one process, and has no servers";
constexpr const char* kNoChanges =
    "a node never changes once it is finished. Add a new node, or import the graph again with an "
    "input mapping";
constexpr const char* kNoApiDefs = "opdock has no ApiDefs. TF_GetAllOpList describes its ops";

std::nullptr_t Refuse(const char* call, const char* reason, TF_Status* status) {
  *status = {Code::kUnimplemented, fmt::format("{} is not supported: {}", call, reason)};
  return nullptr;
}

void Spoil(const char* call, TF_Graph* graph) { graph->spoiler->call = call; }

}  // namespace

// NOLINTBEGIN(readability-named-parameter): none is used.
extern "C" {

TF_Server* TF_NewServer(const void*, size_t, TF_Status* status) {
  return Refuse(__func__, kNoServers, status);
}
void TF_ServerStart(TF_Server*, TF_Status* status) { Refuse(__func__, kNoServers, status); }
void TF_ServerStop(TF_Server*, TF_Status* status) { Refuse(__func__, kNoServers, status); }
void TF_ServerJoin(TF_Server*, TF_Status* status) { Refuse(__func__, kNoServers, status); }
const char* TF_ServerTarget(TF_Server*) { return ""; }
void TF_DeleteServer(TF_Server*) {}
void TFE_ContextSetServerDef(TFE_Context*, int, const void*, size_t, TF_Status* status) {
  Refuse(__func__, kNoServers, status);
}

void TF_Reset(const TF_SessionOptions*, const char**, int, TF_Status* status) {
  Refuse(__func__, "each session has its own state, so delete the session", status);
}

TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer*, TF_Status* status) {
  return Refuse(__func__, kNoApiDefs, status);
}
void TF_DeleteApiDefMap(TF_ApiDefMap*) {}
void TF_ApiDefMapPut(TF_ApiDefMap*, const char*, size_t, TF_Status* status) {
  Refuse(__func__, kNoApiDefs, status);
}
TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap*, const char*, size_t, TF_Status* status) {
  return Refuse(__func__, kNoApiDefs, status);
}

void TF_RegisterFilesystemPlugin(const char*, TF_Status* status) {
  Refuse(__func__, "opdock reads local files only, so mount the file system", status);
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph*, const TF_Buffer*, const TF_ImportGraphDefOptions*, TF_Status* status) {
  return Refuse(__func__, "opdock has none of TensorFlow's C++ objects, so serialize the GraphDef",
                status);
}

void TF_UpdateEdge(TF_Graph*, TF_Output, TF_Input, TF_Status* status) {
  Refuse(__func__, kNoChanges, status);
}
void TF_SetAttr(TF_Graph*, TF_Operation*, const char*, TF_Buffer*, TF_Status* status) {
  Refuse(__func__, kNoChanges, status);
}
void TF_ClearAttr(TF_Graph*, TF_Operation*, const char*, TF_Status* status) {
  Refuse(__func__, kNoChanges, status);
}
void TF_SetHandleShapeAndType(TF_Graph*, TF_Output, const void*, size_t, TF_Status* status) {
  Refuse(__func__, kNoChanges, status);
}
void TF_AddWhileInputHack(TF_Graph*, TF_Output, TF_Operation*, TF_Status* status) {
  Refuse(__func__, kNoChanges, status);
}

void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation*, TF_Operation*) {
  Spoil(__func__, graph);
}
void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* operation) {
  if (TF_OperationNumControlInputs(operation) > 0) Spoil(__func__, graph);
}
void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* operation, const char* device) {
  if (Unwrap(operation).device() != device) Spoil(__func__, graph);
}

}  // extern "C"
// NOLINTEND(readability-named-parameter)
}  // namespace opdock::tf

void TF_Graph::Spoiler::Check() const {
  if (const char* name = call.load(std::memory_order_relaxed)) {
    opdock::tf::Fail(opdock::Code::kUnimplemented,
                     "{} was called on this graph, and is not supported: {}", name,
                     opdock::tf::kNoChanges);
  }
}
