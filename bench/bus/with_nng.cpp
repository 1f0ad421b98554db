// NNG's PUSH/PULL, with deep queues and its calls that do not copy a message again.
#include <nng/nng.h>
#include <nng/protocol/pipeline0/pull.h>
#include <nng/protocol/pipeline0/push.h>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

namespace bench {
namespace {

void check_nng(int error) { require(error == 0, nng_strerror(error)); }

void nng_produce(Board& board, std::size_t size) {
  nng_socket socket{};
  nng_listener listener{};
  int port = 0;
  check_nng(nng_push0_open(&socket));
  check_nng(nng_socket_set_int(socket, NNG_OPT_SENDBUF, 1000));
  check_nng(nng_listen(socket, "tcp://127.0.0.1:0", &listener, 0));
  check_nng(nng_listener_get_int(listener, NNG_OPT_TCP_BOUND_PORT, &port));
  board.announce("tcp://127.0.0.1:" + std::to_string(port));
  board.ready.wait();

  const auto send = [&](std::string_view payload) {
    nng_msg* message = nullptr;
    check_nng(nng_msg_alloc(&message, payload.size()));
    payload.copy(static_cast<char*>(nng_msg_body(message)), payload.size());
    check_nng(nng_sendmsg(socket, message, 0));
  };
  Payloads{size}.send_views(board, send);
  send("");
  board.done.wait();
}

void nng_consume(Board& board) {
  nng_socket socket{};
  check_nng(nng_pull0_open(&socket));
  check_nng(nng_socket_set_size(socket, NNG_OPT_RECVMAXSZ, 0));
  check_nng(nng_dial(socket, board.address().c_str(), nullptr, 0));
  board.ready.post();
  Reading reading;
  for (std::size_t size = 1; size > 0;) {
    nng_msg* message = nullptr;
    check_nng(nng_recvmsg(socket, &message, 0));
    size = nng_msg_len(message);
    if (size > 0) reading.add(checksum({static_cast<const char*>(nng_msg_body(message)), size}));
    nng_msg_free(message);
  }
  reading.post(board);
  board.done.post();
}

}  // namespace

Contender nng_stream(std::size_t size) {
  return {"NNG", [=](Board& board) { nng_produce(board, size); }, nng_consume};
}

}  // namespace bench
