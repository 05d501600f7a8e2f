// Accepts the connections of one TCP port, and keeps their number within a limit.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace opdock::serve {

class Listener {
 public:
  // Takes over a non-blocking socket, and closes it in the end.
  using Handler = std::function<void(int socket)>;

  // Takes the port at each address of the host, so that a clash shows before any model is loaded.
  // Connections are refused until Start. `flag` is the one that an error blames.
  Listener(const std::string& host, int64_t port, std::string flag);
  Listener(const Listener&) = delete;
  ~Listener();

  // `admit` gets connections while fewer than `limit` of its own are open. `refuse` gets a few
  // more, to tell them why. The rest are closed at once.
  void Start(size_t limit, Handler admit, Handler refuse);
  // Hands over the connections that are waiting, and closes the port.
  void Stop();

  // Such as "127.0.0.1:8501 and [::1]:8501".
  const std::string& addresses() const { return addresses_; }
  bool is_loopback() const { return is_loopback_; }

 private:
  [[noreturn]] void FailToListen(int error);

  const std::string flag_;
  std::vector<int> sockets_;
  std::string addresses_;
  bool is_loopback_ = true;
  std::jthread thread_;
};

}  // namespace opdock::serve
