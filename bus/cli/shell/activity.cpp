#include "activity.hpp"

#include <fmt/format.h>

#include "console.hpp"

namespace towpath::cli {
namespace {

/// Empty if the bus waits for nobody.
std::string whom_it_awaits(const Stats& stats, std::size_t subscribers) {
  for (const PublisherStats& publisher : stats.publishers) {
    std::uint64_t members = 0;
    for (const DestinationStats& destination : publisher.destinations)
      members += destination.members;
    const std::size_t wanted =
        publisher.sent == 0 ? subscribers : std::min<std::size_t>(subscribers, 1);
    if (members >= wanted) continue;
    if (wanted == 1) return fmt::format("waiting for a subscriber to {}", publisher.topic);
    return fmt::format("waiting for {} subscribers to {}; there are {}", wanted, publisher.topic,
                       members);
  }
  for (const SubscriptionStats& subscription : stats.subscriptions) {
    if (subscription.publishers > 0 || subscription.pending > 0) continue;
    return fmt::format("waiting for a publisher of {}", subscription.pattern);
  }
  return {};
}

std::uint64_t messages_handled(const Stats& stats) {
  std::uint64_t count = 0;
  for (const PublisherStats& publisher : stats.publishers) count += publisher.sent;
  for (const SubscriptionStats& subscription : stats.subscriptions) count += subscription.handled;
  return count;
}

void report_activity(const std::stop_token& stop, const Bus& bus, std::size_t subscribers,
                     bool with_progress) {
  const Time start = Clock::now();
  std::string said;
  while (pause(std::chrono::milliseconds{300}, stop)) {
    const Stats stats = bus.stats();
    const std::string waiting = whom_it_awaits(stats, subscribers);
    if (!waiting.empty() && waiting != said) note(waiting);
    said = waiting;
    if (const std::uint64_t count = messages_handled(stats); with_progress && count > 0) {
      const std::chrono::duration<double> elapsed = Clock::now() - start;
      show_progress(fmt::format("{} in {:.0f} s", counted(count, "message"), elapsed.count()));
    }
  }
  show_progress({});
}

}  // namespace

Activity::Activity(const Bus& bus, std::size_t subscribers, bool with_progress)
    : thread_{report_activity, std::cref(bus), subscribers, with_progress} {}

bool pause(Duration time, const std::stop_token& stop) {
  return sleep_async({time, stop}).result() && !stop.stop_requested();
}

}  // namespace towpath::cli
