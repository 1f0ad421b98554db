// What the subscription hears from its publishers, and what it tells them.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "protocol/topics/subscription_state.hpp"
#include "protocol/topics/subscription_table.hpp"
#include "protocol/topics/timing.hpp"
#include "protocol/topics/wording.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::protocol {
namespace {

/// Outcomes that no publisher waits for are told no more often than this. Telling each at once
/// would double the frames on the link.
constexpr Duration report_interval = std::chrono::milliseconds{1};
constexpr Duration longest_wait_for_quiet = std::chrono::seconds{1};
/// Keeps sums of budgets far from overflow.
constexpr std::size_t largest_budget = std::size_t{1} << 40;

}  // namespace

void SubscriptionState::announce(Session& session) const {
  // A message is stored only by the first relay that it meets.
  const bool is_relay = session.is_self() || session.has(feature_between_relays);
  if (is_relay && subscribers_.keeper_of(*this) != nullptr) return;
  const std::uint32_t type = session.announce(type_);
  ControlWriter& control = session.control();
  const auto pattern = control.text(pattern_);
  const auto group = control.text(options_.group);
  wire::SubscribeBuilder subscribe{control.builder()};
  subscribe.add_subscription(id_);
  subscribe.add_pattern(pattern);
  subscribe.add_group(group);
  subscribe.add_mode(mode_);
  subscribe.add_type(type);
  subscribe.add_from(static_cast<wire::From>(options_.start.kind()));
  subscribe.add_from_us(to_microseconds(options_.start.time().time_since_epoch()));
  control.add(subscribe.Finish());
}

std::shared_ptr<ReceiveFlow> SubscriptionState::on_open(detail::Origin origin, Session& session,
                                                        const wire::Open& open) {
  std::shared_ptr<ReceiveFlow> before = lost_.take(origin.publisher);
  // A store sends again all that was unsettled, so what is left of its last life is let go. That
  // life's session may not have timed out yet.
  const auto is_over = [&](const ReceiveFlow& flow) {
    return flow.publisher == origin.publisher && flow.life() < open.life() &&
           flow.sender_key == origin.sender_key;
  };
  if (before && is_over(*before)) {
    before->close(false);
    has_closed_flows_queued_ = is_reliable();
    review_.at_end_of_step();
  }
  for (auto next = flows_.begin(); open.life() > 1 && next != flows_.end();) {
    const std::shared_ptr<ReceiveFlow> old = (next++)->second;
    if (!is_over(*old)) continue;
    subscribers_.forget(*old);
    end_flow(*old, false);
    before = old;
  }
  std::shared_ptr<ReceiveFlow> flow =
      before && before->resume(session, open)
          ? before
          : std::make_shared<ReceiveFlow>(std::move(origin), session, open, *this, timers_.now());
  if (open.missed() > 0) {
    count_missed(*flow, open.missed(), "its group came after they were let go");
  }
  // What a group missed of a publisher that has come back went to another member, or comes again.
  if (before && flow != before && !is_group()) find_gap(*before, *flow);
  // What a life that is over had sent may arrive after the next life's copies.
  const auto is_later = [&](const auto& entry) {
    return entry.second->publisher == flow->publisher && entry.second->life() > flow->life();
  };
  if (flow->life() > 0 &&
      ((before && before->life() > flow->life()) || std::ranges::any_of(flows_, is_later))) {
    flow->repeats_below = std::numeric_limits<std::uint64_t>::max();
  }

  ++open_flows_;
  list(*flow);
  report_.at_end_of_step();
  flows_.emplace(flow->key(), flow);
  if (Keeper* keeper = subscribers_.keeper_of(*this)) keeper->on_open(flow, open);
  return flow;
}

void SubscriptionState::find_gap(const ReceiveFlow& before, ReceiveFlow& flow) {
  if (!flow.has_delivery_feature()) {
    return lost_.add_for_good(
        {Errc::peer_lost, fmt::format("messages on {} may be missing: {} was lost for a while",
                                      flow.topic, flow.sender)});
  }
  const bool was_late = before.repeats_below == std::numeric_limits<std::uint64_t>::max();
  flow.repeats_below = std::max(before.next_sequence(), was_late ? 0 : before.repeats_below);
  flow.due_again = before.due_again + (flow.life() > 0 ? before.left_unsettled() : 0);
  if (flow.next_sequence() < flow.repeats_below) return;
  const std::uint64_t gap =
      flow.next_sequence() - flow.repeats_below + std::exchange(flow.due_again, 0);
  if (gap == 0) return;
  flow.note_missed(gap);
  count_missed(flow, gap, "it lost its place while it was out of touch");
  lost_.add_for_good({Errc::peer_lost,
                      fmt::format("{} on {} went missing while {} was out of touch", messages(gap),
                                  flow.topic, flow.sender),
                      {{"count", std::to_string(gap)}}});
}

