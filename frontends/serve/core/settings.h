// What the flags and their files say. docs/serving.md describes each.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace opdock::serve {

using Clock = std::chrono::steady_clock;

// Which versions of a model are served.
struct VersionPolicy {
  enum class Kind : uint8_t { kLatest, kAll, kSpecific };

  bool operator==(const VersionPolicy& other) const = default;

  Kind kind = Kind::kLatest;
  size_t count = 1;            // of kLatest
  std::set<int64_t> versions;  // of kSpecific
};

struct ModelConfig {
  bool operator==(const ModelConfig& other) const = default;

  std::string name;
  std::string base_path;
  VersionPolicy policy;
  std::map<std::string, int64_t> labels;
  bool asks_for_request_log = false;
};

// Sizes are in rows.
struct BatchingSettings {
  int64_t max_batch_size = 1000;
  std::chrono::microseconds timeout{0};
  int64_t max_enqueued_batches = 10;
  int64_t threads = 0;                 // 0: as many as the runtime has
  std::vector<int64_t> allowed_sizes;  // rising; empty allows all
  bool pads_variable_lengths = false;
};

// PEM texts.
struct TlsSettings {
  std::string key;
  std::string certificate;
  std::string client_authority;
  bool verifies_clients = false;
};

struct Limits {
  int64_t request_bytes = int64_t{128} << 20;
  int64_t queued_bytes = int64_t{1} << 30;
  int64_t queued_requests = 2048;
  int64_t connections = 4096;  // on each port
  std::chrono::milliseconds client_timeout{60'000};
};

struct Settings {
  std::string runtime_config;

  std::string host = "localhost";
  int64_t grpc_port = 8500;
  int64_t rest_port = 0;
  std::string grpc_socket_path;
  std::string grpc_channel_arguments;
  std::string ssl_config_file;
  std::string monitoring_config_file;
  bool allows_cors = false;
  bool allows_config_reload = false;
  bool has_health_service = true;

  std::string model_name = "default";
  std::string model_base_path;
  std::string model_config_file;
  std::chrono::milliseconds config_poll_interval{0};  // 0: never
  std::chrono::milliseconds version_poll_interval{1000};
  int64_t load_retries = 5;
  std::chrono::microseconds load_retry_interval{60'000'000};
  std::chrono::milliseconds load_timeout{600'000};
  bool allows_labels_for_unavailable = false;
  std::string tags = "serve";
  bool warms_up = true;
  int64_t warmup_iterations = 0;

  bool batches = false;
  bool batches_per_model = false;
  std::string batching_parameters_file;

  bool checks_method_names = false;
  bool replies_with_tensor_content = false;

  int64_t network_threads = 0;  // for each protocol; 0: by the runtime's threads
  int64_t workers = 0;          // 0: by the runtime's threads
  int64_t session_threads = 0;  // 0: all of the runtime's
  std::chrono::milliseconds rest_timeout{30'000};
  std::chrono::milliseconds grpc_timeout{600'000};
  Limits limits;
};

}  // namespace opdock::serve
