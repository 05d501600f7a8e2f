// Opening a plugin's library, checking its ABI, and starting and stopping it.

#include <dlfcn.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <set>
#include <sstream>

#include "base/errors.h"
#include "registry/loaded_image.h"
#include "registry/plugin.h"

namespace opdock::internal {
namespace {

constexpr const char* kEntryPoint = "od_plugin_query";

// Taken as the host loads: its path may be relative, and the program may change its folder later.
const std::filesystem::path kHostFolder =
    std::filesystem::weakly_canonical(boost::dll::this_line_location().string()).parent_path();

std::string AbiName(uint32_t version) {
  return fmt::format("{}.{}", version >> 16U, version & 0xffffU);
}

// The folders in which a plugin is looked for by name, in order.
std::vector<std::string> SearchPath() {
  std::vector<std::string> folders;
  std::istringstream entries(TextOrEmpty(secure_getenv("OPDOCK_PLUGIN_PATH")));
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) folders.push_back(entry);
  }
  for (const std::filesystem::path& lib : {kHostFolder, {"/usr/local/lib"}, {"/usr/lib"}}) {
    const std::string folder = lib / "opdock";
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

// A plugin that brings private libraries has a folder to itself.
std::optional<std::filesystem::path> FindPlugin(const std::filesystem::path& folder,
                                                const std::string& name) {
  std::error_code ignored;
  for (const auto& path : {folder / (name + ".so"), folder / name / (name + ".so")}) {
    if (std::filesystem::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

std::string InstalledPlugins() {
  std::set<std::string> names;
  std::error_code ignored;
  for (const std::string& folder : SearchPath()) {
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      const std::filesystem::path& path = entry.path();
      const std::string name = path.extension() == ".so" ? path.stem() : path.filename();
      if (!name.starts_with('.') && FindPlugin(folder, name)) names.insert(name);
    }
  }
  return names.empty() ? "none" : Join(std::vector(names.begin(), names.end()));
}

void RequireFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status file = std::filesystem::status(path, error);
  // InstalledPluginPath points there for a name that it did not find.
  const bool was_searched_for = path.parent_path() == kHostFolder / "opdock";
  if (!std::filesystem::exists(file) && was_searched_for) {
    Fail(Code::kNotFound,
         "{}. Correct its `name` in the config, give it a `path`, or add its folder to "
         "OPDOCK_PLUGIN_PATH. Searched {}; installed plugins: {}",
         error.message(), Join(SearchPath()), InstalledPlugins());
  }
  if (!std::filesystem::exists(file)) {
    Fail(Code::kNotFound,
         "{}. Build the library, or correct its path. In a config, a relative `path` starts at the "
         "config's folder",
         error.message());
  }
  Require(std::filesystem::is_regular_file(file), "it is not a file; `path` must name a library");
}

SharedFile CopyOf(const std::filesystem::path& library) {
  const auto copy = std::make_shared<PrivateCopy>(library);
  return {copy, &copy->path()};
}

std::string LabelOf(const PluginConfig& entry) {
  return fmt::format("plugin '{}' ({})", entry.name, entry.path.string());
}

}  // namespace

class Plugin::Library {
 public:
  // Binding every symbol now makes a missing one an error here, not the end of the process later.
  explicit Library(const std::filesystem::path& path) try
      : handle_(path.string(),
                boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local) {
  } catch (const boost::system::system_error& error) {
    // Boost wraps the system loader's message in its own, and appends an unrelated errno.
    std::string_view reason = error.what();
    constexpr std::string_view kStart = "(dlerror system message: ";
    if (const size_t start = reason.find(kStart); start != std::string_view::npos) {
      reason = reason.substr(start + kStart.size(), reason.rfind("): ") - start - kStart.size());
    }
    Fail(Code::kFailedPrecondition,
         "it cannot be loaded as a shared library: {}. Rebuild it for this machine, and check "
         "with `ldd -r` that all it needs is installed",
         reason);
  }

  ~Library() {
    handle_.unload();
    ReleaseFilesOfUnloadedLibraries();
  }

  void* handle() const { return handle_.native(); }

  const od_plugin* Query() const {
    Require(handle_.has(kEntryPoint),
            "it is no opdock plugin: it does not export {}. See <opdock/plugin.h>", kEntryPoint);
    return handle_.get<const od_plugin*()>(kEntryPoint)();
  }

 private:
  boost::dll::shared_library handle_;
};

std::filesystem::path InstalledPluginPath(const std::string& name) {
  for (const std::string& folder : SearchPath()) {
    if (const auto path = FindPlugin(folder, name)) return *path;
  }
  return kHostFolder / "opdock" / (name + ".so");
}

const std::filesystem::path& HostFolder() { return kHostFolder; }

SharedFile CopyLibrary(const PluginConfig& entry) try {
  RequireFile(entry.path);
  SharedFile copy = CopyOf(entry.path);
  RequireLoadable(*copy);
  return copy;
} catch (...) {
  RethrowIn(LabelOf(entry));
}

Plugin::Plugin(PluginConfig config, const PluginHost& host, SharedFile copy)
    : config_(std::move(config)), budget_(host.budget), copy_(std::move(copy)) {
  folder_ = config_.path.parent_path();
  if (!host.cache_folder.empty()) cache_folder_ = host.cache_folder / name();
  for (const auto& [key, value] : config_.options) options_.push_back(value.ToAbi(key.c_str()));
  load_ = {{.struct_size = sizeof(od_load),
            .name = config_.name.c_str(),
            .folder = folder_.c_str(),
            .options = options_.data(),
            .option_count = static_cast<int32_t>(options_.size()),
            .threads = host.threads,
            .cache_folder = cache_folder_.empty() ? nullptr : cache_folder_.c_str()},
           this};
  // What a plugin throws points into its code, so it must be gone before the library is.
  std::optional<Error> failure;
  try {
    Open();
    Check(abi_.init(&host.table, &load_.raw, &instance_));
    is_loaded_ = true;
  } catch (...) {
    failure = CurrentError();
  }
  if (failure) Fail(failure->code(), "{}: {}", LabelOf(config_), failure->what());
}

void Plugin::Open() {
  RequireFile(file());
  // The system loader is the process's, so no other runtime may reach a library that is half set
  // up.
  static std::recursive_mutex loader_mutex;
  const std::lock_guard lock(loader_mutex);
  // While a library is open, the system loader answers its path with it, whatever the file holds.
  const LibraryHandle loaded = FindLoaded(file());
  if (loaded != nullptr && NotesOf(loaded.get()).find(ReadBuildId(file())) == std::string::npos) {
    copy_ = CopyOf(file());
  }
  const std::filesystem::path& path = file();
  RequireLoadable(path);
  build_id_ = ReadBuildId(path);
  library_ = std::make_unique<Library>(path);
  if (copy_ == nullptr && loaded == nullptr) DetachFromFile(library_->handle(), path);
  abi_ = ReadStruct(library_->Query());
  if (abi_.abi_needed > OD_ABI_VERSION) {
    Fail(Code::kFailedPrecondition,
         "it needs plugin ABI {}, but opdock {} offers {}. Upgrade opdock, or use an older build "
         "of the plugin",
         AbiName(abi_.abi_needed), Version(), AbiName(OD_ABI_VERSION));
  }
  Require(abi_.init != nullptr, "{} returned no od_plugin with a struct_size and an init function",
          kEntryPoint);
  if ((abi_.flags & OD_PLUGIN_RESIDENT) != 0) {
    dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

Plugin::~Plugin() {
  if (abi_.shutdown != nullptr) abi_.shutdown(instance_);
}

std::vector<std::string> Plugin::StaleLibraries() const {
  return FindStaleLibraries(library_->handle(), folder_);
}

PluginInfo Plugin::Describe() const {
  PluginInfo info{.name = name(),
                  .version = TextOrEmpty(abi_.version),
                  .path = config_.path,
                  .build_id = build_id_,
                  .abi_needed = AbiName(abi_.abi_needed),
                  .abi_built = AbiName(abi_.abi_built)};
  for (const DeviceSpec& device : devices_) info.devices.push_back(device.info);
  for (const Op& op : ops_) info.defined_ops.push_back(op.signature.name);
  for (const auto& [op, kernels] : kernels_) info.kernel_ops.push_back(op);
  std::ranges::sort(info.defined_ops);
  std::ranges::sort(info.kernel_ops);
  return info;
}

}  // namespace opdock::internal
