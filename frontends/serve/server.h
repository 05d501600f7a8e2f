// The whole server, put together from its parts.
#pragma once

#include "serve/core/services.h"
#include "serve/models/manager.h"
#include "serve/net/grpc_server.h"
#include "serve/net/http_server.h"
#include "serve/net/listener.h"
#include "serve/scheduling/scheduler.h"

namespace opdock::serve {

class Server {
 public:
  // Reads the config files, takes the ports, and returns once every model has a version.
  explicit Server(const Settings& settings);
  // Closes the ports, and returns once the requests that were accepted have their replies.
  ~Server();

  void OpenPorts();

 private:
  void OpenRest();
  void OpenGrpc();

  const Runtime runtime_;
  const Settings settings_;
  const std::optional<BatchingSettings> batching_;
  std::optional<TlsSettings> tls_;
  Traffic traffic_;
  Catalog catalog_;
  Manager manager_;
  std::unique_ptr<Scheduler> scheduler_;
  Services services_;
  std::optional<HttpServer> http_;
  std::optional<GrpcServer> grpc_;
  std::optional<Listener> rest_port_;
  std::optional<Listener> grpc_port_;
};

}  // namespace opdock::serve
