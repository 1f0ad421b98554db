#include "protocol/topics/receive_flow.hpp"

#include <algorithm>

#include "protocol/session/beyond.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::protocol {
namespace {

/// Keeps one report, with its reasons, far below the limit on a control message.
constexpr std::size_t most_reasons_untold = 256;
/// Two clocks are taken to drift apart by at most one part in this many.
constexpr int clock_drift = 5000;
/// Only a publisher that never confirms reports leaves this many. Its flow then cannot resume.
constexpr std::size_t most_unconfirmed = std::size_t{1} << 20;

}  // namespace

ReceiveFlow::ReceiveFlow(detail::Origin origin, Session& session, const wire::Open& open,
                         SubscriptionState& subscription, Time now)
    : Origin{std::move(origin)},
      session_{&session},
      key_{session.epoch(), open.flow()},
      peer_id_{session.peer().id},
      sender_id_{far_end(session, open.beyond()).id},
      is_relayed_{open.beyond() != nullptr},
      subscription_{&subscription},
      has_delivery_feature_{(far_end(session, open.beyond()).features & feature_delivery) != 0},
      life_{open.life()},
      place_{has_delivery_feature_ ? open.place() : 0},
      next_sequence_{open.start()},
      lifetime_{open.lifetime_us() == 0 ? Duration::max() : from_microseconds(open.lifetime_us())},
      clock_offset_{now - from_wire_time(open.clock_us())},
      clock_seen_at_{now} {}

void ReceiveFlow::close(bool may_resume) noexcept {
  if (session_ != nullptr || is_suspended_) left_unsettled_ = unsettled();
  session_ = nullptr;
  is_suspended_ = may_resume && place_ != 0;
  troubles_.clear();
}

bool ReceiveFlow::resume(Session& session, const wire::Open& open) {
  if (!is_suspended_ || open.place() != place_ ||
      far_end(session, open.beyond()).id != sender_id_ || session.peer().key != sender_key) {
    return false;
  }
  session_ = &session;
  key_ = {session.epoch(), open.flow()};
  is_relayed_ = open.beyond() != nullptr;
  is_suspended_ = is_pressed = false;
  owes_resumed_ = true;
  recall = Recall::none;

  untold_.insert(untold_.begin(), unconfirmed_.begin(), unconfirmed_.end());
  unconfirmed_.clear();
  carried_ += charged_ - released_;
  charged_ = released_ = released_when_told_ = reports_ = 0;
  credit_ = 1;
  return true;
}

void ReceiveFlow::on_data(const DataHead& head, Batch& batch, Time now) {
  received_ += batch.count();
  charged_ += batch.records.size() + batch.detached_bytes + batch_overhead;
  next_sequence_ = batch.sequence(batch.count() - 1) + 1;
  due_again -= std::min<std::uint64_t>(due_again, batch.count());
  batch.lifetime = lifetime_;
  if (!head.written) {
    batch.born = now;
    return;
  }
  // So that the time which a message spends in a stalled link or socket counts against it.
  const Duration drifted = clock_offset_ + (now - clock_seen_at_) / clock_drift;
  clock_offset_ = std::min(drifted, now - *head.written);
  clock_seen_at_ = now;
  batch.born += clock_offset_;

  const auto is_unheard = [&](const Outcome& outcome) { return outcome.report > head.reports; };
  unconfirmed_.erase(unconfirmed_.begin(), std::ranges::find_if(unconfirmed_, is_unheard));
}

// Outcomes

void ReceiveFlow::release(const Slice& slice) noexcept {
  settled_ += slice.count();
  released_ += share_of_batch(slice);
}

void ReceiveFlow::add_outcome(const Slice& slice, Outcome::Kind kind, const Error* why) {
  release(slice);
  if (session_ == nullptr && !is_suspended_) return;
  const Batch& batch = *slice.batch;
  if (batch.numbers.empty()) return add_range(batch.first + slice.begin, slice.count(), kind, why);
  for (std::uint32_t i = slice.begin; i < slice.end; ++i) add_range(batch.numbers[i], 1, kind, why);
}

void ReceiveFlow::add_range(std::uint64_t first, std::uint64_t count, Outcome::Kind kind,
                            const Error* why) {
  if (!untold_.empty()) {
    Outcome& last = untold_.back();
    if (last.kind == kind && last.range.first() + last.range.count() == first &&
        (why == nullptr ||
         (last.why->code() == why->code() && last.why->message() == why->message()))) {
      last.range = {last.range.first(), last.range.count() + count};
      return;
    }
  }
  untold_.push_back({{first, count}, kind, why != nullptr ? std::optional{*why} : std::nullopt});
  untold_reasons_ += why != nullptr ? 1 : 0;
}

void ReceiveFlow::note_handled(const Slice& slice) {
  add_outcome(slice, Outcome::Kind::handled, nullptr);
}

void ReceiveFlow::note_returned(const Slice& slice) {
  add_outcome(slice, Outcome::Kind::returned, nullptr);
}

void ReceiveFlow::note_failed(const Slice& slice, const Error& why) {
  add_outcome(slice, Outcome::Kind::failed, &why);
}

void ReceiveFlow::note_expired(const Slice& slice) {
  add_outcome(slice, Outcome::Kind::expired, nullptr);
}

