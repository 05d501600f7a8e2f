// The training layer, which opdock/train.py presents.
#include <opdock/train/minimize.h>
#include <opdock/train/saver.h>

#include "bindings.h"
#include "interpreter.h"
#include "values.h"

namespace opdock::python {
namespace {

using namespace nb::literals;
using PyVariable = InGraph<train::Variable>;

// These two hold handles, so they keep their graph too.
struct PyVariables {
  std::optional<Graph> graph;  // that of the first variable
  train::Variables variables;

  train::Variables& In(const Scope& scope) {
    if (variables.all().empty()) {
      graph = scope.graph();
    } else {
      const Operation first = variables.all()[0].handle.operation();
      if (scope.graph().FindOperation(first.name()) != first) {
        throw Error(Code::kInvalidArgument, "the variables belong to another graph");
      }
    }
    return variables;
  }
};
using PySaver = InGraph<train::Saver>;

nb::object FromPrefix(const std::optional<std::filesystem::path>& prefix) {
  return prefix ? FromPath(*prefix) : nb::none();
}

template <class Work>
auto Unlocking(const Work& work) {
  const Unlocked unlocked;
  return work();
}

PyVariable AddVariable(PyVariables& self, const Scope& scope, const std::string& name,
                       nb::handle initial, bool trainable) {
  const nb::object value = Import("opdock._build", "value")(scope.Named(""), initial);
  return {scope.graph(),
          self.In(scope).Add(scope, name, AsOutput(value), {.trainable = trainable})};
}

// A lone string is one pattern.
std::vector<std::string> ToPatterns(nb::handle value, const std::string& argument) {
  if (nb::isinstance<nb::str>(value)) return {ToBytes(value)};
  std::vector<std::string> patterns;
  if (!nb::try_cast(value, patterns)) {
    RefuseType(value, "a shell pattern or a list of them for " + argument);
  }
  return patterns;
}

std::vector<PyVariable> Adopt(PyVariables& self, const Scope& scope, nb::handle handles,
                              nb::handle trainable, nb::handle frozen) {
  train::AdoptOptions options;
  if (!trainable.is_none()) options.trainable = ToPatterns(trainable, "trainable");
  if (!frozen.is_none()) options.frozen = ToPatterns(frozen, "frozen");
  const Graph& graph = scope.graph();
  return AllIn(graph, self.In(scope).Adopt(scope, ToOperations(graph, handles), options));
}

train::Schedule ToSchedule(nb::handle schedule) {
  if (!nb::isinstance(schedule, Import("opdock.train", "Schedule")))
    RefuseType(schedule, "a Schedule");
  const nb::object index = Import("operator", "index");
  return {nb::cast<int64_t>(index(schedule.attr("warmup_steps"))),
          nb::cast<int64_t>(index(schedule.attr("cosine_steps"))),
          static_cast<double>(nb::float_(schedule.attr("final_fraction")))};
}

nb::tuple Minimize(const Scope& scope, nb::handle loss, PyVariables& variables,
                   const std::string& rule, const nb::dict& settings, nb::handle attrs,
                   nb::handle schedule, double clip_norm, int64_t accumulate, nb::handle no_decay,
                   const train::Ranks& ranks) {
  train::Optimizer optimizer{.rule = rule,
                             .attrs = ToAttrs(attrs),
                             .clip_norm = clip_norm,
                             .accumulate = accumulate,
                             .no_decay = ToPatterns(no_decay, "no_decay")};
  if (!schedule.is_none()) optimizer.schedule = ToSchedule(schedule);
  for (const auto [name, value] : settings) {
    double number = 0;
    if (const Output output = AsOutput(value)) {
      optimizer.settings.emplace(ToBytes(name), output);
    } else if (nb::try_cast(value, number)) {
      optimizer.settings.emplace(ToBytes(name), number);
    } else {
      RefuseType(value, "a number or an Output for " + ToBytes(name));
    }
  }
  const Graph& graph = scope.graph();
  const train::Training training =
      train::Minimize(scope, ToOutput(graph, loss), variables.In(scope), optimizer, ranks);
  return nb::make_tuple(PyOperation{graph, training.update}, PyVariable{graph, training.step});
}

template <Output (*kInitializer)(const Scope&, const Shape&, int64_t, DType)>
PyOutput Random(const Scope& scope, nb::handle shape, int64_t seed, nb::handle dtype) {
  return {scope.graph(), kInitializer(scope, ToShape(shape), seed, ToDType(dtype))};
}

using Collective = std::vector<Output> (train::Ranks::*)(const Scope&,
                                                         const std::vector<Output>&) const;

template <Collective kCollective>
std::vector<PyOutput> Exchange(const train::Ranks& self, const Scope& scope, nb::handle values) {
  return AllIn(scope.graph(), (self.*kCollective)(scope, ToOutputs(scope.graph(), values)));
}

void BindRanks(nb::module_& module) {
  nb::class_<train::Ranks>(module, "Ranks")
      .def(nb::init<>())
      .def(nb::init<const Runtime&>(), "runtime"_a)
      .def_prop_ro("rank", &train::Ranks::rank)
      .def_prop_ro("size", &train::Ranks::size)
      .def("mean", Exchange<&train::Ranks::Mean>, "scope"_a, "values"_a)
      .def("from_first", Exchange<&train::Ranks::FromFirst>, "scope"_a, "values"_a)
      .def(
          "gather",
          [](const train::Ranks& self, const Scope& scope, nb::handle rows) {
            return PyOutput{scope.graph(), self.Gather(scope, ToOutput(scope.graph(), rows))};
          },
          "scope"_a, "rows"_a);
  module.def(
      "for_launcher",
      [](nb::handle config) {
        return FromConfig(config.is_none() ? train::ForLauncher()
                                           : train::ForLauncher(ToConfig(config)));
      },
      "config"_a = nb::none());
}

void BindSaver(nb::module_& module) {
  nb::class_<PySaver>(module, "Saver")
      .def(
          "__init__",
          [](PySaver* self, const Scope& scope, PyVariables& variables, nb::handle folder, int keep,
             const train::Ranks* ranks) {
            const train::SaverOptions options{keep, ranks != nullptr ? *ranks : train::Ranks()};
            new (self)
                PySaver{scope.graph(), {scope, variables.In(scope), ToPath(folder), options}};
          },
          "scope"_a, "variables"_a, "folder"_a, nb::kw_only(), "keep"_a = 3, "ranks"_a = nb::none())
      .def(
          "save",
          [](const PySaver& self, const PySession& in, int64_t step) {
            return FromPath(Unlocking([&] { return self.handle.Save(*in.session, step); }));
          },
          "session"_a, "step"_a)
      .def(
          "restore",
          [](const PySaver& self, const PySession& in, nb::handle prefix) {
            Unlocking([&, path = ToPath(prefix)] { self.handle.Restore(*in.session, path); });
          },
          "session"_a, "prefix"_a)
      .def(
          "restore_or_initialize",
          [](const PySaver& self, const PySession& in) {
            return FromPrefix(
                Unlocking([&] { return self.handle.RestoreOrInitialize(*in.session); }));
          },
          "session"_a);
  module.def(
      "latest_checkpoint",
      [](nb::handle folder) { return FromPrefix(train::LatestCheckpoint(ToPath(folder))); },
      "folder"_a);
}

}  // namespace

void BindTraining(nb::module_& module) {
  nb::class_<PyVariable>(module, "Variable")
      .def_prop_ro("name", [](const PyVariable& self) { return self.handle.name(); })
      .def_prop_ro("dtype", [](const PyVariable& self) { return self.handle.dtype(); })
      .def_prop_ro("shape", [](const PyVariable& self) { return FromShape(self.handle.shape()); })
      .def_prop_ro("trainable", [](const PyVariable& self) { return self.handle.trainable; })
      .def_prop_ro("handle",
                   [](const PyVariable& self) { return PyOutput{self.graph, self.handle.handle}; })
      .def_prop_ro("value",
                   [](const PyVariable& self) { return PyOutput{self.graph, self.handle.value}; })
      .def_prop_ro(
          "initializer",
          [](const PyVariable& self) { return PyOperation{self.graph, self.handle.initializer}; })
      .def("__repr__",
           [](const PyVariable& self) { return "<Variable '" + self.handle.name() + "'>"; });
  BindOperators(nb::type<PyVariable>());

  nb::class_<PyVariables>(module, "Variables")
      .def(nb::init<>())
      .def("add", AddVariable, "scope"_a, "name"_a, "initial"_a, nb::kw_only(),
           "trainable"_a = true)
      .def("adopt", Adopt, "scope"_a, "handles"_a, nb::kw_only(), "trainable"_a = nb::none(),
           "frozen"_a = nb::none())
      .def("all",
           [](const PyVariables& self) {
             return self.graph ? AllIn(*self.graph, self.variables.all())
                               : std::vector<PyVariable>();
           })
      .def("initializers", [](const PyVariables& self) {
        return self.graph ? AllIn(*self.graph, self.variables.initializers())
                          : std::vector<PyOperation>();
      });

  module.def(
      "zeros",
      [](const Scope& scope, nb::handle shape, nb::handle dtype) {
        return PyOutput{scope.graph(), train::Zeros(scope, ToShape(shape), ToDType(dtype))};
      },
      "scope"_a, "shape"_a, "dtype"_a = "float32");
  module.def("glorot_uniform", Random<train::GlorotUniform>, "scope"_a, "shape"_a, "seed"_a,
             "dtype"_a = "float32");
  module.def("he_normal", Random<train::HeNormal>, "scope"_a, "shape"_a, "seed"_a,
             "dtype"_a = "float32");
  module.def("optimizer_rules", train::OptimizerRules);
  module.def(
      "rate_fraction",
      [](const Scope& scope, nb::handle schedule, nb::handle step) {
        const Graph& graph = scope.graph();
        return PyOutput{graph,
                        train::RateFraction(scope, ToSchedule(schedule), ToOutput(graph, step))};
      },
      "scope"_a, "schedule"_a, "steps_taken"_a);
  module.def("minimize", Minimize, "scope"_a, "loss"_a, "variables"_a, "rule"_a, "settings"_a,
             "attrs"_a, "schedule"_a.none(), "clip_norm"_a, "accumulate"_a, "no_decay"_a,
             "ranks"_a);
  BindRanks(module);
  BindSaver(module);
}

}  // namespace opdock::python
