// The CPU time of a stream's item against a topic's message: 64 bytes over loopback TCP, both ends
// in this process.
#include <ctime>
#include <towpath/towpath.hpp>

#include "support/compare.hpp"

namespace bench {
namespace {

constexpr int count = 2'000'000;

struct Ends {
  Ends() { receiver.connect(sender.listen("tcp://127.0.0.1:0")); }

  const std::string text = std::string(64, 'x');
  towpath::ThreadPool pool{1};
  towpath::Bus sender;
  towpath::Bus receiver;
};

/// `move_all` returns the bytes that arrived.
template <typename MoveAll>
double nanoseconds_each(MoveAll move_all) {
  const std::clock_t start = std::clock();
  if (move_all() != std::size_t{64} * count) throw std::runtime_error{"some bytes never arrived"};
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC * 1e9 / count;
}

double stream_item() {
  using Lines = towpath::Streamed<std::string>;
  Ends ends;
  const towpath::Server server = ends.sender.serve<int, Lines>(
      "lines", ends.pool, [&](int lines, const towpath::StreamSender<std::string>& out) {
        for (int sent = 0; sent < lines; ++sent) out.send(ends.text).or_throw();
      });
  const auto client = ends.receiver.client<int, Lines>("lines");
  client.wait_for_server().or_throw();
  return nanoseconds_each([&] {
    std::size_t bytes = 0;
    for (const std::string& line : client.call(count)) bytes += line.size();
    return bytes;
  });
}

double topic_message() {
  Ends ends;
  std::size_t bytes = 0;
  const auto publisher = ends.sender.publisher<std::string>("lines");
  const auto drained = ends.pool.drain(ends.receiver.subscribe<std::string>("lines"),
                                       [&](const std::string& line) { bytes += line.size(); });
  publisher.wait_for_subscribers(1).or_throw();
  publisher.flush().or_throw();  // until the roll call is over
  return nanoseconds_each([&] {
    for (int sent = 0; sent < count; ++sent) publisher.send(ends.text).or_throw();
    publisher.finish().or_throw();
    drained.get();
    return bytes;
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  Suite{argc, argv}.compare("CPU for 64 B", "ns", {"A stream's item", stream_item},
                            {{"A topic's message", topic_message}});
}
