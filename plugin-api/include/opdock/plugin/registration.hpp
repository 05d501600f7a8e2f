// Registering ops and kernels, and the plugin's entry point.
#pragma once

#include <opdock/plugin/inference.hpp>
#include <opdock/plugin/kernel.hpp>

#include <forward_list>
#include <memory>

namespace od {

class Gradient;

struct OpOptions {
  const char* summary = nullptr;
  void (*infer)(Inference&) = nullptr;
  void (*gradient)(Gradient&) = nullptr;
  uint32_t flags = 0;  // OD_OP_*
};

// Where a kernel and its arguments are; see od_kernel. The sets are made with od::Args.
struct Residence {
  const char* device = nullptr;
  uint64_t host_inputs = 0;
  uint64_t host_outputs = 0;
  uint64_t carried_inputs = 0;
};

// A set of a signature's arguments, as in `od::Args(0, 2)`.
template <class... Indices>
constexpr uint64_t Args(Indices... arguments) {
  return ((uint64_t{1} << arguments) | ...);
}

// One load of the plugin. It lives until the host shuts the plugin down.
class Plugin {
 public:
  explicit Plugin(const od_load* load) : load_(load) {}

  const od_load* load() const { return load_; }
  // See od_load. Null if there is none.
  const char* cache_folder() const {
    return OD_HAS(load_, od_load, cache_folder) ? load_->cache_folder : nullptr;
  }
  void Log(od_log_level level, const std::string& message) const {
    Host().log(load_, level, message.c_str());
  }

  // The config's options, which must all be among `known`. A plugin that never asks takes none.
  Attrs Options(std::initializer_list<std::string_view> known) {
    options_checked_ = true;
    const Attrs options({load_->options, static_cast<size_t>(load_->option_count)});
    std::string names;
    for (const std::string_view name : known) names += Text(names.empty() ? "" : ", ", name);
    for (const od_attr& option : options.attrs()) {
      Require(std::find(known.begin(), known.end(), option.name) != known.end(), "unknown option '",
              option.name, "'; this plugin takes ", names.empty() ? "none" : names);
    }
    return options;
  }
  bool options_checked() const { return options_checked_; }

  // Holds `value` until shutdown: for what the kernels of one load share.
  template <class T>
  const T& Keep(T value) {
    return *static_cast<const T*>(kept_.emplace_front(std::make_shared<T>(std::move(value))).get());
  }

  // The file that calls this includes <opdock/plugin.hpp>. See od_op for the signature's form.
  template <class Task = Gradient>
  void Op(const std::string& signature, const OpOptions& options = {}) {
    od_op op{};
    op.struct_size = sizeof op;
    op.signature = signature.c_str();
    op.summary = options.summary;
    op.flags = options.flags;
    op.data = &ops_.emplace_front(options);
    if (options.infer != nullptr) op.infer = &Infer;
    if (options.gradient != nullptr) op.gradient = &Differentiate<Task>;
    Check(Host().register_op(load_, &op));
  }

  // Gives a gradient to an op of any plugin. The file that calls this includes <opdock/plugin.hpp>.
  template <class Task = Gradient>
  void GradientOf(const char* op, void (*gradient)(Gradient&)) {
    RequireAbi11(OD_HAS(&Host(), od_host, register_gradient), "a gradient for another's op");
    OpOptions& options = ops_.emplace_front();
    options.gradient = gradient;
    Check(Host().register_gradient(load_, op, &options, &Differentiate<Task>));
  }

