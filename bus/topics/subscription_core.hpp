#pragma once

#include <map>
#include <memory>
#include <towpath/bus/detail/subscribing.hpp>
#include <vector>

#include "engine/engine.hpp"

namespace towpath::detail {

/// Lends an inbox's messages to threads: slices to a drain's lanes, and single ones as leases.
/// All but the constructor and the overrides take their own step.
class SubscriptionCore final : public Participant,
                               public std::enable_shared_from_this<SubscriptionCore>,
                               private protocol::Inbox::Observer {
 public:
  enum class Outcome { settle, retry, reject, give_back };

  /// Within a step.
  SubscriptionCore(std::shared_ptr<Engine> engine, std::string pattern, protocol::TypeRef type,
                   SubscriptionOptions options, bool is_tap);

  [[nodiscard]] Engine& engine() const noexcept { return *engine_; }
  [[nodiscard]] const SubscriptionOptions& options() const noexcept { return inbox_.options(); }
  [[nodiscard]] const std::shared_ptr<Signal>& readable() const noexcept { return readable_; }
  [[nodiscard]] bool has_more() const noexcept { return has_more_.load(std::memory_order_relaxed); }

  Poll take(Lease& lease);
  Poll take_batch(std::vector<Lease>& leases, std::size_t most, bool partial);
  Poll reserve(std::vector<Lease>& leases, std::size_t most);
  bool start(Lease& lease, bool ends_with_call);
  Verdict fail(Lease& lease, const Error& error);
  void conclude(Lease& lease, Outcome outcome, const Error& why);

  Poll refill(Claim& claim);
  Lease keep(Claim& claim);
  void rest(Claim& claim);

  void add_workers(std::ptrdiff_t count);
  Future<void> leave();
  Status outcome() const;
  [[nodiscard]] SubscriptionStats stats() const;

  void catch_up() override;
  void stop_intake() override { inbox_.leave(); }
  [[nodiscard]] bool is_running(std::thread::id closer) const override;
  [[nodiscard]] bool holds_work(std::thread::id closer) const override;
  [[nodiscard]] bool has_lent_to(std::thread::id closer) const override {
    return closer == last_receiver_;
  }
  void withdraw() override { inbox_.abandon(); }

 private:
  /// The leases that one thread's handlers were given.
  struct Drained {
    std::uint64_t leases = 0;
    /// Of these, the ones whose handler has yet to return and will not return a future.
    std::uint64_t running = 0;
  };

  void on_change() override;
  void reclaim(const protocol::Inflow* flow) override;

  [[nodiscard]] Poll nothing() const noexcept;
  [[nodiscard]] Lease lend(Run run);
  Poll lend_many(std::vector<Lease>& leases, std::size_t most);
  /// False if the message was taken back, and is no longer the lease's.
  bool call_in(Lease& lease);
  void mark_drained(Lease& lease, bool ends_with_call);

  [[nodiscard]] std::size_t slice_size() const noexcept;
  void settle_done(Claim& claim);
  void take_back(Claim& claim);
  [[nodiscard]] Run end_claim(Claim& claim);
  void check_claims();

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Signal> readable_ = std::make_shared<Signal>();
  std::atomic<bool> has_more_{false};

  // Under the engine's lock.
  protocol::Inbox inbox_;
  protocol::Timer watchdog_;
  std::vector<Claim*> claims_;  // those that hold a slice
  std::map<std::uint64_t, Run> reserved_;
  std::uint64_t last_reservation_ = 0;
  std::map<std::thread::id, Drained> drained_;
  std::thread::id last_receiver_;
  std::vector<Promise<void>> leavers_;
};

}  // namespace towpath::detail
