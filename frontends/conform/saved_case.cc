#include "conform/saved_case.h"

#include "conform/recipe.h"
#include "conform/values.h"
#include "io/files.h"
#include "io/npy.h"

namespace opdock::conform {
namespace {

// Follows edges back from the last node. Besides the nodes under test, the graph has placeholders,
// constants, and variables that are each assigned a placeholder.
class CaseReader {
 public:
  CaseReader(const std::filesystem::path& folder, const Graph& graph)
      : folder_(folder), operations_(graph.Operations()) {}

  Case Read() {
    if (operations_.empty()) Refuse("has no nodes");
    test_.nodes[AddNode(operations_.back())].is_result = true;
    return test_;
  }

 private:
  [[noreturn]] void Refuse(const std::string& why) const {
    throw Error(Code::kInvalidArgument, (folder_ / "graph.pb").string() + " " + why);
  }

  int AddNode(const Operation& operation) {
    constexpr size_t kMostNodes = 1000;
    if (sources_.size() > kMostNodes) Refuse("is too large for a case");
    Case::Node node{operation.op(), operation.attrs()};
    for (const Output& input : operation.inputs()) node.sources.push_back(SourceOf(input));
    test_.nodes.push_back(std::move(node));
    return static_cast<int>(test_.nodes.size()) - 1;
  }

  Case::Source SourceOf(const Output& output) {
    const Operation from = output.operation();
    const auto [known, is_new] = sources_.try_emplace(from.name());
    if (is_new) {
      const std::optional<Case::Input> input = InputOf(from);
      if (input) test_.inputs.push_back(*input);
      known->second = input ? Case::Source{Case::kInput, static_cast<int>(test_.inputs.size()) - 1}
                            : Case::Source{AddNode(from)};
    }
    if (!known->second) Refuse("has a cycle");
    const Case::Source source = *known->second;
    return source.node == Case::kInput ? source : Case::Source{source.node, output.index()};
  }

  std::optional<Case::Input> InputOf(const Operation& operation) const {
    using enum Case::Role;
    const std::string& op = operation.op();
    if (op == "Placeholder") return {{ValueOf(operation), kFed}};
    if (op == "Const") return {{operation.attrs().at("value").tensors()[0], kConstant}};
    if (op == "Assign") return {{ValueOf(operation.inputs()[1]), kRefVariable}};
    if (op != "VarHandleOp") return {};
    for (const Operation& other : operations_) {
      if (other.op() == "AssignVariableOp" && other.inputs()[0].operation() == operation) {
        return {{ValueOf(other.inputs()[1]), kResourceVariable}};
      }
    }
    Refuse("never assigns variable " + operation.name());
  }

  Tensor ValueOf(const Output& placeholder) const {
    const std::string& name = placeholder.operation().name();
    if (!name.starts_with("input_") || name.find('/') != std::string::npos) {
      Refuse("must be fed through input_0, input_1 and so on, but has " + name);
    }
    const Attrs& attrs = placeholder.operation().attrs();
    const auto inside = attrs.find("_value");  // in the case of a trial
    if (inside != attrs.end() && inside->second.tensors().size() == 1)
      return inside->second.tensors()[0];
    Tensor value = io::ReadNpy(folder_ / (name + ".npy"));
    if (value.dtype() == placeholder.dtype()) return value;
    return FromNumbers(placeholder.dtype(), value.shape(), ToNumbers(value));  // NumPy lacks it
  }

  const std::filesystem::path& folder_;
  std::vector<Operation> operations_;
  std::map<std::string, std::optional<Case::Source>> sources_;
  Case test_;
};

}  // namespace

SavedCase LoadCase(const std::filesystem::path& folder, const Runtime& runtime) {
  Graph graph(runtime);
  try {
    graph.Import(io::ReadFile(folder / "graph.pb"));
  } catch (const Error& error) {
    io::RethrowFor(folder, error);
  }
  Case test = CaseReader(folder, graph).Read();
  const std::string op = test.nodes.size() == 1 ? test.nodes[0].op : kClaims;
  return {op, std::move(test)};
}

}  // namespace opdock::conform
