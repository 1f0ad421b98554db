// Core NATS: buffered publishing and an asynchronous subscriber, through a server of our own whose
// limits are raised so that it drops nothing.
#include <nats/nats.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

namespace bench {
namespace {

void check_nats(natsStatus status) { require(status == NATS_OK, natsStatus_GetText(status)); }

void nats_serve(Board& board) {
  constexpr std::string_view settings =
      "listen: \"127.0.0.1:-1\"\nmax_payload: 2MB\nmax_pending: 2GB\n";
  const int file = memfd_create("settings", 0);
  std::array<int, 2> log{};
  require(write(file, settings.data(), settings.size()) > 0 && pipe(log.data()) == 0,
          "the server can be set up");
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  const pid_t server = fork();
  if (server == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log[1], STDERR_FILENO);
    execl(NATS_SERVER, NATS_SERVER, "-c", path.c_str(), nullptr);
    _exit(127);
  }
  close(log[1]);

  constexpr std::string_view lead = "client connections on ";
  std::string said;
  const auto has_address = [&] {
    return said.find(lead) != std::string::npos && said.back() == '\n';
  };
  for (char byte = 0; !has_address(); said += byte) {
    require(read(log[0], &byte, 1) == 1, "the server starts");
  }
  said.pop_back();
  board.announce("nats://" + said.substr(said.find(lead) + lead.size()));
  board.done.wait();
  kill(server, SIGKILL);
  waitpid(server, nullptr, 0);
}

natsConnection* nats_connect(Board& board) {
  natsConnection* connection = nullptr;
  check_nats(natsConnection_ConnectTo(&connection, board.address().c_str()));
  return connection;
}

void nats_produce(Board& board, std::size_t size) {
  natsConnection* connection = nats_connect(board);
  board.ready.wait();
  const auto send = [&](std::string_view payload) {
    check_nats(
        natsConnection_Publish(connection, "b", payload.data(), static_cast<int>(payload.size())));
  };
  Payloads{size}.send_views(board, send);
  send("");
  check_nats(natsConnection_Flush(connection));  // waits until the server has it all
  natsConnection_Close(connection);
}

void nats_consume(Board& board) {
  struct Consumer {
    Reading reading;
    Semaphore ended;
  } consumer;
  const auto on_message = [](natsConnection*, natsSubscription*, natsMsg* message, void* context) {
    auto& self = *static_cast<Consumer*>(context);
    const auto size = static_cast<std::size_t>(natsMsg_GetDataLength(message));
    if (size > 0) self.reading.add(checksum({natsMsg_GetData(message), size}));
    natsMsg_Destroy(message);
    if (size == 0) self.ended.post();
  };
  natsConnection* connection = nats_connect(board);
  natsSubscription* subscription = nullptr;
  check_nats(natsConnection_Subscribe(&subscription, connection, "b", on_message, &consumer));
  check_nats(natsSubscription_SetPendingLimits(subscription, -1, -1));
  check_nats(natsConnection_Flush(connection));
  board.ready.post();
  consumer.ended.wait();
  consumer.reading.post(board);
  board.done.post();
}

}  // namespace

Contender nats_stream(std::size_t size) {
  return {"core NATS", [=](Board& board) { nats_produce(board, size); }, nats_consume, nats_serve};
}

}  // namespace bench
