// The nodes that ModelSaver adds to a model's graph.

#include "base/errors.h"
#include "ir/graph_state.h"
#include "services/model/saver.h"

namespace opdock::internal {
namespace {

// Keeps the rest apart from whatever keys the model's own saver uses.
constexpr std::string_view kRestStem = "opdock/";

bool IsVariable(const Resource& resource) { return resource.kind == Resource::Kind::kVariable; }
bool IsRef(const Resource& resource) { return Output(resource.handle).is_ref(); }

std::string TableOp(const Resource& table, std::string_view verb) {
  return fmt::format("LookupTable{}{}", verb, IsRef(table) ? "" : "V2");
}

// Of a variable's value, or of a table's keys and values.
std::vector<DType> DTypesOf(const Resource& resource) {
  const auto dtype = [&](const char* attr) { return resource.handle.attrs().at(attr).types()[0]; };
  if (IsVariable(resource)) return {dtype("dtype")};
  return {dtype("key_dtype"), dtype("value_dtype")};
}

}  // namespace

// The names stay out of the way of those that the program may give its own nodes later.
std::string ModelSaver::UnusedName(const std::string& op) {
  while (true) {
    std::string name = fmt::format("opdock_saver/{}_{}", op, added_nodes_++);
    if (!graph_.FindOperation(name)) return name;
  }
}

Operation ModelSaver::Add(const std::string& op, const std::vector<Output>& inputs, Attrs attrs,
                          const std::vector<Operation>& after) {
  if (after.empty()) return graph_.Add(op, inputs, std::move(attrs), UnusedName(op));
  OperationBuilder builder = graph_.NewOperation(op, UnusedName(op));
  for (const Output& input : inputs) builder.Input(input);
  for (const auto& [name, value] : attrs) builder.Attr(name, value);
  for (const Operation& earlier : after) builder.ControlInput(earlier);
  return builder.Finish();
}

// Unconfined, it would follow a link among the model's files to any checkpoint of the user's.
Operation ModelSaver::AddCheckpointReader(const std::string& op, const std::vector<Output>& inputs,
                                          Attrs attrs) {
  const Operation reader = Add(op, inputs, std::move(attrs));
  GraphState& state = GraphState::Of(graph_);
  state.Atomically([&] { state.nodes.Confine(*reader.node()); });
  return reader;
}

// Between two resource variables.
Operation ModelSaver::Assignment(Operation target, Operation source,
                                 const std::vector<Operation>& after) {
  const Attrs attrs = {{"dtype", source.attrs().at("dtype")}};
  return Add("AssignVariableOp", {target, Add("ReadVariableOp", {source}, attrs, after)});
}

Output ModelSaver::Strings(const Keys& texts) {
  return graph_.Constant(Tensor::Strings({std::ssize(texts)}, texts), UnusedName("Const"));
}

Output ModelSaver::Prefix() {
  if (!prefix_) prefix_ = Add("Placeholder", {}, {{"dtype", DType::kString}, {"shape", Shape()}});
  return prefix_;
}

// A table has the two keys that TensorFlow 1 gives it.
ModelSaver::Keys ModelSaver::KeysOf(std::span<const Resource> resources) const {
  Keys keys;
  for (const Resource& resource : resources) {
    const std::string key = std::string(own_.restore ? kRestStem : "") + resource.key;
    if (IsVariable(resource)) {
      keys.push_back(key);
    } else {
      keys.push_back(key + "-keys");
      keys.push_back(key + "-values");
    }
  }
  return keys;
}

const ModelSaver::Reader& ModelSaver::ReaderOf(const Resource& resource) {
  if (const auto found = readers_.find(resource.identity); found != readers_.end()) {
    return found->second;
  }
  const Output handle = resource.handle;
  const std::vector<DType> dtypes = DTypesOf(resource);
  Reader reader;
  if (!IsVariable(resource)) {
    const Attrs attrs = {{"Tkeys", dtypes[0]}, {"Tvalues", dtypes[1]}};
    reader.fullness = Add(TableOp(resource, "Size"), {handle});
    reader.values = Add(TableOp(resource, "Export"), {handle}, attrs).outputs();
  } else if (IsRef(resource)) {
    reader.fullness = Add("IsVariableInitialized", {handle});
    reader.values = {handle};
  } else {
    reader.fullness = Add("VarIsInitializedOp", {handle});
    reader.values = {Add("ReadVariableOp", {handle}, {{"dtype", dtypes[0]}})};
  }
  return readers_.emplace(resource.identity, std::move(reader)).first->second;
}

Operation ModelSaver::SaveOf(const std::vector<Resource>& resources) {
  const Keys keys = KeysOf(resources);
  if (const auto found = saves_.find(keys); found != saves_.end()) return found->second;
  std::vector<Output> values;
  for (const Resource& resource : resources) {
    std::ranges::copy(ReaderOf(resource).values, std::back_inserter(values));
  }
  const Operation save = graph_.NewOperation("SaveV2", UnusedName("SaveV2"))
                             .Input(Prefix())
                             .Input(Strings(keys))
                             .Input(Strings(Keys(keys.size())))
                             .InputList(values)
                             .Finish();
  return saves_[keys] = save;
}

const ModelSaver::Restorer& ModelSaver::RestorerOf(const std::vector<Resource>& resources) {
  const Keys keys = KeysOf(resources);
  if (const auto found = restorers_.find(keys); found != restorers_.end()) return found->second;
  std::vector<DType> dtypes;
  for (const Resource& resource : resources) {
    std::ranges::copy(DTypesOf(resource), std::back_inserter(dtypes));
  }
  const Operation read = AddCheckpointReader(
      "RestoreV2", {Prefix(), Strings(keys), Strings(Keys(keys.size()))}, {{"dtypes", dtypes}});
  std::vector<Operation> assignments;
  int next = 0;
  for (const Resource& resource : resources) {
    const Output handle = resource.handle;
    const Output first = read.output(next++);
    if (!IsVariable(resource)) {
      assignments.push_back(Add(TableOp(resource, "Import"), {handle, first, read.output(next++)}));
    } else if (IsRef(resource)) {
      const Attrs attrs = {{"validate_shape", handle.shape().is_known()}};
      assignments.push_back(Add("Assign", {handle, first}, attrs));
    } else {
      assignments.push_back(Add("AssignVariableOp", {handle, first}));
    }
  }
  return restorers_[keys] = {read, Add("NoOp", {}, {}, assignments)};
}

}  // namespace opdock::internal
