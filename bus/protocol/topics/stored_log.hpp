#pragma once

#include <deque>
#include <list>
#include <towpath/bus/topic_options.hpp>

#include "protocol/timers.hpp"
#include "protocol/topics/batch_builder.hpp"
#include "protocol/topics/storage.hpp"

namespace towpath::protocol {

class PublisherState;
class ReliableDestination;

/// The log of a publisher with a store. A message joins it once it is synced, and the `Log` is then
/// only a cache of the newest batches. Each reliable destination is owed ranges of sequence
/// numbers, and has the front of them loaded into its cursor, from the cache or from the store.
///
/// The budget is shared out: a quarter for what is not yet synced, a quarter for the cache, and
/// half for what the destinations have loaded.
///
/// Invariant: a destination is sent nothing until the store knows of it, so a restart finds all
/// that have seen a message.
class StoredLog {
 public:
  StoredLog(PublisherState& publisher, Restored& restored);

  [[nodiscard]] static std::size_t unsynced_budget(const PublisherOptions& options) noexcept {
    return std::max<std::size_t>(options.budget_bytes / 4, 1);
  }

  // For the driver, in stored_log_jobs.cpp.

  [[nodiscard]] bool has_job() const;
  [[nodiscard]] StoreJob take_job();
  /// `calendar` is the time now.
  void on_result(StoreResult result, CalendarTime calendar);
  /// What the last job said of the store, without its reads.
  [[nodiscard]] const StoreResult& state() const noexcept { return state_; }

  // For the publisher.

  void add(Sealed sealed);
  void on_released(Range range);
  /// Loads what the destinations have room for, and sets the timers for saving.
  void review();
  /// Takes on a group that an earlier life knew.
  void resume(ReliableDestination& group, Place place);
  /// Takes on a new destination, under the name that it would have in a later life. It starts at
  /// `start` or, if that is later, at `time`. Returns where that is, as far as is known yet.
  std::uint64_t attach(ReliableDestination& destination, std::string name, std::uint64_t start,
                       std::optional<CalendarTime> time, bool inherits);
  /// Whether a subscription of this name has a place from before.
  [[nodiscard]] bool has_place(const std::string& name) const;
  void detach(const ReliableDestination& destination);
  /// Holds the backlog of the last destination for the next.
  void vacate(ReliableDestination& destination);
  void add_dead_letters(const Slice& slice, const std::string& group, const Error& why);
  /// For one group or, with an empty name, for all. They return the number of dead letters.
  std::uint64_t redrive(const std::string& group);
  std::uint64_t purge(const std::string& group);
  /// Takes every destination's backlog. The next job is the last.
  void close();

  [[nodiscard]] std::uint32_t life() const noexcept { return life_; }
  /// The first message that is kept, and the first of this life.
  [[nodiscard]] std::uint64_t first() const noexcept { return first_; }
  [[nodiscard]] std::uint64_t opened_at() const noexcept { return opened_at_; }
  /// The sequence number of the next message, whether or not those before are synced.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }
  [[nodiscard]] std::size_t unsynced_bytes() const noexcept { return unsynced_bytes_; }
  /// The oldest message that is not synced, is held or is owed; `end()` if there is none.
  [[nodiscard]] std::uint64_t first_unsettled() const;
  [[nodiscard]] bool is_owed(std::uint64_t sequence) const;
  /// The store has this destination's last outcome; or all outcomes, without one.
  [[nodiscard]] bool is_saved(const ReliableDestination* destination = nullptr) const;
  /// The store knows which groups Stop waits for.
  [[nodiscard]] bool has_saved_stops() const;
  /// What is held for a subscription that has gone.
  [[nodiscard]] std::uint64_t vacant() const;
  [[nodiscard]] std::uint64_t dead_letters(const std::string& group) const;
  [[nodiscard]] StoreStats stats() const;
  /// What the store itself makes senders wait for; empty if nothing.
  [[nodiscard]] std::string explain() const;

 private:
  struct Reader {
    std::uint64_t id = 0;
    ReliableDestination* destination = nullptr;
    std::string name = {};
    /// Those of its backlog that it may have handled.
    Ranges marked = {};
    /// It starts at this time, whose message is not yet known.
    std::optional<CalendarTime> seek = {};
    /// The next message when it came. Whatever the time, it starts no later.
    std::uint64_t came_at = 0;
    /// Its count of changes as the store has it, and as the running job does.
    std::optional<std::uint64_t> saved = {};
    std::optional<std::uint64_t> saving = {};
    /// Its count of changes when `awaits_stop` last changed.
    std::uint64_t stop_change = 0;
    bool awaits_stop = false;
    bool wants_read = false;
    bool cannot_read = false;
  };
  /// The place of a subscription without a group that has gone, or that an earlier life knew.
  struct Vacancy {
    Place place;
    /// A newcomer has taken it on. It stays for a moment, in case its own subscription returns.
    bool is_covered = false;
  };

  Reader& add_reader(ReliableDestination& destination, std::string name);
  [[nodiscard]] std::size_t share() const noexcept;
  /// Has it saved at once if Stop now waits for this group, or no longer does.
  void note_stop(Reader& reader);
  void feed(Reader& reader);
  /// Loads those messages of `batch` that the reader has yet to load.
  void load(Reader& reader, const std::shared_ptr<const Batch>& batch);
  /// The same for the last values in `range`. Says whether there are any.
  bool load_values(Reader& reader, Range range);
  /// Whether a vacancy's messages have nobody else to go to, and so wait for the next destination.
  [[nodiscard]] bool awaits_heir() const;
  void drop_vacancies();

  [[nodiscard]] bool has_changes() const;
  [[nodiscard]] bool must_save() const;
  [[nodiscard]] std::uint64_t removable() const;
  [[nodiscard]] Bookmarks take_bookmarks();
  void on_read(Reader& reader, StoreResult::Read& read, CalendarTime calendar);
  void tell_trouble(const StoreResult& result);

  PublisherState& publisher_;
  std::uint32_t life_;
  std::uint64_t first_;
  std::uint64_t opened_at_;
  std::uint64_t end_;

  std::deque<Sealed> unsynced_;
  std::size_t unsynced_bytes_ = 0;
  /// The store has been given the messages before this one.
  std::uint64_t given_;

  std::list<Reader> readers_;
  std::uint64_t last_reader_ = 0;
  std::vector<Vacancy> vacancies_;
  std::map<std::string, Ranges> dead_;
  std::vector<StoreJob::DeadLetters> letters_;
  std::size_t letter_bytes_ = 0;
  bool was_purged_ = false;

  StoreResult state_;
  bool is_running_ = false;
  /// The bookmarks have changed in a way that no reader counts.
  bool is_changed_ = false;
  bool is_save_due_ = false;
  bool is_saving_ = false;
  /// The disk was full, and the moment to try again has not come.
  bool is_resting_ = false;
  std::size_t saved_pieces_ = 0;
  bool is_closed_ = false;
  /// Set from `close` until the last job takes it.
  std::optional<Bookmarks> final_;

  Timer save_;
  Timer rest_;
  Timer vacancy_;
};

}  // namespace towpath::protocol
