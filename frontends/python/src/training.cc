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

nb::tuple Minimize(const Scope& scope, nb::handle loss, PyVariables& variables,
                   const std::string& rule, const nb::dict& settings, nb::handle attrs) {
  train::Optimizer optimizer{.rule = rule, .attrs = ToAttrs(attrs)};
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
      train::Minimize(scope, ToOutput(graph, loss), variables.In(scope), optimizer);
  return nb::make_tuple(PyOperation{graph, training.update}, PyVariable{graph, training.step});
}

template <Output (*kInitializer)(const Scope&, const Shape&, int64_t, DType)>
PyOutput Random(const Scope& scope, nb::handle shape, int64_t seed, nb::handle dtype) {
  return {scope.graph(), kInitializer(scope, ToShape(shape), seed, ToDType(dtype))};
}

void BindSaver(nb::module_& module) {
  nb::class_<PySaver>(module, "Saver")
      .def(
          "__init__",
          [](PySaver* self, const Scope& scope, PyVariables& variables, nb::handle folder,
             int keep) {
            new (self) PySaver{scope.graph(),
                               {scope, variables.In(scope), ToPath(folder), {.keep = keep}}};
          },
          "scope"_a, "variables"_a, "folder"_a, nb::kw_only(), "keep"_a = 3)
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

  nb::class_<PyVariables>(module, "Variables")
      .def(nb::init<>())
      .def("add", AddVariable, "scope"_a, "name"_a, "initial"_a, nb::kw_only(),
           "trainable"_a = true)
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
  module.def("minimize", Minimize);
  BindSaver(module);
}

}  // namespace opdock::python
