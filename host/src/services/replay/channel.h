// A stream of bytes to and from another process, which may die or hang at any moment.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

namespace opdock::internal {

// Its functions throw UNAVAILABLE once the other side is gone, DEADLINE_EXCEEDED past the deadline,
// and CANCELLED after a stop. They raise no signal. Not thread-safe.
class Channel {
 public:
  using Clock = std::chrono::steady_clock;

  // It owns the socket.
  explicit Channel(int socket, std::stop_token stop = {})
      : socket_(socket), stop_(std::move(stop)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  void SetDeadline(Clock::time_point deadline) { deadline_ = deadline; }

  void Read(std::span<std::byte> bytes);
  // Waits for the next byte, or for the other side to end its writing.
  bool IsAtEnd();

  void Write(std::span<const std::byte> bytes);  // may hold them back until Flush
  void Flush();
  void EndWriting() const;

 private:
  void Await(int events) const;
  size_t Receive(std::span<std::byte> space) const;  // 0 at the end
  void Send(std::span<const std::byte> bytes) const;

  const int socket_;
  const std::stop_token stop_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> incoming_;
  std::span<const std::byte> unread_;  // in `incoming_`
};

}  // namespace opdock::internal
