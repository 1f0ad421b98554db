// How a consumer takes from the subscription, and how that ends. What becomes of a taken message is
// in subscription_outcomes.cpp, and what publishers do to the subscription in
// subscription_flows.cpp.
#include "protocol/topics/subscription_state.hpp"

#include <algorithm>

#include "protocol/topics/subscription_table.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t most_workers = std::size_t{1} << 20;
/// Setting one message aside costs about as much as handling one of this pace.
constexpr Duration quick_pace = std::chrono::microseconds{1};
/// A subscription that fails everything tries one message at least this often.
constexpr Duration longest_between_probes = std::chrono::milliseconds{100};

}  // namespace

SubscriptionState::SubscriptionState(SubscriptionTable& subscribers, Observer& observer,
                                     std::string pattern, TypeRef type, SubscriptionOptions options,
                                     bool is_tap)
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
      schedule_{options_.budget_bytes,
                [this](ReceiveFlow& flow) {
                  if (is_group()) schedule_report(flow);
                }},
      failures_{subscribers.node()} {
  subscribers_.add(id_, *this);
}

// Taking

bool SubscriptionState::is_quick() const noexcept {
  return pace_ > Duration{} && pace_ < quick_pace;
}

std::optional<Run> SubscriptionState::take(std::size_t most) {
  ++last_taker_;
  std::optional<Run> run = take_next(most, true);
  after_taking(run.has_value());
  return run;
}

void SubscriptionState::take_batch(std::size_t most, std::vector<Run>& runs) {
  ++last_taker_;
  most = std::min(most, batch_limit_);
  std::size_t count = 0;
  while (count < most && (runs.empty() || !runs.back().is_isolated)) {
    std::optional<Run> run = take_next(most - count, runs.empty());
    if (!run) break;
    count += runs.emplace_back(std::move(*run)).count();
  }
  for (Run& run : runs) run.batch_size = static_cast<std::uint32_t>(count);
  after_taking(count > 0);
}

std::optional<Run> SubscriptionState::take_next(std::size_t most, bool is_first) {
  const Time now = timers_.now();
  const bool is_probing = health_.is_failing() && schedule_.is_parallel();
  while (!schedule_.is_empty() && now >= retry_at_ && !has_closed_flows_queued_) {
    std::optional<Run> run = schedule_.take({.most = is_probing ? 1 : most,
                                             .taker = last_taker_,
                                             .is_first = is_first,
                                             .is_quick = is_quick(),
                                             .needs_labels = labellers_ > 0,
                                             .now = now});
    if (!run) break;
    run->batch_size = 0;
    if (must_withhold(*run)) {
      withhold(std::move(*run));
      continue;
    }
    if (run->batch->expires()) drop_expired_front(*run);
    if (run->count() == 0) continue;

    taken_ += run->count();
    taken_bytes_ += share_of_batch(*run);
    if (is_probing) retry_at_ = now + std::min(options_.retry_delay, longest_between_probes);
    return run;
  }
  return std::nullopt;
}

void SubscriptionState::after_taking(bool has_found) {
  if (!has_found) {
    on_hunger();
  } else if (!paused_.empty()) {
    unpause();  // even if other publishers keep the queue from ever running dry
  }
  if (schedule_.is_empty() || (has_found && has_more())) return;
  // Other workers may go to sleep on messages that they cannot start yet.
  if (has_found && !schedule_.is_parallel()) return;
  is_hungry_ = true;
  nudge_.at(std::max(retry_at_, std::min(schedule_.next_change(),
                                         retry_at_ > timers_.now() ? retry_at_ : Time::max())));
}

void SubscriptionState::on_nudge() {
  if (!is_hungry_) return;
  if (has_more()) {
    is_hungry_ = false;
    observer_.on_change();
  } else if (timers_.now() < retry_at_) {
    nudge_.at(retry_at_);
  } else if (const Time next = schedule_.next_change(); next > timers_.now()) {
    nudge_.at(next);
  }
}

bool SubscriptionState::has_more() const noexcept {
  const Time now = timers_.now();
  return now >= retry_at_ && !is_labelling_ && schedule_.may_offer(is_quick(), now);
}

bool SubscriptionState::has_batch(std::size_t most, Duration patience) {
  if (!std::exchange(is_batching_, true)) list_all();
  const RunQueue& queue = schedule_.queue();
  const Time due =
      queue.is_empty() ? Time::max() : detail::later(queue.front().received_at, patience);
  const bool is_full = !is_reliable() && 2 * schedule_.bytes() >= options_.budget_bytes;
  const bool is_ready = patience == Duration{} || queue.count() >= std::min(most, batch_limit_) ||
                        waiting_flows_ > 0 || has_tail_ || is_full || is_complete() ||
                        due <= timers_.now() || schedule_.set_aside() > 0;
  is_gathering_ = patience > Duration{} && (!is_ready || schedule_.is_empty());
  if (is_ready) return true;
  on_hunger();
  if (due != Time::max()) later_review_.at(due);
  return false;
}

void SubscriptionState::on_hunger() {
  unpause();
  if (is_report_awaited_ && !listed_.empty()) report_.at_end_of_step();
}

void SubscriptionState::unpause() {
  for (const ReceiveFlow::Key& key : std::exchange(paused_, {})) {
    ReceiveFlow& flow = *flows_.at(key);
    flow.is_paused = false;
    list(flow);
    report_.at_end_of_step();
  }
}

