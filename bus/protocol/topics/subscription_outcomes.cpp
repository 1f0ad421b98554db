// What becomes of a message that was taken from the subscription, or that has expired in it.
#include <fmt/core.h>

#include <algorithm>

#include "protocol/topics/subscription_state.hpp"
#include "protocol/topics/subscription_table.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {
namespace {

/// After this many strikes in one subscription, another member should try.
constexpr std::uint32_t strikes_to_move = 3;
constexpr std::uint32_t most_doublings = 6;
/// So that a peer's count is not made anew for each of a trickle of messages.
constexpr std::size_t idle_peers_kept = 64;
/// Looking for what has expired means looking at everything.
constexpr Duration shortest_between_sweeps = std::chrono::milliseconds{10};

void increment(std::uint32_t& count) { count += count < unlimited_attempts - 1 ? 1 : 0; }

Time first_deadline(const Run& run) {
  const Batch& batch = *run.batch;
  Time first = batch.deadline(run.begin);
  for (std::uint32_t index = run.begin + 1; batch.has_own_lifetimes && index < run.end; ++index) {
    first = std::min(first, batch.deadline(index));
  }
  return first;
}

/// How many messages from the start of `run` have expired by `now` or, without `expired`, have not.
std::uint32_t count_leading(const Run& run, Time now, bool expired) {
  std::uint32_t index = run.begin;
  while (index < run.end && (run.batch->deadline(index) <= now) == expired) {
    index = run.batch->has_own_lifetimes ? index + 1 : run.end;
  }
  return index - run.begin;
}

}  // namespace

void SubscriptionState::untake(const Run& run) {
  taken_ -= run.count();
  taken_bytes_ -= share_of_batch(run);
  schedule_.release(run);
  if (is_hungry_ && !has_left()) nudge_.at_end_of_step();
  if (trial_due_ != Time::max()) grant_.at_end_of_step();
}

void SubscriptionState::account(const Run& run) {
  if (has_left()) return;
  ReceiveFlow& flow = ReceiveFlow::of(run);
  if (is_reliable()) {
    const auto held = bytes_held_.find(flow.peer_id());
    held->second -= share_of_batch(run);
    if (held->second == 0 && bytes_held_.size() > idle_peers_kept) bytes_held_.erase(held);
  }
  if (flow.session() != nullptr) {
    set_waiting(flow, false);
    schedule_report(flow);
    is_report_awaited_ = is_report_awaited_ || flow.is_pressed;
  }
  if (taken_ == 0 && (!is_active() || is_complete())) review_.at_end_of_step();
}

void SubscriptionState::settle(const Run& run) {
  untake(run);
  counts_.handled += run.count();
  ReceiveFlow::of(run).note_handled(run);
  account(run);
  if (run.batch_size >= batch_limit_) batch_limit_ = 2 * std::size_t{run.batch_size};
  const bool was_failing = health_.is_failing();
  health_.on_success();
  if (!was_failing || has_left()) return;
  if (schedule_.is_parallel()) retry_at_ = {};
  review_health();
}

void SubscriptionState::reject(const Run& run, const Error& why) {
  untake(run);
  give_up(run, why);
}

