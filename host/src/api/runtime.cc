// The public Runtime.

#include "base/errors.h"
#include "registry/complete_config.h"
#include "services/runtime_state.h"

namespace opdock {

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

Runtime::Runtime(const Config& config)
    : state_(std::make_shared<internal::RuntimeState>(internal::Complete(config))) {}

int Runtime::threads() const { return state_->pool.size(); }

std::vector<PluginInfo> Runtime::Plugins() const {
  const auto generation = state_->registry.current();
  std::vector<PluginInfo> infos;
  for (const auto& plugin : generation->plugins()) infos.push_back(plugin->Describe());
  return infos;
}

std::vector<OpInfo> Runtime::Ops() const {
  const auto generation = state_->registry.current();
  const std::map sorted(generation->ops().begin(), generation->ops().end());
  std::vector<OpInfo> infos;
  infos.reserve(sorted.size());
  for (const auto& [name, op] : sorted) {
    infos.push_back({op->signature, op->summary, op->plugin->name(), op->Has(OD_OP_STATEFUL),
                     generation->FindGradient(*op, {}).function != nullptr});
  }
  return infos;
}

void Runtime::Swap(const std::string& plugin, const std::filesystem::path& library,
                   const SwapOptions& options) const {
  state_->swapper.Swap(plugin, library, options);
}

void Runtime::RollBack(const std::string& plugin) const { state_->swapper.RollBack(plugin); }

void Runtime::Apply(const Config& config) const {
  state_->swapper.Apply(config);
  state_->watcher.StartIfAsked();
}

void Runtime::WaitForBuild(const std::string& plugin, const std::string& build_id,
                           std::chrono::milliseconds timeout) const {
  state_->swapper.WaitForBuild(plugin, build_id, timeout);
}

Comparison Runtime::ShadowReport() const {
  const std::shared_ptr<internal::Shadow> shadow = state_->swapper.active().shadow;
  if (shadow == nullptr) internal::Fail(Code::kFailedPrecondition, "the config has no [shadow]");
  return shadow->Report();
}

std::string Runtime::Status() const { return StatusOf(*state_); }

}  // namespace opdock
