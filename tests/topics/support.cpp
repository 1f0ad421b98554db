#include "support.hpp"

#include <algorithm>
#include <thread>

// libzmq can leak a receive buffer when a link is given up in the middle of a packet.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer looks for this name
extern "C" const char* __lsan_default_suppressions() { return "leak:libzmq.so\n"; }

namespace towpath::test {

void send_numbers(const Publisher<int>& publisher, int first, int end) {
  for (int number = first; number < end; ++number) publisher.send(number, patience).or_throw();
}

std::vector<int> take(const Subscription<int>& subscription, std::size_t count) {
  std::vector<int> values;
  while (values.size() < count) values.push_back(*subscription.receive(patience).value());
  return values;
}

std::vector<int> take_rest(const Subscription<int>& subscription) {
  std::vector<int> values;
  for (;;) {
    const Result<Delivery<int>> next = subscription.receive(patience);
    if (next.code() == Errc::closed) return values;
    values.push_back(*next.value());
  }
}

std::vector<int> read_all(const std::vector<Delivery<int>>& batch) {
  std::vector<int> values;
  values.reserve(batch.size());
  for (const Delivery<int>& delivery : batch) values.push_back(*delivery);
  return values;
}

std::vector<int> sorted(std::vector<int> values) {
  std::sort(values.begin(), values.end());
  return values;
}

bool eventually(const std::function<bool()>& holds) {
  for (const Time end = Clock::now() + patience; !holds(); std::this_thread::sleep_for(1ms)) {
    if (Clock::now() > end) return false;
  }
  return true;
}

int undelivered_count(const Status& status) {
  return status.code() == Errc::undelivered ? std::stoi(status.error().detail("count").value()) : 0;
}

::testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

::testing::AssertionResult throws(Errc code, const std::string& part,
                                  const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& thrown) {
    if (thrown.code() == code) return mentions(thrown.what(), part);
    return ::testing::AssertionFailure() << to_string(thrown.code()) << ": " << thrown.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

::testing::AssertionResult exited_cleanly(const Exit& exit) {
  if (exit.code == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << exit.code << ": " << exit.err;
}

void with_short_timeout(const std::function<bool(Duration)>& scenario) {
  for (const Duration timeout : {200ms, 1000ms, 5000ms}) {
    if (scenario(timeout) || ::testing::Test::HasFailure()) return;
  }
  ADD_FAILURE() << "a live peer was lost, whatever the timeout";
}

std::size_t losses(const Events& events) {
  const std::vector<Event> all = events.so_far();
  return static_cast<std::size_t>(std::ranges::count(all, Kind::peer_lost, &Event::kind));
}

PublisherOptions Reports::attach(PublisherOptions options) const {
  options.on_undelivered = [queue = queue_](const Undelivered& report) {
    queue.send(report, 0s).or_throw();
  };
  return options;
}

std::vector<int> Reports::numbers_so_far() const {
  std::vector<int> values;
  while (const Result<Undelivered> report = queue_.receive(0s)) {
    values.push_back(decode(codec_for<int>(), report->payload).value());
  }
  return sorted(std::move(values));
}

void Log::add(int value) {
  const std::lock_guard lock{mutex_};
  values_.push_back(value);
}

std::vector<int> Log::values() const {
  const std::lock_guard lock{mutex_};
  return values_;
}

bool Log::reaches(std::size_t count) const {
  return eventually([&] {
    const std::lock_guard lock{mutex_};
    return values_.size() >= count;
  });
}

Future<void> drain_numbers(const AnyExecutor& executor, const Subscription<int>& subscription,
                           std::function<Status(int, const MessageInfo&)> handler,
                           DrainOptions<Subscription<int>> options) {
  return drain(executor, subscription, std::move(handler), std::move(options));
}

Future<void> drain_into(const AnyExecutor& executor, const Subscription<int>& subscription,
                        Log& log) {
  return drain_numbers(executor, subscription, [&log](int value, const MessageInfo&) {
    log.add(value);
    return Status{};
  });
}

}  // namespace towpath::test
