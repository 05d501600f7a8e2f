// A connection belongs to one event loop, whose thread alone touches it. It has one request at a
// time, and goes round these phases:
//
//   idle -> receiving -> running -> sending -> idle, or closing
//
// Each phase has a deadline. The socket is also read while a request runs, to see a client leave.

#include "serve/net/http_server.h"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/status.hpp>
#include <deque>
#include <thread>
#include <unordered_set>

#include "serve/net/http_parser.h"
#include "serve/rest/json_replies.h"

namespace opdock::serve {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using ErrorCode = boost::system::error_code;
using Socket = asio::ip::tcp::socket;

// Longer than load balancers keep theirs, so that they never use one that is just closing.
constexpr auto kIdleTime = 15min;
// Closing a socket that has unread bytes resets it, and the client may lose its reply.
constexpr auto kLingerTime = 5s;
// The client's time starts anew with each so many bytes, and not with each byte of a trickle.
constexpr size_t kProgressBytes = 64 << 10;
// While the server drains: for a request that is already on its way, and for a stalled client.
constexpr auto kLastIdleTime = 250ms;
constexpr auto kLastClientTime = 5s;

http::status HttpStatusOf(Code code) {
  using enum http::status;
  switch (code) {
    case Code::kOk: return ok;
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
    case Code::kOutOfRange: return bad_request;
    case Code::kUnauthenticated: return unauthorized;
    case Code::kPermissionDenied: return forbidden;
    case Code::kNotFound: return not_found;
    case Code::kAlreadyExists:
    case Code::kAborted: return conflict;
    case Code::kResourceExhausted: return too_many_requests;
    case Code::kCancelled: return client_closed_request;
    case Code::kUnimplemented: return not_implemented;
    case Code::kUnavailable: return service_unavailable;
    case Code::kDeadlineExceeded: return gateway_timeout;
    default: return internal_server_error;
  }
}

class Connection;

struct Loop {
  Loop(Traffic& traffic, const Settings& settings, const HttpServer::Handler& handler)
      : traffic(traffic), settings(settings), handler(handler) {}

  std::string_view Date() {
    if (const time_t now = std::time(nullptr); now != date_time) {
      tm parts{};
      std::strftime(date.data(), date.size(), "%a, %d %b %Y %T GMT", gmtime_r(&now, &parts));
      date_time = now;
    }
    return date.data();
  }

  Traffic& traffic;
  const Settings& settings;
  const HttpServer::Handler& handler;
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keeps_running{context.get_executor()};
  std::unordered_set<std::shared_ptr<Connection>> connections;
  std::vector<char> inbox = std::vector<char>(256 << 10);  // shared, so idle clients cost little
  bool drains = false;
  std::array<char, 32> date{};
  time_t date_time = 0;
  std::jthread thread{[this] { context.run(); }};
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(Loop& loop) : loop_(loop), socket_(loop.context), timer_(loop.context) {}

  void Open(int socket, bool is_admitted);
  void Reply(const Status& status, std::string body);
  void OnDrain();

 private:
  enum class Phase : uint8_t { kIdle, kReceiving, kRunning, kSending, kClosing, kClosed };

  const Limits& limits() const { return loop_.traffic.limits; }

  void Watch();
  void OnReadable();
  void Proceed(std::string_view input);
  void BeginRequest();
  bool Parse(std::string_view& input);
  void RefuseRequest(http::status http_status, Code code, std::string message);
  void WriteHead(http::status http_status);
  void Write();
  void EndRequest();
  void Close();

  void Enter(Phase phase);
  void NoteProgress(size_t bytes);
  void SetDeadline(Clock::time_point deadline);
  void OnDeadline();

  Loop& loop_;
  Socket socket_;
  Phase phase_ = Phase::kIdle;
  bool is_watched_ = false;
  bool is_proceeding_ = false;
  bool has_client_left_ = false;  // it sends no more, but may still read
  std::string unparsed_;

  // Setting a timer is dear, so it may ring early, and is then set again.
  asio::steady_timer timer_;
  Clock::time_point alarm_ = Clock::time_point::max();
  Clock::time_point deadline_;
  size_t progress_ = 0;

