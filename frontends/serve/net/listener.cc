#include "serve/net/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "serve/core/status.h"

namespace opdock::serve {
namespace {

constexpr size_t kMostRefused = 64;
constexpr std::chrono::milliseconds kPause{100};

struct Address {
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = 0;
};

// By their numeric forms. "localhost" is loopback whatever the system's files say.
std::map<std::string, Address> Resolve(const std::string& host, int64_t port) {
  std::vector<std::string> names = {host};
  if (host == "localhost") names = {"127.0.0.1", "::1"};
  std::map<std::string, Address> addresses;
  for (const std::string& name : names) {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    if (const int error = getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &list)) {
      Refuse("--host={} is no address: {}", host, gai_strerror(error));
    }
    for (const addrinfo* item = list; item != nullptr; item = item->ai_next) {
      std::array<char, NI_MAXHOST> text{};
      getnameinfo(item->ai_addr, item->ai_addrlen, text.data(), text.size(), nullptr, 0,
                  NI_NUMERICHOST);
      Address& address = addresses[text.data()];
      address.size = item->ai_addrlen;
      std::memcpy(&address.storage, item->ai_addr, address.size);
    }
    freeaddrinfo(list);
  }
  return addresses;
}

void SetOption(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof(value));
}

// Counts sockets that others close. gRPC does not say when it does, so the system is asked: a
// socket is gone once its descriptor is free, or stands for another inode.
class OpenSockets {
 public:
  explicit OpenSockets(size_t limit) : limit_(limit) {}

  bool TryAdd(int socket) {
    if (inodes_.size() >= limit_) {
      std::erase_if(inodes_,
                    [](const auto& entry) { return InodeOf(entry.first) != entry.second; });
    }
    if (inodes_.size() >= limit_) return false;
    inodes_[socket] = InodeOf(socket);
    return true;
  }

 private:
  static ino_t InodeOf(int descriptor) {
    struct stat status{};
    return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
  }

  const size_t limit_;
  std::map<int, ino_t> inodes_;  // by descriptor
};

// Takes the connections that wait at a socket, but no more than its queue holds.
void AcceptWaiting(int listening, const Listener::Handler& handle) {
  for (int i = 0; i < SOMAXCONN; ++i) {
    const int socket = accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
      // Out of descriptors or memory, the port stays readable, and we would spin.
      if (errno != EAGAIN && errno != ECONNABORTED) std::this_thread::sleep_for(kPause);
      return;
    }
    SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    handle(socket);
  }
}

}  // namespace

Listener::Listener(const std::string& host, int64_t port, std::string flag)
    : flag_(fmt::format("--host={} {}={}", host, std::move(flag), port)) {
  for (const auto& [text, address] : Resolve(host, port)) {
    const int family = address.storage.ss_family;
    const int socket = ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (socket < 0 && errno == EAFNOSUPPORT) continue;
    if (socket < 0) FailToListen(errno);
    SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (family == AF_INET6) SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(socket, address.raw(), address.size) != 0) {
      const int error = errno;
      close(socket);
      if (error == EADDRNOTAVAIL) continue;  // such as ::1, where IPv6 is off
      FailToListen(error);
    }
    sockets_.push_back(socket);
    if (!addresses_.empty()) addresses_ += " and ";
    addresses_ += fmt::format("{}:{}", family == AF_INET6 ? "[" + text + "]" : text, port);
    is_loopback_ &= text.starts_with("127.") || text == "::1";
  }
  if (sockets_.empty()) FailToListen(EADDRNOTAVAIL);
}

Listener::~Listener() { Stop(); }

void Listener::FailToListen(int error) {
  Stop();
  Fail(Code::kUnavailable, "cannot listen as {} asks: {}. Choose another port or host", flag_,
       std::generic_category().message(error));
}

void Listener::Start(size_t limit, Handler admit, Handler refuse) {
  std::vector<pollfd> watched;
  for (const int socket : sockets_) {
    if (listen(socket, SOMAXCONN) != 0) FailToListen(errno);
    watched.push_back({.fd = socket, .events = POLLIN});
  }
  Handler handle = [admitted = OpenSockets(limit), refused = OpenSockets(kMostRefused),
                    admit = std::move(admit), refuse = std::move(refuse)](int socket) mutable {
    if (admitted.TryAdd(socket)) return admit(socket);
    if (refused.TryAdd(socket)) return refuse(socket);
    close(socket);
  };
  thread_ =
      std::jthread([watched, handle = std::move(handle)](const std::stop_token& stop) mutable {
        for (bool is_last = false; !is_last;) {
          poll(watched.data(), watched.size(), kPause.count());
          is_last = stop.stop_requested();
          for (const pollfd& port : watched) AcceptWaiting(port.fd, handle);
        }
      });
}

void Listener::Stop() {
  thread_ = {};
  for (const int socket : sockets_) close(socket);
  sockets_.clear();
}

}  // namespace opdock::serve
