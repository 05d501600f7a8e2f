// The optimizers. common/update_rules.h has the maths.
#include <optional>

#include "common/update_form.h"
#include "drivers/update.h"

namespace gpu {
namespace {

// A form of a rule, and its kernels.
struct Form : update::Form {
  // Scalars stay on the device, unless the op must check them or they are no floats.
  bool IsOnHost(int scalar) const { return checks_ranges || names[scalar] == "global_step"; }

  KernelFinder find;
};

class Optimizer {
 public:
  Optimizer(const od::Node& node, const Form& form)
      : form_(form), kernel_(form.find(node.Type("T"))), option_(form.OptionOf(node)) {}

  void operator()(od::Call& call) const {
    std::array<od::Record, update::kMaxStates> records;
    const auto variables = std::span(records).first(form_.states);
    for (int i = 0; i < form_.states; ++i) variables[i] = call.Handle(i);
    call.Lock(variables, od::Access::kWrite);
    for (const od::Record& variable : variables) variable.Read();
    const od::Tensor gradient = call.input(form_.gradient);
    const od::DimVector dims(variables[0].Read().dims());
    for (int i = 0; i < form_.states; ++i) {
      RequireDims(ReadVariable(variables[i], gradient.dtype()), dims, form_.names[i]);
    }
    UpdateBuilder builder(gradient, option_);
    for (const int input : form_.scalars) {
      const od::Tensor scalar = call.input(input);
      scalar.RequireRank(0, form_.names[input]);
      if (form_.IsOnHost(input)) {
        builder.AddScalar(form_.ReadScalar(call, input, option_).real());
      } else {
        builder.AddScalar(scalar);
      }
    }
    std::optional<od::Tensor> rows;
    if (form_.is_sparse) {
      const od::Tensor indices = call.input(form_.gradient + 1);
      form_.CheckRows(dims, gradient, indices);
      rows = UploadIndices(call, indices, dims[0], "indices");
    } else {
      RequireDims(gradient, dims, form_.names[form_.gradient]);
    }
    ForwardRef(call);
    if (gradient.size() == 0) return;

    for (const od::Record& variable : variables) builder.AddState(variable);
    if (rows) return builder.LaunchSparse(call, kernel_, *rows, dims);
    builder.LaunchDense(call, kernel_);
  }

 private:
  const Form& form_;
  Kernel kernel_;
  bool option_;
};

void RegisterForm(od::Plugin& plugin, const RuleKernel& rule, bool sparse) {
  if (rule.find == nullptr) return;
  const Form& form = plugin.Keep(Form{{*rule.family, sparse}, rule.find});
  uint64_t host_inputs = sparse ? od::Args(form.gradient + 1) : 0;
  for (const int input : form.scalars) host_inputs |= form.IsOnHost(input) ? od::Args(input) : 0;
  for (const std::string_view prefix : {"", "Resource"}) {
    if (prefix.empty() && (rule.family->traits & update::kResourceOnly) != 0) continue;
    const std::string op = od::Text(prefix, sparse ? "SparseApply" : "Apply", rule.family->name);
    plugin.KernelWith<Optimizer>(op.c_str(), {kFloats}, &form, OnGpu(host_inputs));
  }
}

}  // namespace

void RegisterOptimizers(od::Plugin& plugin, const Settings& /*settings*/) {
  for (const RuleKernel& rule : DenseRules()) RegisterForm(plugin, rule, false);
  for (const RuleKernel& rule : SparseRules()) RegisterForm(plugin, rule, true);
}

}  // namespace gpu
