// Loading a model from any of TensorFlow's files, ready to run.
#pragma once

#include <opdock/session.h>

namespace opdock {

namespace internal {
class ModelSaver;
}

enum class ModelFormat : uint8_t { kGraphDef, kMetaGraph, kSavedModel };

// A way to call a model. A sparse or composite tensor appears as its parts, such as "x/values".
struct ModelSignature {
  std::map<std::string, Output> inputs;
  std::map<std::string, Output> outputs;
  std::map<std::string, Tensor> defaults;  // of inputs
  std::vector<Operation> targets;          // outputs that are operations without a value
  std::string method;
};

// A signature's nodes, applied to other tensors of the model's graph.
struct AppliedSignature {
  std::map<std::string, Output> outputs;
  std::vector<Operation> targets;
  // The output of each new node, by the node's name: the inner tensors of the model's functions.
  // Further outputs of a node are "name:1" and so on. A loop and a branch stay one node each.
  std::map<std::string, Output> tensors;
  std::vector<Operation> variables;  // that the new nodes use; they are the model's own
};

struct LoadOptions {
  // Picks among a SavedModel's graphs. By default: the one tagged "serve", or the only one.
  std::optional<std::vector<std::string>> tags;
  // Where the variables come from, instead of the model's own checkpoint.
  std::filesystem::path checkpoint;
  // Whether a model with variables may lack its checkpoint, to be initialized by the caller.
  bool allows_no_checkpoint = false;
  // False only reads the graph and the signatures: nothing is restored, and nothing runs.
  bool initializes = true;
  SessionOptions session;
};

// Thread-safe, but for Save and Restore, which one thread at a time may call.
class Model {
 public:
  // `path` is a SavedModel's folder, a MetaGraph (x.meta, beside checkpoint x) or a GraphDef, each
  // binary or text. Variables are restored, and the model's init op has run.
  Model(const Runtime& runtime, const std::filesystem::path& path, const LoadOptions& options = {});
  // The same, into a graph that is still empty.
  Model(Graph graph, const std::filesystem::path& path, const LoadOptions& options = {});

  ModelFormat format() const { return format_; }
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  Session& session() { return session_; }
  const std::vector<std::string>& tags() const { return tags_; }
  const std::map<std::string, ModelSignature>& signatures() const { return signatures_; }
  // Throws NOT_FOUND. An empty name picks "serving_default", or the only one.
  const ModelSignature& signature(const std::string& name = "") const;
  // What loading runs after the restore, to fill tables for example.
  const std::vector<Operation>& init_ops() const { return init_ops_; }
  // The serialized MetaGraphDef, read anew from the file; empty for a GraphDef.
  std::string ReadMetaGraph() const;

  std::map<std::string, Tensor> Call(const std::string& signature_name,
                                     const std::map<std::string, Tensor>& inputs,
                                     const RunOptions& options = {});
  // Adds a copy of the signature's nodes that reads `inputs`, with the functions that it calls
  // inlined. The copies are named under `prefix`, or get a number if their name is taken.
  AppliedSignature Apply(const std::string& signature_name,
                         const std::map<std::string, Output>& inputs,
                         const std::string& prefix = "");

  // Writes a SavedModel with these signatures, or else with the model's own, and with its init ops
  // and assets. See WriteSavedModel.
  void Export(const std::filesystem::path& folder,
              const std::map<std::string, ModelSignature>& signatures = {});

  // Saves every variable and table of the session, also those that were added after loading. The
  // model's own saver writes what it covers, and the rest goes by name. Throws, and writes nothing,
  // if the session holds state that a checkpoint cannot.
  void Save(const std::filesystem::path& prefix);
  // What the checkpoint may lack, such as a variable that was added later, stays as it is.
  void Restore(const std::filesystem::path& prefix);
  // The nodes that are the model's variables.
  std::vector<Operation> Variables() const;

 private:
  Graph graph_;
  Session session_;
  ModelFormat format_ = ModelFormat::kGraphDef;
  std::filesystem::path file_;
  std::vector<std::string> tags_;
  std::map<std::string, ModelSignature> signatures_;
  std::vector<Feed> assets_;
  std::vector<Operation> init_ops_;
  std::shared_ptr<internal::ModelSaver> saver_;
};

struct SavedModelSpec {
  // A file that is copied into the model. While the init ops run, `tensor` is fed the copy's path.
  struct Asset {
    Output tensor;
    std::filesystem::path file;
  };

  std::map<std::string, ModelSignature> signatures;
  std::vector<Operation> init_ops;  // run after each load, to fill tables for example
  std::vector<Asset> assets;
  std::vector<std::string> tags = {"serve"};
};

// Writes the part of `graph` that the signatures and the init ops need, with the values that its
// variables have in `session`. A table that no init op fills is saved with its contents.
//
// `folder` is replaced whole or not at all. Throws ALREADY_EXISTS if it holds anything but a
// SavedModel.
void WriteSavedModel(const std::filesystem::path& folder, const Graph& graph,
                     const Session& session, const SavedModelSpec& spec);

// Throws INVALID_ARGUMENT for a prefix such as "run/", whose checkpoint would be hidden files.
void RequireNamedPrefix(const std::filesystem::path& prefix);

}  // namespace opdock
