#include <opdock/scope.h>

#include <mutex>

namespace opdock {

struct Scope::Shared {
  explicit Shared(Graph graph) : graph(std::move(graph)) {}

  Graph graph;
  std::mutex mutex;
  std::map<std::string, int> next_numbers;  // by stem; guarded by `mutex`
};

Scope::Scope(Graph graph) : shared_(std::make_shared<Shared>(std::move(graph))) {}

Scope Scope::With(std::string_view prefix) const {
  Scope inner = Named("");
  if (!prefix.empty()) inner.prefix_.append(prefix).append("/");
  return inner;
}

Scope Scope::Named(std::string name) const {
  Scope named = *this;
  named.name_ = std::move(name);
  return named;
}

Scope Scope::After(const std::vector<Operation>& operations) const {
  Scope later = *this;
  later.control_inputs_.insert(later.control_inputs_.end(), operations.begin(), operations.end());
  return later;
}

Graph& Scope::graph() const { return shared_->graph; }

std::string Scope::UniqueName(std::string_view stem) const {
  const std::string base = prefix_ + std::string(stem);
  const auto numbered = [&](int number) {
    return number == 0 ? base : base + "_" + std::to_string(number);
  };
  const auto is_taken = [&](int number) { return bool{graph().FindOperation(numbered(number))}; };
  const std::lock_guard lock(shared_->mutex);
  int& next = shared_->next_numbers[base];
  // Other scopes may have taken many numbers, so the search takes ever longer strides.
  while (is_taken(next)) {
    int stride = 1;
    while (is_taken(next + 2 * stride - 1)) stride *= 2;
    next += stride;
  }
  return numbered(next++);
}

OperationBuilder Scope::NewOperation(const std::string& op) const {
  OperationBuilder builder =
      graph().NewOperation(op, name_.empty() ? UniqueName(op) : prefix_ + name_);
  for (const Operation& before : control_inputs_) builder.ControlInput(before);
  return builder;
}

Output Scope::Value(const Input& input, DType dtype) const {
  if (input.output_) return input.output_;
  if (!input.is_literal() || dtype == DType::kNone) dtype = input.dtype();
  if (const Tensor tensor = input.ToTensor(dtype)) {
    return NewOperation("Const").Attr("dtype", dtype).Attr("value", tensor).Finish();
  }
  std::vector<Output> items;
  items.reserve(input.items_.size());
  for (const Input& item : input.items_) items.push_back(Named("").Value(item, dtype));
  return NewOperation("Pack").InputList(items).Finish();
}

}  // namespace opdock
