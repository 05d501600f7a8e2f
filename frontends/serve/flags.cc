#include "serve/flags.h"

#include <opdock/log.h>
#include <opdock/runtime.h>

#include <CLI/CLI.hpp>

namespace opdock::serve {
namespace {

constexpr int64_t kPlenty = int64_t{1} << 40;
constexpr int64_t kMostThreads = 1024;

// A flag of TensorFlow Serving that has no meaning here.
struct IgnoredFlag {
  const char* name;
  bool is_switch;
  const char* reason;
};

constexpr const char* kPluginsDoThat = "plugins and their options are chosen with --config";
constexpr const char* kNoLite = "the SavedModel is served, and never a TensorFlow Lite model";
constexpr const char* kOneLoader = "one thread loads and unloads, beside those that serve";
constexpr const char* kNothingKept = "no such thing is kept";
constexpr const char* kUseWorkers = "--num_workers says how many requests run at once";

constexpr std::array kIgnoredFlags = std::to_array<IgnoredFlag>({
    {"--num_load_threads", false, kOneLoader},
    {"--num_unload_threads", false, kOneLoader},
    {"--flush_filesystem_caches", true, kNothingKept},
    {"--remove_unused_fields_from_bundle_metagraph", true, kNothingKept},
    {"--tensorflow_inter_op_parallelism", false, kUseWorkers},
    {"--grpc_max_threads", false, kUseWorkers},
    {"--thread_pool_factory_config_file", false, kUseWorkers},
    {"--tensorflow_session_config_file", false, kPluginsDoThat},
    {"--platform_config_file", false, kPluginsDoThat},
    {"--per_process_gpu_memory_fraction", false, kPluginsDoThat},
    {"--mixed_precision", false, kPluginsDoThat},
    {"--xla_cpu_compilation_enabled", true, kPluginsDoThat},
    {"--xla_gpu_compilation_enabled", true, kPluginsDoThat},
    {"--skip_initialize_tpu", true, kPluginsDoThat},
    {"--prefer_tflite_model", true, kNoLite},
    {"--num_tflite_pools", false, kNoLite},
    {"--num_tflite_interpreters_per_pool", false, kNoLite},
    {"--enable_profiler", true, "`profile` in the file of --config writes a trace"},
});

class Flags {
 public:
  Flags() {
    app_.set_version_flag("--version", "opdock " + std::string(Version()));
    // A container's entry point puts the user's flags after its own.
    app_.option_defaults()->take_last();
    Text("--config", settings_.runtime_config, "FILE",
         "TOML file that chooses the plugins (default: $OPDOCK_CONFIG)");
    AddModels();
    AddNetwork();
    AddRunning();
    AddLimits();
    for (const IgnoredFlag& flag : kIgnoredFlags) {
      (flag.is_switch ? app_.add_flag(flag.name) : app_.add_option(flag.name))->group("");
    }
    app_.add_flag("--use_alts_credentials", uses_alts_)->group("");
  }

  Settings Parse(std::span<char*> words) {
    try {
      app_.parse(ArgumentsOf(words));
      Check();
    } catch (const CLI::ParseError& error) {
      std::exit(app_.exit(error) == 0 ? 0 : 2);
    }
    for (const IgnoredFlag& flag : kIgnoredFlags) {
      if (app_.count(flag.name) == 0) continue;
      Log(LogLevel::kNotice, std::string(flag.name) + " is ignored: " + flag.reason);
    }
    if (!settings_.model_config_file.empty() && !settings_.model_base_path.empty()) {
      Log(LogLevel::kNotice, "--model_base_path is ignored: --model_config_file lists the models");
    }
    return settings_;
  }

 private:
  // In reverse, as CLI11 takes them. It would give `--flag=` the next word as its value.
  static std::vector<std::string> ArgumentsOf(std::span<char*> words) {
    std::vector<std::string> arguments;
    for (const std::string_view word : words) {
      const bool is_empty = word.starts_with("--") && word.find('=') == word.size() - 1;
      arguments.emplace_back(word.substr(0, word.size() - (is_empty ? 1 : 0)));
      if (is_empty) arguments.emplace_back();
    }
    std::ranges::reverse(arguments);
    return arguments;
  }

  void Check() const {
    const auto require = [](bool condition, const char* message) {
      if (!condition) throw CLI::ValidationError(message);
    };
    const Settings& s = settings_;
    require(!uses_alts_,
            "--use_alts_credentials is not supported, and ignoring it would let anyone in. Use "
            "--ssl_config_file");
    require(!s.model_base_path.empty() || !s.model_config_file.empty(),
            "Name the models with --model_base_path, or with --model_config_file");
    require(s.grpc_port != 0 || s.rest_port != 0 || !s.grpc_socket_path.empty(),
            "One of --port, --rest_api_port and --grpc_socket_path must be set");
    require(s.rest_port == 0 || s.rest_port != s.grpc_port,
            "--rest_api_port must differ from --port, which is gRPC's");
    require(s.batches || s.batching_parameters_file.empty(),
            "--batching_parameters_file needs --enable_batching");
    require(s.limits.queued_bytes >= 2 * s.limits.request_bytes,
            "--max_queued_bytes must be at least twice --max_request_bytes");
  }

  void Text(const char* name, std::string& text, const char* form, const char* summary) {
    app_.add_option(name, text, summary)->type_name(form)->capture_default_str()->group(group_);
  }

  void Switch(const char* name, bool& is_on, const char* summary) {
    app_.add_flag(name, is_on, summary)->group(group_);
  }

  void Number(const char* name, int64_t& number, int64_t least, int64_t most, const char* summary) {
    app_.add_option(name, number, summary)
        ->check(CLI::Range(least, most).description(""))
        ->capture_default_str()
        ->group(group_);
  }

