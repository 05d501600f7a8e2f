// Checking and copying what a plugin registers.

#include <map>

#include "base/errors.h"
#include "registry/plugin.h"

namespace opdock::internal {
namespace {

// The ops that the host knows by name, each with the least that its signature must offer.
struct Structure {
  Role role;
  size_t inputs;
  size_t outputs;
  std::vector<std::string> attrs = {};
};

Role RoleOf(const Signature& signature, uint32_t flags) {
  using enum Role;
  static const std::map<std::string_view, Structure> kStructures = {
      {"Placeholder", {kPlaceholder, 0, 1}},
      {"Const", {kConst, 0, 1, {"value"}}},
      {"Switch", {kSwitch, 2, 2}},
      {"Merge", {kMerge, 1, 2}},
      {"Enter", {kEnter, 1, 1, {"frame_name", "is_constant"}}},
      {"Exit", {kExit, 1, 1}},
      {"NextIteration", {kNextIteration, 1, 1}},
      {"ControlTrigger", {kTrigger, 0, 0}},
      {"PartitionedCall", {kPartitionedCall, 1, 1, {"f"}}},
      {"BatchFunction", {kPartitionedCall, 2, 1, {"f"}}},
      {"SymbolicGradient", {kSymbolicGradient, 1, 1, {"f"}}},
      {"If", {kIf, 2, 1, {"then_branch", "else_branch"}}},
      {"Case", {kCase, 2, 1, {"branches"}}},
      {"While", {kWhile, 1, 1, {"cond", "body"}}},
      {"For", {kWhile, 4, 1, {"body"}}},
  };
  std::string_view name = signature.name;
  for (const std::string_view variety : {"Ref", "Stateful", "Stateless"}) {
    if (name.starts_with(variety)) name.remove_prefix(variety.size());
  }
  const auto found = kStructures.find(name);
  if (found == kStructures.end() && (flags & OD_OP_FORWARDS) != 0) return kForward;
  if (found == kStructures.end()) return kKernel;
  const Structure& structure = found->second;
  Require(signature.inputs.size() == structure.inputs &&
              signature.outputs.size() == structure.outputs &&
              std::ranges::all_of(structure.attrs,
                                  [&](const auto& attr) { return signature.FindAttr(attr); }),
          "the host itself runs op {}, so it must have TensorFlow's signature", signature.name);
  return structure.role;
}

}  // namespace

Kernel Kernel::FromAbi(const od_kernel* raw, const Plugin& plugin) {
  const od_kernel abi = ReadStruct(raw);
  Require(abi.op != nullptr && abi.compute != nullptr,
          "an od_kernel needs a struct_size, an op and a compute function");
  Kernel kernel{.op = abi.op, .device = TextOrEmpty(abi.device), .abi = abi, .plugin = &plugin};
  for (const od_constraint& constraint : std::span(abi.constraints, abi.constraint_count)) {
    Require(constraint.attr != nullptr, "a constraint of the {} kernel names no attribute", abi.op);
    kernel.constraints.emplace_back(constraint.attr, constraint.dtypes);
  }
  return kernel;
}

void Plugin::RequireLoading() const {
  if (is_loaded_) Fail(Code::kFailedPrecondition, "a plugin can register only during its init");
}

void Plugin::Register(const od_op* op) {
  RequireLoading();
  const od_op abi = ReadStruct(op);
  Require(abi.signature != nullptr, "an od_op needs a struct_size and a signature");
  Signature signature = Signature::Parse(abi.signature);
  const Role role = RoleOf(signature, abi.flags);
  ops_.push_back({std::move(signature), TextOrEmpty(abi.summary), role, abi, this});
}

void Plugin::Register(const od_kernel* kernel) {
  RequireLoading();
  Kernel copy = Kernel::FromAbi(kernel, *this);
  std::vector<Kernel>& siblings = kernels_[copy.op];
  siblings.push_back(std::move(copy));
}

void Plugin::Register(const od_claimer* claimer) {
  RequireLoading();
  const od_claimer abi = ReadStruct(claimer);
  Require(abi.inspect != nullptr, "an od_claimer needs a struct_size and an inspect function");
  claimers_.push_back(abi);
}

void Plugin::Register(const od_device* device) {
  RequireLoading();
  const od_device abi = ReadStruct(device);
  Require(abi.name != nullptr, "an od_device needs a struct_size and a name");
  Require(abi.ordinal >= 0 && abi.allocate && abi.release && abi.upload && abi.download &&
              abi.copy && abi.create_stream && abi.destroy_stream && abi.record_event &&
              abi.await_event && abi.destroy_event && abi.begin_run && abi.end_run,
          "device {} needs an ordinal from 0, and every function of od_device", abi.name);
  devices_.push_back(
      {{abi.name, abi.ordinal, TextOrEmpty(abi.description)}, name(), abi, build_id_});
}

void Plugin::Register(const char* op, GradientFunction gradient) {
  RequireLoading();
  Require(op != nullptr && gradient.function != nullptr, "a gradient needs an op and a function");
  Require(gradients_.emplace(op, gradient).second, "the gradient of {} is registered twice", op);
}

GradientFunction Plugin::GradientOf(const std::string& op) const {
  const auto found = gradients_.find(op);
  return found != gradients_.end() ? found->second : GradientFunction();
}

std::span<const Kernel> Plugin::KernelsOf(const std::string& op) const {
  const auto found = kernels_.find(op);
  if (found == kernels_.end()) return {};
  return found->second;
}

}  // namespace opdock::internal
