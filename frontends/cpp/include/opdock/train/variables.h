// Resource variables with their initial values.
#pragma once

#include <opdock/scope.h>

namespace opdock::train {

struct Variable {
  // Its name in the graph and in checkpoints.
  const std::string& name() const { return handle.operation().name(); }
  DType dtype() const { return handle.held_dtype(); }
  const Shape& shape() const { return handle.held_shape(); }
  // As an input of an op, a variable stands for its value.
  operator Output() const { return value; }

  Output handle;  // for ResourceGather, AssignVariableOp and the like
  Output value;
  Operation initializer;
  bool trainable = true;
};

struct VariableList;

struct VariableOptions {
  bool trainable = true;
};

// Shell patterns for the names of variables, such as "encoder/layer_5/*". A `*` matches `/` too.
// Each pattern must match a variable.
struct AdoptOptions {
  // If not set, all variables of real numbers.
  std::optional<std::vector<std::string>> trainable;
  // These stay as they are even so, and so do a batch norm's moving mean and variance.
  std::vector<std::string> frozen;
};

// The state of a model: what Minimize trains and adds to, and what a Saver saves.
// A copy is a list of its own: a Saver follows the one that it was given, also through a move.
class Variables {
 public:
  Variables();
  Variables(const Variables& other);
  Variables(Variables&& other) noexcept;
  Variables& operator=(const Variables& other);
  Variables& operator=(Variables&& other) noexcept;
  ~Variables();

  // The variable is named `name` after the scope's prefix. It gets the dtype and the shape of
  // `initial`, which must be fully known and must not depend on other variables.
  Variable Add(const Scope& scope, const std::string& name, const Input& initial,
               const VariableOptions& options = {});
  // Adds variables that the graph has already, such as those of an AppliedSignature, and returns
  // them. Their initializers do nothing, so they keep the values that were loaded. It passes over
  // those that it has, and over frozen ones that no saver can cover: refs, strings and those of an
  // unknown shape.
  std::vector<Variable> Adopt(const Scope& scope, const std::vector<Operation>& handles,
                              const AdoptOptions& options = {});

  const std::vector<Variable>& all() const;
  // The targets of the run that gives every variable its initial value.
  std::vector<Operation> initializers() const;

 private:
  friend class Saver;
  std::shared_ptr<VariableList> list_;
};

// Initial values. The random ones are for weights whose last two axes are inputs and outputs, and
// are the same for the same seed.
Output Zeros(const Scope& scope, const Shape& shape, DType dtype = DType::kFloat32);
// Uniform, with a variance of 2 / (fan-in + fan-out).
Output GlorotUniform(const Scope& scope, const Shape& shape, int64_t seed,
                     DType dtype = DType::kFloat32);
// Normal, with a variance of 2 / fan-in, which suits ReLU.
Output HeNormal(const Scope& scope, const Shape& shape, int64_t seed,
                DType dtype = DType::kFloat32);

}  // namespace opdock::train
