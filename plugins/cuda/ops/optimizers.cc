// The optimizers. common/update_rules.h has the maths.
#include <optional>

#include "common/update_loop.h"
#include "drivers/update.h"

namespace gpu {
namespace {

// The dense or the sparse form of a rule, with what each input is.
struct Form {
  Form(const RuleKernel& kernel, bool sparse)
      : rule(kernel),
        is_sparse(sparse),
        states(update::CountWords(kernel.family->state)),
        checks_ranges((kernel.family->traits &
                       (sparse ? update::kSparseChecksRanges : update::kDenseChecksRanges)) != 0) {
    for (std::string_view list : {rule.family->state, rule.family->inputs}) {
      while (!list.empty()) {
        const std::string_view name = list.substr(0, list.find(' '));
        list.remove_prefix(std::min(name.size() + 1, list.size()));
        if (name == "grad" || name == "delta") {
          gradient = names.size();
        } else if (names.size() >= states && name != "indices") {
          scalars.push_back(names.size());
        }
        if (is_sparse || name != "indices") names.push_back(name);
      }
    }
  }

  // Scalars stay on the device, unless the op must check them or they are no floats.
  bool IsOnHost(size_t scalar) const { return checks_ranges || names[scalar] == "global_step"; }

  RuleKernel rule;
  bool is_sparse;
  size_t states;
  bool checks_ranges;
  std::vector<std::string_view> names;
  size_t gradient = 0;  // the indices, if any, come next
  std::vector<size_t> scalars;
};

class Optimizer {
 public:
  Optimizer(const od::Node& node, const Form& form)
      : form_(form),
        kernel_(form.rule.find(node.Type("T"))),
        option_(form.rule.family->option != nullptr && node.Bool(form.rule.family->option)) {
    if (std::cmp_not_equal(form.names.size(), node.input_count())) od::Decline("unknown signature");
  }

  void operator()(od::Call& call) const {
    std::array<od::Record, update::kMaxStates> records;
    const auto variables = std::span(records).first(form_.states);
    for (size_t i = 0; i < form_.states; ++i) variables[i] = call.Handle(i);
    call.Lock(variables, od::Access::kWrite);
    for (const od::Record& variable : variables) variable.Read();
    const od::Tensor gradient = call.input(form_.gradient);
    const od::DimVector dims(variables[0].Read().dims());
    for (size_t i = 0; i < form_.states; ++i) {
      RequireDims(ReadVariable(variables[i], gradient.dtype()), dims, form_.names[i]);
    }
    UpdateBuilder builder(gradient, option_);
    for (const size_t input : form_.scalars) {
      const od::Tensor scalar = call.input(input);
      scalar.RequireRank(0, form_.names[input]);
      if (form_.IsOnHost(input)) {
        builder.AddScalar(Checked(scalar, form_.names[input]));
      } else {
        builder.AddScalar(scalar);
      }
    }
    std::optional<od::Tensor> rows;
    if (form_.is_sparse) {
      const od::Tensor indices = call.input(form_.gradient + 1);
      CheckRows(dims, gradient, indices);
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
  static double ValueOf(od::Tensor scalar) {
    switch (scalar.dtype()) {
      case OD_FLOAT32: return od::In<float>(scalar)[0];
      case OD_FLOAT64: return od::In<double>(scalar)[0];
      case OD_FLOAT16: return od::In<od::Half>(scalar)[0];
      case OD_BFLOAT16: return od::In<od::BFloat16>(scalar)[0];
      default: return static_cast<double>(scalar.Index(0));
    }
  }

  // Ftrl's option does away with dividing by lr, which may then be zero.
  double Checked(od::Tensor scalar, std::string_view name) const {
    const double value = ValueOf(scalar);
    if (!form_.checks_ranges) return value;
    if (name == "lr_power") {
      od::Require(value <= 0, name, " must be 0 or less, but is ", value);
    } else if (name == "lr" && !option_) {
      od::Require(value > 0, name, " must be positive, but is ", value);
    } else {
      od::Require(value >= 0, name, " must be 0 or more, but is ", value);
    }
    return value;
  }

  void CheckRows(od::Dims dims, od::Tensor gradient, od::Tensor indices) const {
    od::Require(!dims.empty(), "var is a scalar, which has no rows to update");
    indices.RequireRank(1, "indices");
    od::DimVector wanted(dims);
    wanted[0] = indices.size();
    RequireDims(gradient, wanted, "with a row for each of the indices, grad");
    od::Require(
        od::Product(dims.subspan(1)) > 0 || (form_.rule.family->traits & update::kNoEmptyRows) == 0,
        "var has shape ", dims, ", so its rows have no elements");
  }

  const Form& form_;
  Kernel kernel_;
  bool option_;
};

void RegisterForm(od::Plugin& plugin, const RuleKernel& rule, bool sparse) {
  if (rule.find == nullptr) return;
  const Form& form = plugin.Keep(Form(rule, sparse));
  uint64_t host_inputs = sparse ? od::Args(form.gradient + 1) : 0;
  for (const size_t input : form.scalars) host_inputs |= form.IsOnHost(input) ? od::Args(input) : 0;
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
