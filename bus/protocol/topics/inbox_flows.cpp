// What the inbox hears from its publishers, and what it tells them.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "protocol/topics/inbox.hpp"
#include "protocol/topics/subscribers.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t most_losses_remembered = 256;
/// Keeps sums of budgets far from overflow.
constexpr std::size_t largest_budget = std::size_t{1} << 40;

}  // namespace

void Inbox::announce(Session& session) const {
  const std::uint32_t type = session.announce(type_);
  ControlWriter& control = session.control();
  const auto pattern = control.text(pattern_);
  const auto group = control.text(options_.group);
  control.add(wire::CreateSubscribe(control.builder(), id_, pattern, group, mode_, type));
}

void Inbox::on_open(std::shared_ptr<Inflow> flow) {
  ++open_flows_;
  // What a group missed of a publisher that has come back went to another member, or comes again.
  if (!options_.group.empty()) lost_.erase(flow->publisher);
  list(*flow);
  report_.soon();
  const Inflow::Key key = flow->key();
  flows_.emplace(key, std::move(flow));
}

Status Inbox::on_data(const std::shared_ptr<Inflow>& flow, Data data) {
  if (flow->has_finished()) return violation("it sent more after Stop");
  if (!data.batch) {
    on_stop(*flow);
    return {};
  }
  if (is_reliable() && !flow->has_credit()) return violation("it sent more than its credit");

  const std::uint32_t count = data.batch->count();
  Run run{{std::move(data.batch), 0, count, data.redelivered}, flow, ++arrivals_, timers_.now()};
  if (Status held = hold(run); !held) return held;
  flow->note_received(run);
  counts_.received += count;
  flow->is_pressed = false;
  set_waiting(*flow, false);
  if (!is_active()) {
    hand_back(run);
    return {};
  }
  has_tail_ = has_tail_ && !queue_.is_empty();
  queue_.put(std::move(run));
  if (!is_reliable()) drop_oldest();
  review_.soon();
  return {};
}

Status Inbox::hold(const Run& run) {
  if (!is_reliable()) return {};
  // Credit is never taken back, so flows that open one by one have 1 + 1/2 + 1/3 ... budgets.
  const NodeConfig& config = subscribers_.node().config();
  const std::size_t limit = 16 * std::min(options_.budget_bytes, largest_budget) +
                            std::max(config.max_overdraft_bytes, 32 * config.max_message_bytes);
  const Inflow& flow = Inflow::of(run);
  std::size_t& held = bytes_held_[flow.key().first];
  if (held > limit && !flow.session()->is_self()) {
    return violation(fmt::format(
        "its publishers together have over {} bytes waiting in the subscription to {}; raise that "
        "subscription's budget_bytes, or narrow its pattern",
        limit, pattern_));
  }
  held += share_of_batch(run);
  return {};
}

void Inbox::drop_oldest() {
  while (queue_.bytes() > options_.budget_bytes && queue_.count() > 1) {
    const std::size_t excess = queue_.oldest_worth(queue_.bytes() - options_.budget_bytes);
    const Run run = queue_.take(std::min<std::size_t>(excess, queue_.count() - 1));
    counts_.dropped += run.count();
    Inflow::of(run).note_dropped(run);
    account(run);
  }
}

void Inbox::on_stop(Inflow& flow) {
  flow.note_stop();
  --open_flows_;
  if (finished_.size() < options_.producers) finished_.insert(flow.publisher);
  has_tail_ = !is_reliable();
  list(flow);
  report_.soon();
  review_.soon();
}

void Inbox::on_recall(Inflow& flow) {
  flow.note_recalled();
  has_recalls_ = true;
  list(flow);
  report_.soon();
}

// One sweep of the queue, however many flows have asked.
void Inbox::answer_recalls() {
  if (is_gathering_ || options_.group.empty()) return;
  for (const Inflow* flow : std::vector{listed_}) {
    if (flow != nullptr && flow->is_recalled()) observer_.reclaim(flow);
  }
  // A message between attempts stays, so that its attempts are counted in one place.
  const auto goes_back = [](const Run& run) {
    const Inflow& flow = Inflow::of(run);
    return flow.is_recalled() && flow.session() != nullptr && run.failures == 0;
  };
  for (const Run& run : queue_.take_if(goes_back)) {
    hand_back(run);
    demand_ = 0;
    Inflow::of(run).is_paused = true;
    paused_.insert(Inflow::of(run).key());
  }
  review_.soon();  // a worker that was already waiting must look again, to end the pause
}

void Inbox::on_waiting(Inflow& flow, const wire::Waiting& waiting) {
  flow.is_pressed = true;
  if (flow.listed_at) report_.soon();
  if (!flow.is_current(waiting)) return;  // what it waits for may be on its way
  set_waiting(flow, true);
  review_.soon();
}

void Inbox::set_waiting(Inflow& flow, bool is_waiting) noexcept {
  if (std::exchange(flow.is_waiting, is_waiting) == is_waiting) return;
  waiting_flows_ = is_waiting ? waiting_flows_ + 1 : waiting_flows_ - 1;
}

void Inbox::on_close(Inflow& flow, const Error* lost) {
  if (!flow.has_finished()) {
    --open_flows_;
    if (lost != nullptr && is_active() && lost_.size() < most_losses_remembered) {
      lost_.try_emplace(
          flow.publisher, Errc::peer_lost,
          fmt::format("messages on {} may be missing: {}", flow.topic, lost->message()));
    }
  }
  set_waiting(flow, false);
  if (flow.listed_at) listed_[*flow.listed_at] = nullptr;
  paused_.erase(flow.key());
  report_.soon();

  // Its publisher has reported its unstarted messages, or given them to another member. They go
  // in one sweep for all the flows that close in this step.
  if (is_reliable()) {
    has_closed_flows_queued_ = true;
  } else {
    has_tail_ = true;
  }
  review_.soon();
  const Inflow::Key key = flow.key();
  flow.close();
  flows_.erase(key);
}

// Reports

void Inbox::list(Inflow& flow) {
  if (flow.listed_at) return;
  flow.listed_at = listed_.size();
  listed_.push_back(&flow);
}

void Inbox::list_all() {
  if (flows_.empty()) return;
  for (const auto& [key, flow] : flows_) {
    list(*flow);
    set_waiting(*flow, false);  // the new terms may let it go on
  }
  report_.soon();
}

Terms Inbox::terms() const noexcept {
  // Never zero: a publisher with nothing here may always send, so that none can starve another.
  const std::size_t budget = std::min(options_.budget_bytes, largest_budget);
  const bool is_over_budget = queue_.bytes() + taken_bytes_ > 2 * budget;
  const std::size_t share = is_over_budget ? 0 : budget / std::max<std::size_t>(open_flows_, 1);
  return {.window = std::max<std::size_t>(share, 1),
          .workers = workers(),
          .prefetch = static_cast<std::uint32_t>(
              std::min<std::size_t>(options_.prefetch, std::numeric_limits<std::uint32_t>::max())),
          .pace = pace_,
          .is_batching = is_batching_};
}

void Inbox::send_reports() {
  if (std::exchange(has_recalls_, false)) answer_recalls();
  const Terms current = terms();
  for (Inflow* flow : listed_) {
    if (flow == nullptr) continue;
    flow->listed_at.reset();
    flow->report(current);
  }
  listed_.clear();
  is_report_awaited_ = false;
  reported_at_ = timers_.now();
}

}  // namespace towpath::protocol
