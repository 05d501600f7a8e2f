#include "services/replay/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/fork.h"

namespace opdock::internal {
namespace {

constexpr size_t kBufferBytes = 64 << 10;

[[noreturn]] void FailAsGone() { Fail(Code::kUnavailable, "the other process is gone"); }

bool MayRetry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Channel::~Channel() { close(socket_); }

void Channel::Await(int events) const {
  constexpr int kMillisecondsBetweenChecks = 20;
  const ForkPause pause;
  pollfd watched{.fd = socket_, .events = static_cast<int16_t>(events)};
  do {
    if (stop_.stop_requested()) Fail(Code::kCancelled, "the runtime is closing");
    if (Clock::now() > deadline_) Fail(Code::kDeadlineExceeded, "the other process is silent");
  } while (poll(&watched, 1, kMillisecondsBetweenChecks) <= 0);
}

size_t Channel::Receive(std::span<std::byte> space) const {
  while (true) {
    Await(POLLIN);
    const ssize_t count = recv(socket_, space.data(), space.size(), MSG_DONTWAIT);
    if (count >= 0) return count;
    if (!MayRetry()) return 0;
  }
}

bool Channel::IsAtEnd() {
  if (!unread_.empty()) return false;
  incoming_.resize(kBufferBytes);
  unread_ = std::span(incoming_).first(Receive(incoming_));
  return unread_.empty();
}

void Channel::Read(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    if (IsAtEnd()) FailAsGone();
    const size_t count = std::min(bytes.size(), unread_.size());
    std::ranges::copy(unread_.first(count), bytes.begin());
    unread_ = unread_.subspan(count);
    bytes = bytes.subspan(count);
  }
}

void Channel::Send(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    Await(POLLOUT);
    const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes = bytes.subspan(count);
    } else if (!MayRetry()) {
      FailAsGone();
    }
  }
}

void Channel::Write(std::span<const std::byte> bytes) {
  if (outgoing_.size() + bytes.size() > kBufferBytes) Flush();
  if (bytes.size() > kBufferBytes) return Send(bytes);
  outgoing_.insert(outgoing_.end(), bytes.begin(), bytes.end());
}

void Channel::Flush() {
  Send(outgoing_);
  outgoing_.clear();
}

void Channel::EndWriting() const { shutdown(socket_, SHUT_WR); }

}  // namespace opdock::internal