bool SubscriptionState::must_withhold(const Run& run) const noexcept {
  const ReceiveFlow& flow = ReceiveFlow::of(run);
  return is_group() && (flow.session()->is_in_doubt() || (trial_ != nullptr && trial_ != &flow));
}

void SubscriptionState::withhold(Run run) {
  schedule_.release(run);
  withheld_.push_back(std::move(run));
  for (Run& other : schedule_.take_if([this](const Run& any) { return must_withhold(any); })) {
    withheld_.push_back(std::move(other));
  }
}

void SubscriptionState::restore_withheld() {
  std::ranges::sort(withheld_, {}, arrival_order);
  for (Run& run : std::exchange(withheld_, {})) {
    watch_expiry(run);
    schedule_.put_back(std::move(run));
  }
}

// Key functions

std::optional<Run> SubscriptionState::begin_labelling() {
  const RunQueue& queue = schedule_.queue();
  if (labellers_ == 0 || is_labelling_ || queue.is_empty() || queue.front().batch->is_labelled) {
    return std::nullopt;
  }
  is_labelling_ = true;
  return queue.front();
}

void SubscriptionState::label(const Run& run, std::vector<std::uint64_t> keys) {
  auto labelled = std::make_shared<Batch>(*run.batch);
  labelled->keys = std::move(keys);
  labelled->is_labelled = true;
  schedule_.queue().replace_batch(run.batch.get(), labelled);
  is_labelling_ = false;
  if (is_hungry_) nudge_.at_end_of_step();
}

// Workers

void SubscriptionState::want(std::size_t count) {
  const std::uint64_t wanted = std::min(taken_ + std::min(count, most_workers), most_workers);
  if (!is_group() || wanted <= workers()) return;
  demand_ = wanted;
  list_all();
}

void SubscriptionState::add_lanes(std::ptrdiff_t lanes, std::size_t each) {
  lanes_ += static_cast<std::size_t>(lanes);
  lane_room_ += static_cast<std::size_t>(lanes) * std::min(each, most_workers);
  if (has_left()) return;
  schedule_.set_parallel(lanes_ > 1);
  if (is_group()) list_all();
  review_.at_end_of_step();
}

std::uint32_t SubscriptionState::workers() const noexcept {
  const std::uint64_t wanted = std::max<std::uint64_t>(lane_room_, demand_);
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(wanted, 1, most_workers));
}

bool SubscriptionState::may_start(const Run& run) const noexcept {
  const ReceiveFlow& flow = ReceiveFlow::of(run);
  return is_active() && (flow.session() != nullptr || flow.is_suspended() || !is_reliable());
}

// Ending

bool SubscriptionState::is_complete() const noexcept {
  return options_.producers > 0 && finished_.size() >= options_.producers && open_flows_ == 0 &&
         timers_.now() >= lost_.awaited_until();
}

bool SubscriptionState::has_ended() const noexcept {
  // A running message may yet fail, and then needs a worker again.
  const bool may_be_retried = taken_ > 0 && lanes_ > 0;
  return !is_active() ||
         (is_complete() && schedule_.is_empty() && withheld_.empty() && !may_be_retried);
}

void SubscriptionState::leave() {
  if (!is_active()) return;
  state_ = State::leaving;
  subscribers_.say_leave(id_);
  observer_.reclaim(nullptr);
  restore_withheld();
  for (const Run& run : schedule_.take_if([](const Run&) { return true; })) hand_back(run);
  report_.at_end_of_step();
  review_.at_end_of_step();
}

void SubscriptionState::abandon() {
  if (has_left()) return;
  leave();
  withdraw(taken_ == 0);
  observer_.on_change();
}

void SubscriptionState::on_review() {
  if (std::exchange(has_closed_flows_queued_, false)) {
    observer_.reclaim(nullptr);
    restore_withheld();
    for (const Run& run : schedule_.take_if([&](const Run& any) { return !may_start(any); })) {
      if (run.strikes_here > 0) retry_at_ = {};
      hand_back(run);
    }
  }
  if (timers_.now() < lost_.awaited_until()) later_review_.at(lost_.awaited_until());
  if (taken_ == 0 && has_ended()) withdraw(true);
  observer_.on_change();
}

void SubscriptionState::withdraw(bool tells_publishers) {
  send_reports();
  for (const auto& [key, flow] : std::exchange(flows_, {})) {
    subscribers_.forget(*flow);
    flow->close(false);
  }
  paused_.clear();
  open_flows_ = waiting_flows_ = 0;
  state_ = State::left;
  subscribers_.remove(id_, tells_publishers);
  failures_.stop();
  for (Timer* timer :
       {&report_, &review_, &later_review_, &nudge_, &grant_, &recovery_, &expiry_}) {
    timer->cancel();
  }
}

SubscriptionStats SubscriptionState::stats() const {
  SubscriptionStats stats = counts_;
  stats.pattern = pattern_;
  stats.group = options_.group;
  stats.type = type_->name;
  stats.wire_type = type_;
  stats.is_tap = mode_ == wire::Mode::tap;
  stats.id = id_;
  stats.publishers = flows_.size();
  stats.pending = schedule_.count() + taken_;
  stats.pending_bytes = schedule_.bytes() + taken_bytes_;
  for (const Run& run : withheld_) {
    stats.pending += run.count();
    stats.pending_bytes += share_of_batch(run);
  }
  stats.set_aside = schedule_.set_aside();
  stats.last_error = failures_.last();
  return stats;
}

}  // namespace towpath::protocol
