#include "outages.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>

namespace towpath::nats {
namespace {

constexpr Duration first_redial = std::chrono::milliseconds{50};
constexpr Duration first_patience = std::chrono::seconds{2};
constexpr Duration first_reminder = std::chrono::seconds{10};

auto whole_seconds(Duration span) { return std::chrono::round<std::chrono::seconds>(span).count(); }

}  // namespace

void rest_until(Time time, const Wait& wait) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_until(lock, wait.stop_token(), std::min(time, wait.deadline()),
                                           [] { return false; });
}

bool has_ended(const Wait& wait) {
  return wait.stop_token().stop_requested() || Clock::now() >= wait.deadline();
}

Outages::Outages(const NatsOptions& options, std::string meanwhile)
    : dialling_{options}, on_notice_{options.on_notice}, meanwhile_{std::move(meanwhile)} {}

Status Outages::ride_out(const Wait& wait, Function<void(Connection&)> work,
                         Function<bool()> is_wanted) {
  while (!has_ended(wait) && (!is_wanted || is_wanted())) {
    try {
      Connection connection{dialling_};
      work(connection);
      break;
    } catch (const Exception& failure) {
      if (failure.code() != Errc::unreachable) return failure.error();
      report(failure.what());
    }
    rest_until(Clock::now() + first_redial * (1U << std::min(failures_ - 1, 4U)), wait);
  }
  return {};
}

Duration Outages::patience() const { return first_patience * (1U << std::min(failures_ / 2, 4U)); }

void Outages::report(const std::string& why) {
  const Time now = Clock::now();
  if (failures_++ == 0) began_ = now;
  if (why == reported_ && now < next_report_) return;
  reported_ = why;
  next_report_ = now + std::max(first_reminder, now - began_);
  notify(fmt::format("waiting for NATS at {}: {}; {}", dialling_.names(), why, meanwhile_));
}

void Outages::recover() {
  failures_ = 0;
  reported_.clear();
  notify(fmt::format("NATS is back, after {} s", whole_seconds(Clock::now() - began_)));
}

void Outages::notify(const std::string& text) const {
  if (on_notice_) return on_notice_(text);
  // Escaped, since it may quote a server or a peer.
  const std::string quoted = fmt::format("{:?}", text);
  std::fprintf(stderr, "towpath: %s\n", quoted.substr(1, quoted.size() - 2).c_str());
}

}  // namespace towpath::nats
