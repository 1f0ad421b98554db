// The limit: payloads of a known size, buffered straight into a socket and read where they land.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

namespace bench {
namespace {

constexpr std::size_t tcp_buffer_bytes = std::size_t{64} << 10;

sockaddr_in loopback(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

void write_all(int socket, std::string_view bytes) {
  require(send(socket, bytes.data(), bytes.size(), 0) == std::ssize(bytes), "a write goes whole");
}

void tcp_produce(Board& board, std::size_t size) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  require(listener >= 0 && bind(listener, generic, length) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, generic, &length) == 0,
          "a loopback port is free");
  board.announce(std::to_string(ntohs(address.sin_port)));
  const int link = accept(listener, nullptr, nullptr);

  std::string buffer;
  Payloads{size}.send_views(board, [&](std::string_view payload) {
    if (size >= tcp_buffer_bytes) return write_all(link, payload);
    if (buffer.append(payload).size() < tcp_buffer_bytes) return;
    write_all(link, buffer);
    buffer.clear();
  });
  write_all(link, buffer);
}

void tcp_consume(Board& board, std::size_t size) {
  const int link = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address = loopback(std::stoi(board.address()));
  require(
      link >= 0 && connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
      "the link comes up");
  Reading reading;
  std::string buffer(std::max(size, tcp_buffer_bytes), '\0');
  for (ssize_t got = 0; (got = recv(link, buffer.data(), buffer.size(), MSG_WAITALL)) > 0;) {
    for (std::size_t at = 0; at < static_cast<std::size_t>(got); at += size) {
      reading.add(checksum({buffer.data() + at, size}));
    }
  }
  reading.post(board);
}

}  // namespace

Contender tcp_stream(std::size_t size) {
  return {"plain TCP", [=](Board& board) { tcp_produce(board, size); },
          [=](Board& board) { tcp_consume(board, size); }};
}

}  // namespace bench
