// The public Runtime, and what it knows between swaps.

#include "base/errors.h"
#include "services/runtime_state.h"
#include "services/shadow/shadow.h"

namespace opdock {
namespace internal {

RuntimeState::RuntimeState(const Config& config)
    : threads_(Complete({.threads = config.threads, .memory_limit = 1}).threads), pool_(threads_) {
  const Config complete = Complete(config);
  budget_->set_limit(complete.memory_limit);
  const auto source = [this](const PluginConfig& entry) {
    return Load(entry, entry.watch ? Plugin::Loading::kCopy : Plugin::Loading::kInPlace);
  };
  const auto first = std::make_shared<Generation>(complete, source, nullptr);
  current_ = first;
  AttachShadow(*first, nullptr);
  current_->WarnOfIdleRules();
  WatchIfAsked();
}

std::shared_ptr<const Generation> RuntimeState::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

const Op* RuntimeState::UseOp(std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (const auto used = used_ops_.find(name); used != used_ops_.end()) return &used->second;
  const Op* op = current_->FindOp(name);
  if (op == nullptr) return nullptr;
  const Op lasting{.signature = op->signature, .role = op->role, .abi = {.flags = op->abi.flags}};
  return &used_ops_.emplace(name, lasting).first->second;
}

}  // namespace internal

std::string_view Version() { return OPDOCK_VERSION; }

std::string BuildIdOf(const std::filesystem::path& library) {
  if (!std::filesystem::is_regular_file(library)) {
    internal::Fail(Code::kNotFound, "there is no file {}", library.string());
  }
  try {
    return internal::ReadBuildId(library);
  } catch (...) {
    internal::RethrowIn(library.string());
  }
}

Runtime::Runtime(const Config& config) : state_(std::make_shared<internal::RuntimeState>(config)) {}

int Runtime::threads() const { return state_->pool().size(); }

std::vector<PluginInfo> Runtime::Plugins() const {
  const auto generation = state_->current();
  std::vector<PluginInfo> infos;
  for (const auto& plugin : generation->plugins()) infos.push_back(plugin->Describe());
  return infos;
}

std::vector<OpInfo> Runtime::Ops() const {
  const auto generation = state_->current();
  const std::map sorted(generation->ops().begin(), generation->ops().end());
  std::vector<OpInfo> infos;
  infos.reserve(sorted.size());
  for (const auto& [name, op] : sorted) {
    infos.push_back({op->signature, op->summary, op->plugin->name(), op->Has(OD_OP_STATEFUL),
                     op->abi.gradient != nullptr});
  }
  return infos;
}

void Runtime::Swap(const std::string& plugin, const std::filesystem::path& library) const {
  state_->Swap(plugin, library);
}

void Runtime::RollBack(const std::string& plugin) const { state_->RollBack(plugin); }

void Runtime::Apply(const Config& config) const { state_->Apply(config); }

void Runtime::WaitForBuild(const std::string& plugin, const std::string& build_id,
                           std::chrono::milliseconds timeout) const {
  state_->WaitForBuild(plugin, build_id, timeout);
}

Comparison Runtime::ShadowReport() const {
  const auto generation = state_->current();
  if (generation->shadow == nullptr)
    internal::Fail(Code::kFailedPrecondition, "the config has no [shadow]");
  return generation->shadow->Report();
}

}  // namespace opdock
