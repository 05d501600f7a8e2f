#include "serve/models/config_files.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "io/files.h"
#include "opdock_serving_admin.pb.h"
#include "serve/core/status.h"

namespace opdock::serve {
namespace {

namespace fs = std::filesystem;

// Parses the file as a Message, and gives what `convert` makes of that.
template <class Message, class Convert>
auto ReadText(const fs::path& file, std::string_view example, const Convert& convert) {
  struct FirstError : google::protobuf::io::ErrorCollector {
    void AddError(int line, int column, const std::string& problem) override {
      if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, problem);
      if (text.ends_with('.')) text.pop_back();
    }
    std::string text;
  };

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = io::ReadFile(file);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  try {
    FirstError error;
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    Message message;
    if (text.find('\0') != std::string::npos) Refuse("it is no UTF-8 text; save it as that");
    if (!parser.ParseFromString(text, &message))
      Refuse("{}. Write it as in: {}", error.text, example);
    return convert(message);
  } catch (const Error& error) {
    io::RethrowFor(file, error);
  }
}

VersionPolicy PolicyOf(const wire::ServerConfig::Model& model) {
  const wire::ServerConfig::Policy& policy = model.model_version_policy();
  if (policy.has_all()) return {.kind = VersionPolicy::Kind::kAll};
  if (!policy.has_specific()) return {.count = std::max(policy.latest().num_versions(), 1U)};
  const auto& versions = policy.specific().versions();
  if (versions.empty()) Refuse("the policy of model '{}' lists no version", model.name());
  return {.kind = VersionPolicy::Kind::kSpecific, .versions = {versions.begin(), versions.end()}};
}

ModelConfig ModelOf(const wire::ServerConfig::Model& model) {
  if (model.model_type() == wire::ServerConfig::OTHER ||
      (!model.model_platform().empty() && model.model_platform() != "tensorflow")) {
    Refuse(R"(the model_platform of model '{}' must be "tensorflow")", model.name());
  }
  ModelConfig config = MakeModelConfig(model.name(), model.base_path());
  config.policy = PolicyOf(model);
  config.asks_for_request_log = model.has_logging_config();
  for (const auto& label : model.version_labels()) config.labels[label.key()] = label.value();
  return config;
}

BatchingSettings BatchingOf(const wire::BatchingParameters& parameters) {
  const auto read = [](const char* name, bool is_set,
                       const wire::BatchingParameters::Number& number, int64_t least, int64_t most,
                       int64_t& setting) {
    if (!is_set) return;
    if (number.value() < least) Refuse("{} must be at least {}", name, least);
    setting = std::min(number.value(), most);
  };
  constexpr int64_t kPlenty = int64_t{1} << 31;
  constexpr int64_t kMostThreads = 1024;
  BatchingSettings settings;
  int64_t timeout = 0;
  read("max_batch_size", parameters.has_max_batch_size(), parameters.max_batch_size(), 1, kPlenty,
       settings.max_batch_size);
  if (parameters.enable_large_batch_splitting().value()) {
    read("max_execution_batch_size", parameters.has_max_execution_batch_size(),
         parameters.max_execution_batch_size(), 1, kPlenty, settings.max_batch_size);
  }
  read("batch_timeout_micros", true, parameters.batch_timeout_micros(), 0, kPlenty, timeout);
  read("max_enqueued_batches", parameters.has_max_enqueued_batches(),
       parameters.max_enqueued_batches(), 1, kPlenty, settings.max_enqueued_batches);
  read("num_batch_threads", parameters.has_num_batch_threads(), parameters.num_batch_threads(), 1,
       kMostThreads, settings.threads);
  settings.timeout = std::chrono::microseconds(timeout);
  settings.pads_variable_lengths = parameters.pad_variable_length_inputs();

  std::vector<int64_t>& sizes = settings.allowed_sizes;
  sizes.assign(parameters.allowed_batch_sizes().begin(), parameters.allowed_batch_sizes().end());
  if (!sizes.empty() && (sizes.front() < 1 || sizes.back() != settings.max_batch_size ||
                         !std::ranges::is_sorted(sizes))) {
    Refuse("allowed_batch_sizes must be positive, rise, and end with the largest batch, {}",
           settings.max_batch_size);
  }
  return settings;
}

template <class Object, auto kRead, auto kFree>
auto ReadPem(const char* field, const std::string& text) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  std::string no_password;
  std::unique_ptr<Object, decltype(kFree)> object(
      kRead(input.get(), nullptr, nullptr, no_password.data()), kFree);
  if (object == nullptr) {
    Refuse(R"({} must hold the text of an unencrypted PEM file, with \n between its lines)", field);
  }
  return object;
}

// gRPC would start with a broken key, and then drop every connection.
TlsSettings TlsOf(const wire::SslConfig& config) {
  const auto read_certificate = ReadPem<X509, PEM_read_bio_X509, X509_free>;
  const auto key =
      ReadPem<EVP_PKEY, PEM_read_bio_PrivateKey, EVP_PKEY_free>("server_key", config.server_key());
  const auto certificate = read_certificate("server_cert", config.server_cert());
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    Refuse("server_key is not the key of server_cert");
  }
  if (config.client_verify() || !config.custom_ca().empty()) {
    read_certificate("custom_ca", config.custom_ca());
  }
  return {config.server_key(), config.server_cert(), config.custom_ca(), config.client_verify()};
}

std::string MetricsPathOf(const wire::MonitoringConfig& config) {
  const std::string& path = config.prometheus_config().path();
  if (!config.prometheus_config().enable()) return "";
  if (path.empty()) return "/monitoring/prometheus/metrics";
  return path.starts_with('/') ? path : "/" + path;
}

}  // namespace

ModelConfig MakeModelConfig(const std::string& name, const std::string& base_path) {
  if (name.empty() || !IsUtf8(name)) Refuse("each model needs a name, in UTF-8");
  if (base_path.empty()) Refuse("model '{}' needs a base_path", name);
  if (base_path.find("://") != std::string::npos) {
    Fail(Code::kUnimplemented,
         "the base path {} of model '{}' is remote. Mount it, or copy it to a local folder",
         base_path, name);
  }
  return {.name = name, .base_path = fs::absolute(base_path)};
}

std::vector<ModelConfig> ModelsOf(const wire::ServerConfig& config) {
  if (!config.has_model_config_list()) Refuse("the config has no model_config_list");
  std::vector<ModelConfig> models;
  std::set<std::string> names;
  for (const wire::ServerConfig::Model& model : config.model_config_list().config()) {
    if (!names.insert(model.name()).second) {
      Refuse("Illegal to list model {} multiple times in config list", model.name());
    }
    models.push_back(ModelOf(model));
  }
  return models;
}

std::vector<ModelConfig> ReadModelConfigFile(const fs::path& file) {
  return ReadText<wire::ServerConfig>(
      file, R"(model_config_list { config { name: "m" base_path: "/models/m" } })", ModelsOf);
}

BatchingSettings ReadBatchingFile(const fs::path& file) {
  return ReadText<wire::BatchingParameters>(file, "max_batch_size { value: 64 }", BatchingOf);
}

TlsSettings ReadSslFile(const fs::path& file) {
  return ReadText<wire::SslConfig>(file, R"(server_key: "..." server_cert: "...")", TlsOf);
}

std::string ReadMonitoringFile(const fs::path& file) {
  return ReadText<wire::MonitoringConfig>(file, "prometheus_config { enable: true }",
                                          MetricsPathOf);
}

}  // namespace opdock::serve
