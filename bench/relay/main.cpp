// A stream through a relay, against the same stream without one and through a core NATS server:
// separate processes over loopback TCP, default options, every message settled by a pool's handler.
#include <towpath/interop/relay.hpp>
#include <towpath/runtime/thread_pool.hpp>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"
#include "support/compare.hpp"

namespace bench {
namespace {

void run_relay(Board& board) {
  towpath::Relay relay;
  board.announce(relay.listen("tcp://127.0.0.1:0"));
  board.done.wait(2);
}

void produce(Board& board, std::size_t size, bool is_relayed) {
  towpath::Bus bus;
  is_relayed ? bus.connect(board.address()) : board.announce(bus.listen("tcp://127.0.0.1:0"));
  const auto publisher = bus.publisher<std::string>("bench");
  publisher.wait_for_subscribers(1).or_throw();
  publisher.flush().or_throw();  // so that the roll call is not timed
  Payloads{size}.send_strings(board,
                              [&](const std::string& text) { publisher.send(text).or_throw(); });
  publisher.finish().or_throw();
  board.mark_end();
  board.done.post();
}

void consume(Board& board) {
  Reading reading;
  towpath::Bus bus;
  const towpath::ThreadPool pool;
  auto drained = pool.drain(bus.subscribe<std::string>("bench"),
                            [&](const std::string& text) { reading.add(checksum(text)); });
  bus.connect(board.address());
  drained.get();
  reading.post(board);
  board.done.post();
}

Contender stream(std::size_t size, bool is_relayed) {
  Contender contender{is_relayed ? "Through a relay" : "Direct",
                      [=](Board& board) { produce(board, size, is_relayed); }, consume};
  if (is_relayed) contender.serve = run_relay;
  return contender;
}

/// Millions of messages sent in a second, until the last was read.
Side rate_of(const Contender& contender) {
  return {contender.name, [contender] {
            Trial trial;
            if (contender.serve) trial.start(contender.serve);
            trial.start(contender.produce);
            trial.start(contender.consume);
            trial.join();
            const Board& board = trial.board();
            require(board.received == board.sent, "every message arrives");
            require(board.received_sum == board.sent_sum, "the checksums agree");
            return static_cast<double>(board.sent) / board.seconds() / 1e6;
          }};
}

void compare(const Suite& suite, const char* name, std::size_t size) {
  std::vector peers{rate_of(stream(size, false))};
#ifdef NATS_SERVER
  peers.push_back(rate_of(nats_stream(size)));
#endif
  suite.compare(name, "M/s", rate_of(stream(size, true)), peers);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Suite suite{argc, argv};
  bench::compare(suite, "relayed stream of 64 B", 64);
  bench::compare(suite, "relayed stream of 1 KiB", 1 << 10);
}
