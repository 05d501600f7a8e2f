// Writing a SavedModel.
//
// What the signatures need is copied, under the same names, into a graph of its own. That leaves
// the loss, the optimizer and its slots behind. A saver is added to the copy, and runs in a session
// that shares the caller's state, so the caller's graph does not change.

#include <fstream>
#include <set>

#include "base/draft_folder.h"
#include "base/errors.h"
#include "formats/saved_model.h"
#include "ir/copy.h"
#include "ir/export.h"
#include "ir/graph_state.h"
#include "services/model/saver.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void RefuseToDelete(const fs::path& entry) {
  Fail(Code::kAlreadyExists,
       "replacing the folder would delete '{}', which is no part of a SavedModel; move that away, "
       "or name another folder",
       entry.string());
}

void RequireReplaceable(const fs::path& folder) {
  static const std::set<fs::path> kParts = {"saved_model.pb", "saved_model.pbtxt",
                                            "fingerprint.pb", "keras_metadata.pb",
                                            "variables",      "assets",
                                            "debug"};
  Require(!folder.empty(), "the folder has no name");
  if (!fs::exists(folder)) return;
  if (!fs::is_directory(folder)) Fail(Code::kAlreadyExists, "it is a file; name a folder");
  const bool has_graph =
      fs::exists(folder / "saved_model.pb") || fs::exists(folder / "saved_model.pbtxt");
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path name = entry.path().filename();
    if (!has_graph || !kParts.contains(name)) RefuseToDelete(name);
  }
  // A user may have saved other checkpoints beside the model's own.
  if (!fs::is_directory(folder / "variables")) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder / "variables")) {
    const fs::path name = entry.path().filename();
    if (!name.string().starts_with("variables.")) RefuseToDelete("variables" / name);
  }
}

std::vector<Edge> EdgesIn(const std::map<std::string, Output>& tensors) {
  std::vector<Edge> edges;
  edges.reserve(tensors.size());
  for (const auto& [key, tensor] : tensors) edges.push_back(EdgeOf(tensor));
  return edges;
}

// Throws unless the outputs and the targets can be computed from the inputs.
void RequireComplete(const NodeSet& nodes, const std::vector<Edge>& inputs,
                     const std::vector<Edge>& outputs, const std::vector<const Node*>& targets) {
  std::map<Edge, Edge> fed;
  for (const Edge& input : inputs) {
    nodes.RequireOwn(input);
    fed[input] = input;
  }
  for (const Edge& output : outputs) nodes.RequireOwn(output);
  for (const Node* target : targets) nodes.RequireOwn(target);
  for (const Node* node : NodesNeeded(outputs, targets, fed)) {
    Require(node->role() != Role::kPlaceholder || fed.contains({node, 0}),
            "it needs placeholder '{}', which is not among its inputs", node->name);
  }
}

// Adds the names of the functions in `attrs`, and in their own attributes.
void AddFunctionNames(const Attrs& attrs, std::vector<std::string>& names) {
  for (const auto& [name, value] : attrs) {
    for (const FunctionRef& function : value.functions()) {
      names.push_back(function.name);
      AddFunctionNames(function.attrs, names);
    }
  }
}

void AddFunctionNames(std::span<const AttrDefinition> attrs, std::vector<std::string>& names) {
  for (const AttrDefinition& attr : attrs) {
    if (const auto* value = std::get_if<AttrValue>(&attr.value)) {
      AddFunctionNames(Attrs{{attr.name, *value}}, names);
    } else if (const auto* functions = std::get_if<AttrDefinition::Functions>(&attr.value)) {
      for (const FunctionTemplate& function : functions->templates) {
        names.push_back(function.name);
        AddFunctionNames(function.attrs, names);
      }
    }
  }
}

// The functions that `nodes` may call, with their gradients.
LibraryDefinition FunctionsOf(const Library& library, std::span<const Node* const> nodes) {
  LibraryDefinition all = library.Definitions();
  std::map<std::string, const FunctionDefinition*> unused;
  for (const auto& function : all.functions) unused[function->signature.name] = function.get();
  std::vector<std::string> pending;
  for (const Node* node : nodes) {
    pending.push_back(node->op_name);
    AddFunctionNames(node->attrs, pending);
  }
  while (!pending.empty()) {
    const auto found = unused.extract(pending.back());
    pending.pop_back();
    if (!found) continue;
    if (const std::string* gradient = library.FindGradient(found.key()))
      pending.push_back(*gradient);
    for (const NodeDefinition& node : found.mapped()->nodes) {
      pending.push_back(node.op);
      AddFunctionNames(node.attrs, pending);
    }
  }
  std::erase_if(all.functions, [&](const auto& it) { return unused.contains(it->signature.name); });
  std::erase_if(all.gradients, [&](const auto& it) { return unused.contains(it.first); });
  return all;
}