void SubscriptionState::count_missed(const ReceiveFlow& flow, std::uint64_t count,
                                     std::string_view because) {
  counts_.missed += count;
  subscribers_.node().raise(
      {.kind = Event::Kind::missed,
       .peer = flow.sender,
       .topic = flow.topic,
       .cause = Errc::undelivered,
       .message = fmt::format("the subscription to {} has missed {} on {}: {}", pattern_,
                              messages(count), flow.topic, because)});
}

Status SubscriptionState::on_data(const std::shared_ptr<ReceiveFlow>& flow, Data data) {
  if (flow->has_finished()) return violation("it sent more after Stop");
  if (!data.batch) {
    Keeper* const keeper = subscribers_.keeper_of(*this);
    keeper != nullptr ? keeper->on_stop(flow) : confirm_stop(*flow, data.sources.get());
    return {};
  }
  if (is_reliable() && !flow->has_credit()) return violation("it sent more than its credit");

  const std::uint32_t count = data.batch->count();
  flow->on_data(data.head, *data.batch, timers_.now());
  Run run{{std::move(data.batch), 0, count}, flow, ++arrivals_, timers_.now()};
  run.redelivered = data.head.is_redelivered || run.first() < flow->repeats_below;
  run.failures = run.strikes = data.head.strikes;
  run.is_last_resort = data.head.is_last_resort;
  if (Status held = hold(run); !held) return held;
  counts_.received += count;
  flow->is_pressed = false;
  set_waiting(*flow, false);
  if (!is_active()) {
    hand_back(run);
    return {};
  }
  // What can expire must not wait for a batch to fill.
  has_tail_ = (has_tail_ && !schedule_.is_empty()) || run.batch->expires();
  watch_expiry(run);
  schedule_.add(std::move(run));
  if (!is_reliable()) drop_oldest();
  review_.at_end_of_step();
  return {};
}

Status SubscriptionState::hold(const Run& run) {
  if (!is_reliable()) return {};
  // Credit is never taken back, so flows that open one by one have 1 + 1/2 + 1/3 ... budgets.
  const NodeConfig& config = subscribers_.node().config();
  const std::size_t limit = 16 * std::min(options_.budget_bytes, largest_budget) +
                            std::max(config.max_overdraft_bytes, 32 * config.max_message_bytes);
  const ReceiveFlow& flow = ReceiveFlow::of(run);
  std::size_t& held = bytes_held_[flow.peer_id()];
  if (held > limit && !flow.session()->is_self()) {
    return violation(fmt::format(
        "its publishers together have over {} bytes waiting in the subscription to {}; raise that "
        "subscription's budget_bytes, or narrow its pattern",
        limit, pattern_));
  }
  held += share_of_batch(run);
  return {};
}

void SubscriptionState::drop_oldest() {
  const auto drop = [this](const Run& run) {
    counts_.dropped += run.count();
    ReceiveFlow::of(run).note_dropped(run);
    if (run.strikes_here > 0) retry_at_ = {};
    account(run);
  };
  const std::size_t budget = options_.budget_bytes;
  if (schedule_.bytes() + schedule_.overhead() <= budget) return;
  // What is set aside is the oldest, but is given up only once it takes half the room.
  RunQueue& queue = schedule_.queue();
  if (schedule_.bytes() - queue.bytes() + schedule_.overhead() > budget / 2) {
    const auto newest_aside =
        queue.is_empty() ? std::pair{arrivals_ + 1, std::uint64_t{}} : arrival_order(queue.front());
    const auto is_aside = [&](const Run& run) { return arrival_order(run) < newest_aside; };
    for (const Run& run : schedule_.take_if(is_aside)) drop(run);
  }
  while (schedule_.bytes() > budget && queue.count() > 1) {
    const std::size_t excess = queue.oldest_worth(schedule_.bytes() - budget);
    drop(queue.take(std::min<std::size_t>(excess, queue.count() - 1)));
  }
}

