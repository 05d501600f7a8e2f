// TF_Session.

#include <opdock/model.h>

#include "handles.h"
#include "options.h"
#include "partial_run.h"
#include "runtime.h"
#include "tensor.h"

struct TF_SessionOptions {
  std::string target;
  std::string config;
};

namespace opdock::tf {
namespace {

SessionOptions OptionsOf(const TF_SessionOptions* options) {
  if (options == nullptr) return ReadConfig("", false);
  if (!options->target.empty()) {
    Fail(Code::kNotFound, "there is no target '{}': opdock runs in this process, so leave it empty",
         options->target);
  }
  return ReadConfig(options->config, false);
}

std::vector<Feed> FeedsOf(const TF_Output* inputs, TF_Tensor* const* values, int count) {
  return ListOf(count, [&](int i) {
    return Feed{Unwrap(inputs[i]), values[i] != nullptr ? values[i]->Current() : Tensor()};
  });
}

// A result that is one of the feeds is the program's own memory, and needs no protective copy.
void HandOver(std::vector<Tensor> results, std::span<TF_Tensor* const> feeds, TF_Tensor** outputs) {
  for (Tensor& result : results) {
    const std::span<const std::byte> bytes = result.bytes();
    const auto fed = std::ranges::find(feeds, bytes.data(), &TF_Tensor::exposed);
    if (fed == feeds.end()) {
      *outputs++ = new TF_Tensor(std::move(result));
      continue;
    }
    *outputs = new TF_Tensor(std::move(result), (*fed)->exposed(), bytes.size());
    (*outputs++)->MarkShared();
    (*fed)->MarkShared();
  }
}

// The C API types a partial run's handle as a string, so it points to an empty one.
struct PartialRunHandle {
  char text = '\0';
  PartialRun* run = nullptr;
};

const PartialRunHandle* HandleOf(const char* handle) {
  return reinterpret_cast<const PartialRunHandle*>(handle);
}

}  // namespace

extern "C" {

TF_SessionOptions* TF_NewSessionOptions() { return new TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }
void TF_SetTarget(TF_SessionOptions* options, const char* target) { options->target = target; }

void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t length, TF_Status* status) {
  Guard(status, [&] { options->config = CheckedConfig(BytesOf(proto, length)); });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status, [&] {
    const SessionOptions settings = OptionsOf(options);
    if (graph == nullptr)
      return new TF_Session{Session(Graph(DefaultRuntime()), settings), settings};
    return new TF_Session{Session(graph->Get(), settings), settings, graph->spoiler};
  });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return Guard(status, [&] {
    const LoadOptions load{.tags = ListOf(tag_count, [&](int i) { return std::string(tags[i]); }),
                           .allows_no_checkpoint = true,
                           .session = OptionsOf(options)};
    if (ReadRunOptions(BytesOf(run_options)).timeout.count() > 0) {
      NoteOnce("timeout_in_ms of RunOptions does not bound the loading of a SavedModel");
    }
    Model model(graph->Get(), folder, load);
    if (meta_graph_def != nullptr) Fill(meta_graph_def, model.ReadMetaGraph());
    return new TF_Session{std::move(model.session()), load.session, graph->spoiler};
  });
}

// A session always sees the whole of its graph.
void TF_ExtendSession(TF_Session* /*session*/, TF_Status* status) { *status = {}; }

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { session->session.Close(); });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { delete session; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                   TF_Tensor** output_values, int output_count, const TF_Operation* const* targets,
                   int target_count, TF_Buffer* run_metadata, TF_Status* status) {
  std::fill_n(output_values, output_count, nullptr);
  Guard(status, [&] {
    if (session->spoiler != nullptr) session->spoiler->Check();
    // An empty message, but not a null pointer, which clients do not expect.
    if (run_metadata != nullptr && run_metadata->data == nullptr) Fill(run_metadata, "");
    const std::string_view options = BytesOf(run_options);
    HandOver(session->session.Run(FeedsOf(inputs, input_values, input_count),
                                  Unwrap(outputs, output_count), Unwrap(targets, target_count),
                                  options.empty() ? RunOptions() : ReadRunOptions(options)),
             std::span(input_values, std::max(input_count, 0)), output_values);
  });
}

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int input_count,
                         const TF_Output* outputs, int output_count,
                         const TF_Operation* const* targets, int target_count, const char** handle,
                         TF_Status* status) {
  *handle = Guard(status, [&]() -> const char* {
    if (session->spoiler != nullptr) session->spoiler->Check();
    auto* run = new PartialRun(session->session, Unwrap(inputs, input_count),
                               Unwrap(outputs, output_count), Unwrap(targets, target_count));
    return &(new PartialRunHandle{.run = run})->text;
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                    TF_Tensor** output_values, int output_count, const TF_Operation* const* targets,
                    int target_count, TF_Status* status) {
  std::fill_n(output_values, output_count, nullptr);
  Guard(status, [&] {
    Require(handle != nullptr, "a partial run needs a handle from TF_SessionPRunSetup");
    HandOver(HandleOf(handle)->run->Continue(
                 session->session, FeedsOf(inputs, input_values, input_count),
                 Unwrap(outputs, output_count), Unwrap(targets, target_count)),
             std::span(input_values, std::max(input_count, 0)), output_values);
  });
}

void TF_DeletePRunHandle(const char* handle) {
  if (handle != nullptr) delete HandleOf(handle)->run;
  delete HandleOf(handle);
}

}  // extern "C"
}  // namespace opdock::tf
