#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/process.hpp"
#include "support/buses.hpp"
#include "support/relay.hpp"

namespace towpath::test {

using towpath::testing::Exit;
using towpath::testing::Program;
using towpath::testing::Scratch;
using Kind = Event::Kind;

inline const std::string any_port = "tcp://127.0.0.1:0";

/// For the few tests that are mostly bulk, which a sanitizer would take minutes over.
constexpr int bulk(int count) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  count /= 10;
#endif
  return count;
}

/// Sends [first, end).
void send_numbers(const Publisher<int>& publisher, int first, int end);
/// Receives and settles `count` messages.
std::vector<int> take(const Subscription<int>& subscription, std::size_t count);
/// The same until the stream ends.
std::vector<int> take_rest(const Subscription<int>& subscription);
std::vector<int> read_all(const std::vector<Delivery<int>>& batch);
std::vector<int> sorted(std::vector<int> values);

/// Waits for what raises no event, such as a statistic.
[[nodiscard]] bool eventually(const std::function<bool()>& holds);

/// The number of messages that an `undelivered` error counts; 0 for any other outcome.
int undelivered_count(const Status& status);
::testing::AssertionResult mentions(const std::string& text, const std::string& part);
/// Whether `action` throws an `Exception` with this code, whose message has `part`.
::testing::AssertionResult throws(Errc code, const std::string& part,
                                  const std::function<void()>& action);
::testing::AssertionResult exited_cleanly(const Exit& exit);

/// For a scenario that needs a short `peer_timeout`, which a busy machine may overrun. It returns
/// false if it lost a peer that it did not mean to, and is then run again with a longer timeout.
/// A fault that scales with the timeout fails them all.
void with_short_timeout(const std::function<bool(Duration)>& scenario);
/// How many of the events so far are losses.
std::size_t losses(const Events& events);

/// Keeps what a publisher reports.
class Reports {
 public:
  [[nodiscard]] PublisherOptions attach(PublisherOptions options = {}) const;
  [[nodiscard]] Undelivered next() const { return queue_.receive(patience).value(); }
  /// The values of all that have come and were not yet taken, sorted.
  [[nodiscard]] std::vector<int> numbers_so_far() const;

 private:
  Channel<Undelivered> queue_{65'536};
};

/// Something that happens once, for other threads to wait on.
class Gate {
 public:
  void open() const { promise_.set_value(); }
  void pass() const { promise_.future().get(patience); }

 private:
  Promise<void> promise_;
};

/// Numbers noted by any thread, in the order noted.
class Log {
 public:
  void add(int value);
  [[nodiscard]] std::vector<int> values() const;
  [[nodiscard]] bool reaches(std::size_t count) const;

 private:
  mutable std::mutex mutex_;
  std::vector<int> values_;
};

/// A drain whose handler's type is always the same, so that it is compiled once.
Future<void> drain_numbers(const AnyExecutor& executor, const Subscription<int>& subscription,
                           std::function<Status(int, const MessageInfo&)> handler,
                           DrainOptions<Subscription<int>> options = {});
Future<void> drain_into(const AnyExecutor& executor, const Subscription<int>& subscription,
                        Log& log);

}  // namespace towpath::test
