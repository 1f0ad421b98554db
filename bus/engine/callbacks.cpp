#include "engine/callbacks.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdio>

#include "transport/resources.hpp"

namespace towpath {

std::string_view to_string(Event::Kind kind) noexcept {
  static constexpr std::array<std::string_view, 16> names{
      "peer_up",      "peer_left",   "peer_lost", "unreachable", "refused", "type_mismatch",
      "undelivered",  "hook_failed", "absent",    "stalled",     "missed",  "handler_failed",
      "slow_handler", "parked",      "denied",    "store_failed"};
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace towpath

namespace towpath::detail {
namespace {

constexpr std::size_t most_queued_events = 16384;
constexpr std::size_t lines_per_period = 10;
constexpr Duration print_period = std::chrono::seconds{10};

thread_local bool is_in_hook = false;

void print_line(std::string_view label, std::string_view message) {
  // Escaped, since a peer's text must not reach a terminal as control sequences.
  const std::string quoted = fmt::format("{:?}", message);
  const std::string line = fmt::format("towpath: {}: {}\n", label,
                                       std::string_view{quoted}.substr(1, quoted.size() - 2));
  std::fputs(line.c_str(), stderr);
}

void print_event(const Event& event) { print_line(to_string(event.kind), event.message); }

Event hook_failure() {
  const Error error = Error::from_exception(std::current_exception());
  return {.kind = Event::Kind::hook_failed,
          .cause = error.code(),
          .message = "a hook threw: " + error.message()};
}

void deliver_event(const std::function<void(const Event&)>& on_event, const Event& event) {
  try {
    on_event ? on_event(event) : print_event(event);
  } catch (...) {
    print_event(hook_failure());
  }
}

}  // namespace

Callbacks::Callbacks(std::function<void(const Event&)> on_event) {
  sink_->on_event = std::move(on_event);
  try {
    thread_ = std::make_unique<ThreadPool>(ThreadPoolOptions{.threads = 1, .name = "towpath-hook"});
  } catch (const Exception&) {
    transport::thread_shortage().raise();
  }
}

bool Callbacks::is_inside() noexcept { return is_in_hook; }

void Callbacks::post(Job job) {
  if (!thread_) return;
  post_unbounded(*thread_, [sink = sink_, job = std::move(job)]() mutable {
    is_in_hook = true;
    try {
      job();
    } catch (...) {
      deliver_event(sink->on_event, hook_failure());
    }
  }).or_throw();
}

void Callbacks::raise(Event event, Time now) {
  if (!has_event_hook()) {
    if (event.cause == Errc::ok || !may_print(now)) return;
  }
  if (sink_->queued >= most_queued_events) {
    ++events_dropped_;
    return;
  }
  ++sink_->queued;
  post([sink = sink_, event = std::move(event)] {
    --sink->queued;
    deliver_event(sink->on_event, event);
  });
}

bool Callbacks::may_print(Time now) {
  if (now >= period_end_) {
    print_suppressed();
    period_end_ = now + print_period;
    printed_ = 0;
  }
  if (++printed_ <= lines_per_period) return true;
  ++suppressed_;
  return false;
}

void Callbacks::print_suppressed() {
  if (suppressed_ == 0) return;
  post([count = std::exchange(suppressed_, 0)] {
    print_line("events",
               fmt::format("{} more were not shown; BusOptions::on_event gets all", count));
  });
}

std::unique_ptr<ThreadPool> Callbacks::finish() {
  print_suppressed();
  return std::move(thread_);
}

}  // namespace towpath::detail
