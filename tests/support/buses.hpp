#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

namespace towpath::test {

using namespace std::chrono_literals;

/// Long enough never to pass on a loaded machine: a wait that does is a failure, not a race.
inline constexpr std::chrono::seconds patience{60};

/// For a bus that must not lose a peer, however slow the machine.
inline BusOptions patient(BusOptions options = {}) {
  options.peer_timeout = 10 * patience;
  return options;
}

/// Keeps a bus's events for a test to wait on.
class Events {
 public:
  [[nodiscard]] BusOptions attach(BusOptions options = {}) const {
    options.on_event = [queue = queue_](const Event& event) {
      static_cast<void>(queue.send(event, 0s));
    };
    return options;
  }
  /// Skips events of other kinds.
  [[nodiscard]] Event next(Event::Kind kind) const {
    for (;;) {
      if (Event event = queue_.receive(patience).value(); event.kind == kind) return event;
    }
  }
  /// All that have come and were not yet taken.
  [[nodiscard]] std::vector<Event> so_far() const {
    std::vector<Event> events;
    while (Result<Event> event = queue_.receive(0s)) events.push_back(std::move(*event));
    return events;
  }

 private:
  Channel<Event> queue_{4096};
};

/// Two buses on loopback TCP.
struct Linked {
  explicit Linked(BusOptions producer_options = patient(), BusOptions consumer_options = patient())
      : producer{std::move(producer_options)},
        consumer{std::move(consumer_options)},
        address{producer.listen("tcp://127.0.0.1:0")} {
    consumer.connect(address);
  }

  Bus producer;
  Bus consumer;
  std::string address;
};

inline ::testing::AssertionResult succeeded(const Status& status) {
  if (status) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << to_string(status.code()) << ": " << status.error().message();
}

/// [first, end).
inline std::vector<int> numbers(int first, int end) {
  std::vector<int> all;
  for (int number = first; number < end; ++number) all.push_back(number);
  return all;
}

}  // namespace towpath::test
