#include "handles/topics/subscription_core.hpp"

#include <algorithm>
#include <functional>

namespace towpath::detail {
namespace {

/// A lane claims about this much work at once: long enough for the lock not to matter.
constexpr Duration slice_time = std::chrono::microseconds{200};
/// A claim this old has met a slow message, so the rest of it goes back for other lanes.
constexpr Duration stale_claim = std::chrono::milliseconds{2};
/// Far past the end of any batch, and far from wrapping.
constexpr std::uint32_t claim_closed = 1U << 31;
/// A claim on a group's work is good for this long. No peer is given up sooner.
constexpr Duration claim_lifetime = protocol::shortest_timeout / 2;
constexpr Duration slow_handler = std::chrono::seconds{30};

bool is_drained(Borrower borrower) {
  return borrower == Borrower::handler || borrower == Borrower::later_handler;
}

Run part_of(Run run, std::uint32_t begin, std::uint32_t end) {
  run.begin = begin;
  run.end = end;
  return run;
}

}  // namespace

SubscriptionCore::SubscriptionCore(std::shared_ptr<Engine> engine, std::string pattern,
                                   protocol::TypeRef type, SubscriptionOptions options, bool is_tap)
    : engine_{std::move(engine)},
      subscription_{engine_->subscribers(), *this, std::move(pattern), std::move(type),
                    std::move(options),     is_tap},
      watchdog_{engine_->node().timers(), std::bind_front(&SubscriptionCore::check_claims, this)},
      lateness_{engine_->node().timers(),
                std::bind_front(&SubscriptionCore::check_lateness, this)} {}

void SubscriptionCore::on_change() {
  engine_->notify(readable_);
  if (!subscription_.has_left()) return;
  watchdog_.cancel();
  lateness_.cancel();
  engine_->defer([leavers = std::exchange(leavers_, {})] {
    for (const Promise<void>& leaver : leavers) leaver.set_value();
  });
  engine_->discharge(*this);
}

void SubscriptionCore::reclaim(const protocol::ReceiveFlow* flow) {
  for (Claim* claim : claims_) {
    if (flow != nullptr && claim->run_.origin.get() != flow) continue;
    take_back(*claim);
    settle_done(*claim);
  }
}

Poll SubscriptionCore::nothing() const noexcept {
  engine_->expect();
  return subscription_.has_ended() ? Poll::ended : Poll::empty;
}

template <typename Attempt>
Poll SubscriptionCore::with_labels(Labeller* labeller, Attempt attempt) {
  for (;;) {
    std::optional<Run> unlabelled;
    {
      const Engine::Step step{*engine_};
      const bool has_found = attempt();
      has_more_.store(subscription_.has_more(), std::memory_order_relaxed);
      if (has_found) return Poll::ready;
      if (labeller != nullptr) unlabelled = subscription_.begin_labelling();
      if (!unlabelled) return nothing();
    }
    std::vector<std::uint64_t> keys = (*labeller)(*unlabelled);
    engine_->in_step([&]()
                         TOWPATH_BUS_LOCKED { subscription_.label(*unlabelled, std::move(keys)); });
  }
}

// Leases

Lease SubscriptionCore::lend(Run run, Borrower borrower, Time since) {
  if (free_loans_.empty()) {
    free_loans_.push_back(loans_.size());
    loans_.emplace_back();
  }
  Lease lease;
  lease.core_ = shared_from_this();
  lease.loan_ = free_loans_.back();
  lease.is_unread_ = borrower == Borrower::future || run.batch_size > 0;
  free_loans_.pop_back();
  loans_[lease.loan_] = {run, since, std::this_thread::get_id(), borrower};
  lease.run_ = std::move(run);
  watch_lateness();
  return lease;
}

bool SubscriptionCore::lend_batch(std::vector<Lease>& leases, std::size_t most, Borrower borrower) {
  subscription_.take_batch(most, runs_);
  if (runs_.empty()) return false;
  leases.reserve(runs_[0].batch_size);
  for (Run& run : runs_) {
    while (run.count() > 0) {
      leases.push_back(lend(protocol::split_front(run, 1), borrower, engine_->node().now()));
    }
  }
  runs_.clear();
  leases.front().is_first_of_batch_ = true;
  return true;
}

Poll SubscriptionCore::take(Lease& lease, Borrower borrower) {
  const Engine::Step step{*engine_};
  std::optional<Run> run = subscription_.take(1);
  if (!run) {
    subscription_.want(1);
    return nothing();
  }
  lease = lend(std::move(*run), borrower, engine_->node().now());
  return Poll::ready;
}

Poll SubscriptionCore::take_batch(std::vector<Lease>& leases, std::size_t most, Duration patience) {
  const Engine::Step step{*engine_};
  subscription_.want(most);
  const bool has_found =
      subscription_.has_batch(most, patience) && lend_batch(leases, most, Borrower::receiver);
  return has_found ? Poll::ready : nothing();
}

Poll SubscriptionCore::take_for(const Draining& drain, std::vector<Lease>& leases) {
  return with_labels(drain.labeller.get(), [&]() TOWPATH_BUS_LOCKED {
    if (drain.batch > 0) return lend_batch(leases, drain.batch, drain.borrower);
    std::optional<Run> run = subscription_.take(1);
    if (run) leases.push_back(lend(std::move(*run), drain.borrower, engine_->node().now()));
    return run.has_value();
  });
}

bool SubscriptionCore::call_in(const Lease& lease, bool was_tried) {
  Loan& loan = loans_[lease.loan_];
  loan.run = {};
  free_loans_.push_back(lease.loan_);
  if (was_tried) subscription_.note_time(1, engine_->node().now() - loan.since);
  end_lateness(loan.lateness);
  return loan.lateness != Lateness::revoked;
}

void SubscriptionCore::conclude(Lease& lease, Outcome outcome) {
  const Engine::Step step{*engine_};
  if (!call_in(lease, outcome == Outcome::settle)) return;
  switch (outcome) {
    case Outcome::settle:
      return subscription_.settle(lease.run_);
    case Outcome::give_back:
      return subscription_.put_back(lease.run_);
    case Outcome::unread:
      return subscription_.put_back_unread(lease.run_, lease.is_first_of_batch_);
  }
}

bool SubscriptionCore::fail(Lease& lease, const protocol::Attempt& attempt) {
  const Engine::Step step{*engine_};
  return !call_in(lease, true) || subscription_.retry(lease.run_, attempt);
}

// Claims

std::size_t SubscriptionCore::slice_size() const noexcept {
  const Duration pace = subscription_.pace();
  return pace == Duration{} ? 1 : static_cast<std::size_t>(slice_time / pace) + 1;
}

Poll SubscriptionCore::refill(Claim& claim) {
  Run spent;  // freed after the unlock
  return with_labels(claim.labeller_.get(), [&]() TOWPATH_BUS_LOCKED {
    if (claim.run_.batch) spent = end_claim(claim);
    std::optional<Run> run = subscription_.take(slice_size());
    if (!run) return false;

    const Time now = engine_->node().now();
    claim.run_ = std::move(*run);
    claim.current_ = claim.accounted_ = claim.run_.begin;
    claim.claimed_end_ = claim.run_.end;
    claim.next_.store(claim.current_ + 1, std::memory_order_relaxed);
    claim.done_.store(claim.current_, std::memory_order_relaxed);
    claim.accounted_at_ = now;
    claim.stale_at_ = options().group.empty() ? Time::max() : now + claim_lifetime;
    claim.thread_ = std::this_thread::get_id();
    claims_.push_back(&claim);
    if (claim.run_.count() > 1 && !watchdog_.is_set()) watchdog_.after(stale_claim);
    watch_lateness();
    return true;
  });
}

Lease SubscriptionCore::keep(Claim& claim) {
  const Engine::Step step{*engine_};
  settle_done(claim);
  Lease lease = lend(part_of(claim.run_, claim.current_, claim.current_ + 1), Borrower::handler,
                     std::exchange(claim.accounted_at_, engine_->node().now()));
  loans_[lease.loan_].lateness = std::exchange(claim.lateness_, Lateness::none);
  claim.accounted_ = claim.current_ + 1;
  return lease;
}

void SubscriptionCore::rest(Claim& claim) {
  const Run spent = engine_->in_step([&]() TOWPATH_BUS_LOCKED { return end_claim(claim); });
}

void SubscriptionCore::settle_done(Claim& claim) {
  const std::uint32_t done = claim.done_.load(std::memory_order_acquire);
  if (done <= claim.accounted_) return;
  const Time now = engine_->node().now();
  subscription_.note_time(done - claim.accounted_, now - std::exchange(claim.accounted_at_, now));
  subscription_.settle(part_of(claim.run_, std::exchange(claim.accounted_, done), done));
}

void SubscriptionCore::take_back(Claim& claim) {
  const std::uint32_t unstarted = claim.next_.exchange(claim_closed, std::memory_order_relaxed);
  if (unstarted >= claim.claimed_end_) return;
  subscription_.put_back(
      part_of(claim.run_, unstarted, std::exchange(claim.claimed_end_, unstarted)));
}

Run SubscriptionCore::end_claim(Claim& claim) {
  if (std::erase(claims_, &claim) == 0) return {};
  settle_done(claim);
  end_lateness(std::exchange(claim.lateness_, Lateness::none));
  if (claim.accounted_ < claim.claimed_end_) {
    subscription_.put_back(part_of(claim.run_, claim.accounted_, claim.claimed_end_));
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

// Handlers that take long

template <typename Visit>
void SubscriptionCore::for_each_in_hand(Visit visit) {
  check_claims();  // which leaves an old claim with only the message that is running
  for (Claim* claim : claims_) {
    if (claim->claimed_end_ - claim->accounted_ != 1) continue;
    const Run running = part_of(claim->run_, claim->accounted_, claim->claimed_end_);
    visit(running, claim->accounted_at_, claim->lateness_);
    if (claim->lateness_ == Lateness::revoked) claim->accounted_ = claim->claimed_end_;
  }
  for (Loan& loan : loans_) {
    if (loan.run.batch && loan.lateness != Lateness::revoked) {
      visit(loan.run, loan.since, loan.lateness);
    }
  }
}

void SubscriptionCore::watch_lateness() {
  if (!subscription_.has_left()) lateness_.after(std::min(slow_handler, options().settle_within));
}

void SubscriptionCore::check_lateness() {
  const Time now = engine_->node().now();
  const Duration limit = options().settle_within;
  const Duration first_limit = std::min(slow_handler, limit);
  std::optional<std::pair<Run, Time>> slowest;
  std::size_t slow = 0;
  for_each_in_hand([&](const Run& run, Time since, Lateness& lateness) TOWPATH_BUS_LOCKED {
    if (lateness == Lateness::none && now - since >= first_limit) {
      lateness = Lateness::slow;
      if (slow++ == 0 || since < slowest->second) slowest = {run, since};
    }
    if (now - since >= limit) {
      hung_ += std::exchange(lateness, Lateness::overdue) != Lateness::overdue ? 1 : 0;
      subscription_.note_overdue(run);  // again and again, since another member may come
    }
    const Time due = later(since, lateness == Lateness::none ? first_limit : limit);
    if (due != Time::max()) lateness_.at(due > now ? due : later(now, limit));
  });
  if (slowest) subscription_.note_slow(slowest->first, now - slowest->second, slow - 1);
  subscription_.set_hung(hung_);
  if (!claims_.empty()) watch_lateness();
}

void SubscriptionCore::revoke_overdue(const protocol::ReceiveFlow& flow) {
  if (hung_ == 0) return;
  for_each_in_hand([&](const Run& run, Time /*since*/, Lateness& lateness) TOWPATH_BUS_LOCKED {
    if (lateness != Lateness::overdue || run.origin.get() != &flow) return;
    lateness = Lateness::revoked;
    subscription_.revoke(run);
  });
}

void SubscriptionCore::end_lateness(Lateness lateness) {
  if (lateness >= Lateness::overdue) subscription_.set_hung(--hung_);
}

// The whole subscription

void SubscriptionCore::count_drain(const Draining& drain, std::ptrdiff_t sign) {
  const Engine::Step step{*engine_};
  if (drain.labeller) subscription_.add_labellers(sign);
  subscription_.add_lanes(sign * static_cast<std::ptrdiff_t>(drain.lanes),
                          std::max<std::size_t>(drain.batch, 1));
}

Future<void> SubscriptionCore::leave() {
  const Engine::Step step{*engine_};
  if (subscription_.has_left()) return ready_future(Status{});
  subscription_.leave();
  return leavers_.emplace_back().future();
}

Status SubscriptionCore::outcome() const {
  return engine_->look([&]() TOWPATH_BUS_LOCKED { return subscription_.outcome(); });
}

SubscriptionStats SubscriptionCore::stats() const {
  return engine_->look([&]() TOWPATH_BUS_LOCKED { return subscription_.stats(); });
}

void SubscriptionCore::catch_up() {
  for (Claim* claim : claims_) settle_done(*claim);
  subscription_.report_now();
}

bool SubscriptionCore::is_running(std::thread::id closer) const {
  const auto is_others = [&](const Claim* claim) { return claim->thread_ != closer; };
  const auto runs = [&](const Loan& loan) {
    return loan.run.batch && loan.borrower == Borrower::handler && loan.thread != closer;
  };
  return std::ranges::any_of(claims_, is_others) || std::ranges::any_of(loans_, runs);
}

bool SubscriptionCore::holds_work(std::thread::id closer) const {
  const auto is_others = [&](const Claim* claim) {
    return claim->thread_ != closer && claim->accounted_ < claim->claimed_end_;
  };
  const auto is_out = [&](const Loan& loan) {
    return loan.run.batch && loan.lateness != Lateness::revoked &&
           (loan.thread != closer || !is_drained(loan.borrower));
  };
  return std::ranges::any_of(claims_, is_others) || std::ranges::any_of(loans_, is_out);
}

// A delivery can be passed to any thread, unless a loop holds it.
bool SubscriptionCore::has_lent_to(std::thread::id closer) const {
  return std::ranges::any_of(loans_, [&](const Loan& loan) {
    return loan.run.batch && !is_drained(loan.borrower) &&
           (loan.borrower != Borrower::loop || loan.thread == closer);
  });
}

}  // namespace towpath::detail
