#pragma once

#include "store/dead_letters.hpp"
#include "store/intake.hpp"
#include "store/segments.hpp"

namespace towpath::store {

inline constexpr std::uint64_t smallest_store_bytes = std::uint64_t{1} << 20;

struct Opening {
  std::string topic;
  WireType type;
  std::uint64_t limit_bytes = 0;
  /// The publisher's, which bounds the intake and the last values.
  std::size_t budget_bytes = 0;
  bool keeps_last = false;
  /// Random. They are used only if the store is new.
  std::uint64_t id = 0;
  std::uint64_t salt = 0;
  /// `expire_after`, for whoever serves the store without its program.
  Duration lifetime = Duration::max();
};

/// A publisher's folder. One thread runs its jobs, while senders use its `intake`.
///
/// Nothing is removed until a state that no longer needs it is saved, and no state is saved until
/// all that it speaks of is synced.
class Store {
 public:
  /// Recovers from however the last life ended, and begins another. If the folder is not a whole
  /// store of this topic, or an empty one, it throws and changes nothing.
  Store(std::unique_ptr<Folder> folder, const Opening& opening);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  /// Once.
  [[nodiscard]] protocol::Restored take_restored() { return std::move(restored_); }
  [[nodiscard]] Intake& intake() noexcept { return *intake_; }

  /// Failures come back in the result.
  [[nodiscard]] protocol::StoreResult run(protocol::StoreJob job);

 private:
  // In store_opening.cpp.

  [[nodiscard]] State load_state(const Opening& opening);
  void check_types(const Opening& opening, std::uint64_t end) const;
  void restore_values(const Opening& opening);
  void remove_leftovers();
  void begin_life(const Opening& opening);

  // In store.cpp.

  void write(protocol::StoreJob& job, protocol::StoreResult& result);
  void save(protocol::Bookmarks bookmarks);
  void read(const protocol::StoreJob::Read& read, protocol::StoreResult::Read& found);
  void describe(protocol::StoreResult& result) const;

  std::unique_ptr<Folder> folder_;
  StateFiles state_files_{*folder_};
  const std::uint64_t limit_bytes_;
  const std::uint64_t segment_bytes_;
  const std::size_t intake_bytes_;
  State state_;
  std::optional<Segments> segments_;
  std::optional<DeadLetters> letters_;
  std::optional<Intake> intake_;
  protocol::Restored restored_;

  // What a full disk has kept it from writing.
  std::deque<std::shared_ptr<const Batch>> unwritten_;
  std::vector<protocol::StoreJob::DeadLetters> unwritten_letters_;
  std::optional<protocol::StoreJob::Values> unwritten_values_;
  bool was_purged_ = false;
  /// The files of dead letters before this one are gone.
  std::uint64_t oldest_dead_file_ = 0;

  std::uint64_t values_end_ = 0;
  std::uint64_t values_bytes_ = 0;
  /// What opening would have to read to bring the saved values up to date.
  std::uint64_t bytes_since_values_ = 0;

  std::optional<Error> failure_;
  std::uint64_t syncs_ = 0;
  Duration sync_time_ = {};
};

/// After a crash all that is owed is in doubt, and so is what was released since the last save.
void doubt_all(protocol::Bookmarks& bookmarks, std::uint64_t end);

}  // namespace towpath::store
