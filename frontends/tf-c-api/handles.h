// The types behind the handles that several parts of the C API share.
#pragma once

#include <opdock/serialized.h>
#include <opdock/session.h>
#include <tensorflow/c/c_api.h>

#include <atomic>
#include <utility>

#include "status.h"

struct TF_Graph {
  // The name of a call without a status that could not change the graph as it should have. The
  // graph and its sessions then refuse all work, since their results could be wrong.
  struct Spoiler {
    void Check() const;
    std::atomic<const char*> call = nullptr;
  };

  const opdock::Graph& Get() const {
    if (failure) throw *failure;
    spoiler->Check();
    return *graph;
  }
  opdock::Graph& Get() { return const_cast<opdock::Graph&>(std::as_const(*this).Get()); }

  std::optional<opdock::Graph> graph;
  std::optional<opdock::Error> failure;  // of the runtime, which TF_NewGraph cannot report
  std::shared_ptr<Spoiler> spoiler = std::make_shared<Spoiler>();
};

struct TF_Function {
  opdock::FunctionDef def;
};

struct TF_Session {
  opdock::Session session;
  opdock::SessionOptions options;
  std::shared_ptr<TF_Graph::Spoiler> spoiler;  // of its graph, if it has one
};

namespace opdock::tf {

// A TF_Operation is never defined: it stands for a node of the host.
inline Operation Unwrap(const TF_Operation* operation) {
  return Operation(reinterpret_cast<const internal::Node*>(operation));
}
inline Output Unwrap(TF_Output output) { return {Unwrap(output.oper), output.index}; }

inline TF_Operation* Wrap(Operation operation) {
  return reinterpret_cast<TF_Operation*>(const_cast<internal::Node*>(operation.node()));
}
inline TF_Output Wrap(Output output) {
  return {Wrap(output.operation()), output ? output.index() : -1};
}

// {make(0), ..., make(count - 1)}
template <class Make>
auto ListOf(int count, const Make& make) {
  std::vector<decltype(make(0))> values;
  values.reserve(std::max(count, 0));
  for (int i = 0; i < count; ++i) values.push_back(make(i));
  return values;
}

template <class Handle>
auto Unwrap(const Handle* handles, int count) {
  return ListOf(count, [&](int i) { return Unwrap(handles[i]); });
}

// Writes as many as fit, and returns how many there are.
template <class Value, class Handle>
int WrapInto(const std::vector<Value>& values, Handle* handles, int capacity) {
  const int count = static_cast<int>(values.size());
  for (int i = 0; i < std::min(count, capacity); ++i) handles[i] = Wrap(values[i]);
  return count;
}

}  // namespace opdock::tf
