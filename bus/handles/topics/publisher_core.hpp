#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.hpp"
#include "handles/topics/staging.hpp"
#include "handles/topics/store_thread.hpp"

namespace towpath::detail {

/// Joins a publisher's senders to its publisher, and its publisher to hooks and waiters.
class PublisherCore final : public Participant,
                            public std::enable_shared_from_this<PublisherCore>,
                            private protocol::PublisherState::Observer {
 public:
  /// One wait for something. It is asked again at each notice of its signal.
  class SendAttempt {
   public:
    virtual ~SendAttempt() = default;
    [[nodiscard]] virtual std::shared_ptr<Signal> signal() const = 0;
    [[nodiscard]] virtual std::optional<Status> ask() = 0;
    /// Gives the error for running out of time. It may outlive the attempt.
    [[nodiscard]] virtual Function<Error()> explainer() const = 0;
  };

  /// Within a step. The last two are empty without a store.
  PublisherCore(std::shared_ptr<Engine> engine, std::string topic, protocol::TypeRef type,
                PublisherOptions options, std::unique_ptr<store::Store> store,
                std::optional<protocol::Restored> restored);

  [[nodiscard]] Engine& engine() const noexcept { return *engine_; }
  [[nodiscard]] Staging& staging() noexcept { return staging_; }

  /// Nothing, if there is no room.
  std::optional<Status> try_send(Outgoing& message, const Staging::PlaceInLine* turn = nullptr);

  [[nodiscard]] std::unique_ptr<SendAttempt> sending(Outgoing message);
  [[nodiscard]] std::unique_ptr<SendAttempt> awaiting_subscribers(std::size_t count);
  [[nodiscard]] std::unique_ptr<SendAttempt> flushing();
  [[nodiscard]] std::unique_ptr<SendAttempt> finishing();
  [[nodiscard]] std::unique_ptr<SendAttempt> syncing();
  Status require_store(std::string_view call) const;
  /// Redrives or purges them.
  Result<std::uint64_t> clear_dead_letters(const std::string& group, bool redrives);

  Status close(const Wait& wait);
  void close_lingering();
  Status forget_group(const std::string& group);
  [[nodiscard]] PublisherStats stats();

  void catch_up() override { collect(Staging::Sealing::always); }
  void unblock() override;
  void stop_output() override;
  [[nodiscard]] bool is_flushed() const override;
  std::uint64_t give_up_output() override;
  void withdraw() override { give_up_output(); }

 private:
  class Sending;
  class Watching;
  /// Failures of one kind in one step, which make one event.
  struct Tally {
    protocol::PublisherState::Reported reported;
    Error why;
  };

  void on_released(std::size_t cost) override;
  void on_charged(std::size_t cost) override { staging_.charge(cost); }
  void on_undelivered(const Slice& slice, const std::string& destination,
                      const Error& why) override;
  void on_progress() override;

  void collect(Staging::Sealing sealing);
  void collect_unless_behind();
  void on_batch_edge();
  /// Returns the last thing that the hook threw.
  std::exception_ptr run_hook(const Slice& slice, const std::string& destination, const Error& why);
  void raise_tallies();
  /// What a wait is for. One that `tells` has the count of reports in its answer.
  enum class Purpose { subscribers, store, settlement, tells };
  [[nodiscard]] std::unique_ptr<SendAttempt> watch(Purpose purpose,
                                                   Function<std::optional<Status>()> answer);
  /// An error if any messages were reported after those of `since`.
  [[nodiscard]] Status undelivered(const protocol::PublisherState::Reported& since) const;
  [[nodiscard]] Function<Error()> explainer(std::string_view wait, bool is_for_subscribers);
  void refuse_sends();

  // In publisher_storing.cpp.

  void exchange_with_store(StoreThread::Exchange& exchange);
  void on_stored();
  /// Its failure, or that its disk is full.
  [[nodiscard]] Status store_trouble() const;
  /// Nothing, unless the store has failed for good.
  [[nodiscard]] std::optional<Status> store_failure() const;
  /// Nothing, while messages before `end` are yet to be synced.
  [[nodiscard]] std::optional<Status> sync_outcome(std::uint64_t end) const;
  void begin_closing_store();
  void on_closing_tick();
  [[nodiscard]] bool is_store_flushed() const;

  std::shared_ptr<Engine> engine_;
  std::unique_ptr<StoreThread> store_;  // null without a store
  Staging staging_;
  std::atomic<bool> is_store_closed_{false};
  std::shared_ptr<Signal> progress_ = std::make_shared<Signal>();
  std::atomic<std::uint64_t> hooks_run_{0};
  std::atomic<Time> last_edge_{Time{}};

  // Under the engine's lock.
  protocol::PublisherState publisher_;
  protocol::Timer linger_;
  Staging::Collected collected_;
  /// The futures of `send_stored`, by sequence number.
  std::deque<std::pair<std::uint64_t, Promise<void>>> unsynced_;
  Time closing_since_;
  std::uint32_t last_batch_count_ = 0;
  bool is_flooded_ = false;
  std::size_t watchers_ = 0;
  std::size_t flushers_ = 0;
  bool is_finishing_ = false;
  bool is_closing_ = false;
  std::uint64_t hooks_posted_ = 0;
  /// How many of the publisher's reports some call has returned.
  protocol::PublisherState::Reported told_;
  /// How many there were when closing began.
  std::optional<protocol::PublisherState::Reported> before_closing_;
  std::map<std::pair<std::string, Errc>, Tally> tallies_;
};

/// Asks until there is an answer, or `wait` ends.
Status complete(std::unique_ptr<PublisherCore::SendAttempt> attempt, const Wait& wait);
[[nodiscard]] Future<void> complete_async(std::unique_ptr<PublisherCore::SendAttempt> attempt,
                                          const Wait& wait);

}  // namespace towpath::detail
