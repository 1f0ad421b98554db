// The inbox as its consumer uses it. What its publishers do to it is in inbox_flows.cpp.
#include "protocol/topics/inbox.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "protocol/topics/subscribers.hpp"

namespace towpath::protocol {
namespace {

/// Outcomes that no publisher waits for are told no more often than this. Telling each at once
/// would double the frames on the link.
constexpr Duration report_interval = std::chrono::milliseconds{1};
constexpr std::size_t most_workers = std::size_t{1} << 20;

}  // namespace

Inbox::Inbox(Subscribers& subscribers, Observer& observer, std::string pattern, TypeRef type,
             SubscriptionOptions options, bool is_tap)
    : subscribers_{subscribers},
      timers_{subscribers.node().timers()},
      observer_{observer},
      pattern_{std::move(pattern)},
      type_{std::move(type)},
      options_{std::move(options)},
      mode_{is_tap                 ? wire::Mode::tap
            : options_.drop_oldest ? wire::Mode::drop_oldest
                                   : wire::Mode::reliable},
      id_{subscribers.next_id()},
      report_{timers_, [this] { send_reports(); }},
      review_{timers_, [this] { on_review(); }},
      retry_{timers_, [this] {
               if (timers_.now() < retry_at_) retry_.at(retry_at_);
               on_review();
             }} {
  subscribers_.add(id_, *this);
}

// Taking

std::optional<Run> Inbox::take(std::size_t most) {
  if (queue_.is_empty() || timers_.now() < retry_at_ || has_closed_flows_queued_) {
    on_hunger();
    return std::nullopt;
  }
  Run run = queue_.take(most);
  if (!options_.group.empty() && Inflow::of(run).session()->is_in_doubt()) {
    queue_.put(std::move(run));
    return std::nullopt;
  }
  taken_ += run.count();
  taken_bytes_ += share_of_batch(run);
  // Even if other publishers keep the queue from ever running dry.
  if (!paused_.empty()) unpause();
  return run;
}

bool Inbox::has_batch(std::size_t most, bool takes_any) {
  if (!std::exchange(is_batching_, true)) list_all();
  const bool is_full = !is_reliable() && 2 * queue_.bytes() >= options_.budget_bytes;
  const bool is_ready = takes_any || queue_.count() >= most || waiting_flows_ > 0 || has_tail_ ||
                        is_full || is_complete();
  is_gathering_ = !takes_any && (!is_ready || queue_.is_empty());
  if (!is_ready) on_hunger();
  return is_ready;
}

void Inbox::on_hunger() {
  unpause();
  if (is_report_awaited_ && !listed_.empty()) report_.soon();
}

void Inbox::unpause() {
  for (const Inflow::Key& key : std::exchange(paused_, {})) {
    Inflow& flow = *flows_.at(key);
    flow.is_paused = false;
    list(flow);
    report_.soon();
  }
}

void Inbox::want(std::size_t count) {
  const std::uint64_t wanted = std::min(taken_ + std::min(count, most_workers), most_workers);
  if (options_.group.empty() || wanted <= workers()) return;
  demand_ = wanted;
  list_all();
}

void Inbox::add_workers(std::ptrdiff_t count) {
  lanes_ += static_cast<std::size_t>(count);
  if (!options_.group.empty()) list_all();
}

std::uint32_t Inbox::workers() const noexcept {
  const std::uint64_t wanted = std::max<std::uint64_t>(lanes_, demand_);
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(wanted, 1, most_workers));
}

bool Inbox::may_start(const Run& run) const noexcept {
  return is_active() && (Inflow::of(run).session() != nullptr || !is_reliable());
}

// Outcomes

void Inbox::untake(const Run& run) noexcept {
  taken_ -= run.count();
  taken_bytes_ -= share_of_batch(run);
}

void Inbox::account(const Run& run) {
  if (has_left()) return;
  Inflow& flow = Inflow::of(run);
  if (is_reliable()) {
    const auto held = bytes_held_.find(flow.key().first);
    held->second -= share_of_batch(run);
    if (held->second == 0) bytes_held_.erase(held);
  }
  if (flow.session() != nullptr) {
    set_waiting(flow, false);
    list(flow);
    report_.at(flow.is_report_urgent() ? timers_.now() : reported_at_ + report_interval);
    is_report_awaited_ = is_report_awaited_ || flow.is_pressed;
  }
  if (taken_ == 0 && (!is_active() || is_complete())) review_.soon();
}

