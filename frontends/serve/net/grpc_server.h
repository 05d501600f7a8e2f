// Unary gRPC calls, as bytes in and bytes out, and the health service.
#pragma once

#include <functional>

#include "serve/core/call.h"

namespace opdock::serve {

class GrpcServer {
 public:
  // Gets a call whose body is whole. It runs on a thread of the network, which it must not keep.
  using Handler = std::function<void(std::string_view method, const std::shared_ptr<Call>& call)>;

  // Starts serving, also on the settings' Unix socket.
  GrpcServer(Traffic& traffic, const Settings& settings, const std::optional<TlsSettings>& tls,
             Handler handler);
  ~GrpcServer();

  // Takes over a connected socket.
  void Adopt(int socket);
  // Takes no more calls, and returns once all have their replies. Nothing may be adopted any more.
  void Drain();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opdock::serve