  // Of the current request.
  std::shared_ptr<HttpCall> call_;
  std::optional<HttpParser> parser_;
  std::optional<http::status> refusal_;
  bool keeps_alive_ = false;
  std::string head_;
  std::string body_;
  size_t sent_ = 0;
};

class ConnectedCall final : public HttpCall {
 public:
  ConnectedCall(Loop& loop, std::weak_ptr<Connection> connection)
      : HttpCall(loop.traffic), context_(loop.context), connection_(std::move(connection)) {}

 private:
  void Send(const Status& status, std::string reply) override {
    asio::dispatch(context_, [weak = connection_, status, reply = std::move(reply)]() mutable {
      if (const auto connection = weak.lock()) connection->Reply(status, std::move(reply));
    });
  }

  asio::io_context& context_;
  const std::weak_ptr<Connection> connection_;
};

void Connection::Open(int socket, bool is_admitted) {
  ErrorCode error;
  if (socket_.assign(asio::ip::tcp::v4(), socket,
                     error)) {  // the family only matters for addresses
    close(socket);
    return;
  }
  if (socket_.non_blocking(true, error)) return;
  loop_.connections.insert(shared_from_this());
  if (is_admitted) {
    Enter(Phase::kIdle);
    SetDeadline(std::min(deadline_, Clock::now() + limits().client_timeout));
    return Watch();
  }
  BeginRequest();
  RefuseRequest(http::status::service_unavailable, Code::kUnavailable,
                fmt::format("{} connections are open already; try again later, or raise "
                            "--max_connections",
                            limits().connections));
}

void Connection::Watch() {
  const bool is_ahead = phase_ != Phase::kReceiving && unparsed_.size() >= kProgressBytes;
  if (is_watched_ || has_client_left_ || is_ahead || phase_ == Phase::kClosed) return;
  is_watched_ = true;
  socket_.async_wait(Socket::wait_read, [self = shared_from_this()](const ErrorCode& /*error*/) {
    self->is_watched_ = false;
    if (self->phase_ != Phase::kClosed) self->OnReadable();
  });
}

void Connection::OnReadable() {
  ErrorCode error;
  const size_t size = socket_.read_some(asio::buffer(loop_.inbox), error);
  if (error == asio::error::would_block) return Watch();
  if (error) {
    has_client_left_ = true;
    if (phase_ == Phase::kSending) return;
    if (phase_ != Phase::kRunning) return Close();
    const std::shared_ptr<Call> call = call_;
    return call->Abort({Code::kCancelled, "the client has closed its side of the connection"});
  }
  if (phase_ == Phase::kClosing) return Watch();
  if (phase_ == Phase::kReceiving) NoteProgress(size);
  Proceed({loop_.inbox.data(), size});
}

// Handles the requests that have arrived, for as long as each is answered at once.
void Connection::Proceed(std::string_view input) {
  std::string joined = std::exchange(unparsed_, {});
  if (!joined.empty()) input = joined.append(input);
  is_proceeding_ = true;
  while (phase_ == Phase::kIdle || phase_ == Phase::kReceiving) {
    if (phase_ == Phase::kIdle) {
      input.remove_prefix(std::min(input.find_first_not_of("\r\n"), input.size()));
      if (input.empty()) break;
      BeginRequest();
    }
    if (!Parse(input)) break;
    const std::shared_ptr<HttpCall> call = call_;
    call->Start(loop_.settings.rest_timeout);
    Enter(Phase::kRunning);
    loop_.handler(call);
  }
  is_proceeding_ = false;
  if (phase_ != Phase::kClosing) unparsed_ = input;
  Watch();
}

void Connection::BeginRequest() {
  call_ = std::make_shared<ConnectedCall>(loop_, weak_from_this());
  parser_.emplace(*call_, limits());
  Enter(Phase::kReceiving);
}

// Takes what it can from `input`, and returns whether the request is whole.
bool Connection::Parse(std::string_view& input) {
  using enum http::status;
  ErrorCode error;
  try {
    while (!error && !input.empty() && !parser_->is_done()) {
      input.remove_prefix(parser_->put(asio::buffer(input.data(), input.size()), error));
    }
  } catch (...) {
    const Status status = CurrentStatus();
    RefuseRequest(HttpStatusOf(status.code), status.code, status.message);
    return false;
  }
  const bool waits = !error || error == http::error::need_more;
  if (error == http::error::body_limit) {
    RefuseRequest(payload_too_large, Code::kResourceExhausted,
                  fmt::format("the request is larger than {} bytes; send fewer rows at a time, or "
                              "raise --max_request_bytes",
                              limits().request_bytes));
  } else if (error == http::error::header_limit ||
             (error && waits && input.size() > HttpParser::kLargestHeader)) {
    RefuseRequest(request_header_fields_too_large, Code::kResourceExhausted,
                  fmt::format("the headers exceed {} bytes", HttpParser::kLargestHeader));
  } else if (!waits) {
    RefuseRequest(bad_request, Code::kInvalidArgument,
                  fmt::format("this port takes plain HTTP/1.1, without TLS: {}", error.message()));
  } else if (parser_->is_done()) {
    return true;
  } else if (parser_->TakeExpectation()) {
    constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    const asio::const_buffer line(kContinue.data(), kContinue.size());
    if (socket_.write_some(line, error) != line.size()) Close();
  }
  return false;
}

// The rest of the request is not parsed, so the connection cannot serve another.
void Connection::RefuseRequest(http::status http_status, Code code, std::string message) {
  refusal_ = http_status;
  const std::shared_ptr<Call> call = call_;
  call->Fail({code, std::move(message)});
}

void Connection::Reply(const Status& status, std::string body) {
  if (phase_ == Phase::kClosed) return;
  body_ = status.ok() ? std::move(body) : ErrorJson(status.message);
  keeps_alive_ = !refusal_ && !has_client_left_ && !loop_.drains && parser_->keep_alive();
  WriteHead(refusal_.value_or(HttpStatusOf(status.code)));
  if (call_->method == "HEAD") body_.clear();
  sent_ = 0;
  Enter(Phase::kSending);
  Write();
}

void Connection::WriteHead(http::status http_status) {
  const auto reason = http::obsolete_reason(http_status);
  const char* type = http_status == http::status::ok ? call_->reply_type : "application/json";
  head_.assign("HTTP/1.1 ").append(std::to_string(static_cast<int>(http_status))).append(" ");
  head_.append(reason.data(), reason.size());
  head_.append("\r\nContent-Type: ").append(type);
  head_.append("\r\nDate: ").append(loop_.Date());
  head_.append("\r\nContent-Length: ").append(std::to_string(body_.size())).append("\r\n");
  if (!keeps_alive_) head_ += "Connection: close\r\n";
  if (keeps_alive_ && parser_->is_version_1_0()) head_ += "Connection: keep-alive\r\n";
  if (loop_.settings.allows_cors) {
    head_ +=
        "Access-Control-Allow-Origin: *\r\n"
        "Access-Control-Allow-Methods: POST, GET\r\n"
        "Access-Control-Allow-Headers: Content-Type\r\n";
  }
  head_ += "\r\n";
}

void Connection::Write() {
  while (sent_ < head_.size() + body_.size()) {
    const std::array<asio::const_buffer, 2> rest = {
        asio::buffer(head_) + sent_, asio::buffer(body_) + (sent_ - std::min(sent_, head_.size()))};
    ErrorCode error;
    const size_t size = socket_.write_some(rest, error);
    if (error == asio::error::would_block) {
      return socket_.async_wait(Socket::wait_write,
                                [self = shared_from_this()](const ErrorCode& /*error*/) {
                                  if (self->phase_ == Phase::kSending) self->Write();
                                });
    }
    if (error) return Close();
    sent_ += size;
    NoteProgress(size);
  }
  EndRequest();
}

void Connection::EndRequest() {
  parser_.reset();
  call_.reset();
  std::string().swap(body_);
  if (has_client_left_) return Close();
  if (keeps_alive_) {
    Enter(Phase::kIdle);
  } else {
    Enter(Phase::kClosing);
    unparsed_.clear();
    ErrorCode error;
    if (socket_.shutdown(Socket::shutdown_send, error)) return Close();
  }
  if (!is_proceeding_) Proceed({});
}

void Connection::Close() {
  phase_ = Phase::kClosed;
  if (call_ != nullptr) call_->Abort({Code::kCancelled, "the connection is closed"});
  ErrorCode ignored;
  std::ignore = socket_.close(ignored);
  timer_.cancel();
  loop_.connections.erase(shared_from_this());
  if (loop_.drains && loop_.connections.empty()) loop_.keeps_running.reset();
}

void Connection::OnDrain() {
  if (phase_ == Phase::kRunning) return;
  const bool is_idle = phase_ == Phase::kIdle || phase_ == Phase::kClosing;
  SetDeadline(std::min(deadline_, Clock::now() + (is_idle ? kLastIdleTime : kLastClientTime)));
}

void Connection::Enter(Phase phase) {
  phase_ = phase;
  progress_ = 0;
  if (phase == Phase::kRunning) return SetDeadline(call_->deadline());
  Clock::duration allowed = limits().client_timeout;
  if (phase == Phase::kIdle) allowed = kIdleTime;
  if (phase == Phase::kClosing) allowed = kLingerTime;
  SetDeadline(Clock::now() + allowed);
  if (loop_.drains) OnDrain();
}

void Connection::NoteProgress(size_t bytes) {
  progress_ += bytes;
  if (progress_ >= kProgressBytes) Enter(phase_);
}

void Connection::SetDeadline(Clock::time_point deadline) {
  deadline_ = deadline;
  if (deadline >= alarm_) return;
  alarm_ = deadline;
  timer_.expires_at(deadline);
  timer_.async_wait([self = shared_from_this()](const ErrorCode& error) {
    if (error || self->phase_ == Phase::kClosed) return;
    self->alarm_ = Clock::time_point::max();
    if (Clock::now() < self->deadline_) return self->SetDeadline(self->deadline_);
    self->OnDeadline();
  });
}

void Connection::OnDeadline() {
  if (phase_ == Phase::kReceiving) {
    return RefuseRequest(
        http::status::request_timeout, Code::kDeadlineExceeded,
        "the rest of the request did not arrive in time. Check its Content-Length, "
        "or raise --client_timeout_in_ms");
  }
  if (phase_ != Phase::kRunning) return Close();
  const std::shared_ptr<Call> call = call_;
  call->Abort({Code::kDeadlineExceeded,
               fmt::format("the request took longer than the {} ms of --rest_api_timeout_in_ms",
                           loop_.settings.rest_timeout.count())});
}

}  // namespace

