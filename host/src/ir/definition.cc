#include "ir/definition.h"

#include "base/errors.h"
#include "base/limits.h"

namespace opdock::internal {
namespace {

// Values that placeholders brought in are shared, so this counts them as if they were written out.
void RequireModest(const FunctionRef& function, int depth, size_t& bytes) {
  Require(depth < kDeepestMessage, "functions in attributes nest deeper than the limit of {}",
          kDeepestMessage);
  bytes += function.name.size();
  for (const auto& [name, value] : function.attrs) {
    bytes += name.size() + sizeof value + value.size() * sizeof(int64_t);
    for (const std::string& text : value.strings()) bytes += text.size();
    for (const Shape& shape : value.shapes()) bytes += shape.dims().size() * sizeof(int64_t);
    for (const Tensor& tensor : value.tensors()) bytes += tensor.bytes().size();
    Require(bytes <= kLargestFunctionAttr,
            "a function's attributes take more than the limit of {} MiB; pass them as inputs",
            kLargestFunctionAttr >> 20U);
    for (const FunctionRef& inner : value.functions()) RequireModest(inner, depth + 1, bytes);
  }
}

FunctionRef FillIn(const FunctionTemplate& source, const Attrs& bindings) {
  FunctionRef function{source.name, {}};
  for (const AttrDefinition& attr : source.attrs) {
    function.attrs.emplace(attr.name, attr.Evaluate(bindings));
  }
  size_t bytes = 0;
  RequireModest(function, 0, bytes);
  return function;
}

// Each part comes after its length, and each list after its count, so that no two keys run
// together.
class KeyWriter {
 public:
  std::string Finish() && { return std::move(key_); }

  void Add(size_t number) { key_.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void Add(std::string_view text) { AddBytes(std::as_bytes(std::span(text))); }
  void Add(const Shape& shape) { Add(shape.ToString()); }
  void Add(const FunctionRef& function) { AddNamed(function.name, function.attrs); }
  void Add(const FunctionTemplate& function) { AddNamed(function.name, function.attrs); }
  template <class Value>
  void Add(const std::pair<const std::string, Value>& entry) {
    Add(std::string_view(entry.first));
    Add(entry.second);
  }
  void Add(const std::string& text) { Add(std::string_view(text)); }

  void Add(const Tensor& tensor) {
    Add(static_cast<size_t>(tensor.dtype()));
    Add(tensor.shape());
    if (tensor.dtype() != DType::kString) return AddBytes(tensor.bytes());
    for (const std::string_view text : tensor.values<String>()) Add(text);
  }

  void Add(const AttrValue& value) {
    Add(value.size());
    if (value.size() == 0) return;  // a file's empty list has no kind
    Add(static_cast<size_t>(value.kind()) * 2 + size_t{value.is_list()});
    AddBytes(std::as_bytes(value.ints()));
    AddBytes(std::as_bytes(value.floats()));
    AddBytes(std::as_bytes(value.bools()));
    AddBytes(std::as_bytes(value.types()));
    AddAll(value.strings());
    AddAll(value.shapes());
    AddAll(value.tensors());
    AddAll(value.functions());
  }

  void Add(const AttrDefinition& attr) {
    Add(attr.name);
    Add(attr.value.index());
    if (const auto* value = std::get_if<AttrValue>(&attr.value)) Add(*value);
    if (const auto* open = std::get_if<AttrDefinition::Placeholder>(&attr.value)) Add(open->attr);
    if (const auto* raw = std::get_if<AttrDefinition::Unreadable>(&attr.value)) Add(raw->bytes);
    if (const auto* functions = std::get_if<AttrDefinition::Functions>(&attr.value)) {
      Add(size_t{functions->is_list});
      AddAll(functions->templates);
    }
  }

  void Add(const NodeDefinition& node) {
    AddNamed(node.name, node.attrs);
    AddNamed(node.op, node.inputs);
    Add(node.device);
  }

  template <class Items>
  void AddAll(const Items& items) {
    Add(items.size());
    for (const auto& item : items) Add(item);
  }

 private:
  void AddBytes(std::span<const std::byte> bytes) {
    Add(bytes.size());
    key_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  template <class Items>
  void AddNamed(const std::string& name, const Items& items) {
    Add(name);
    AddAll(items);
  }

  std::string key_;
};

}  // namespace

AttrValue AttrDefinition::Evaluate(const Attrs& bindings) const {
  if (const auto* plain = std::get_if<AttrValue>(&value)) return *plain;
  if (const auto* unreadable = std::get_if<Unreadable>(&value)) throw Error(unreadable->error);
  if (const auto* placeholder = std::get_if<Placeholder>(&value)) {
    Require(bindings.contains(placeholder->attr), "the caller sets no attribute '{}'",
            placeholder->attr);
    return bindings.at(placeholder->attr);
  }
  const auto& [templates, is_list] = std::get<Functions>(value);
  if (!is_list) return FillIn(templates.at(0), bindings);
  std::vector<FunctionRef> functions;
  functions.reserve(templates.size());
  for (const FunctionTemplate& source : templates) functions.push_back(FillIn(source, bindings));
  return functions;
}

std::string KeyOf(const AttrValue& value) {
  KeyWriter key;
  key.Add(value);
  return std::move(key).Finish();
}

std::string KeyOf(const FunctionDefinition& function) {
  KeyWriter key;
  key.Add(function.signature.ToString());
  key.Add(size_t{function.is_stateful});
  key.AddAll(function.attrs);
  key.AddAll(function.nodes);
  key.AddAll(function.results);
  key.AddAll(function.effects);
  return std::move(key).Finish();
}

}  // namespace opdock::internal
