// A gRPC client stream, with the buffer hint that lets it put many messages in one write.
#include <grpcpp/grpcpp.h>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"
#include "echo.grpc.pb.h"

namespace bench {
namespace {

class GrpcSink final : public echo::Echo::Service {
 public:
  explicit GrpcSink(Board& board) : board_{board} {}

  grpc::Status Stream(grpc::ServerContext* /*context*/, grpc::ServerReader<echo::Payload>* stream,
                      echo::Payload* /*reply*/) override {
    Reading reading;
    for (echo::Payload payload; stream->Read(&payload);) reading.add(checksum(payload.data()));
    reading.post(board_);
    return grpc::Status::OK;
  }

 private:
  Board& board_;
};

void grpc_consume(Board& board) {
  GrpcSink sink{board};
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&sink);
  const auto server = builder.BuildAndStart();
  board.announce("127.0.0.1:" + std::to_string(port));
  board.done.wait();
  server->Shutdown();
}

void grpc_produce(Board& board, std::size_t size) {
  const auto channel = grpc::CreateChannel(board.address(), grpc::InsecureChannelCredentials());
  require(channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds{30}),
          "gRPC connects");
  const auto stub = echo::Echo::NewStub(channel);
  grpc::ClientContext context;
  echo::Payload reply;
  const auto stream = stub->Stream(&context, &reply);
  echo::Payload payload;
  Payloads{size}.send_views(board, [&](std::string_view bytes) {
    payload.mutable_data()->assign(bytes);
    require(stream->Write(payload, grpc::WriteOptions{}.set_buffer_hint()), "a write succeeds");
  });
  require(stream->WritesDone() && stream->Finish().ok(), "the stream ends well");
  board.done.post();
}

}  // namespace

Contender grpc_stream(std::size_t size) {
  return {"gRPC stream", [=](Board& board) { grpc_produce(board, size); }, grpc_consume};
}

}  // namespace bench
