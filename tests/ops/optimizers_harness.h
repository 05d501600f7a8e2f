// Builds and runs one optimizer op. The tests of other backends use this too.
#pragma once

#include <iterator>
#include <sstream>

#include "common/update_rules.h"
#include "support/support.h"

namespace opdock::testing {

template <template <class> class... Rules>
std::vector<update::Family> FamiliesOf(update::RuleList<Rules...> /*rules*/) {
  return {Rules<float>::kFamily...};
}
inline std::vector<update::Family> AllFamilies() { return FamiliesOf(update::AllRules()); }

inline update::Family FamilyNamed(std::string_view name) {
  const std::vector<update::Family> families = AllFamilies();
  return *std::ranges::find(families, name, &update::Family::name);
}

inline std::vector<std::string> Words(const char* list) {
  std::istringstream stream(list);
  return {std::istream_iterator<std::string>(stream), {}};
}

inline bool IsSparse(const update::Family& family) {
  return std::ranges::count(Words(family.inputs), "indices") > 0;
}

struct Update {
  update::Family family;
  std::vector<Tensor> state;
  Tensor gradient;
  Tensor indices;  // if set, the update is sparse
  bool on_refs = false;
  bool flip_option = false;
  std::map<std::string, double> scalars = {
      {"alpha", 0.5},         {"lr", 0.25},          {"l1", 0.125},        {"l2", 0.5},
      {"l2_shrinkage", 0.25}, {"lr_power", -0.5},    {"rho", 0.75},        {"epsilon", 0.125},
      {"momentum", 0.5},      {"beta", 0.75},        {"beta1", 0.75},      {"beta2", 0.875},
      {"beta1_power", 0.5},   {"beta2_power", 0.75}, {"sign_decay", 0.75}, {"logbase", 0.5},
      {"global_step", 3}};
};

// Seeded state and gradient, within every rule's domain.
inline Update RandomUpdate(const update::Family& family, DType dtype, const Shape& shape) {
  Update update{.family = family, .gradient = Random(dtype, shape, 1)};
  for (const std::string& name : Words(family.state)) {
    const auto seed = static_cast<unsigned>(2 + update.state.size());
    update.state.push_back(name == "var" || name == "linear" ? Random(dtype, shape, seed)
                           : name == "mg" ? Random(dtype, shape, seed, -0.25, 0.25)
                                          : Random(dtype, shape, seed, 0.5, 1));
  }
  return update;
}

class UpdateRun {
 public:
  explicit UpdateRun(const Update& update, const Runtime& runtime = Portable())
      : graph_(runtime), session_(graph_) {
    const DType dtype = update.gradient.dtype();
    std::vector<Output> inputs;
    inputs.reserve(update.state.size());
    for (const Tensor& value : update.state) inputs.push_back(AddVariable(value, update.on_refs));
    for (const std::string& name : Words(update.family.inputs)) {
      if (name == "grad" || name == "delta") {
        inputs.push_back(AddFeed(update.gradient));
      } else if (name != "indices") {
        const DType type = name == "global_step" ? DType::kInt64 : dtype;
        inputs.push_back(AddFeed(FromDoubles(type, {}, {update.scalars.at(name), 0})));
      } else if (update.indices) {
        inputs.push_back(AddFeed(update.indices));
      }
    }
    Attrs attrs;
    if (update.flip_option) {
      attrs.emplace(update.family.option, std::string_view(update.family.option) != "update_slots");
    }
    const std::string op = std::string(update.on_refs ? "" : "Resource") +
                           (update.indices ? "SparseApply" : "Apply") + update.family.name;
    step_ = graph_.Add(op, inputs, attrs, "step");
  }

  UpdateRun& Step() {
    session_.Run(feeds_, {}, {step_});
    return *this;
  }
  std::vector<Tensor> State() { return session_.Run({}, values_); }
  std::string Plugin() {
    std::vector<Output> fed;
    fed.reserve(feeds_.size());
    for (const Feed& feed : feeds_) fed.push_back(feed.output);
    const std::vector<Placement> placements = session_.Explain(fed, {}, {step_});
    return std::ranges::find(placements, "step", &Placement::node)->plugin;
  }

 private:
  Output AddFeed(const Tensor& value) {
    feeds_.push_back({graph_.Add("Placeholder", {}, {{"dtype", value.dtype()}}), value});
    return feeds_.back().output;
  }

  Output AddVariable(const Tensor& value, bool is_ref) {
    const Attrs attrs = {{"dtype", value.dtype()},
                         {"shape", Shape::Unknown()},
                         {"shared_name", "state" + std::to_string(values_.size())}};
    const Output variable = graph_.Add(is_ref ? "VariableV2" : "VarHandleOp", {}, attrs);
    const Output start = graph_.Constant(value);
    session_.Run({}, {},
                 {is_ref ? graph_.Add("Assign", {variable, start}, {{"validate_shape", false}})
                         : graph_.Add("AssignVariableOp", {variable, start})});
    values_.push_back(
        is_ref ? variable : graph_.Add("ReadVariableOp", {variable}, {{"dtype", value.dtype()}}));
    return variable;
  }

  Graph graph_;
  Session session_;
  std::vector<Feed> feeds_;
  std::vector<Output> values_;
  Operation step_;
};

inline ::testing::AssertionResult AllNear(const std::vector<Tensor>& got,
                                          const std::vector<Tensor>& wanted, double tolerance) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    auto result =
        tolerance > 0 ? Near(got.at(i), wanted[i], tolerance) : Same(got.at(i), wanted[i]);
    if (!result) return result << " in tensor " << i;
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult AllSame(const std::vector<Tensor>& got,
                                          const std::vector<Tensor>& wanted) {
  return AllNear(got, wanted, 0);
}

}  // namespace opdock::testing
