// The server uses gRPC's completion queues, in which a call holds no thread while it waits for its
// client. Each queue has one thread, which alone touches the calls that arrived through it. Only
// the reply is started from elsewhere.

#include "serve/net/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <charconv>
#include <future>
#include <list>
#include <sstream>

namespace opdock::serve {
namespace {

using namespace std::chrono_literals;

// What all queues share.
struct Shared {
  Traffic& traffic;
  const std::chrono::milliseconds timeout;
  const GrpcServer::Handler handler;
  grpc::AsyncGenericService service;
  std::atomic<int64_t> live_calls = 0;
};

// gRPC's side of a call. It lives until its last event has come.
struct Rpc {
  enum class Step : uint8_t { kArrived, kRead, kWritten, kDone };
  struct Event {
    Rpc* rpc;
    Step step;
  };

  Event arrived{this, Step::kArrived};
  Event read{this, Step::kRead};
  Event written{this, Step::kWritten};
  Event done{this, Step::kDone};
  int events_to_come = 3;  // once it has arrived

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  grpc::ByteBuffer request;
  std::shared_ptr<Call> call;  // null until it has arrived
  // While it is the client's turn, to send the request or to take the reply: when that ends.
  std::optional<Clock::time_point> client_deadline;
  std::list<Rpc>::iterator place;
};

// It may outlive its Rpc, but only once it is answered.
class RpcCall final : public Call {
 public:
  RpcCall(Traffic& traffic, Rpc& rpc) : Call(traffic, Protocol::kGrpc), rpc_(rpc) {}

 private:
  void Send(const Status& status, std::string reply) override {
    if (!status.ok()) {
      const auto code = static_cast<grpc::StatusCode>(status.code);
      return rpc_.stream.Finish({code, status.message}, &rpc_.written);
    }
    auto* const owner = new std::string(std::move(reply));
    const auto release = [](void* text) { delete static_cast<std::string*>(text); };
    const grpc::Slice slice(owner->data(), owner->size(), release, owner);
    rpc_.stream.WriteAndFinish(grpc::ByteBuffer(&slice, 1), {}, grpc::Status::OK, &rpc_.written);
  }

  Rpc& rpc_;
};

class Queue {
 public:
  Queue(Shared& shared, std::unique_ptr<grpc::ServerCompletionQueue> queue)
      : shared_(shared), queue_(std::move(queue)) {}
  Queue(const Queue&) = delete;
  // Returns once the server has shut down, and all events have come.
  ~Queue() {
    if (thread_.joinable()) thread_.join();
    queue_->Shutdown();
    void* tag = nullptr;
    for (bool is_ok = false; queue_->Next(&tag, &is_ok);) {
    }
  }

  void Start() {
    thread_ = std::thread([this] { Run(); });
  }

 private:
  static constexpr int kOpenRequests = 8;
  static constexpr auto kTick = 100ms;

  void Run() {
    for (int i = 0; i < kOpenRequests; ++i) AskForCall();
    Clock::time_point next_sweep = Clock::now() + kTick;
    while (!rpcs_.empty()) {
      void* tag = nullptr;
      bool is_ok = false;
      const auto outcome =
          queue_->AsyncNext(&tag, &is_ok, std::chrono::system_clock::now() + kTick);
      if (outcome == grpc::CompletionQueue::GOT_EVENT)
        OnEvent(*static_cast<Rpc::Event*>(tag), is_ok);
      if (const Clock::time_point now = Clock::now(); now >= next_sweep) {
        for (Rpc& rpc : rpcs_) EndIfLate(rpc, now);
        next_sweep = now + kTick;
      }
    }
  }

  void AskForCall() {
    Rpc& rpc = rpcs_.emplace_front();
    rpc.place = rpcs_.begin();
    rpc.context.AsyncNotifyWhenDone(&rpc.done);
    shared_.service.RequestCall(&rpc.context, &rpc.stream, queue_.get(), queue_.get(),
                                &rpc.arrived);
  }

  void OnEvent(Rpc::Event event, bool is_ok) {
    Rpc& rpc = *event.rpc;
    switch (event.step) {
      case Rpc::Step::kArrived:
        if (is_ok) return OnArrival(rpc);
        rpcs_.erase(rpc.place);  // the server is shutting down, and no other event follows
        return;
      case Rpc::Step::kRead: OnRead(rpc, is_ok); break;
      case Rpc::Step::kWritten: break;
      case Rpc::Step::kDone: OnDone(rpc); break;
    }
    if (--rpc.events_to_come > 0) return;
    rpcs_.erase(rpc.place);
    --shared_.live_calls;
  }

  void OnArrival(Rpc& rpc) {
    AskForCall();
    const Limits& limits = shared_.traffic.limits;
    rpc.call = std::make_shared<RpcCall>(shared_.traffic, rpc);
    // One connection can carry any number of calls, so those need a limit of their own.
    if (const int64_t most = limits.connections + limits.queued_requests;
        ++shared_.live_calls > most) {
      --rpc.events_to_come;
      return rpc.call->Fail(
          {Code::kUnavailable,
           fmt::format("{} calls are open already; try again later, or raise --max_connections",
                       most)});
    }
    rpc.client_deadline = Clock::now() + limits.client_timeout;
    rpc.stream.Read(&rpc.request, &rpc.read);
  }

