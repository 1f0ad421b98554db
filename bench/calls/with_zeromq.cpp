#include <thread>
#include <zmq.hpp>

#include "calls/contenders.hpp"

namespace bench {
namespace {

class ZeromqCaller final : public EchoCaller {
 public:
  explicit ZeromqCaller(const std::string& address) { socket_.connect(address); }

  void call() override { pipeline(1, 1); }

  void pipeline(std::size_t count, std::size_t window) override {
    for (std::size_t index = 0; index < count + window; ++index) {
      if (index >= window) {
        require(socket_.recv(reply_) && reply_.to_string_view() == call_payload,
                "the reply is the request");
      }
      if (index < count) socket_.send(zmq::buffer(call_payload));
    }
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  zmq::message_t reply_;
};

void echo_until_shutdown(zmq::socket_t& socket) try {
  zmq::message_t sender;
  zmq::message_t body;
  while (socket.recv(sender) && socket.recv(body)) {
    socket.send(sender, zmq::send_flags::sndmore);
    socket.send(body, zmq::send_flags::none);
  }
} catch (const zmq::error_t& error) {
  require(error.num() == ETERM, "only the shutdown ends the server");
}

}  // namespace

CallContender zeromq_calls() {
  return {"raw ZeroMQ",
          [](Board& board) {
            zmq::context_t context;
            zmq::socket_t socket{context, zmq::socket_type::router};
            socket.bind(board.free_address());
            board.announce(socket.get(zmq::sockopt::last_endpoint));
            const std::jthread echo{[&] { echo_until_shutdown(socket); }};
            board.done.wait();
            context.shutdown();
          },
          [](const std::string& address) { return std::make_unique<ZeromqCaller>(address); }};
}

}  // namespace bench
