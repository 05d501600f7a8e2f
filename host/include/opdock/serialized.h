// Parts of a graph as TensorFlow's binary messages. Parsing throws INVALID_ARGUMENT.
#pragma once

#include <opdock/graph.h>

namespace opdock {

AttrValue ParseAttrValue(std::string_view bytes);
Shape ParseTensorShape(std::string_view bytes);

std::string SerializeAttrValue(const AttrValue& value);
std::string SerializeTensorShape(const Shape& shape);
std::string SerializeNodeDef(Operation operation);
std::string SerializeOpList(std::span<const OpInfo> ops);
// Of an op or a function. Throws NOT_FOUND.
OpInfo DescribeOp(const Graph& graph, std::string_view op);
std::string SerializeOpDef(const OpInfo& op);
std::string SerializeVersionDef(const Graph& graph);

// A function outside any graph.
class FunctionDef {
 public:
  struct Naming {
    std::vector<std::string> outputs;  // empty picks names
    std::string description;
    bool appends_hash = false;                   // of the definition, to the function's name
    std::map<std::string, std::string> effects;  // by their nodes' names, which the others keep
  };

  explicit FunctionDef(std::string bytes);
  FunctionDef(const Graph& body, const FunctionSpec& spec, const Naming& naming);
  static std::vector<FunctionDef> AllOf(const Graph& graph);

  const std::string& name() const { return name_; }
  const std::string& bytes() const { return bytes_; }
  std::optional<AttrValue> FindAttr(const std::string& attr) const;
  void SetAttr(const std::string& attr, const AttrValue& value);

  // Adds it, and `gradient` as its gradient. What the graph already has is no error.
  void AddTo(Graph& graph, const FunctionDef* gradient = nullptr) const;

 private:
  std::string name_;
  std::string bytes_;
};

}  // namespace opdock
