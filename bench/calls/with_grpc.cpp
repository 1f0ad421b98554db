#include <grpcpp/grpcpp.h>

#include <thread>

#include "calls/contenders.hpp"
#include "echo.grpc.pb.h"

namespace bench {
namespace {

class GrpcCaller final : public EchoCaller {
 public:
  explicit GrpcCaller(const std::string& address)
      : stub_{
            echo::Echo::NewStub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()))} {
    request_.set_data(call_payload);
  }

  void call() override {
    Pending pending;
    pending.status = stub_->Call(&pending.context, request_, &pending.reply);
    pending.check();
  }

  void pipeline(std::size_t count, std::size_t window) override {
    grpc::CompletionQueue queue;
    for (std::size_t index = 0; index < count + window; ++index) {
      if (index >= window) {
        void* tag = nullptr;
        bool is_ok = false;
        require(queue.Next(&tag, &is_ok) && is_ok, "a call completes");
        std::unique_ptr<Pending> { static_cast<Pending*>(tag) } -> check();
      }
      if (index < count) {
        auto* pending = new Pending;
        stub_->AsyncCall(&pending->context, request_, &queue)
            ->Finish(&pending->reply, &pending->status, pending);
      }
    }
  }

 private:
  struct Pending {
    void check() const {
      require(status.ok() && reply.data() == call_payload, "the reply is the request");
    }
    grpc::ClientContext context;
    echo::Payload reply;
    grpc::Status status;
  };

  std::unique_ptr<echo::Echo::Stub> stub_;
  echo::Payload request_;
};

struct GrpcServed {
  grpc::ServerContext context;
  echo::Payload request;
  grpc::ServerAsyncResponseWriter<echo::Payload> writer{&context};
  bool is_answered = false;
};

void echo_from(grpc::ServerCompletionQueue& queue, echo::Echo::AsyncService& service) {
  const auto await_call = [&] {
    auto* call = new GrpcServed;
    service.RequestCall(&call->context, &call->request, &call->writer, &queue, &queue, call);
  };
  for (int ahead = 0; ahead < 512; ++ahead) await_call();
  void* tag = nullptr;
  for (bool is_ok = false; queue.Next(&tag, &is_ok);) {
    auto* call = static_cast<GrpcServed*>(tag);
    if (!is_ok || std::exchange(call->is_answered, true)) {
      delete call;
      continue;
    }
    await_call();
    call->writer.Finish(call->request, grpc::Status::OK, call);
  }
}

void serve_grpc(Board& board) {
  echo::Echo::AsyncService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  const std::jthread echo{[&] { echo_from(*queue, service); }};
  board.announce("127.0.0.1:" + std::to_string(port));
  board.done.wait();
  server->Shutdown();
  queue->Shutdown();
}

}  // namespace

CallContender grpc_calls() {
  return {"gRPC", serve_grpc,
          [](const std::string& address) { return std::make_unique<GrpcCaller>(address); }};
}

}  // namespace bench
