#include "activity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "console.hpp"

namespace towpath::cli {
namespace {

/// A destination that has something coming, and no member to take it. Null if there is none.
const DestinationStats* deserted_destination(const PublisherStats& publisher) {
  const auto found = std::ranges::find_if(publisher.destinations, [](const DestinationStats& each) {
    return each.members == 0 && !each.waiting_for.empty();
  });
  return found == publisher.destinations.end() ? nullptr : &*found;
}

std::uint64_t members_of(const PublisherStats& publisher) {
  std::uint64_t members = 0;
  for (const DestinationStats& destination : publisher.destinations) members += destination.members;
  return members;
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

void watch_absence(const std::stop_token& done, const Bus& bus, bool needs_destinations,
                   std::size_t subscribers, Duration patience, std::stop_source give_up) {
  const auto lacks_a_consumer = [&](const PublisherStats& publisher) {
    if (publisher.sent == 0 && members_of(publisher) < subscribers) return true;
    // Otherwise all that it can wait for, beside its destinations, is the end of the roll call.
    const bool holds = needs_destinations && (publisher.held > 0 || publisher.destinations.empty());
    return deserted_destination(publisher) != nullptr || (holds && !publisher.waiting_for.empty());
  };
  Time last_served = Clock::now();
  while (pause(std::chrono::milliseconds{50}, done)) {
    if (std::ranges::none_of(bus.stats().publishers, lacks_a_consumer)) {
      last_served = Clock::now();
    } else if (Clock::now() - last_served > patience) {
      give_up.request_stop();
      return;
    }
  }
}

}  // namespace

std::string whom_it_awaits(const Stats& stats, std::size_t subscribers) {
  for (const PublisherStats& publisher : stats.publishers) {
    if (const DestinationStats* away = deserted_destination(publisher);
        away != nullptr && away->is_group) {
      return fmt::format("waiting for a member of group {} of {}; `towpath forget` lets it go",
                         away->name, publisher.topic);
    }
    const std::uint64_t members = members_of(publisher);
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

AbsenceLimit::AbsenceLimit(const Bus& bus, bool needs_destinations, std::size_t subscribers,
                           Duration patience, std::stop_source give_up)
    : thread_{watch_absence, std::cref(bus), needs_destinations,
              subscribers,   patience,       std::move(give_up)} {}

Activity::Activity(const Bus& bus, std::size_t subscribers, bool with_progress)
    : thread_{report_activity, std::cref(bus), subscribers, with_progress} {}

bool pause(Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace towpath::cli
