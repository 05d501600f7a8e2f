// Graphs, their nodes, and the scopes that add to them.
#include <opdock/functions.h>
#include <opdock/serialized.h>
#include <opdock/train/variables.h>

#include "bindings.h"
#include "interpreter.h"
#include "values.h"

namespace opdock::python {
namespace {

using namespace nb::literals;

template <class T>
bool Equal(const InGraph<T>& self, nb::handle other) {
  return nb::isinstance<InGraph<T>>(other) &&
         self.handle == nb::cast<const InGraph<T>&>(other).handle;
}

// `if x < y` would always hold. Other outputs are true, as any object is.
bool IsTrue(const PyOutput& self) {
  if (self.handle.dtype() != DType::kBool) return true;
  throw nb::type_error("an Output has no value until a session runs it; branch with if_then_else");
}

void BindNodes(nb::module_& module) {
  nb::class_<PyOperation>(module, "Operation")
      .def_prop_ro("name", [](const PyOperation& self) { return self.handle.name(); })
      .def_prop_ro("op", [](const PyOperation& self) { return self.handle.op(); })
      .def_prop_ro("device", [](const PyOperation& self) { return self.handle.device(); })
      .def_prop_ro("attrs", [](const PyOperation& self) { return FromAttrs(self.handle.attrs()); })
      .def_prop_ro("inputs",
                   [](const PyOperation& self) { return AllIn(self.graph, self.handle.inputs()); })
      .def_prop_ro(
          "control_inputs",
          [](const PyOperation& self) { return AllIn(self.graph, self.handle.control_inputs()); })
      .def_prop_ro("outputs",
                   [](const PyOperation& self) { return AllIn(self.graph, self.handle.outputs()); })
      .def("__eq__", Equal<Operation>, "other"_a.none())
      .def("__hash__",
           [](const PyOperation& self) { return reinterpret_cast<intptr_t>(self.handle.node()); })
      .def("__repr__", [](const PyOperation& self) {
        return "<Operation '" + self.handle.name() + "' " + self.handle.op() + ">";
      });

  nb::class_<PyOutput>(module, "Output")
      .def_prop_ro("name", [](const PyOutput& self) { return self.handle.name(); })
      .def_prop_ro(
          "operation",
          [](const PyOutput& self) { return PyOperation{self.graph, self.handle.operation()}; })
      .def_prop_ro("graph", [](const PyOutput& self) { return self.graph; })
      .def_prop_ro("index", [](const PyOutput& self) { return self.handle.index(); })
      .def_prop_ro("dtype", [](const PyOutput& self) { return FromDType(self.handle.dtype()); })
      .def_prop_ro("shape", [](const PyOutput& self) { return FromShape(self.handle.shape()); })
      .def_prop_ro("held_dtype",
                   [](const PyOutput& self) { return FromDType(self.handle.held_dtype()); })
      .def_prop_ro("held_shape",
                   [](const PyOutput& self) { return FromShape(self.handle.held_shape()); })
      .def("__bool__", IsTrue)
      .def("__eq__", Equal<Output>, "other"_a.none())
      .def("__hash__",
           [](const PyOutput& self) {
             return reinterpret_cast<intptr_t>(self.handle.operation().node()) +
                    self.handle.index();
           })
      .def("__repr__", [](const PyOutput& self) {
        return "<Output '" + self.handle.name() + "' " + std::string(NameOf(self.handle.dtype())) +
               self.handle.shape().ToString() + ">";
      });
}

void ImportGraphDef(Graph& graph, nb::handle graph_def, const std::string& prefix,
                    nb::handle input_map) {
  ImportOptions options{
      .format = nb::isinstance<nb::str>(graph_def) ? GraphFormat::kText : GraphFormat::kBinary,
      .prefix = prefix};
  if (!input_map.is_none()) {
    for (const nb::handle key : input_map) {
      const nb::object parts = key.attr("partition")(":");
      const nb::object digits = parts[2];
      const int index = nb::len(digits) == 0 ? 0 : nb::cast<int>(nb::int_(digits));
      const Output replacement = ToOutput(graph, input_map[key]);
      options.input_map[{ToBytes(parts[0]), index}] = replacement;
      options.return_outputs.emplace_back(ToBytes(parts[0]), index);  // refuses an unknown name
    }
  }
  const std::string bytes = ToBytes(graph_def);
  const Unlocked unlocked;
  graph.Import(bytes, options);
}

nb::list AddGradients(Graph& graph, nb::handle ys, nb::handle xs, nb::handle seeds,
                      const std::string& scope) {
  nb::list gradients;
  for (const Output gradient : graph.AddGradients(ToOutputs(graph, ys), ToOutputs(graph, xs),
                                                  ToOutputs(graph, seeds), scope)) {
    gradients.append(gradient ? nb::cast(PyOutput{graph, gradient}) : nb::none());
  }
  return gradients;
}

// Each of `arguments` is an output, or a list of them.
PyOperation AddOperation(const Scope& scope, const std::string& op, const nb::list& arguments,
                         nb::handle attrs, const std::string& device) {
  const RunsDeferred at_the_end;
  const Graph& graph = scope.graph();
  OperationBuilder builder = scope.NewOperation(op);
  for (const nb::handle argument : arguments) {
    if (nb::isinstance<nb::list>(argument)) {
      builder.InputList(ToOutputs(graph, argument));
    } else {
      builder.Input(ToOutput(graph, argument));
    }
  }
  for (const auto& [name, value] : ToAttrs(attrs, DescribeOp(graph, op).signature)) {
    builder.Attr(name, value);
  }
  return {graph, builder.Device(device).Finish()};
}

PyOutput AddConstant(const Scope& scope, nb::handle value, DType dtype) {
  const RunsDeferred at_the_end;
  return {scope.graph(), scope.Value(ToTensor(value, dtype))};
}

Outputs CallBody(nb::handle body, const Scope& scope, const Outputs& arguments) {
  return ToOutputs(scope.graph(),
                   body(nb::cast(scope, nb::rv_policy::copy), AllIn(scope.graph(), arguments)));
}

void BindFunctions(nb::module_& module) {
  module.def("define_function", [](const Scope& scope, const std::string& name,
                                   const std::vector<DType>& types, nb::handle body) {
    const Function function = DefineFunction(scope, name, types, std::bind_front(CallBody, body));
    return nb::make_tuple(FromAttr(function.ref), function.result_types);
  });
  module.def("if_then_else", [](const Scope& scope, const PyOutput& condition, nb::handle arguments,
                                nb::handle then_body, nb::handle else_body) {
    return AllIn(
        scope.graph(),
        IfThenElse(scope, condition.handle, ToOutputs(scope.graph(), arguments),
                   std::bind_front(CallBody, then_body), std::bind_front(CallBody, else_body)));
  });
  module.def("while_loop",
             [](const Scope& scope, nb::handle values, nb::handle condition, nb::handle body) {
               const auto holds = [&](const Scope& inner, const Outputs& arguments) {
                 return CallBody(condition, inner, arguments).at(0);
               };
               return AllIn(scope.graph(), WhileLoop(scope, ToOutputs(scope.graph(), values), holds,
                                                     std::bind_front(CallBody, body)));
             });
}

}  // namespace

Output AsOutput(nb::handle value) {
  if (const PyOutput* output = nullptr; nb::try_cast(value, output, false) && output != nullptr) {
    return output->handle;
  }
  using PyVariable = InGraph<train::Variable>;
  return nb::isinstance<PyVariable>(value) ? nb::cast<const PyVariable&>(value).handle.value
                                           : Output();
}

Output ToOutput(const Graph& graph, nb::handle value) {
  if (const Output output = AsOutput(value)) return output;
  if (!nb::isinstance<nb::str>(value)) RefuseType(value, "an Output, a Variable or a name");
  return graph.GetOutput(ToBytes(value));
}

Operation ToOperation(const Graph& graph, nb::handle value) {
  if (nb::isinstance<PyOperation>(value)) return nb::cast<const PyOperation&>(value).handle;
  if (!nb::isinstance<nb::str>(value)) return ToOutput(graph, value).operation();
  const std::string name = ToBytes(value);
  if (const Operation operation = graph.FindOperation(name)) return operation;
  return graph.GetOutput(name).operation();
}

std::vector<Output> ToOutputs(const Graph& graph, nb::handle values) {
  if (nb::isinstance<nb::str>(values)) RefuseType(values, "a list");
  std::vector<Output> outputs;
  for (const nb::handle value : values) outputs.push_back(ToOutput(graph, value));
  return outputs;
}

std::vector<Operation> ToOperations(const Graph& graph, nb::handle values) {
  if (nb::isinstance<nb::str>(values)) RefuseType(values, "a list");
  std::vector<Operation> operations;
  for (const nb::handle value : values) operations.push_back(ToOperation(graph, value));
  return operations;
}

nb::dict OutputsByName(const Graph& graph, const std::map<std::string, Output>& outputs) {
  nb::dict result;
  for (const auto& [name, output] : outputs) result[FromText(name)] = PyOutput{graph, output};
  return result;
}

void BindOperators(nb::handle type) {
  using Operator = std::pair<std::string, const char*>;  // Python's name for it, and its op
  const auto define = [&](const std::string& name, const auto& function) {
    const std::string method = "__" + name + "__";
    nb::cpp_function_def(function, nb::scope(type), nb::name(method.c_str()), nb::is_method());
  };
  const auto define_binary = [&](const std::string& name, const char* op, bool is_reflected) {
    define(name, [op, is_reflected](nb::object self, nb::object other) {
      if (is_reflected) std::swap(self, other);
      return Import("opdock._operators", "binary")(op, self, other);
    });
  };
  for (const auto& [name, op] : std::initializer_list<Operator>{{"add", "AddV2"},
                                                                {"sub", "Sub"},
                                                                {"mul", "Mul"},
                                                                {"truediv", "RealDiv"},
                                                                {"floordiv", "FloorDiv"},
                                                                {"mod", "FloorMod"},
                                                                {"pow", "Pow"},
                                                                {"matmul", "MatMul"},
                                                                {"and", "LogicalAnd"},
                                                                {"or", "LogicalOr"}}) {
    define_binary(name, op, false);
    define_binary("r" + name, op, true);
  }
  for (const auto& [name, op] : std::initializer_list<Operator>{
           {"lt", "Less"}, {"le", "LessEqual"}, {"gt", "Greater"}, {"ge", "GreaterEqual"}}) {
    define_binary(name, op, false);
  }
  for (const Operator& unary : {Operator{"neg", "Neg"}, {"abs", "Abs"}, {"invert", "LogicalNot"}}) {
    define(unary.first, [op = unary.second](nb::handle self) {
      return Import("opdock._operators", "unary")(op, self);
    });
  }
  nb::cpp_function_def(
      [](nb::handle self, nb::handle key) {
        return Import("opdock._operators", "index")(self, key);
      },
      nb::scope(type), nb::name("__getitem__"), nb::is_method(), "key"_a.none());
  type.attr("__iter__") = nb::none();         // or Python would index it without end
  type.attr("__array_ufunc__") = nb::none();  // so that NumPy leaves `array + output` to it
}

void BindGraph(nb::module_& module) {
  BindNodes(module);
  BindOperators(nb::type<PyOutput>());
  nb::class_<Graph>(module, "Graph")
      .def(
          "__init__", [](Graph* self, nb::handle runtime) { new (self) Graph(ToRuntime(runtime)); },
          "runtime"_a = nb::none())
      .def(
          "operation",
          [](const Graph& self, const nb::str& name) {
            return PyOperation{self, ToOperation(self, name)};
          },
          "name"_a)
      .def(
          "output",
          [](const Graph& self, const nb::str& name) {
            return PyOutput{self, ToOutput(self, name)};
          },
          "name"_a)
      .def("operations", [](const Graph& self) { return AllIn(self, self.Operations()); })
      .def("import_graph_def", ImportGraphDef, "graph_def"_a, nb::kw_only(), "prefix"_a = "",
           "input_map"_a = nb::none())
      .def("to_bytes",
           [](const Graph& self) {
             const std::string bytes = self.Export();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("to_text", [](const Graph& self) { return self.Export(GraphFormat::kText); })
      .def("gradients", AddGradients, "ys"_a, "xs"_a, "seeds"_a = nb::tuple(), nb::kw_only(),
           "scope"_a = "")
      .def("set_gradient", &Graph::SetGradient, "function"_a, "gradient"_a);

  nb::class_<Scope>(module, "Scope")
      .def(
          "__init__",
          [](Scope* self, nb::handle graph) {
            new (self) Scope(nb::isinstance<Graph>(graph) ? nb::cast<Graph>(graph)
                                                          : Graph(ToRuntime(graph)));
          },
          "graph"_a = nb::none())
      .def_prop_ro("graph", [](const Scope& self) -> Graph { return self.graph(); })
      .def(
          "within", [](const Scope& self, const std::string& prefix) { return self.With(prefix); },
          "prefix"_a)
      .def("named", &Scope::Named, "name"_a)
      .def(
          "after",
          [](const Scope& self, nb::handle operations) {
            return self.After(ToOperations(self.graph(), operations));
          },
          "operations"_a);

  module.def("add_operation", AddOperation);
  module.def("add_constant", AddConstant, "scope"_a, "value"_a.none(), "dtype"_a);
  BindFunctions(module);
}

}  // namespace opdock::python