void SubscriptionState::give_up(const Run& run, const Error& why) {
  counts_.failed += run.count();
  ReceiveFlow& flow = ReceiveFlow::of(run);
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

void SubscriptionState::put_back(Run run) {
  untake(run);
  if (!may_start(run)) return hand_back(run);
  watch_expiry(run);
  schedule_.put_back(std::move(run));
  review_.at_end_of_step();
}

void SubscriptionState::put_back_unread(Run run, bool is_first_of_batch) {
  // A consumer that looks at nothing would otherwise get the same batch for ever, flat out.
  if (is_first_of_batch && std::exchange(run.was_unread, true) && may_start(run)) {
    static const Error* const why =
        new Error{Errc::failed,
                  "its consumer took it and never looked at it; read each delivery, or settle it"};
    retry(std::move(run), {.why = *why, .is_singled_out = true});
  } else {
    put_back(std::move(run));
  }
}

void SubscriptionState::hand_back(const Run& run) {
  counts_.returned += run.count();
  ReceiveFlow::of(run).note_returned(run);
  account(run);
}

// Failures

bool SubscriptionState::retry(Run run, const Attempt& attempt) {
  if (attempt.why.code() == Errc::rejected && !attempt.is_unreadable) {
    reject(run, attempt.why);
    return false;
  }
  untake(run);
  ReceiveFlow& flow = ReceiveFlow::of(run);
  // A batch's failure is no one message's, so it uses up no attempts, unless there is only one.
  const bool is_shared = run.batch_size > 1 && !attempt.is_singled_out && options_.attempts > 1;
  increment(run.failures);
  if (!is_shared) increment(run.strikes);
  const bool is_last = attempt.is_unreadable
                           ? run.is_last_resort || !is_group() || !flow.has_delivery_feature()
                           : !is_shared && run.strikes >= options_.attempts;
  if (!has_left()) {
    failures_.add(run, attempt.why, is_last ? "it is given up" : "it will be tried again");
  }
  if (is_last) {
    give_up(run, attempt.why);
    return false;
  }

  ++counts_.retries;
  flow.note_retry();
  if (!may_start(run)) {
    hand_back(run);
    return true;
  }
  const Time until = is_shared ? retry_batch(run, attempt) : retry_alone(run, attempt);
  if (is_reliable()) {
    flow.note_trouble(run, {.why = attempt.why,
                            .is_stuck = run.is_stuck && !is_shared,
                            .is_unreadable = attempt.is_unreadable});
  }
  schedule_report(flow);
  watch_expiry(run);
  if (schedule_.is_parallel() && !is_shared) {
    schedule_.put_off(std::move(run), until);
  } else {
    retry_at_ = std::max(retry_at_, until);
    schedule_.put_back(std::move(run));
  }
  review_.at_end_of_step();
  return true;
}

// The first failure may be chance. After that the batch is halved, without a pause.
Time SubscriptionState::retry_batch(Run& run, const Attempt& attempt) {
  if (run.failures > 1) batch_limit_ = std::min<std::size_t>(batch_limit_, run.batch_size / 2);
  const Duration pause = run.failures > 1 ? Duration{} : options_.retry_delay;
  return detail::later(timers_.now(), attempt.pause.value_or(pause));
}

Time SubscriptionState::retry_alone(Run& run, const Attempt& attempt) {
  increment(run.strikes_here);
  run.is_isolated = schedule_.is_parallel() && run.batch_size <= 1;
  // A consumer that chooses its own pause is at work on the message, and not in trouble.
  if (attempt.pause) return detail::later(timers_.now(), *attempt.pause);

  run.is_stuck = attempt.is_unreadable || run.strikes_here >= strikes_to_move;
  if (!attempt.is_unreadable) {
    health_.on_failure(run.strikes_here == 1, timers_.now());
    review_health();
  }
  Duration pause = std::min(options_.retry_delay, Duration::max() / 64);
  // Its publisher can take it back only between attempts.
  if (run.is_stuck && is_group()) {
    pause = std::max(pause,
                     ReceiveFlow::of(run).session()->round_trip() + std::chrono::milliseconds{1});
  }
  return detail::later(timers_.now(), pause * (1 << std::min(run.strikes - 1, most_doublings)));
}

bool SubscriptionState::is_sick() const noexcept {
  return timers_.now() < health_.sick_until() || hung_ >= std::max<std::size_t>(lanes_, 1);
}

void SubscriptionState::review_health() {
  if (!is_group() || has_left()) return;
  if (timers_.now() < health_.sick_until()) recovery_.at(health_.sick_until());
  if (std::exchange(was_sick_, is_sick()) != is_sick()) list_all();
}

// Handlers that take too long

void SubscriptionState::note_slow(const Run& run, Duration elapsed, std::size_t others) {
  if (has_left()) return;
  const ReceiveFlow& flow = ReceiveFlow::of(run);
  subscribers_.node().raise(
      {.kind = Event::Kind::slow_handler,
       .peer = flow.sender,
       .topic = flow.topic,
       .cause = Errc::timed_out,
       .message = fmt::format("{} on {}{} has been in hand for {} without being settled",
                              name_of_message(*run.batch, run.begin), flow.topic,
                              others > 0 ? fmt::format(", like {} more,", others) : "",
                              in_seconds(elapsed))});
}

void SubscriptionState::note_overdue(const Run& run) {
  if (!is_group() || !is_active()) return;
  static const Error* const why = new Error{Errc::timed_out, "its handler ran past settle_within"};
  ReceiveFlow& flow = ReceiveFlow::of(run);
  flow.note_trouble(run, {.why = *why, .is_stuck = true, .is_overdue = true});
  schedule_report(flow);
}

void SubscriptionState::revoke(const Run& run) {
  untake(run);
  hand_back(run);
}

void SubscriptionState::set_hung(std::size_t count) {
  hung_ = count;
  review_health();
}

void SubscriptionState::note_time(std::size_t count, Duration elapsed) {
  const Duration each = elapsed / static_cast<Duration::rep>(count);
  const auto bound = std::ranges::lower_bound(Histogram::bounds, each);
  counts_.handler_time.counts[static_cast<std::size_t>(bound - Histogram::bounds.begin())] += count;
  counts_.handler_time.sum += elapsed;
  const Duration sample = std::max(each, Duration{1});
  pace_ = pace_ == Duration{} ? sample : (pace_ + sample) / 2;
}

// Expiry

void SubscriptionState::watch_expiry(const Run& run) {
  if (!run.batch->expires()) return;
  expiry_.at(std::max(first_deadline(run), timers_.now() + shortest_between_sweeps));
}

// It also ends the run before the next message that has expired.
void SubscriptionState::drop_expired_front(Run& run) {
  const Time now = timers_.now();
  if (const Run stale = split_front(run, count_leading(run, now, true)); stale.count() > 0) {
    schedule_.release(stale);
    counts_.dropped += stale.count();
    counts_.expired += stale.count();
    ReceiveFlow::of(stale).note_expired(stale);
    if (stale.strikes_here > 0 && !schedule_.is_parallel()) retry_at_ = {};
    account(stale);
  }
  Run rest = run;
  run = split_front(rest, count_leading(run, now, false));
  if (rest.count() == 0) return;
  schedule_.release(rest);
  watch_expiry(rest);
  schedule_.put_back(std::move(rest));
}

void SubscriptionState::drop_expired() {
  const Time now = timers_.now();
  std::vector<Run> runs = schedule_.take_if([&](const Run& run) {
    if (run.batch->expires() && first_deadline(run) <= now) return true;
    watch_expiry(run);
    return false;
  });
  if (runs.empty()) return;
  std::ranges::sort(runs, {}, arrival_order);
  for (Run& rest : runs) {
    while (rest.count() > 0) {
      const std::uint32_t stale = count_leading(rest, now, true);
      Run part = split_front(rest, stale > 0 ? stale : count_leading(rest, now, false));
      drop_expired_front(part);
      if (part.count() == 0) continue;
      watch_expiry(part);
      schedule_.put_back(std::move(part));
    }
  }
  review_.at_end_of_step();
}

}  // namespace towpath::protocol