  // Registers a function or a class as the kernel of `op`; see kernel.hpp.
  template <auto kFunction>
  void Kernel(const char* op, std::initializer_list<od_constraint> constraints = {},
              const Residence& residence = {}) const {
    Kernel(op, constraints, detail::FunctionKernel<kFunction>(), residence);
  }
  template <class Class>
  void Kernel(const char* op, std::initializer_list<od_constraint> constraints = {},
              const Residence& residence = {}) const {
    Kernel(op, constraints, detail::ClassKernel<Class>(), residence);
  }
  // The class is built from the node and `data`, which must outlive the plugin's kernels.
  template <class Class, class Data>
  void KernelWith(const char* op, std::initializer_list<od_constraint> constraints,
                  const Data* data, const Residence& residence = {}) const {
    od_kernel kernel = detail::ClassKernel<Class, Data>();
    kernel.data = const_cast<Data*>(data);
    Kernel(op, constraints, kernel, residence);
  }
  // Registers Class<T> for each T, for the nodes whose attribute `attr` is that type.
  template <template <class> class Class, class... Ts>
  void Kernel(const char* op, const char* attr, Types<Ts...> /*types*/) const {
    (Kernel<Class<Ts>>(op, {{attr, OD_DTYPE_BIT(kDType<Ts>)}}), ...);
  }
  [[gnu::noinline]] void Kernel(const char* op, std::initializer_list<od_constraint> constraints,
                                od_kernel kernel, const Residence& residence = {}) const {
    kernel.op = op;
    kernel.device = residence.device;
    kernel.host_inputs = residence.host_inputs;
    kernel.host_outputs = residence.host_outputs;
    kernel.carried_inputs = residence.carried_inputs;
    kernel.constraints = constraints.begin();
    kernel.constraint_count = constraints.size();
    Check(Host().register_kernel(load_, &kernel));
  }

  void Claimer(od_status* (*inspect)(void*, od_subgraph*), void* data = nullptr) const {
    const od_claimer claimer{sizeof(od_claimer), data, inspect};
    Check(Host().register_claimer(load_, &claimer));
  }
  void Device(const od_device& device) const { Check(Host().register_device(load_, &device)); }

 private:
  static od_status* Infer(void* options, const od_node* node, od_inference* raw) noexcept {
    return Guard([&] {
      Inference inference(node, raw);
      static_cast<OpOptions*>(options)->infer(inference);
    });
  }
  template <class Task>
  static od_status* Differentiate(void* options, const od_gradient* raw) noexcept {
    return Guard([&] {
      Task task(raw);
      static_cast<OpOptions*>(options)->gradient(task);
    });
  }

  const od_load* load_;
  std::forward_list<OpOptions> ops_;
  std::forward_list<std::shared_ptr<const void>> kept_;
  bool options_checked_ = false;
};

// A constraint for Plugin::Kernel, as in `{od::Where("T", od::kFloats)}`.
template <class... Ts>
constexpr od_constraint Where(const char* attr, Types<Ts...> /*types*/ = {}) {
  return {attr, (OD_DTYPE_BIT(kDType<Ts>) | ...)};
}

namespace detail {

template <auto kRegister>
od_status* Init(const od_host* host, const od_load* load, void** out_instance) noexcept {
  // Only the first load writes, so that a later one does not race with running kernels.
  [[maybe_unused]] static const bool kStored = (host_table = host) != nullptr;
  return Guard([&] {
    auto plugin = std::make_unique<Plugin>(load);
    kRegister(*plugin);
    if (!plugin->options_checked()) plugin->Options({});
    *out_instance = plugin.release();
  });
}

inline void Shutdown(void* instance) noexcept { delete static_cast<Plugin*>(instance); }

}  // namespace detail
}  // namespace od

// Defines the plugin's one exported symbol. `register_function` takes an od::Plugin&. An optional
// last argument gives OD_PLUGIN_* flags.
#define OD_PLUGIN(name, version, register_function, ...)                     \
  extern "C" const od_plugin* od_plugin_query() {                            \
    static constexpr od_plugin kPlugin{sizeof(od_plugin),                    \
                                       OD_MAKE_ABI(1, 0),                    \
                                       OD_ABI_VERSION,                       \
                                       name,                                 \
                                       version,                              \
                                       uint32_t{__VA_ARGS__},                \
                                       &od::detail::Init<register_function>, \
                                       &od::detail::Shutdown};               \
    return &kPlugin;                                                         \
  }