// A graph of what the spec needs, under the same names.
Graph CopyNeededPart(const Graph& graph, const SavedModelSpec& spec) {
  GraphState& source = GraphState::Of(graph);
  const MutexLock lock(source.library.mutex);
  std::vector<Edge> edges;
  for (const SavedModelSpec::Asset& asset : spec.assets) {
    Require(asset.tensor.dtype() == DType::kString, "'{}' is no string, and cannot hold a path",
            asset.tensor.name());
    edges.push_back(EdgeOf(asset.tensor));
  }
  std::vector<const Node*> targets = NodesOf(spec.init_ops);
  try {
    RequireComplete(source.nodes, edges, {}, targets);
  } catch (...) {
    RethrowIn("an init op");
  }
  for (const auto& [name, signature] : spec.signatures) {
    const std::vector<Edge> inputs = EdgesIn(signature.inputs);
    const std::vector<Edge> outputs = EdgesIn(signature.outputs);
    const std::vector<const Node*> own_targets = NodesOf(signature.targets);
    try {
      RequireComplete(source.nodes, inputs, outputs, own_targets);
    } catch (...) {
      RethrowIn(fmt::format("signature '{}'", name));
    }
    edges.insert(edges.end(), inputs.begin(), inputs.end());
    edges.insert(edges.end(), outputs.begin(), outputs.end());
    targets.insert(targets.end(), own_targets.begin(), own_targets.end());
  }

  const Graph part = GraphState::EmptyLike(graph);
  GraphState& copy = GraphState::Of(part);
  copy.Atomically([&] {
    copy.library.model_files = source.library.model_files;
    copy.library.has_model = source.library.has_model;
    copy.library.Add(FunctionsOf(source.library, NodesNeeded(edges, targets)),
                     /*is_from_model=*/source.library.has_model);
    Copier(copy.nodes, {}).Copy(edges, targets);
  });
  return part;
}

// TensorFlow takes all variables without a shared name for one.
void NameVariables(GraphDefinition& graph) {
  for (NodeDefinition& node : graph.nodes) {
    if (node.op != "VarHandleOp") continue;
    const auto attr = std::ranges::find(node.attrs, "shared_name", &AttrDefinition::name);
    assert(attr != node.attrs.end());  // it has a default
    if (attr->Evaluate().strings()[0].empty()) attr->value = AttrValue(node.name);
  }
}

class Exporter {
 public:
  Exporter(const Graph& graph, const SavedModelSpec& spec)
      : spec_(spec), part_(CopyNeededPart(graph, spec)) {
    contents_.tags = spec.tags;
    contents_.signatures = spec.signatures;
    for (const Operation& op : spec.init_ops) init_ops_.push_back(part_.FindOperation(op.name()));
  }

  void WriteTo(const fs::path& folder, const Session& session) {
    CopyAssets(folder / "assets");
    SaveState(folder / "variables", session);
    if (!init_ops_.empty()) {
      OperationBuilder all = part_.NewOperation("NoOp");
      for (const Operation& op : init_ops_) all.ControlInput(op);
      contents_.init_op = all.Finish().name();
    }
    GraphState& state = GraphState::Of(part_);
    contents_.graph = state.Atomically([&] { return ExportGraph(state.nodes); });
    NameVariables(contents_.graph);

    std::ofstream file(folder / "saved_model.pb", std::ios::binary);
    file << SerializeSavedModel(contents_);
    file.close();
    if (!file) {
      Fail(Code::kFailedPrecondition, "cannot write saved_model.pb: {}",
           std::generic_category().message(errno));
    }
  }

 private:
  void CopyAssets(const fs::path& folder) {
    std::map<std::string, fs::path> sources;  // by the name of the copy
    for (const SavedModelSpec::Asset& asset : spec_.assets) {
      if (!fs::is_regular_file(asset.file)) {
        Fail(Code::kNotFound, "its asset {} is missing, or no regular file", asset.file.string());
      }
      std::string name = asset.file.filename();
      while (sources.contains(name) && sources[name] != asset.file) name += "_1";
      if (sources.emplace(name, asset.file).second) {
        fs::create_directory(folder);
        fs::copy_file(asset.file, folder / name);
      }
      contents_.assets.push_back({asset.tensor.name(), name});
      asset_feeds_.push_back({part_.GetOutput(asset.tensor.name()),
                              Tensor::Scalar(asset.file.string()), PathUse::kNone});
    }
  }

  void SaveState(const fs::path& folder, const Session& session) {
    Session sharing(part_, session);
    ExposeResourcesOfFunctions(part_);
    const ModelSaver::Own saver =
        ModelSaver(part_, {}, asset_feeds_, init_ops_).AddOwnSaver(sharing);
    if (!saver.save) return;
    fs::create_directory(folder);
    const Tensor prefix = Tensor::Scalar((folder / "variables").string());
    sharing.Run({{saver.filename, prefix}}, {}, {saver.save});
    contents_.saver = {saver.filename.name(), Output(saver.save).name(), saver.restore.name()};
    for (const Resource& resource : ResourcesOf(part_.Operations())) {
      if (resource.handle.op() != "VarHandleOp") continue;
      const Output handle = resource.handle;
      const Output value = part_.Add("ReadVariableOp", {handle}, {{"dtype", handle.held_dtype()}});
      contents_.variables.push_back({handle, value});
    }
  }

  const SavedModelSpec& spec_;
  Graph part_;
  std::vector<Operation> init_ops_;  // in `part_`, like the feeds
  std::vector<Feed> asset_feeds_;
  SavedModelContents contents_;
};

}  // namespace
}  // namespace opdock::internal

namespace opdock {

void WriteSavedModel(const std::filesystem::path& folder, const Graph& graph,
                     const Session& session, const SavedModelSpec& spec) try {
  internal::Require(!spec.signatures.empty(),
                    "it would have no signature; name the inputs and the outputs to export");
  try {
    internal::RequireReplaceable(folder);
    internal::Exporter exporter(graph, spec);
    internal::DraftFolder draft(folder);
    exporter.WriteTo(draft.path(), session);
    draft.Commit();
  } catch (const std::filesystem::filesystem_error& error) {
    internal::Fail(Code::kFailedPrecondition, "cannot use {}: {}", error.path1().string(),
                   error.code().message());
  }
} catch (...) {
  internal::RethrowIn("export to " + folder.string());
}

}  // namespace opdock
