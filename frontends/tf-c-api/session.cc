// TF_Session.

#include "handles.h"

using opdock::tf::Guard;
using opdock::tf::Unwrap;

struct TF_SessionOptions {
  opdock::SessionOptions options;
};

struct TF_Session {
  opdock::Session session;
};

extern "C" {

TF_SessionOptions* TF_NewSessionOptions() { return new TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status,
               [&] { return new TF_Session{opdock::Session(graph->Get(), options->options)}; });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* /*run_options*/, const char* folder,
                                         const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* /*meta_graph*/, TF_Status* status) {
  return Guard(status, [&] {
    opdock::Model model(graph->Get(), folder,
                        {.tags = std::vector<std::string>(tags, tags + tag_count),
                         .allows_no_checkpoint = true,
                         .session = options->options});
    return new TF_Session{std::move(model.session())};
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { session->session.Close(); });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { delete session; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                   TF_Tensor** output_values, int output_count, const TF_Operation* const* targets,
                   int target_count, TF_Buffer* /*run_metadata*/, TF_Status* status) {
  std::fill_n(output_values, output_count, nullptr);
  Guard(status, [&] {
    if (run_options != nullptr && run_options->length > 0) {
      throw opdock::Error(opdock::Code::kUnimplemented, "RunOptions are not supported; pass null");
    }
    std::vector<opdock::Feed> feeds(std::max(input_count, 0));
    for (int i = 0; i < input_count; ++i) {
      feeds[i].output = Unwrap(inputs[i]);
      if (input_values[i] != nullptr) feeds[i].value = input_values[i]->Current();
    }
    std::vector<opdock::Operation> operations(std::max(target_count, 0));
    for (int i = 0; i < target_count; ++i) operations[i] = Unwrap(targets[i]);

    std::vector<opdock::Tensor> results =
        session->session.Run(feeds, Unwrap(outputs, output_count), operations);
    for (int i = 0; i < output_count; ++i) output_values[i] = new TF_Tensor(std::move(results[i]));
  });
}

}  // extern "C"
