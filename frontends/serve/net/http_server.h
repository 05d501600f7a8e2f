// HTTP/1.1, with limits on what a client can make the server hold.
#pragma once

#include <functional>

#include "serve/core/call.h"

namespace opdock::serve {

class HttpCall : public Call {
 public:
  explicit HttpCall(Traffic& traffic) : Call(traffic, Protocol::kRest) {}

  std::string method;
  std::string target;
  std::string content_encoding;
  std::string origin;
  const char* reply_type = "application/json";
};

// A failure becomes the HTTP status and the JSON body that TensorFlow Serving gives it.
class HttpServer {
 public:
  // Gets a call whose body is whole. It runs on a thread of the network, which it must not keep.
  using Handler = std::function<void(const std::shared_ptr<HttpCall>& call)>;

  HttpServer(Traffic& traffic, const Settings& settings, Handler handler);
  // No call may be answered any more.
  ~HttpServer();

  // These take over a connected socket. One thread at a time may call them.
  void Adopt(int socket);
  void TurnAway(int socket);

  // Returns once the requests that have begun have their replies, and all connections are closed.
  // Nothing may be adopted any more.
  void Drain();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opdock::serve