void Inbox::settle(const Run& run) {
  untake(run);
  counts_.handled += run.count();
  Inflow::of(run).note_handled(run);
  account(run);
}

void Inbox::fail(const Run& run, const Error& why) {
  untake(run);
  counts_.failed += run.count();
  Inflow& flow = Inflow::of(run);
  flow.note_failed(run, why);
  account(run);
  if (is_reliable() || has_left()) return;
  // Its publisher has not kept it and only counts it, so this end is the one to speak.
  subscribers_.node().raise(
      {.kind = Event::Kind::undelivered,
       .peer = flow.sender,
       .topic = flow.topic,
       .cause = why.code(),
       .message = fmt::format("a message on {} was not handled: {}", flow.topic, why.message())});
}

std::optional<Duration> Inbox::count_failure(Run& run, const Error& why) {
  run.failures += run.failures < unlimited_attempts - 1 ? 1 : 0;
  if (run.failures >= options_.attempts || why.code() == Errc::rejected) {
    fail(run, why);
    return std::nullopt;
  }
  return std::min(options_.retry_delay, Duration::max() / 64) *
         (1 << std::min(run.failures - 1, 6U));
}

void Inbox::retry(Run run, const Error& why) {
  const std::optional<Duration> pause = count_failure(run, why);
  if (!pause) return;
  if (may_start(run)) {
    retry_at_ = std::max(retry_at_, detail::later(timers_.now(), *pause));
    retry_.at(retry_at_);
  }
  put_back(std::move(run));
}

void Inbox::put_back(Run run) {
  untake(run);
  if (may_start(run)) {
    queue_.put(std::move(run));
    review_.soon();
  } else {
    hand_back(run);
  }
}

void Inbox::hand_back(const Run& run) {
  counts_.returned += run.count();
  Inflow::of(run).note_returned(run);
  account(run);
}

void Inbox::note_time(std::size_t count, Duration elapsed) {
  const Duration each = elapsed / static_cast<Duration::rep>(count);
  const auto bound = std::ranges::lower_bound(Histogram::bounds, each);
  counts_.handler_time.counts[static_cast<std::size_t>(bound - Histogram::bounds.begin())] += count;
  counts_.handler_time.sum += elapsed;
  const Duration sample = std::max(each, Duration{1});
  pace_ = pace_ == Duration{} ? sample : (pace_ + sample) / 2;
}

// Ending

bool Inbox::is_complete() const noexcept {
  return options_.producers > 0 && finished_.size() >= options_.producers && open_flows_ == 0;
}

bool Inbox::has_ended() const noexcept {
  return !is_active() || (is_complete() && queue_.is_empty());
}

Status Inbox::outcome() const { return lost_.empty() ? Status{} : Status{lost_.begin()->second}; }

void Inbox::leave() {
  if (!is_active()) return;
  state_ = State::leaving;
  subscribers_.say_leave(id_);
  observer_.reclaim(nullptr);
  while (!queue_.is_empty()) hand_back(queue_.take(queue_.count()));
  report_.soon();
  review_.soon();
}

void Inbox::abandon() {
  if (has_left()) return;
  leave();
  withdraw(taken_ == 0);
  observer_.on_change();
}

void Inbox::on_review() {
  if (std::exchange(has_closed_flows_queued_, false)) {
    observer_.reclaim(nullptr);
    for (const Run& run : queue_.take_if([&](const Run& any) { return !may_start(any); })) {
      hand_back(run);
    }
  }
  if (taken_ == 0 && has_ended()) withdraw(true);
  observer_.on_change();
}

void Inbox::withdraw(bool tells_publishers) {
  send_reports();
  for (const auto& [key, flow] : std::exchange(flows_, {})) {
    subscribers_.forget(*flow);
    flow->close();
  }
  paused_.clear();
  open_flows_ = waiting_flows_ = 0;
  state_ = State::left;
  subscribers_.remove(id_, tells_publishers);
  report_.cancel();
  review_.cancel();
  retry_.cancel();
}

SubscriptionStats Inbox::stats() const {
  SubscriptionStats stats = counts_;
  stats.pattern = pattern_;
  stats.group = options_.group;
  stats.type = type_->name;
  stats.wire_type = type_;
  stats.id = id_;
  stats.publishers = flows_.size();
  stats.pending = queue_.count() + taken_;
  stats.pending_bytes = queue_.bytes() + taken_bytes_;
  return stats;
}

}  // namespace towpath::protocol
