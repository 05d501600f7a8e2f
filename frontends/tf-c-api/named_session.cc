// TF_DeprecatedSession, which has a graph of its own and takes names in place of outputs.

#include "handles.h"
#include "tensor.h"

struct TF_DeprecatedSession {
  std::unique_ptr<TF_Graph> graph{TF_NewGraph()};
  std::unique_ptr<TF_Session> session;
};

namespace opdock::tf {
namespace {

// The arguments of a run.
struct Named {
  Named(const TF_DeprecatedSession& session, std::span<const char*> input_names,
        std::span<const char*> output_names, std::span<const char*> target_names) {
    const Graph& graph = session.graph->Get();
    for (const char* name : input_names) inputs.push_back(Wrap(graph.GetOutput(name)));
    for (const char* name : output_names) outputs.push_back(Wrap(graph.GetOutput(name)));
    for (const char* name : target_names) {
      const Operation target = graph.FindOperation(name);
      targets.push_back(Wrap(target ? target : graph.GetOutput(name).operation()));
    }
  }

  std::vector<TF_Output> inputs, outputs;
  std::vector<TF_Operation*> targets;
};

std::span<const char*> Names(const char** names, int count) {
  return {names, static_cast<size_t>(std::max(count, 0))};
}

}  // namespace

extern "C" {

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status) {
  auto made = std::make_unique<TF_DeprecatedSession>();
  made->session.reset(TF_NewSession(made->graph.get(), options, status));
  return made->session != nullptr ? made.release() : nullptr;
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  TF_CloseSession(session->session.get(), status);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  Guard(status, [&] { delete session; });
}

TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status) {
  return TF_SessionListDevices(session->session.get(), status);
}

void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto, size_t length,
                    TF_Status* status) {
  Guard(status, [&] {
    Graph& graph = session->graph->Get();
    ImportOptions options;
    for (const Operation node : graph.Operations()) {
      for (int i = -1; i < node.output_count(); ++i)
        options.input_map[{node.name(), i}] = {node, i};
    }
    graph.Import(BytesOf(proto, length), options);
  });
}

void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names,
            TF_Tensor** inputs, int input_count, const char** output_names, TF_Tensor** outputs,
            int output_count, const char** target_names, int target_count, TF_Buffer* run_metadata,
            TF_Status* status) {
  std::fill_n(outputs, output_count, nullptr);
  Guard(status, [&] {
    const Named run(*session, Names(input_names, input_count), Names(output_names, output_count),
                    Names(target_names, target_count));
    TF_SessionRun(session->session.get(), run_options, run.inputs.data(), inputs, input_count,
                  run.outputs.data(), outputs, output_count, run.targets.data(), target_count,
                  run_metadata, status);
  });
}

void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names, int input_count,
                  const char** output_names, int output_count, const char** target_names,
                  int target_count, const char** handle, TF_Status* status) {
  *handle = nullptr;
  Guard(status, [&] {
    const Named run(*session, Names(input_names, input_count), Names(output_names, output_count),
                    Names(target_names, target_count));
    TF_SessionPRunSetup(session->session.get(), run.inputs.data(), input_count, run.outputs.data(),
                        output_count, run.targets.data(), target_count, handle, status);
  });
}

void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** input_names,
             TF_Tensor** inputs, int input_count, const char** output_names, TF_Tensor** outputs,
             int output_count, const char** target_names, int target_count, TF_Status* status) {
  std::fill_n(outputs, output_count, nullptr);
  Guard(status, [&] {
    const Named run(*session, Names(input_names, input_count), Names(output_names, output_count),
                    Names(target_names, target_count));
    TF_SessionPRun(session->session.get(), handle, run.inputs.data(), inputs, input_count,
                   run.outputs.data(), outputs, output_count, run.targets.data(), target_count,
                   status);
  });
}

}  // extern "C"
}  // namespace opdock::tf
