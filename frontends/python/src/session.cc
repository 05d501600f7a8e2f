// Sessions and models: the calls whose cost matters.
#include <opdock/model.h>
#include <opdock/profile.h>

#include <mutex>

#include "bindings.h"
#include "interpreter.h"
#include "values.h"

namespace opdock::python {
namespace {

using namespace nb::literals;
using Timeout = std::optional<double>;

struct Trace {
  std::vector<Span> spans;
  std::map<std::string, std::string> builds;
};

struct PyModel {
  Runtime runtime;
  std::shared_ptr<Model> model;
  std::shared_ptr<std::mutex> saving = std::make_shared<std::mutex>();
};

struct PySignature {
  std::shared_ptr<Model> model;
  std::string name;
  const ModelSignature* signature;
};

// Closing a session waits for other threads, so it must not keep them from the GIL.
template <class T>
std::shared_ptr<T> DeletedUnlocked(T* object) {
  return {object, [](T* done) {
            const nb::error_scope pending;
            const RunsDeferred at_the_end;
            const Unlocked unlocked;
            delete done;
          }};
}

// Calls `run` without the GIL, and open to Ctrl-C.
template <class Run>
void RunWith(Timeout timeout, Trace* trace, const Run& run) {
  Trace recorded;  // other threads may use `trace` meanwhile
  RunOptions options{.timeout = ToTimeout(timeout)};
  if (trace != nullptr) {
    options.trace = &recorded.spans;
    options.builds = &recorded.builds;
  }
  CallInterruptibly([&](const std::atomic<bool>* cancel) {
    options.cancel = cancel;
    run(options);
  });
  if (trace == nullptr) return;
  trace->spans.insert(trace->spans.end(), recorded.spans.begin(), recorded.spans.end());
  trace->builds = std::move(recorded.builds);
}

Tensor ToInput(nb::handle value, Output input, nb::handle name) {
  try {
    return ToTensor(value, input.dtype());
  } catch (nb::python_error& error) {
    error.value().attr("add_note")(nb::str("This is the value for {!r}.").format(name));
    throw;
  }
}

nb::dict ToDict(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  if (mapping.is_none()) return {};
  if (!nb::hasattr(mapping, "keys")) RefuseType(mapping, "a mapping");
  return nb::borrow<nb::dict>(Import("builtins", "dict")(mapping));
}

std::vector<Feed> ToFeeds(const Graph& graph, nb::handle mapping) {
  std::vector<Feed> feeds;
  for (const auto [key, value] : ToDict(mapping)) {
    const Output output = ToOutput(graph, key);
    feeds.push_back({output, ToInput(value, output, key)});
  }
  return feeds;
}

nb::object Run(const PySession& self, nb::handle fetches, nb::handle feeds, nb::handle targets,
               Timeout timeout, Trace* trace) {
  const RunsDeferred at_the_end;
  const bool is_list = IsSequence(fetches);
  const std::vector<Output> outputs =
      is_list ? ToOutputs(self.graph, fetches) : std::vector{ToOutput(self.graph, fetches)};
  std::vector<Tensor> values;
  RunWith(timeout, trace,
          [&, fed = ToFeeds(self.graph, feeds),
           operations = ToOperations(self.graph, targets)](const RunOptions& options) {
            values = self.session->Run(fed, outputs, operations, options);
          });
  if (!is_list) return FromTensor(std::move(values[0]));
  nb::list arrays;
  for (Tensor& value : values) arrays.append(FromTensor(std::move(value)));
  return arrays;
}

nb::list Explain(const PySession& self, nb::handle fetches, nb::handle feeds, nb::handle targets) {
  nb::list placements;
  for (const Placement& it :
       self.session->Explain(ToOutputs(self.graph, feeds), ToOutputs(self.graph, fetches),
                             ToOperations(self.graph, targets))) {
    placements.append(Record("Placement", it.node, it.op, it.plugin, it.reason, it.device));
  }
  return placements;
}

nb::object Compare(const PySession& self, nb::handle against, nb::handle fetches, nb::handle feeds,
                   nb::handle targets, double tolerance) {
  const RunsDeferred at_the_end;
  const Config config = ToConfig(against);
  const std::vector<Output> outputs = ToOutputs(self.graph, fetches);
  const std::vector<Operation> operations = ToOperations(self.graph, targets);
  return FromComparison([&, fed = ToFeeds(self.graph, feeds)] {
    const Unlocked unlocked;
    return self.session->Compare(config, fed, outputs, operations, tolerance);
  }());
}

SessionOptions ToSessionOptions(int threads, Timeout timeout) {
  return {.threads = threads, .timeout = ToTimeout(timeout)};
}

std::map<std::string, Tensor> ToInputs(const ModelSignature& signature, const nb::dict& values) {
  std::map<std::string, Tensor> inputs;
  for (const auto [key, value] : values) {
    const std::string name = ToBytes(key);
    const auto input = signature.inputs.find(name);
    // The model refuses an unknown name, and lists those that it has.
    inputs[name] = input == signature.inputs.end() ? Tensor() : ToInput(value, input->second, key);
  }
  return inputs;
}

nb::dict CallSignature(const PySignature& self, nb::handle inputs, Timeout timeout, Trace* trace) {
  const RunsDeferred at_the_end;
  std::map<std::string, Tensor> values;
  RunWith(timeout, trace,
          [&, fed = ToInputs(*self.signature, ToDict(inputs))](const RunOptions& options) {
            values = self.model->Call(self.name, fed, options);
          });
  nb::dict results;
  for (auto& [name, value] : values) results[FromText(name)] = FromTensor(std::move(value));
  return results;
}

nb::dict CallWithArguments(const PySignature& self, const nb::args& unnamed,
                           const nb::kwargs& named) {
  if (unnamed.empty()) return CallSignature(self, named, {}, nullptr);
  const std::map<std::string, Output>& inputs = self.signature->inputs;
  if (unnamed.size() + named.size() > 1 || inputs.size() != 1) {
    throw nb::type_error("pass the inputs by name: only a signature's sole input may go without");
  }
  const nb::dict only;
  only[FromText(inputs.begin()->first)] = unnamed[0];
  return CallSignature(self, only, {}, nullptr);
}

PySignature SignatureOf(const PyModel& self, const std::string& name) {
  return {self.model, name, &self.model->signature(name)};
}

std::map<std::string, Output> ToOutputsByName(const Graph& graph, nb::handle mapping) {
  std::map<std::string, Output> outputs;
  for (const auto [key, value] : ToDict(mapping)) outputs[ToBytes(key)] = ToOutput(graph, value);
  return outputs;
}

// Each value of the mapping is a Signature, or a pair of inputs and outputs.
std::map<std::string, ModelSignature> ToSignatures(const Graph& graph, nb::handle mapping) {
  std::map<std::string, ModelSignature> signatures;
  for (const auto [name, value] : ToDict(mapping)) {
    if (nb::isinstance<PySignature>(value)) {
      signatures[ToBytes(name)] = *nb::cast<const PySignature&>(value).signature;
    } else if (IsSequence(value) && nb::len(value) == 2) {
      signatures[ToBytes(name)] = {ToOutputsByName(graph, value[0]),
                                   ToOutputsByName(graph, value[1])};
    } else {
      RefuseType(value, "a Signature, or a pair of inputs and outputs");
    }
  }
  return signatures;
}

nb::object Apply(const PyModel& self, nb::handle inputs, const std::string& signature,
                 const std::string& prefix) {
  const Graph& graph = self.model->graph();
  const AppliedSignature applied =
      self.model->Apply(signature, ToOutputsByName(graph, inputs), prefix);
  return Record("AppliedSignature", OutputsByName(graph, applied.outputs),
                AllIn(graph, applied.targets), OutputsByName(graph, applied.tensors),
                AllIn(graph, applied.variables));
}

void ExportModel(const PyModel& self, nb::handle folder, nb::handle signatures) {
  const std::string path = ToPath(folder);
  const auto chosen = ToSignatures(self.model->graph(), signatures);
  const Unlocked unlocked;
  self.model->Export(path, chosen);
}

void ExportSession(const PySession& self, nb::handle folder, nb::handle signatures,
                   nb::handle init_ops, nb::handle assets) {
  const std::string path = ToPath(folder);
  SavedModelSpec spec{ToSignatures(self.graph, signatures), ToOperations(self.graph, init_ops)};
  for (const auto [tensor, file] : ToDict(assets)) {
    spec.assets.push_back({ToOutput(self.graph, tensor), ToPath(file)});
  }
  const Unlocked unlocked;
  WriteSavedModel(path, self.graph, *self.session, spec);
}

PyModel Load(nb::handle path, nb::handle runtime_or_config,
             std::optional<std::vector<std::string>> tags, nb::handle checkpoint,
             bool allow_no_checkpoint, int threads, Timeout timeout) {
  const std::string file = ToPath(path);
  const Runtime runtime = ToRuntime(runtime_or_config);
  const LoadOptions options{.tags = std::move(tags),
                            .checkpoint = checkpoint.is_none() ? "" : ToPath(checkpoint),
                            .allows_no_checkpoint = allow_no_checkpoint,
                            .session = ToSessionOptions(threads, timeout)};
  const Unlocked unlocked;
  return {runtime, DeletedUnlocked(new Model(runtime, file, options))};
}

template <void (Model::*kMethod)(const std::filesystem::path&)>
void WithCheckpoint(const PyModel& self, nb::handle prefix) {
  const std::string path = ToPath(prefix);
  const Unlocked unlocked;
  const std::lock_guard lock(*self.saving);
  (*self.model.*kMethod)(path);
}

void BindTrace(nb::module_& module) {
  using Seconds = std::chrono::duration<double>;
  nb::class_<Trace>(module, "Trace")
      .def(nb::init<>())
      .def_prop_ro("spans",
                   [](const Trace& self) {
                     nb::list spans;
                     for (const Span& it : self.spans) {
                       spans.append(Record("Span", it.name, it.op, it.plugin,
                                           Seconds(it.start.time_since_epoch()).count(),
                                           Seconds(it.duration).count(), it.thread));
                     }
                     return spans;
                   })
      .def_prop_ro("builds",
                   [](const Trace& self) {
                     nb::dict builds;
                     for (const auto& [plugin, id] : self.builds) builds[FromText(plugin)] = id;
                     return builds;
                   })
      .def(
          "write", [](const Trace& self, nb::handle path) { WriteTrace(self.spans, ToPath(path)); },
          "path"_a)
      .def("__str__", [](const Trace& self) { return CostliestNodes(self.spans); });
}

void BindModel(nb::module_& module) {
  nb::class_<PySignature>(module, "Signature")
      .def_prop_ro("inputs",
                   [](const PySignature& self) {
                     return OutputsByName(self.model->graph(), self.signature->inputs);
                   })
      .def_prop_ro("outputs",
                   [](const PySignature& self) {
                     return OutputsByName(self.model->graph(), self.signature->outputs);
                   })
      .def("__call__", CallWithArguments)
      .def("run", CallSignature, "inputs"_a = nb::none(), nb::kw_only(), "timeout"_a = nb::none(),
           "trace"_a = nb::none());

  nb::class_<PyModel>(module, "Model")
      .def_prop_ro("runtime", [](const PyModel& self) { return self.runtime; })
      .def_prop_ro("graph", [](const PyModel& self) -> Graph { return self.model->graph(); })
      .def_prop_ro("session",
                   [](const PyModel& self) {
                     return PySession{self.model->graph(), {self.model, &self.model->session()}};
                   })
      .def_prop_ro("tags", [](const PyModel& self) { return self.model->tags(); })
      .def_prop_ro("signatures",
                   [](const PyModel& self) {
                     nb::dict signatures;
                     for (const auto& [name, signature] : self.model->signatures()) {
                       signatures[FromText(name)] = PySignature{self.model, name, &signature};
                     }
                     return signatures;
                   })
      .def("__call__",
           [](const PyModel& self, const nb::args& unnamed, const nb::kwargs& named) {
             return CallWithArguments(SignatureOf(self, ""), unnamed, named);
           })
      .def("variables",
           [](const PyModel& self) { return AllIn(self.model->graph(), self.model->Variables()); })
      .def("apply", Apply, "inputs"_a, "signature"_a = "", nb::kw_only(), "prefix"_a = "")
      .def("export", ExportModel, "folder"_a, "signatures"_a = nb::none())
      .def("save", WithCheckpoint<&Model::Save>, "prefix"_a)
      .def("restore", WithCheckpoint<&Model::Restore>, "prefix"_a);

  module.def("load", Load, "path"_a, "runtime"_a = nb::none(), nb::kw_only(), "tags"_a = nb::none(),
             "checkpoint"_a = nb::none(), "allow_no_checkpoint"_a = false, "threads"_a = 0,
             "timeout"_a = nb::none());
}

void Close(const PySession& self) {
  const Unlocked unlocked;
  self.session->Close();
}

}  // namespace

void BindSession(nb::module_& module) {
  BindTrace(module);
  nb::class_<PySession>(module, "Session")
      .def(
          "__init__",
          [](PySession* self, const Graph& graph, int threads, Timeout timeout) {
            new (self) PySession{
                graph, DeletedUnlocked(new Session(graph, ToSessionOptions(threads, timeout)))};
          },
          "graph"_a, nb::kw_only(), "threads"_a = 0, "timeout"_a = nb::none())
      .def_prop_ro("graph", [](const PySession& self) { return self.graph; })
      .def("run", Run, "fetches"_a = nb::tuple(), "feeds"_a = nb::none(), "targets"_a = nb::tuple(),
           nb::kw_only(), "timeout"_a = nb::none(), "trace"_a = nb::none())
      .def("explain", Explain, "fetches"_a = nb::tuple(), "feeds"_a = nb::tuple(),
           "targets"_a = nb::tuple())
      .def("compare", Compare, "against"_a, "fetches"_a = nb::tuple(), "feeds"_a = nb::none(),
           "targets"_a = nb::tuple(), nb::kw_only(), "tolerance"_a = kDefaultTolerance)
      .def("export", ExportSession, "folder"_a, "signatures"_a, nb::kw_only(),
           "init_ops"_a = nb::tuple(), "assets"_a = nb::none())
      .def("close", Close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](const PySession& self, const nb::args&) { Close(self); });
  BindModel(module);
}

}  // namespace opdock::python
