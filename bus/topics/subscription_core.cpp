#include "topics/subscription_core.hpp"

#include <algorithm>

namespace towpath::detail {
namespace {

/// A lane claims about this much work at once: long enough for the lock not to matter.
constexpr Duration slice_time = std::chrono::microseconds{200};
/// A claim this old has met a slow message, so the rest of it goes back for other lanes.
constexpr Duration stale_claim = std::chrono::milliseconds{2};
/// Far past the end of any batch, and far from wrapping.
constexpr std::uint32_t claim_closed = 1U << 31;

Run part_of(Run run, std::uint32_t begin, std::uint32_t end) {
  run.begin = begin;
  run.end = end;
  return run;
}

}  // namespace

SubscriptionCore::SubscriptionCore(std::shared_ptr<Engine> engine, std::string pattern,
                                   protocol::TypeRef type, SubscriptionOptions options, bool is_tap)
    : engine_{std::move(engine)},
      inbox_{engine_->subscribers(), *this, std::move(pattern), std::move(type),
             std::move(options),     is_tap},
      watchdog_{engine_->node().timers(), [this] { check_claims(); }} {}

void SubscriptionCore::on_change() {
  engine_->notify(readable_);
  if (!inbox_.has_left()) return;
  watchdog_.cancel();
  engine_->defer([leavers = std::exchange(leavers_, {})] {
    for (const Promise<void>& leaver : leavers) leaver.set_value();
  });
  engine_->discharge(*this);
}

void SubscriptionCore::reclaim(const protocol::Inflow* flow) {
  for (Claim* claim : claims_) {
    if (flow != nullptr && claim->run_.origin.get() != flow) continue;
    take_back(*claim);
    settle_done(*claim);
  }
  // One that waits for a retry keeps its place, unless it can no longer start at all.
  std::erase_if(reserved_, [&](const auto& entry) {
    const Run& run = entry.second;
    const bool goes =
        flow != nullptr ? run.origin.get() == flow && run.failures == 0 : !inbox_.may_start(run);
    if (goes) inbox_.put_back(run);
    return goes;
  });
}

Poll SubscriptionCore::nothing() const noexcept {
  engine_->expect();
  return inbox_.has_ended() ? Poll::ended : Poll::empty;
}

// Leases

Lease SubscriptionCore::lend(Run run) {
  Lease lease;
  lease.core_ = shared_from_this();
  lease.run_ = std::move(run);
  lease.started_at_ = engine_->node().now();
  return lease;
}

Poll SubscriptionCore::take(Lease& lease) {
  const Engine::Step step{*engine_};
  std::optional<Run> run = inbox_.take(1);
  if (!run) {
    inbox_.want(1);
    return nothing();
  }
  lease = lend(std::move(*run));
  last_receiver_ = std::this_thread::get_id();
  return Poll::ready;
}

Poll SubscriptionCore::lend_many(std::vector<Lease>& leases, std::size_t most) {
  leases.reserve(std::min<std::size_t>(most, inbox_.queued()));
  do {
    std::optional<Run> run = inbox_.take(most - leases.size());
    if (!run) break;
    while (run->count() > 0) leases.push_back(lend(protocol::split_front(*run, 1)));
  } while (leases.size() < most && inbox_.queued() > 0);
  has_more_.store(inbox_.queued() > 0, std::memory_order_relaxed);
  return leases.empty() ? nothing() : Poll::ready;
}

Poll SubscriptionCore::take_batch(std::vector<Lease>& leases, std::size_t most, bool partial) {
  const Engine::Step step{*engine_};
  inbox_.want(most);
  last_receiver_ = std::this_thread::get_id();
  return inbox_.has_batch(most, partial) ? lend_many(leases, most) : nothing();
}

Poll SubscriptionCore::reserve(std::vector<Lease>& leases, std::size_t most) {
  const Engine::Step step{*engine_};
  const Poll poll = lend_many(leases, most);
  for (Lease& lease : leases) {
    lease.reservation_ = ++last_reservation_;
    reserved_.emplace_hint(reserved_.end(), lease.reservation_, lease.run_);
  }
  return poll;
}

bool SubscriptionCore::call_in(Lease& lease) {
  if (const std::thread::id thread = std::exchange(lease.drained_by_, {});
      thread != std::thread::id{}) {
    const auto drained = drained_.find(thread);
    drained->second.running -= lease.ends_with_call_ ? 1 : 0;
    if (--drained->second.leases == 0) drained_.erase(drained);
  }
  return lease.reservation_ == 0 || reserved_.erase(std::exchange(lease.reservation_, 0)) == 1;
}

void SubscriptionCore::mark_drained(Lease& lease, bool ends_with_call) {
  lease.drained_by_ = std::this_thread::get_id();
  lease.ends_with_call_ = ends_with_call;
  Drained& drained = drained_[lease.drained_by_];
  ++drained.leases;
  drained.running += ends_with_call ? 1 : 0;
}

bool SubscriptionCore::start(Lease& lease, bool ends_with_call) {
  const Engine::Step step{*engine_};
  if (!call_in(lease)) return false;
  if (!inbox_.may_start(lease.run_)) {
    inbox_.put_back(lease.run_);
    return false;
  }
  lease.started_at_ = engine_->node().now();
  mark_drained(lease, ends_with_call);
  return true;
}

Verdict SubscriptionCore::fail(Lease& lease, const Error& error) {
  const Engine::Step step{*engine_};
  if (!call_in(lease)) return {Verdict::Kind::skip};
  inbox_.note_time(1, engine_->node().now() - lease.started_at_);
  const std::optional<Duration> pause = inbox_.count_failure(lease.run_, error);
  if (!pause) return {Verdict::Kind::skip};
  if (!inbox_.may_start(lease.run_)) {
    inbox_.put_back(lease.run_);
    return {Verdict::Kind::skip};
  }
  lease.reservation_ = ++last_reservation_;
  reserved_.emplace(lease.reservation_, lease.run_);
  return {Verdict::Kind::retry, *pause};
}

void SubscriptionCore::conclude(Lease& lease, Outcome outcome, const Error& why) {
  const Engine::Step step{*engine_};
  if (!call_in(lease)) return;
  if (outcome != Outcome::give_back) inbox_.note_time(1, engine_->node().now() - lease.started_at_);
  switch (outcome) {
    case Outcome::settle:
      inbox_.settle(lease.run_);
      break;
    case Outcome::retry:
      inbox_.retry(lease.run_, why);
      break;
    case Outcome::reject:
      inbox_.fail(lease.run_, why);
      break;
    case Outcome::give_back:
      inbox_.put_back(lease.run_);
      break;
  }
}

// Claims

std::size_t SubscriptionCore::slice_size() const noexcept {
  const Duration pace = inbox_.pace();
  return pace == Duration{} ? 1 : static_cast<std::size_t>(slice_time / pace) + 1;
}

Poll SubscriptionCore::refill(Claim& claim) {
  Run spent;  // freed after the unlock
  const Engine::Step step{*engine_};
  spent = end_claim(claim);
  std::optional<Run> run = inbox_.take(slice_size());
  has_more_.store(inbox_.queued() > 0, std::memory_order_relaxed);
  if (!run) return nothing();

  claim.run_ = std::move(*run);
  claim.current_ = claim.accounted_ = claim.run_.begin;
  claim.claimed_end_ = claim.run_.end;
  claim.next_.store(claim.current_ + 1, std::memory_order_relaxed);
  claim.done_.store(claim.current_, std::memory_order_relaxed);
  claim.accounted_at_ = engine_->node().now();
  claim.thread_ = std::this_thread::get_id();
  claims_.push_back(&claim);
  if (claim.run_.count() > 1 && !watchdog_.is_set()) watchdog_.after(stale_claim);
  return Poll::ready;
}

Lease SubscriptionCore::keep(Claim& claim) {
  const Engine::Step step{*engine_};
  settle_done(claim);
  Lease lease = lend(part_of(claim.run_, claim.current_, claim.current_ + 1));
  lease.started_at_ = std::exchange(claim.accounted_at_, engine_->node().now());
  mark_drained(lease, false);
  claim.accounted_ = claim.current_ + 1;
  return lease;
}

void SubscriptionCore::rest(Claim& claim) {
  const Run spent = engine_->in_step([&] { return end_claim(claim); });
}

void SubscriptionCore::settle_done(Claim& claim) {
  const std::uint32_t done = claim.done_.load(std::memory_order_acquire);
  if (done <= claim.accounted_) return;
  const Time now = engine_->node().now();
  inbox_.note_time(done - claim.accounted_, now - std::exchange(claim.accounted_at_, now));
  inbox_.settle(part_of(claim.run_, std::exchange(claim.accounted_, done), done));
}

void SubscriptionCore::take_back(Claim& claim) {
  const std::uint32_t unstarted = claim.next_.exchange(claim_closed, std::memory_order_relaxed);
  if (unstarted >= claim.claimed_end_) return;
  inbox_.put_back(part_of(claim.run_, unstarted, std::exchange(claim.claimed_end_, unstarted)));
}

Run SubscriptionCore::end_claim(Claim& claim) {
  if (std::erase(claims_, &claim) == 0) return {};
  settle_done(claim);
  if (claim.accounted_ < claim.claimed_end_) {
    inbox_.put_back(part_of(claim.run_, claim.accounted_, claim.claimed_end_));
  }
  return std::exchange(claim.run_, {});
}

void SubscriptionCore::check_claims() {
  for (Claim* claim : claims_) {
    if (engine_->node().now() - claim->accounted_at_ >= stale_claim) {
      take_back(*claim);
      settle_done(*claim);
    }
    if (claim->claimed_end_ - claim->accounted_ > 1) watchdog_.after(stale_claim);
  }
}

// The whole subscription

void SubscriptionCore::add_workers(std::ptrdiff_t count) {
  engine_->in_step([&] { inbox_.add_workers(count); });
}

Future<void> SubscriptionCore::leave() {
  const Engine::Step step{*engine_};
  if (inbox_.has_left()) return ready_future(Status{});
  inbox_.leave();
  return leavers_.emplace_back().future();
}

Status SubscriptionCore::outcome() const {
  return engine_->look([&] { return inbox_.outcome(); });
}

SubscriptionStats SubscriptionCore::stats() const {
  return engine_->look([&] { return inbox_.stats(); });
}

void SubscriptionCore::catch_up() {
  for (Claim* claim : claims_) settle_done(*claim);
  inbox_.report_now();
}

bool SubscriptionCore::is_running(std::thread::id closer) const {
  const auto is_others = [&](const Claim* claim) { return claim->thread_ != closer; };
  const auto runs = [&](const auto& one) { return one.first != closer && one.second.running > 0; };
  return std::ranges::any_of(claims_, is_others) || std::ranges::any_of(drained_, runs);
}

bool SubscriptionCore::holds_work(std::thread::id closer) const {
  const auto own_leases = drained_.find(closer);
  std::uint64_t own = own_leases != drained_.end() ? own_leases->second.leases : 0;
  for (const Claim* claim : claims_) {
    if (claim->thread_ == closer) own += claim->claimed_end_ - claim->accounted_;
  }
  return inbox_.taken() > own;
}

}  // namespace towpath::detail