  // The flag counts in `Unit`, and may have a fraction. A negative value means 0.
  template <class Unit, class Duration>
  void Time(const char* name, Duration& duration, const char* summary) {
    using Amount = std::chrono::duration<double, Unit>;
    const auto set = [&duration](double amount) {
      const Amount most = std::chrono::years(10);
      duration = std::chrono::ceil<Duration>(std::clamp(Amount(amount), Amount(0), most));
    };
    app_.add_option_function<double>(name, set, summary)
        ->default_str(std::to_string(std::llround(Amount(duration).count())))
        ->type_name("NUMBER")
        ->group(group_);
  }

  void AddModels() {
    group_ = "Models";
    Settings& s = settings_;
    Text("--model_name", s.model_name, "NAME", "The model's name in requests");
    Text("--model_base_path", s.model_base_path, "DIR", "Holds a numbered folder for each version");
    Text("--model_config_file", s.model_config_file, "FILE", "Lists the models instead");
    Time<std::ratio<1>>("--model_config_file_poll_wait_seconds", s.config_poll_interval,
                        "Between readings of that file; 0 reads it once");
    Time<std::ratio<1>>("--file_system_poll_wait_seconds", s.version_poll_interval,
                        "Between looks for new versions; 0 looks once");
    Number("--max_num_load_retries", s.load_retries, 0, kPlenty,
           "For a version that fails to load, while its files stay the same");
    Time<std::micro>("--load_retry_interval_micros", s.load_retry_interval, "Between those tries");
    Switch("--allow_version_labels_for_unavailable_models", s.allows_labels_for_unavailable,
           "A label whose version is not loaded is no error");
    Text("--saved_model_tags", s.tags, "TAG,...", "Picks a SavedModel's graph");
    Switch("--enable_model_warmup", s.warms_up, "Run a version before it serves (default: true)");
    Number("--num_request_iterations_for_warmup", s.warmup_iterations, -kPlenty, kPlenty,
           "How often each warm-up request runs, if more than once");
  }

  void AddNetwork() {
    group_ = "Network";
    Settings& s = settings_;
    Text("--host", s.host, "ADDRESS", "Where to listen; 0.0.0.0 or :: lets other machines in");
    Number("--port", s.grpc_port, 0, UINT16_MAX, "For gRPC; 0 turns it off");
    Number("--rest_api_port", s.rest_port, 0, UINT16_MAX, "For REST and metrics; 0 turns them off");
    Text("--grpc_socket_path", s.grpc_socket_path, "FILE", "A Unix socket for gRPC");
    Text("--grpc_channel_arguments", s.grpc_channel_arguments, "KEY=VALUE,...", "Options of gRPC");
    Text("--ssl_config_file", s.ssl_config_file, "FILE", "Turns on TLS for gRPC");
    Text("--monitoring_config_file", s.monitoring_config_file, "FILE", "Turns on the metrics");
    Switch("--allow_config_reload", s.allows_config_reload,
           "Let gRPC's clients replace the list of models");
    Switch("--rest_api_enable_cors_support", s.allows_cors, "Let any web page read the replies");
    Switch("--enable_grpc_healthcheck_service", s.has_health_service,
           "Answer gRPC's health checks (default: true)");
    Switch("--enable_serialization_as_tensor_content", s.replies_with_tensor_content,
           "Reply to Predict with packed bytes");
    Switch("--enable_signature_method_name_check", s.checks_method_names,
           "Refuse a signature that was made for another method");
  }

  void AddRunning() {
    group_ = "Running";
    Settings& s = settings_;
    Switch("--enable_batching", s.batches, "Join requests along their first axis");
    Text("--batching_parameters_file", s.batching_parameters_file, "FILE", "Sizes of batches");
    Switch("--enable_per_model_batching_parameters", s.batches_per_model,
           "Prefer a version's own batching_params.pbtxt");
    Number("--num_workers", s.workers, 0, kMostThreads, "Requests that run at once; 0 chooses");
    Number("--tensorflow_intra_op_parallelism,--tensorflow_session_parallelism", s.session_threads,
           0, kMostThreads, "The most threads of one run; 0 allows all");
    Number("--rest_api_num_threads", s.network_threads, 0, kMostThreads,
           "Threads that read and write the connections of each port; 0 chooses");
  }

  void AddLimits() {
    group_ = "Limits";
    Settings& s = settings_;
    Number("--max_request_bytes", s.limits.request_bytes, 1, INT32_MAX, "Of one request");
    Number("--max_queued_bytes", s.limits.queued_bytes, 1, kPlenty,
           "Of all requests and replies that are held");
    Number("--max_queued_requests", s.limits.queued_requests, 1, kPlenty, "That wait to run");
    Number("--max_connections", s.limits.connections, 1, kPlenty, "On each port");
    Time<std::milli>("--rest_api_timeout_in_ms", s.rest_timeout, "To answer over REST; 0 is none");
    Time<std::milli>("--grpc_timeout_in_ms", s.grpc_timeout, "To answer over gRPC; 0 is none");
    Time<std::milli>("--client_timeout_in_ms", s.limits.client_timeout,
                     "For a client that stalls as it sends or reads");
    app_.get_option("--client_timeout_in_ms")->check(CLI::PositiveNumber.description(""));
    Time<std::milli>("--load_timeout_in_ms", s.load_timeout,
                     "For each run that loads or warms a version; 0 is none");
  }

  CLI::App app_{"Serves models over TensorFlow Serving's REST and gRPC APIs.", "opdock serve"};
  const char* group_ = "Options";
  Settings settings_;
  bool uses_alts_ = false;
};

}  // namespace

Settings ParseFlags(int argc, char** argv) { return Flags().Parse({argv + 1, argv + argc}); }

}  // namespace opdock::serve