struct HttpServer::State {
  void Open(int socket, bool is_admitted) {
    Loop& loop = loops[opened++ % loops.size()];
    asio::post(loop.context, [&loop, socket, is_admitted] {
      std::make_shared<Connection>(loop)->Open(socket, is_admitted);
    });
  }

  const Handler handler;
  std::deque<Loop> loops;
  size_t opened = 0;
};

HttpServer::HttpServer(Traffic& traffic, const Settings& settings, Handler handler)
    : state_(new State{std::move(handler)}) {
  while (std::ssize(state_->loops) < settings.network_threads) {
    state_->loops.emplace_back(traffic, settings, state_->handler);
  }
}

HttpServer::~HttpServer() { Drain(); }

void HttpServer::Adopt(int socket) { state_->Open(socket, /*is_admitted=*/true); }
void HttpServer::TurnAway(int socket) { state_->Open(socket, /*is_admitted=*/false); }

void HttpServer::Drain() {
  for (Loop& loop : state_->loops) {
    asio::post(loop.context, [&loop] {
      loop.drains = true;
      for (const std::shared_ptr<Connection>& connection : loop.connections) connection->OnDrain();
      if (loop.connections.empty()) loop.keeps_running.reset();
    });
  }
  for (Loop& loop : state_->loops) loop.thread = {};
}

}  // namespace opdock::serve
