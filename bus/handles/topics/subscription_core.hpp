#pragma once

#include <memory>
#include <towpath/bus/detail/raw_subscription.hpp>
#include <vector>

#include "engine/engine.hpp"

namespace towpath::detail {

/// Lends an subscription's messages to threads: slices to a drain's lanes, and single ones as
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
  [[nodiscard]] const SubscriptionOptions& options() const noexcept {
    return subscription_.options();
  }
  [[nodiscard]] const std::shared_ptr<Signal>& readable() const noexcept { return readable_; }
  [[nodiscard]] bool has_more() const noexcept { return has_more_.load(std::memory_order_relaxed); }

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

  void catch_up() override;
  void stop_intake() override { subscription_.leave(); }
  [[nodiscard]] bool is_running(std::thread::id closer) const override;
  [[nodiscard]] bool holds_work(std::thread::id closer) const override;
  [[nodiscard]] bool has_lent_to(std::thread::id closer) const override;
  void withdraw() override { subscription_.abandon(); }

 private:
  /// The subscription's side of a `Lease`.
  struct Loan {
    Run run;  // without a batch while the place is free
    Time since;
    std::thread::id thread;
    Borrower borrower = Borrower::receiver;
    Lateness lateness = Lateness::none;
  };

  void on_change() override;
  void reclaim(const protocol::ReceiveFlow* flow) override;
  void revoke_overdue(const protocol::ReceiveFlow& flow) override;

  [[nodiscard]] Poll nothing() const noexcept;
  /// Runs `attempt` in a step. Where it finds nothing for want of keys, makes those and tries
  /// again.
  template <typename Attempt>
  Poll with_labels(Labeller* labeller, Attempt attempt);
  [[nodiscard]] Lease lend(Run run, Borrower borrower, Time since);
  bool lend_batch(std::vector<Lease>& leases, std::size_t most, Borrower borrower);
  /// False if the message was revoked, and is no longer the lease's.
  bool call_in(const Lease& lease, bool was_tried);
  void end_lateness(Lateness lateness);
  /// Calls `visit(run, since, lateness)` for each message that is in hand.
  template <typename Visit>
  void for_each_in_hand(Visit visit);
  void watch_lateness();
  void check_lateness();

  [[nodiscard]] std::size_t slice_size() const noexcept;
  void settle_done(Claim& claim);
  void take_back(Claim& claim);
  [[nodiscard]] Run end_claim(Claim& claim);
  void check_claims();

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Signal> readable_ = std::make_shared<Signal>();
  std::atomic<bool> has_more_{false};

  // Under the engine's lock.
  protocol::SubscriptionState subscription_;
  protocol::Timer watchdog_;
  std::vector<Claim*> claims_;  // those that hold a slice
  protocol::Timer lateness_;
  std::vector<Loan> loans_;
  std::vector<std::size_t> free_loans_;
  /// Handlers that are overdue or were revoked, and have not ended.
  std::size_t hung_ = 0;
  std::vector<Run> runs_;  // scratch
  std::vector<Promise<void>> leavers_;
};

}  // namespace towpath::detail
