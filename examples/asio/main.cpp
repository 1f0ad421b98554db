// Publishes and subscribes from an Asio event loop on one thread, without blocking it.
// The publisher's budget is far smaller than what it sends, so it has to wait for the subscriber,
// which runs on the same thread: one blocking call here would stop both for good.

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <cstdint>
#include <iostream>
#include <towpath/towpath.hpp>
#include <vector>

namespace {

constexpr std::int64_t readings = 20'000;

/// All that Towpath needs from an event loop.
struct AsioExecutor {
  asio::io_context::executor_type loop;
  void post(towpath::Job job) const { asio::post(loop, std::move(job)); }
};

towpath::Task<towpath::Status> publish(towpath::Publisher<std::int64_t> publisher) {
  for (std::int64_t reading = 1; reading <= readings; ++reading) {
    const towpath::Status sent = co_await publisher.send_async(reading);
    if (!sent) co_return sent;
  }
  co_return co_await publisher.finish_async();
}

std::int64_t run() {
  asio::io_context io;
  const AsioExecutor loop{io.get_executor()};

  // Closing a bus or a publisher can wait, so these live outside the loop.
  towpath::Bus sensor;
  towpath::Bus display;
  display.connect(sensor.listen("tcp://127.0.0.1:0"));
  const auto publisher = sensor.publisher<std::int64_t>("readings", {.budget_bytes = 16 << 10});

  std::int64_t total = 0;  // needs no lock: handlers run on the loop
  const auto received = towpath::drain(loop, display.subscribe<std::int64_t>("readings"),
                                       [&](std::int64_t reading) { total += reading; });

  // Asio cannot know that more jobs will come, so a guard keeps it running until the stream ends.
  auto guard = asio::make_work_guard(io);
  const auto published = towpath::spawn(loop, publish(publisher));
  published.then(loop, [&](const towpath::Status& status) {
    if (!status) received.cancel();
  });
  towpath::when_all(std::vector{published, received}).then(loop, [&](const towpath::Status&) {
    guard.reset();
  });
  io.run();
  published.get();
  received.get();
  return total;
}

}  // namespace

int main() try {
  const std::int64_t total = run();
  std::cout << "sum of " << readings << " readings: " << total << '\n';
  return total == readings * (readings + 1) / 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
