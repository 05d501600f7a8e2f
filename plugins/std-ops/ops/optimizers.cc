// The optimizers. Each row of the table gives up to four ops: dense and sparse, on refs and on
// resources.
#include <algorithm>

#include "definitions.h"

namespace std_ops {
namespace {

enum Forms { kDenseOnly = 0, kSparse = 1, kResourceOnly = 2 };

struct Rule {
  std::string_view name;
  std::string_view title;
  std::string_view slots;   // the state after `var`
  std::string_view inputs;  // a sparse form takes `indices` after the gradient
  std::string_view attrs;
  int forms;
};

constexpr std::string_view kNesterov = "; use_nesterov: bool = false";
constexpr std::string_view kUpdateSlots = "; update_slots: bool = true";
constexpr std::string_view kLinearByRate = "; multiply_linear_by_lr: bool = false";
constexpr std::string_view kAdamInputs = "beta1_power beta2_power lr beta1 beta2 epsilon grad";

constexpr auto kRules = std::to_array<Rule>({
    {"Adadelta", "Adadelta", "accum accum_update", "lr rho epsilon grad", "", kSparse},
    {"Adagrad", "Adagrad", "accum", "lr grad", kUpdateSlots, kSparse},
    {"AdagradDA", "Adagrad with dual averaging",
     "gradient_accumulator gradient_squared_accumulator", "grad lr l1 l2 global_step", "", kSparse},
    {"AdagradV2", "Adagrad with an epsilon", "accum", "lr epsilon grad", kUpdateSlots, kSparse},
    {"Adam", "Adam", "m v", kAdamInputs, kNesterov, kDenseOnly},
    {"AdamWithAmsgrad", "AMSGrad", "m v vhat", kAdamInputs, "", kResourceOnly},
    {"AdaMax", "AdaMax", "m v", "beta1_power lr beta1 beta2 epsilon grad", "", kDenseOnly},
    {"AddSign", "AddSign", "m", "lr alpha sign_decay beta grad", "", kDenseOnly},
    {"CenteredRMSProp", "centered RMSProp", "mg ms mom", "lr rho momentum epsilon grad", "",
     kSparse},
    {"Ftrl", "FTRL-Proximal", "accum linear", "grad lr l1 l2 lr_power", kLinearByRate, kSparse},
    {"FtrlV2", "FTRL-Proximal with L2 shrinkage", "accum linear",
     "grad lr l1 l2 l2_shrinkage lr_power", kLinearByRate, kSparse},
    {"GradientDescent", "gradient descent", "", "alpha delta", "", kDenseOnly},
    {"KerasMomentum", "momentum that includes the learning rate", "accum", "lr grad momentum",
     kNesterov, kSparse | kResourceOnly},
    {"Momentum", "gradient descent with momentum", "accum", "lr grad momentum", kNesterov, kSparse},
    {"PowerSign", "PowerSign", "m", "lr logbase sign_decay beta grad", "", kDenseOnly},
    {"ProximalAdagrad", "Adagrad with L1 and L2 shrinkage", "accum", "lr l1 l2 grad", "", kSparse},
    {"ProximalGradientDescent", "gradient descent with L1 and L2 shrinkage", "",
     "alpha l1 l2 delta", "", kSparse},
    {"RMSProp", "RMSProp", "ms mom", "lr rho momentum epsilon grad", "", kSparse},
});

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

bool IsGradient(std::string_view input) { return input == "grad" || input == "delta"; }

const Rule& RuleOf(std::string_view op) {
  constexpr std::string_view kVerb = "Apply";
  return *std::ranges::find(kRules, op.substr(op.find(kVerb) + kVerb.size()), &Rule::name);
}

// Narrows the variable's shape by that of a gradient for some of its rows.
Shape MergeRows(const Shape& variable, const Shape& gradient, const Shape& indices) {
  WithRankAtLeast(variable, 1, "var");
  WithRankAtLeast(gradient, 1, "grad");
  MergeSizes(gradient.dim(0), Length(indices, "indices"),
             "the numbers of gradient rows and indices");
  return Join({variable.dim(0)},
              Merge(From(variable, 1), From(gradient, 1), "the rows of var and grad"));
}

void UpdateShape(Inference& node) {
  const Rule& rule = RuleOf(node.op());
  Shape shape = VariableShape(node.input(0));
  int next = 1;
  for (const std::string_view slot : Words(rule.slots)) {
    shape = Merge(shape, VariableShape(node.input(next++)), od::Text("var and ", slot));
  }
  for (const std::string_view input : Words(rule.inputs)) {
    const Shape given = node.shape(next++);
    if (!IsGradient(input)) {
      RequireScalar(given, input);
    } else if (node.op().find("Sparse") != std::string_view::npos) {
      shape = MergeRows(shape, given, node.shape(next++));
    } else {
      shape = Merge(shape, given, od::Text("var and ", input));
    }
  }
  if (node.output_count() > 0) node.Set(0, shape);
}

void DefineForm(od::Plugin& plugin, const Rule& rule, bool resource, bool sparse) {
  const char* const state = resource ? ": resource" : ": ref T";
  std::string signature = od::Text(resource ? "Resource" : "", sparse ? "Sparse" : "", "Apply",
                                   rule.name, "(var", state);
  for (const std::string_view slot : Words(rule.slots)) signature += od::Text(", ", slot, state);
  for (const std::string_view input : Words(rule.inputs)) {
    signature += sparse && IsGradient(input)
                     ? ", grad: T, indices: Tindices"
                     : od::Text(", ", input, input == "global_step" ? ": int64" : ": T");
  }
  signature += od::Text(") -> (", resource ? "" : "out: ref T", ") {T: type in [numeric]; ",
                        sparse ? "Tindices: type in [int32,int64]; " : "",
                        "use_locking: bool = false", rule.attrs, "}");
  const std::string summary =
      od::Text("One step of ", rule.title, " on ", sparse ? "some rows of " : "",
               resource ? "a variable." : "a ref variable.");
  plugin.Op(signature, {summary.c_str(), UpdateShape, nullptr, kWrites});
}

}  // namespace

void RegisterOptimizers(od::Plugin& plugin) {
  for (const Rule& rule : kRules) {
    for (const bool resource : {false, true}) {
      if (!resource && (rule.forms & kResourceOnly) != 0) continue;
      DefineForm(plugin, rule, resource, /*sparse=*/false);
      if ((rule.forms & kSparse) != 0) DefineForm(plugin, rule, resource, /*sparse=*/true);
    }
  }
}

}  // namespace std_ops
