#pragma once

#include <memory>
#include <towpath/bus/detail/raw_subscription.hpp>
#include <vector>

#include "engine/engine.hpp"

namespace towpath::detail {

/// Lends a subscription's messages to threads: slices to a drain's lanes, and single ones as
/// leases. All but the constructor and the overrides take their own step.
class SubscriptionCore final : public Participant,
                               public std::enable_shared_from_this<SubscriptionCore>,
                               private protocol::SubscriptionState::Observer {
 public:
  enum class Outcome { settle, give_back, unread };

  /// Within a step.
  SubscriptionCore(std::shared_ptr<Engine> engine, std::string pattern, protocol::TypeRef type,
                   SubscriptionOptions options, bool is_tap);

  [[nodiscard]] Engine& engine() const noexcept { return *engine_; }
  /// They never change, so they need no lock.
  [[nodiscard]] const SubscriptionOptions& options() const noexcept
      TOWPATH_LOCKING(no_thread_safety_analysis) {
    return subscription_.options();
  }
  [[nodiscard]] const std::shared_ptr<Signal>& readable() const noexcept { return readable_; }
  [[nodiscard]] bool has_more() const noexcept { return has_more_.load(std::memory_order_relaxed); }
  void note_only_copies() noexcept TOWPATH_BUS_LOCKED { subscription_.note_only_copies(); }

  Poll take(Lease& lease, Borrower borrower);
  Poll take_batch(std::vector<Lease>& leases, std::size_t most, Duration patience);
  Poll take_for(const Draining& drain, std::vector<Lease>& leases);
  void conclude(Lease& lease, Outcome outcome);
  /// Returns whether the message may come again.
  bool fail(Lease& lease, const protocol::Attempt& attempt);

  Poll refill(Claim& claim);
  Lease keep(Claim& claim);
  void rest(Claim& claim);

  /// `sign` is 1 as it comes and -1 as it goes.
  void count_drain(const Draining& drain, std::ptrdiff_t sign);
  Future<void> leave();
  Status outcome() const;
  [[nodiscard]] SubscriptionStats stats() const;

  void catch_up() override TOWPATH_BUS_LOCKED;
  void stop_intake() override TOWPATH_BUS_LOCKED { subscription_.leave(); }
  [[nodiscard]] bool is_running(std::thread::id closer) const override TOWPATH_BUS_LOCKED;
  [[nodiscard]] bool holds_work(std::thread::id closer) const override TOWPATH_BUS_LOCKED;
  [[nodiscard]] bool has_lent_to(std::thread::id closer) const override TOWPATH_BUS_LOCKED;
  void withdraw() override TOWPATH_BUS_LOCKED { subscription_.abandon(); }

 private:
  /// The subscription's side of a `Lease`.
  struct Loan {
    Run run;  // without a batch while the place is free
    Time since;
    std::thread::id thread;
    Borrower borrower = Borrower::receiver;
    Lateness lateness = Lateness::none;
  };

  void on_change() override TOWPATH_BUS_LOCKED;
  void reclaim(const protocol::ReceiveFlow* flow) override TOWPATH_BUS_LOCKED;
  void revoke_overdue(const protocol::ReceiveFlow& flow) override TOWPATH_BUS_LOCKED;

  [[nodiscard]] Poll nothing() const noexcept TOWPATH_BUS_LOCKED;
  /// Runs `attempt` in a step. Where it finds nothing for want of keys, makes those and tries
  /// again.
  template <typename Attempt>
  Poll with_labels(Labeller* labeller, Attempt attempt);
  [[nodiscard]] Lease lend(Run run, Borrower borrower, Time since) TOWPATH_BUS_LOCKED;
  bool lend_batch(std::vector<Lease>& leases, std::size_t most,
                  Borrower borrower) TOWPATH_BUS_LOCKED;
  /// False if the message was revoked, and is no longer the lease's.
  bool call_in(const Lease& lease, bool was_tried) TOWPATH_BUS_LOCKED;
  void end_lateness(Lateness lateness) TOWPATH_BUS_LOCKED;
  /// Calls `visit(run, since, lateness)` for each message that is in hand.
  template <typename Visit>
  void for_each_in_hand(Visit visit) TOWPATH_BUS_LOCKED;
  void watch_lateness() TOWPATH_BUS_LOCKED;
  void check_lateness() TOWPATH_BUS_LOCKED;

  [[nodiscard]] std::size_t slice_size() const noexcept TOWPATH_BUS_LOCKED;
  void settle_done(Claim& claim) TOWPATH_BUS_LOCKED;
  void take_back(Claim& claim) TOWPATH_BUS_LOCKED;
  [[nodiscard]] Run end_claim(Claim& claim) TOWPATH_BUS_LOCKED;
  void check_claims() TOWPATH_BUS_LOCKED;

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Signal> readable_ = std::make_shared<Signal>();
  std::atomic<bool> has_more_{false};

  protocol::SubscriptionState subscription_ TOWPATH_BUS_GUARDED;
  protocol::Timer watchdog_ TOWPATH_BUS_GUARDED;
  std::vector<Claim*> claims_ TOWPATH_BUS_GUARDED;  // those that hold a slice
  protocol::Timer lateness_ TOWPATH_BUS_GUARDED;
  std::vector<Loan> loans_ TOWPATH_BUS_GUARDED;
  std::vector<std::size_t> free_loans_ TOWPATH_BUS_GUARDED;
  /// Handlers that are overdue or were revoked, and have not ended.
  std::size_t hung_ TOWPATH_BUS_GUARDED = 0;
  std::vector<Run> runs_ TOWPATH_BUS_GUARDED;  // scratch
  std::vector<Promise<void>> leavers_ TOWPATH_BUS_GUARDED;
};

}  // namespace towpath::detail
