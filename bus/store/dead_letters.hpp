#pragma once

#include "store/state.hpp"

namespace towpath::store {

/// A copy of a message that a group gave up, which outlives its segment.
struct Letter {
  std::shared_ptr<const Batch> message;
  std::string group;
  Error why = Errc::rejected;
};

[[nodiscard]] std::string dead_file_name(std::uint64_t number);
/// A frame for each letter, whose note has the group and the reason.
void add_letter(FrameWriter& frames, const Letter& letter);
/// Nothing if the frame is damaged.
[[nodiscard]] std::optional<Letter> read_letter(FrameReader& frames, const FrameHead& head);

/// The file of dead letters. It is only appended to; the state says which of them still count. Its
/// changes go into `State::dead_file` and `dead_bytes`, and hold once those are saved.
class DeadLetters {
 public:
  /// Throws if the file is missing or short. `state` must outlive it.
  DeadLetters(Folder& folder, State& state);

  /// Appends and syncs. After `DiskFull` it may be called again with the same.
  void add(std::span<const protocol::StoreJob::DeadLetters> letters);
  /// Copies those that still count to a new file, if that frees enough or they were `purged`. The
  /// caller removes the old file once the state is saved.
  void compact(bool was_purged);

  /// The first message in `range` that it has a copy of; null if there is none.
  [[nodiscard]] std::shared_ptr<Batch> find(Range range);
  /// Visits the newest letter of each group for each message that still counts, in order.
  void for_each(Function<void(const Letter&)> visit);

 private:
  struct Place {
    std::uint64_t sequence = 0;
    std::uint64_t offset = 0;
  };

  void index();
  [[nodiscard]] Letter read(FrameReader& frames, const Place& place) const;
  /// Dead, or redriven and not yet handled.
  [[nodiscard]] bool counts(const std::string& group, std::uint64_t sequence) const;
  [[nodiscard]] std::uint64_t count() const;

  Folder& folder_;
  State& state_;
  std::unique_ptr<File> file_;
  /// Made only when letters are read, for the file up to `indexed_`.
  std::vector<Place> places_;
  std::uint64_t indexed_ = 0;
  /// Since it was last compacted.
  std::uint64_t first_bytes_;
  std::uint64_t highest_count_;
};

}  // namespace towpath::store