void ReceiveFlow::note_dropped(const Slice& slice) noexcept {
  release(slice);
  dropped_ += slice.count();
}

void ReceiveFlow::note_trouble(const Run& run, Trouble trouble) {
  if (session_ == nullptr || !has_delivery_feature_) return;
  // A batch's first message speaks for the rest.
  if (run.batch_size > 1 && run.strikes_here == 0 && !trouble.is_overdue && !troubles_.empty())
    return;
  troubles_.push_back({std::move(trouble), run.batch->number(run.begin), run.strikes});
  ++untold_reasons_;
}

// Reports

bool ReceiveFlow::is_report_urgent() const noexcept {
  const bool half_the_messages = settled_ - settled_when_told_ + set_aside >= received_ - settled_;
  const bool a_quarter_of_the_credit =
      credit_ > released_when_told_ &&
      4 * (released_ - released_when_told_) >= credit_ - released_when_told_;
  return (is_pressed && half_the_messages) || a_quarter_of_the_credit ||
         untold_reasons_ >= most_reasons_untold;
}

void ReceiveFlow::report(const Terms& terms) {
  credit_ = std::max(credit_ + carried_, released_ + terms.window) - carried_;
  ++reports_;
  ControlWriter& control = session_->control();
  flatbuffers::FlatBufferBuilder& builder = control.builder();

  const auto ranges_of = [&](Outcome::Kind kind) {
    const auto count = static_cast<std::size_t>(std::ranges::count(untold_, kind, &Outcome::kind));
    if (count == 0) return flatbuffers::Offset<flatbuffers::Vector<const wire::Range*>>{};
    wire::Range* out = nullptr;
    const auto ranges = builder.CreateUninitializedVectorOfStructs(count, &out);
    for (const Outcome& outcome : untold_) {
      if (outcome.kind == kind) *out++ = outcome.range;
    }
    return ranges;
  };
  const auto handled = ranges_of(Outcome::Kind::handled);
  const auto returned = ranges_of(Outcome::Kind::returned);
  const auto expired = ranges_of(Outcome::Kind::expired);

  std::vector<flatbuffers::Offset<wire::Failure>> failures;
  for (const Outcome& outcome : untold_) {
    if (!outcome.why) continue;
    const auto reason = control.reason(*outcome.why);
    failures.push_back(wire::CreateFailure(builder, outcome.range.first(), outcome.range.count(),
                                           static_cast<std::uint8_t>(outcome.why->code()), reason));
  }
  std::vector<flatbuffers::Offset<wire::Trouble>> troubles;
  for (const UntoldTrouble& trouble : troubles_) {
    const auto reason = control.reason(trouble.why);
    troubles.push_back(wire::CreateTrouble(
        builder, trouble.number, trouble.strikes, static_cast<std::uint8_t>(trouble.why.code()),
        reason, trouble.is_stuck, trouble.is_unreadable, trouble.is_overdue));
  }
  const auto unless_empty = [&](const auto& tables) {
    return tables.empty() ? decltype(builder.CreateVector(tables)){} : builder.CreateVector(tables);
  };
  const auto failure_list = unless_empty(failures);
  const auto trouble_list = unless_empty(troubles);

  // A publisher that knows nothing of setting aside is asked for that many more instead.
  const auto more = static_cast<std::uint32_t>(has_delivery_feature_ ? 0 : set_aside);
  wire::SettleBuilder settle{builder};
  settle.add_flow(id());
  settle.add_handled(handled);
  settle.add_returned(returned);
  settle.add_expired(expired);
  settle.add_failed(failure_list);
  settle.add_troubles(trouble_list);
  settle.add_dropped(std::exchange(dropped_, 0));
  settle.add_retries(std::exchange(untold_retries_, 0));
  settle.add_missed(std::exchange(untold_missed_, 0));
  settle.add_credit(credit_);
  settle.add_workers(is_paused ? 0 : terms.workers + more);
  settle.add_prefetch(terms.prefetch == 0 ? 0 : std::max(terms.prefetch, terms.prefetch + more));
  settle.add_pace_ns(static_cast<std::uint64_t>(std::chrono::nanoseconds{terms.pace}.count()));
  settle.add_set_aside(set_aside);
  settle.add_attempts(terms.attempts);
  settle.add_batching(terms.is_batching);
  settle.add_sick(terms.is_sick && has_delivery_feature_);
  settle.add_recalled(std::exchange(recall, Recall::none) != Recall::none);
  settle.add_trial_granted(std::exchange(owes_grant_, false));
  settle.add_stopped(has_finished_);
  if (std::exchange(owes_resumed_, false)) {
    settle.add_resumed_below(next_sequence_);
    received_ -= std::exchange(settled_, 0);
  }
  control.add(settle.Finish());

  if (place_ != 0) {
    for (Outcome& outcome : untold_)
      unconfirmed_.emplace_back(std::move(outcome)).report = reports_;
    if (unconfirmed_.size() > most_unconfirmed) {
      unconfirmed_ = {};
      place_ = 0;
    }
  }
  untold_.clear();
  untold_reasons_ = 0;
  troubles_.clear();
  settled_when_told_ = settled_;
  released_when_told_ = released_;
}

}  // namespace towpath::protocol
