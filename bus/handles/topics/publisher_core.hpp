#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.hpp"
#include "handles/topics/staging.hpp"
#include "handles/topics/store_thread.hpp"
#include "protocol/topics/flushing.hpp"
#include "runtime/slots.hpp"

namespace towpath::detail {

/// Brings a publisher's batches from `Staging` to its `PublisherState`, and what comes of them to
/// hooks and waiters.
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

  void catch_up() override TOWPATH_BUS_LOCKED { collect(Staging::Sealing::always); }
  void unblock() override TOWPATH_BUS_LOCKED;
  void stop_output() override TOWPATH_BUS_LOCKED;
  [[nodiscard]] bool is_flushed() const override TOWPATH_BUS_LOCKED {
    return flushing_.may_close();
  }
  std::uint64_t give_up_output() override TOWPATH_BUS_LOCKED;
  [[nodiscard]] Status why_undelivered() const override TOWPATH_BUS_LOCKED;
  void withdraw() override TOWPATH_BUS_LOCKED { give_up_output(); }

 private:
  class Sending;
  class Watching;
  /// Failures of one kind in one step, which make one event.
  struct Tally {
    protocol::PublisherState::Reported reported;
    Error why;
  };

  /// What a wait is for. The result of a `flush`, which a finish is too, tells the user of
  /// undelivered messages.
  enum class Purpose { subscribers, store, settlement, flush };

  void on_budget_freed(std::size_t cost) override TOWPATH_BUS_LOCKED;
  void on_charged(std::size_t cost) override { staging_.charge(cost); }
  void on_undelivered(const Slice& slice, const std::string& destination,
                      const Error& why) override TOWPATH_BUS_LOCKED;
  void on_progress() override TOWPATH_BUS_LOCKED { follow_up_.request(); }

  void on_batch_edge() TOWPATH_BUS_LOCKED;
  void collect_unless_behind() TOWPATH_BUS_LOCKED;
  /// `collect`, but a batch that is to be compressed is sealed after the step.
  void send_batch(Staging::Sealing sealing) TOWPATH_BUS_LOCKED;
  /// Gives the publisher the sealed batches, and has `batcher_` hold an open one.
  void collect(Staging::Sealing sealing) TOWPATH_BUS_LOCKED;
  void follow_up() TOWPATH_BUS_LOCKED;
  /// Returns the last thing that the hook threw.
  std::exception_ptr run_hook(const Slice& slice, const std::string& destination, const Error& why);
  void raise_tallies() TOWPATH_BUS_LOCKED;
  /// `answer` runs under the bus's lock.
  [[nodiscard]] std::unique_ptr<SendAttempt> watch(Purpose purpose,
                                                   Function<std::optional<Status>()> answer);
  [[nodiscard]] Function<Error()> explainer(std::string_view wait, bool is_for_subscribers);
  void refuse_sends() TOWPATH_BUS_LOCKED;
  /// For its id, topic and options, which never change and so need no lock.
  [[nodiscard]] const protocol::PublisherState& constants() const noexcept
      TOWPATH_LOCKING(no_thread_safety_analysis) {
    return publisher_;
  }

  // In publisher_storing.cpp.

  void exchange_with_store(StoreThread::Exchange& exchange);
  void on_stored() TOWPATH_BUS_LOCKED;

  std::shared_ptr<Engine> engine_;
  std::unique_ptr<StoreThread> store_;  // null without a store
  Staging staging_;
  std::atomic<bool> is_store_closed_{false};
  std::shared_ptr<Signal> progress_ = std::make_shared<Signal>();
  std::atomic<std::uint64_t> hooks_run_{0};

  /// Unused with a store, whose thread takes all that has gathered whenever it has finished a sync.
  protocol::Batcher batcher_;
  protocol::PublisherState publisher_ TOWPATH_BUS_GUARDED;
  protocol::Flushing flushing_ TOWPATH_BUS_GUARDED{publisher_};
  protocol::Followup follow_up_ TOWPATH_BUS_GUARDED;
  Staging::Collected collected_ TOWPATH_BUS_GUARDED;
  /// The futures of `send_stored`, by sequence number.
  SlotList<std::pair<std::uint64_t, Promise<void>>> unsynced_ TOWPATH_BUS_GUARDED;
  /// How many batches in a row were opened in a hurry.
  std::size_t hurried_edges_ TOWPATH_BUS_GUARDED = 0;
  std::size_t watchers_ TOWPATH_BUS_GUARDED = 0;
  std::size_t flushers_ TOWPATH_BUS_GUARDED = 0;
  bool refuses_sends_ TOWPATH_BUS_GUARDED = false;
  /// Some thread is to seal the open batch after its step.
  bool is_sealing_ TOWPATH_BUS_GUARDED = false;
  std::uint64_t hooks_posted_ TOWPATH_BUS_GUARDED = 0;
  std::map<std::pair<std::string, Errc>, Tally> tallies_ TOWPATH_BUS_GUARDED;
};

/// Asks until there is an answer, or `wait` ends.
Status complete(std::unique_ptr<PublisherCore::SendAttempt> attempt, const Wait& wait);
[[nodiscard]] Future<void> complete_async(std::unique_ptr<PublisherCore::SendAttempt> attempt,
                                          const Wait& wait);

}  // namespace towpath::detail
