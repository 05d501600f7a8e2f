// Tables of single-op cases, with tensors written as text: "float[2,2] 1 2 3 4", "int32 7" for a
// scalar, or "[3] 1 2 3" for floats. Complex numbers take two values, and '' is the empty string.
// In a string, % and two hexadecimal digits stand for a byte.
#pragma once

#include "support/support.h"

namespace opdock::testing {

DType ParseDType(const std::string& name);
Tensor Literal(std::string_view text);
std::vector<Tensor> Literals(const std::vector<const char*>& texts);

inline AttrValue Ints(std::vector<int64_t> values) { return values; }

struct Example {
  const char* op;
  std::vector<const char*> inputs;
  std::vector<const char*> outputs;  // the first few
  Attrs attrs;
};
// Floats must agree to their dtype's precision, and all else exactly.
void ExpectResults(const std::vector<Example>& examples);
void ExpectTensors(const std::vector<Tensor>& got, const std::vector<const char*>& wanted);

struct Mistake {
  const char* op;
  std::vector<const char*> inputs;
  const char* message;  // a part of it
  Attrs attrs;
  Code code = Code::kInvalidArgument;
};
void ExpectRefusals(const std::vector<Mistake>& mistakes);

// A graph and its session, for ops with state. Inputs are literals, fed with unknown shapes.
class Bench {
 public:
  Graph& graph() { return graph_; }
  Session& session() { return session_; }

  Operation Variable(const char* value);
  Operation Resource(const char* value);
  // Runs a new node on `state` followed by `inputs`, and fetches all its outputs.
  std::vector<Tensor> Run(const std::string& op, std::vector<Output> state,
                          const std::vector<const char*>& inputs = {}, const Attrs& attrs = {});
  std::vector<Tensor> Fetch(Output output) { return session_.Run({}, {output}); }

 private:
  Graph graph_{Portable()};
  Session session_{graph_};
};

inline ::testing::AssertionResult Refuses(const std::string& message,
                                          const std::function<void()>& action) {
  return Fails(Code::kInvalidArgument, {message}, action);
}

}  // namespace opdock::testing
