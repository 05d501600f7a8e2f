#include "serve/server.h"

#include <opdock/log.h>
#include <unistd.h>

#include "serve/models/config_files.h"
#include "serve/monitoring.h"
#include "serve/rest/rest_api.h"
#include "serve/rpc/rpc_api.h"

namespace opdock::serve {
namespace {

Config RuntimeConfigOf(const Settings& settings) {
  if (settings.runtime_config.empty()) return Config::FromEnvironment();
  return Config::FromFile(settings.runtime_config);
}

Settings WithThreadCounts(Settings settings, int64_t threads) {
  constexpr int64_t kFewestWorkers = 4;  // so that a few slow requests do not hold up all others
  constexpr int64_t kCoresForNetworkThread = 8;
  if (settings.workers == 0) settings.workers = std::max(threads, kFewestWorkers);
  if (settings.network_threads == 0)
    settings.network_threads = 1 + threads / kCoresForNetworkThread;
  settings.network_threads = std::min(settings.network_threads, threads);
  return settings;
}

std::optional<BatchingSettings> BatchingOf(const Settings& settings, int64_t threads) {
  if (!settings.batches) return std::nullopt;
  BatchingSettings batching;
  if (!settings.batching_parameters_file.empty()) {
    batching = ReadBatchingFile(settings.batching_parameters_file);
  }
  if (batching.threads == 0) batching.threads = threads;
  return batching;
}

void Announce(std::string_view protocol, const Listener& port) {
  const char* reach = port.is_loopback() ? "for this machine only; --host=0.0.0.0 lets others in"
                                         : "for whoever can reach that address";
  Log(LogLevel::kNotice, fmt::format("serving {} on {}, {}", protocol, port.addresses(), reach));
}

}  // namespace

Server::Server(const Settings& settings)
    : runtime_(RuntimeConfigOf(settings)),
      settings_(WithThreadCounts(settings, runtime_.threads())),
      batching_(BatchingOf(settings_, runtime_.threads())),
      traffic_{settings_.limits},
      manager_({runtime_, settings_, batching_, traffic_.metrics}, catalog_),
      scheduler_(std::make_unique<Scheduler>(settings_.workers, batching_ ? batching_->threads : 0,
                                             settings_.limits)),
      services_{settings_, catalog_, *scheduler_} {
  services_.make_metrics_page = [this, &scheduler = *scheduler_] {
    return MetricsPage(traffic_, catalog_, runtime_, scheduler.waiting());
  };
  services_.reload = std::bind_front(&Manager::Reload, &manager_);
  if (!settings_.monitoring_config_file.empty()) {
    services_.metrics_path = ReadMonitoringFile(settings_.monitoring_config_file);
  }
  if (!services_.metrics_path.empty() && settings_.rest_port == 0) {
    Log(LogLevel::kWarning, "there are no metrics without --rest_api_port");
  }
  if (!settings_.ssl_config_file.empty()) tls_ = ReadSslFile(settings_.ssl_config_file);
  if (settings_.rest_port != 0) {
    rest_port_.emplace(settings_.host, settings_.rest_port, "--rest_api_port");
  }
  if (settings_.grpc_port != 0) grpc_port_.emplace(settings_.host, settings_.grpc_port, "--port");
  manager_.Start();
}

Server::~Server() {
  rest_port_.reset();
  grpc_port_.reset();
  scheduler_->Hurry();
  {
    const std::jthread beside([this] {
      if (grpc_) grpc_->Drain();
    });
    if (http_) http_->Drain();
  }
  scheduler_.reset();  // a run that was cancelled may still be about to answer
}

void Server::OpenPorts() {
  if (grpc_port_ || !settings_.grpc_socket_path.empty()) OpenGrpc();
  if (rest_port_) OpenRest();
}

void Server::OpenRest() {
  HttpServer& http =
      http_.emplace(traffic_, settings_, std::bind_front(HandleRest, std::cref(services_)));
  rest_port_->Start(settings_.limits.connections, std::bind_front(&HttpServer::Adopt, &http),
                    std::bind_front(&HttpServer::TurnAway, &http));
  if (tls_)
    Log(LogLevel::kWarning, "--ssl_config_file covers only gRPC: REST is open, in plain text");
  Announce("REST", *rest_port_);
}

void Server::OpenGrpc() {
  GrpcServer& grpc =
      grpc_.emplace(traffic_, settings_, tls_, std::bind_front(HandleRpc, std::cref(services_)));
  const char* protocol = tls_ ? "gRPC with TLS" : "gRPC";
  if (!settings_.grpc_socket_path.empty()) {
    Log(LogLevel::kNotice, fmt::format("serving {} on {}", protocol, settings_.grpc_socket_path));
  }
  if (!grpc_port_) return;
  grpc_port_->Start(settings_.limits.connections, std::bind_front(&GrpcServer::Adopt, &grpc),
                    close);
  Announce(protocol, *grpc_port_);
}

}  // namespace opdock::serve