  void OnRead(Rpc& rpc, bool is_ok) {
    Call& call = *rpc.call;
    if (call.is_answered()) return;
    rpc.client_deadline.reset();
    try {
      std::vector<grpc::Slice> slices;
      if (!is_ok || !rpc.request.Dump(&slices).ok()) Refuse("the call brought no request");
      call.Hold(rpc.request.Length());
      call.body.reserve(rpc.request.Length());
      for (const grpc::Slice& slice : slices) {
        call.body.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
      }
      rpc.request.Clear();
      call.Start(shared_.timeout);
      shared_.handler(rpc.context.method(), rpc.call);
    } catch (...) {
      call.Fail(CurrentStatus());
    }
  }

  // If the call has no answer yet, its client has hung up or reached a deadline of its own.
  static void OnDone(Rpc& rpc) {
    if (rpc.call->is_answered()) return;
    const bool is_late = rpc.context.deadline() <= std::chrono::system_clock::now() + kTick;
    rpc.call->Abort({is_late ? Code::kDeadlineExceeded : Code::kCancelled, "the client has left"});
  }

  void EndIfLate(Rpc& rpc, Clock::time_point now) const {
    if (rpc.call == nullptr) return;
    const bool has_stalled = rpc.client_deadline && now >= *rpc.client_deadline;
    if (rpc.call->is_answered()) {
      if (has_stalled) rpc.context.TryCancel();
      if (!rpc.client_deadline) rpc.client_deadline = now + shared_.traffic.limits.client_timeout;
    } else if (has_stalled) {
      rpc.call->Abort(
          {Code::kDeadlineExceeded, "the request did not arrive within --client_timeout_in_ms"});
    } else if (now >= rpc.call->deadline()) {
      rpc.call->Abort({Code::kDeadlineExceeded,
                       fmt::format("the request took longer than the {} ms of --grpc_timeout_in_ms",
                                   shared_.timeout.count())});
    }
  }

  Shared& shared_;
  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::list<Rpc> rpcs_;
  std::thread thread_;
};

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const std::optional<TlsSettings>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->verifies_clients ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = tls->client_authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

// They are pairs such as grpc.max_connection_age_ms=2000, with commas between them.
void AddChannelArguments(const std::string& list, grpc::ServerBuilder& builder) {
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos) Refuse("--grpc_channel_arguments: '{}' is no KEY=VALUE", item);
    const std::string key = item.substr(0, equals);
    const std::string value = item.substr(equals + 1);
    int number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error == std::errc() && *end == '\0') {
      builder.AddChannelArgument(key, number);
    } else {
      builder.AddChannelArgument(key, value);
    }
  }
}

}  // namespace

struct GrpcServer::State {
  Shared shared;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  std::list<Queue> queues;
  bool is_drained = false;
};

GrpcServer::GrpcServer(Traffic& traffic, const Settings& settings,
                       const std::optional<TlsSettings>& tls, Handler handler)
    : state_(new State{{traffic, settings.grpc_timeout, std::move(handler)}}) {
  const Limits& limits = traffic.limits;
  grpc::EnableDefaultHealthCheckService(settings.has_health_service);
  grpc::ServerBuilder builder;
  AddChannelArguments(settings.grpc_channel_arguments, builder);
  builder.RegisterAsyncGenericService(&state_->shared.service);
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.request_bytes));
  // For the messages that are still on their way in.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(limits.queued_bytes + 2 * limits.request_bytes));
  state_->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, CredentialsFor(tls));
  if (!settings.grpc_socket_path.empty()) {
    builder.AddListeningPort("unix:" + settings.grpc_socket_path, CredentialsFor(tls));
  }
  while (std::ssize(state_->queues) < settings.network_threads) {
    state_->queues.emplace_back(state_->shared, builder.AddCompletionQueue());
  }

  state_->server = builder.BuildAndStart();
  if (state_->server == nullptr) {
    Refuse("gRPC did not start, for the reason above. Check --grpc_socket_path");
  }
  if (grpc::HealthCheckServiceInterface* health = state_->server->GetHealthCheckService()) {
    for (const std::string name : {"PredictionService", "ModelService"}) {
      health->SetServingStatus(name, true);
      health->SetServingStatus("tensorflow.serving." + name, true);
    }
  }
  for (Queue& queue : state_->queues) queue.Start();
}

GrpcServer::~GrpcServer() { Drain(); }

void GrpcServer::Adopt(int socket) {
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
  connection.fd = socket;
  state_->acceptor->HandleNewConnection(&connection);
}

void GrpcServer::Drain() {
  if (std::exchange(state_->is_drained, true)) return;
  grpc::Server& server = *state_->server;
  if (grpc::HealthCheckServiceInterface* health = server.GetHealthCheckService())
    health->Shutdown();
  // Shutdown also waits for idle clients to take notice, and for those that watch our health. They
  // are cut off once the last reply has had some time to leave.
  const std::future<void> shutdown = std::async(std::launch::async, [&] { server.Shutdown(); });
  bool was_idle = state_->shared.live_calls == 0;
  while (shutdown.wait_for(500ms) != std::future_status::ready) {
    const bool is_idle = state_->shared.live_calls == 0;
    if (was_idle && is_idle) grpc_server_cancel_all_calls(server.c_server());
    was_idle = is_idle;
  }
}

}  // namespace opdock::serve