void SubscriptionState::confirm_stop(ReceiveFlow& flow, const Sources* sources) {
  flow.note_stop();
  --open_flows_;
  const Sources own{.finished = {{flow.publisher, flow.life()}}};
  if (sources == nullptr) sources = &own;
  for (const Source& source : sources->finished) {
    if (finished_.size() < options_.producers) finished_.insert(source.publisher);
    lost_.finish_source(source);
  }
  for (const Source& source : sources->lost) {
    lost_.add_source(source,
                     {Errc::peer_lost, fmt::format("messages on {} may be missing: {} lost one of "
                                                   "its publishers before that had finished",
                                                   flow.topic, flow.sender)});
  }
  has_tail_ = has_tail_ || !is_reliable();
  list(flow);
  report_.at_end_of_step();
  review_.at_end_of_step();
}

void SubscriptionState::on_recall(ReceiveFlow& flow, bool stuck) {
  flow.recall = stuck ? ReceiveFlow::Recall::stuck : ReceiveFlow::Recall::unstarted;
  has_recalls_ = true;
  list(flow);
  report_.at_end_of_step();
}

// One sweep of the schedule, however many flows have asked.
void SubscriptionState::answer_recalls() {
  if (!is_group()) return;
  const auto gives_back = [this](const ReceiveFlow& flow) {
    return flow.session() != nullptr &&
           (flow.recall == ReceiveFlow::Recall::stuck ||
            (flow.recall == ReceiveFlow::Recall::unstarted && !is_gathering_));
  };
  for (const ReceiveFlow* flow : std::vector{listed_}) {
    if (flow == nullptr || !gives_back(*flow)) continue;
    observer_.reclaim(flow);
    if (flow->recall == ReceiveFlow::Recall::stuck) observer_.revoke_overdue(*flow);
  }
  restore_withheld();
  // A message between attempts stays until it is another member's turn. With one worker it is in
  // the queue, where those behind it go too.
  const bool gives_up_failed = is_sick() || !schedule_.is_parallel();
  const auto goes_back = [&](const Run& run) {
    const ReceiveFlow& flow = ReceiveFlow::of(run);
    if (!gives_back(flow)) return false;
    if (flow.recall == ReceiveFlow::Recall::unstarted) {
      return run.strikes_here == 0 && run.failures == run.strikes;
    }
    return run.strikes_here == 0 || run.is_stuck || gives_up_failed;
  };
  for (const Run& run : schedule_.take_if(goes_back)) {
    ReceiveFlow& flow = ReceiveFlow::of(run);
    if (run.strikes_here > 0 && !schedule_.is_parallel()) retry_at_ = {};
    hand_back(run);
    demand_ = 0;
    flow.is_paused = true;
    paused_.insert(flow.key());
  }
  review_.at_end_of_step();  // a worker that was already waiting must look again, to end the pause
}

// Trials

void SubscriptionState::begin_trial(ReceiveFlow& flow) {
  trial_ = &flow;
  trial_due_ = timers_.now() + longest_wait_for_quiet;
  observer_.reclaim(nullptr);
  grant_.at_end_of_step();
}

// The suspects should run with nothing else, so that nothing else can be what ends the process.
void SubscriptionState::grant_when_quiet() {
  if ((taken_ > 0 || trial_->has_work()) && timers_.now() < trial_due_)
    return grant_.at(trial_due_);
  trial_due_ = Time::max();
  trial_->note_trial_granted();
  list(*trial_);
  report_.at_end_of_step();
}

void SubscriptionState::end_trial() {
  trial_ = nullptr;
  trial_due_ = Time::max();
  grant_.cancel();
  on_trust();
}

void SubscriptionState::on_dropped(const wire::Dropped& dropped) noexcept {
  counts_.dropped += dropped.count();
  if (dropped.expired()) counts_.expired += dropped.count();
}

void SubscriptionState::on_trust() {
  restore_withheld();
  review_.at_end_of_step();
}

void SubscriptionState::on_waiting(ReceiveFlow& flow, const wire::Waiting& waiting) {
  flow.is_pressed = true;
  if (flow.listed_at) report_.at_end_of_step();
  if (!flow.is_current(waiting)) return;  // what it waits for may be on its way
  set_waiting(flow, true);
  review_.at_end_of_step();
}

void SubscriptionState::set_waiting(ReceiveFlow& flow, bool is_waiting) noexcept {
  if (std::exchange(flow.is_waiting, is_waiting) == is_waiting) return;
  waiting_flows_ = is_waiting ? waiting_flows_ + 1 : waiting_flows_ - 1;
}

