#include "conform/probe.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <utility>

namespace opdock::conform {
namespace {

namespace fs = std::filesystem;

Probe* current_probe = nullptr;

void* Open(const fs::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(Code::kFailedPrecondition, dlerror());
  return library;
}

bool IsMapped(const fs::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

const od_plugin* Query(void* library) {
  return reinterpret_cast<decltype(&od_plugin_query)>(dlsym(library, "od_plugin_query"))();
}

struct Claimed {
  od_kernel kernel;  // first, so that the claim's functions can find the rest from it
  od_claim claim;
};

// The bytes of every constant that a compiler can reach.
std::string ConstantsOf(const od_compilation& task) {
  std::string bytes;
  for (const od_subgraph_node* entry : std::span(task.graph->nodes, task.graph->node_count)) {
    for (const od_info* input : std::span(entry->node->inputs, entry->node->input_count)) {
      const od_tensor* constant = input->constant;
      if (constant == nullptr || constant->count == 0) continue;
      bytes.append(static_cast<const char*>(constant->data),
                   constant->count * od::SizeOf(constant->dtype));
    }
  }
  return bytes;
}

od_status* Compile(void* data, const od_compilation* task, void** out_compiled) {
  const Claimed& claimed = *static_cast<Claimed*>(data);
  const std::string before = ConstantsOf(*task);
  od_status* status = claimed.claim.compile(claimed.kernel.data, task, out_compiled);
  if (ConstantsOf(*task) != before) Probe::Current().Report("`compile` changes a frozen input");
  return status;
}

od_status* Claim(od_subgraph* graph, const od_claim* theirs) {
  od_claim claim = Whole(theirs);
  auto* claimed = new Claimed{Whole(claim.kernel), claim};
  od_kernel kernel = Watched(&claimed->kernel);
  kernel.compute = [](void* instance, od_call* call) {
    od_status* status = ComputeWatched(instance, call);
    if (status == nullptr) ++Probe::Current().claim_calls;
    return status;
  };
  claim.kernel = &kernel;
  claim.release = [](void* data) {
    const std::unique_ptr<Claimed> done(static_cast<Claimed*>(data));
    if (done->claim.release != nullptr) done->claim.release(done->kernel.data);
  };
  if (claim.compile != nullptr) claim.compile = Compile;
  claim.release_compiled = [](void* data, void* compiled) {
    const Claimed& owner = *static_cast<Claimed*>(data);
    if (owner.claim.release_compiled != nullptr)
      owner.claim.release_compiled(owner.kernel.data, compiled);
  };
  return Probe::Current().host().claim(graph, &claim);
}

}  // namespace

Probe::Probe(const PluginConfig& plugin)
    : config_(plugin), path_(fs::absolute(plugin.path)), folder_(fs::path(path_).parent_path()) {
  // A library that also serves as the reference has the host's own table already.
  const bool needs_copy = IsMapped(path_);
  if (needs_copy) {
    static int copies = 0;
    const fs::path copy =
        fs::temp_directory_path() / fmt::format("opdock-conform-{}-{}.so", getpid(), ++copies);
    fs::copy_file(std::exchange(path_, copy), copy);
  }
  library_ = Open(path_);
  if (needs_copy) fs::remove(path_);
  plugin_ = Whole(Query(library_));

  config_.path = fs::read_symlink("/proc/self/exe").parent_path() / OPDOCK_CONFORM_RELAY;
  relay_ = Open(config_.path);
  od_plugin& relayed = *const_cast<od_plugin*>(Query(relay_)) = plugin_;
  relayed.init = Init;
  current_probe = this;
}

Probe::~Probe() {
  Close();
  dlclose(relay_);
  current_probe = nullptr;
}

Probe& Probe::Current() { return *current_probe; }

void Probe::Close() {
  if (cache_bytes_ != 0) {
    Report(
        fmt::format("{} bytes from allocate_cache are never released", cache_bytes_.exchange(0)));
  }
  if (library_ == nullptr || (plugin_.flags & OD_PLUGIN_RESIDENT) != 0) return;
  dlclose(std::exchange(library_, nullptr));
  if (IsMapped(path_)) {
    Report(
        "the library stays mapped after it is closed, so each swap would add a copy. Export only "
        "od_plugin_query and avoid thread_local destructors, or declare OD_PLUGIN_RESIDENT");
  }
}

bool Probe::HasKernel(const std::string& op,
                      const std::vector<std::pair<std::string, DType>>& types) const {
  return std::ranges::any_of(kernels_, [&](const Registered& kernel) {
    if (kernel.op != op) return false;
    for (const auto& [attr, dtypes] : kernel.constraints) {
      for (const auto& [name, dtype] : types) {
        if (name == attr && (dtypes & OD_DTYPE_BIT(dtype)) == 0) return false;
      }
    }
    return true;
  });
}

void Probe::Report(const std::string& fault) {
  const std::lock_guard lock(mutex_);
  if (fault_.empty()) fault_ = fault;
}

std::string Probe::TakeFault() {
  const std::lock_guard lock(mutex_);
  return std::exchange(fault_, "");
}

od_status* Probe::Init(const od_host* host, const od_load* load, void** out_instance) {
  Probe& probe = Current();
  probe.host_ = host;
  probe.host_load_ = load;
  probe.load_ = *load;
  probe.load_.folder = probe.folder_.c_str();
  return probe.plugin_.init(&Table(*host), &probe.load_, out_instance);
}

const od_host& Probe::Table(const od_host& host) {
  static od_host table;
  table = host;
  WatchCallEntries(table);
  table.claim = Claim;
  table.log = [](const od_load*, od_log_level level, const char* message) {
    Current().host_->log(Current().host_load_, level, message);
  };
  table.allocate_cache = [](const od_load*, size_t bytes, void** out_memory) {
    od_status* status = Current().host_->allocate_cache(Current().host_load_, bytes, out_memory);
    if (status == nullptr) Current().cache_bytes_ += static_cast<int64_t>(bytes);
    return status;
  };
  table.release_cache = [](const od_load*, void* memory, size_t bytes) {
    Current().cache_bytes_ -= static_cast<int64_t>(bytes);
    Current().host_->release_cache(Current().host_load_, memory, bytes);
  };
  table.register_op = [](const od_load*, const od_op* op) {
    return Current().host_->register_op(Current().host_load_, op);
  };
  table.register_gradient = [](const od_load*, const char* op, void* data,
                               od_status* (*gradient)(void*, const od_gradient*)) {
    return Current().host_->register_gradient(Current().host_load_, op, data, gradient);
  };
  table.register_kernel = [](const od_load*, const od_kernel* theirs) {
    Registered& entry = Current().kernels_.emplace_back(Registered{.kernel = Whole(theirs)});
    entry.op = entry.kernel.op;
    for (const od_constraint& c :
         std::span(entry.kernel.constraints, entry.kernel.constraint_count)) {
      entry.constraints.emplace_back(c.attr, c.dtypes);
    }
    const od_kernel kernel = Watched(&entry.kernel);
    return Current().host_->register_kernel(Current().host_load_, &kernel);
  };
  table.register_claimer = [](const od_load*, const od_claimer* claimer) {
    Current().has_claimer_ = true;
    return Current().host_->register_claimer(Current().host_load_, claimer);
  };
  table.register_device = [](const od_load*, const od_device* device) {
    od_device& kept = Current().devices_.emplace_back(Whole(device));
    kept.name = kept.description = nullptr;  // they were only borrowed
    return Current().host_->register_device(Current().host_load_, device);
  };
  return table;
}

}  // namespace opdock::conform
