// What the parts of the module opdock._core share. opdock/_core.pyi describes it to its users.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <opdock/session.h>

namespace nb = nanobind;

namespace opdock::python {

void BindRuntime(nb::module_& module);
void BindGraph(nb::module_& module);
void BindSession(nb::module_& module);
void BindTraining(nb::module_& module);
void BindRecords(nb::module_& module);
// Gives the class of outputs, or that of variables, the operators of opdock/_operators.py.
void BindOperators(nb::handle type);

// A handle into a graph, which Python may keep for longer than it keeps the graph.
template <class T>
struct InGraph {
  Graph graph;
  T handle;
};
using PyOperation = InGraph<Operation>;
using PyOutput = InGraph<Output>;

struct PySession {
  Graph graph;
  std::shared_ptr<Session> session;  // may be part of a model
};

template <class T>
std::vector<InGraph<T>> AllIn(const Graph& graph, const std::vector<T>& handles) {
  std::vector<InGraph<T>> result;
  result.reserve(handles.size());
  for (const T& handle : handles) result.push_back({graph, handle});
  return result;
}

// From an Output or a Variable. False for anything else.
Output AsOutput(nb::handle value);
// These also take a name in `graph`.
Output ToOutput(const Graph& graph, nb::handle value);
Operation ToOperation(const Graph& graph, nb::handle value);
std::vector<Output> ToOutputs(const Graph& graph, nb::handle values);
std::vector<Operation> ToOperations(const Graph& graph, nb::handle values);
nb::dict OutputsByName(const Graph& graph, const std::map<std::string, Output>& outputs);

// A new runtime for None, a Config or the path of one.
Runtime ToRuntime(nb::handle value);
Config ToConfig(nb::handle value);
nb::object FromConfig(const Config& config);
nb::object FromComparison(const Comparison& comparison);
// None is zero, which means no limit.
std::chrono::milliseconds ToTimeout(std::optional<double> seconds);

}  // namespace opdock::python