void SubscriptionState::on_close(ReceiveFlow& flow, std::uint64_t missed) {
  if (missed > 0) count_missed(flow, missed, "its publisher closed before it could send them");
  if (flow.life() > 0 && !is_group() && is_reliable())
    lost_.add_closed_store(flows_.at(flow.key()));
  end_flow(flow, false);
}

void SubscriptionState::on_loss(const std::shared_ptr<ReceiveFlow>& flow, const Error& why,
                                bool may_return) {
  if (Keeper* keeper = subscribers_.keeper_of(*this)) keeper->on_loss(*flow, may_return);
  const bool is_missed = !flow->has_finished() && is_active();
  if (is_missed) {
    const Time now = timers_.now();
    const bool is_awaited = may_return && flow->has_delivery_feature() && is_reliable();
    lost_.add(flow,
              {Errc::peer_lost,
               fmt::format("messages on {} may be missing: {}", flow->topic, why.message())},
              now, is_awaited ? now + longest_silence : Time::min());
  }
  end_flow(*flow, is_missed && why.code() == Errc::peer_lost);
}

void SubscriptionState::end_flow(ReceiveFlow& flow, bool may_resume) {
  if (Keeper* keeper = subscribers_.keeper_of(*this)) keeper->on_end(flow);
  if (!flow.has_finished()) --open_flows_;
  set_waiting(flow, false);
  if (flow.listed_at) listed_[*std::exchange(flow.listed_at, std::nullopt)] = nullptr;
  paused_.erase(flow.key());
  report_.at_end_of_step();

  // Unless it may resume, its publisher has reported its unstarted messages or given them to
  // another member. They go in one sweep for all the flows that close in this step.
  has_closed_flows_queued_ = has_closed_flows_queued_ || is_reliable();
  has_tail_ = has_tail_ || !is_reliable() || may_resume;
  review_.at_end_of_step();
  const ReceiveFlow::Key key = flow.key();
  flow.close(may_resume);
  flows_.erase(key);
}

// Reports

void SubscriptionState::list(ReceiveFlow& flow) {
  if (flow.listed_at) return;
  flow.listed_at = listed_.size();
  listed_.push_back(&flow);
}

void SubscriptionState::schedule_report(ReceiveFlow& flow) {
  if (trial_due_ != Time::max()) grant_.at_end_of_step();
  if (flow.session() == nullptr) return;
  list(flow);
  // One that is nearly due goes now: that spares a wake-up, and it is not in the next message's
  // way.
  const Time due = reported_at_ + report_interval;
  const bool goes_now = flow.is_report_urgent() || timers_.now() + report_interval / 4 >= due;
  report_.at(goes_now ? timers_.now() : due);
}

void SubscriptionState::list_all() {
  if (flows_.empty()) return;
  for (const auto& [key, flow] : flows_) {
    list(*flow);
    set_waiting(*flow, false);  // the new terms may let it go on
  }
  report_.at_end_of_step();
}

Terms SubscriptionState::terms() const noexcept {
  // Never zero: a publisher with nothing here may always send, so that none can starve another.
  const std::size_t budget = std::min(options_.budget_bytes, largest_budget);
  const bool is_over_budget = schedule_.bytes() + taken_bytes_ > 2 * budget;
  const std::size_t room = is_over_budget ? 0 : budget - std::min(schedule_.overhead(), budget / 2);
  const std::size_t share = room / std::max<std::size_t>(open_flows_ + lost_.count_holding(), 1);
  return {.window = std::max<std::size_t>(share, 1),
          .workers = workers(),
          .prefetch = static_cast<std::uint32_t>(
              std::min<std::size_t>(options_.prefetch, std::numeric_limits<std::uint32_t>::max())),
          .pace = health_.is_failing() ? Duration{} : pace_,
          .is_batching = is_batching_,
          .is_sick = was_sick_,
          .attempts = options_.attempts == unlimited_attempts ? 0 : options_.attempts};
}

void SubscriptionState::send_reports() {
  if (std::exchange(has_recalls_, false)) answer_recalls();
  const Terms current = terms();
  for (ReceiveFlow* flow : listed_) {
    if (flow == nullptr) continue;
    flow->listed_at.reset();
    flow->report(current);
  }
  listed_.clear();
  is_report_awaited_ = false;
  reported_at_ = timers_.now();
}

}  // namespace towpath::protocol
