#pragma once

#include <optional>

#include "protocol/topics/publisher_state.hpp"

namespace towpath::protocol {

/// Decides when a publisher's `flush`, `sync`, `finish` and `close` are over, and what they return.
/// Its driver asks again after each `Observer::on_progress`; no answer means "not yet".
///
/// Invariant: a flush counts every message that was reported and that no call had told of when the
/// flush began.
class Flushing {
 public:
  using Reported = PublisherState::Reported;

  /// One call of `flush`.
  struct Request {
    /// It waits for the messages before this.
    std::uint64_t end = 0;
    Reported told;
  };

  explicit Flushing(PublisherState& publisher);

  [[nodiscard]] Request request(std::uint64_t end) const noexcept { return {end, told_}; }
  [[nodiscard]] std::optional<Status> flush_outcome(const Request& request) const;
  /// After `PublisherState::finish`.
  [[nodiscard]] std::optional<Status> finish_outcome() const;
  /// For the messages before `end`. Needs a store.
  [[nodiscard]] std::optional<Status> sync_outcome(std::uint64_t end) const;
  /// An outcome has reached the user, and was given when there were this many reports.
  void on_told(const Reported& reported) noexcept;

  /// Harmless if it has begun. With a store, `may_close` holds after `linger` at the latest.
  void begin_closing(Duration linger);
  /// Whether waiting longer would gain nothing.
  [[nodiscard]] bool may_close() const;
  /// Closes the publisher. Returns how many messages that leaves neither settled, stored nor told
  /// of.
  std::uint64_t close();
  /// After `close`: `undelivered` for those of them that were reported.
  [[nodiscard]] Status close_outcome() const;

  /// The store's failure, or that its disk is full.
  [[nodiscard]] Status store_trouble() const;

 private:
  /// `undelivered` if any messages were reported after those of `since`.
  [[nodiscard]] Status undelivered(const Reported& since) const;
  /// The reports that are not the close's to tell of.
  [[nodiscard]] const Reported& known_at_close() const noexcept;
  /// Nothing, unless the store has failed for good.
  [[nodiscard]] std::optional<Status> store_failure() const;
  [[nodiscard]] bool may_close_store() const;
  void tick();

  PublisherState& publisher_;
  Reported told_;
  /// The reports that there were when closing began.
  std::optional<Reported> before_closing_;
  Time closing_since_;
  Time linger_ends_;
  Timer tick_;
};

/// "3 messages on `topic` not handled", and then `by`. What may have been handled is never called
/// "not handled".
[[nodiscard]] std::string describe_reported(const PublisherState::Reported& reported,
                                            const std::string& topic, std::string_view by);

}  // namespace towpath::protocol
