#pragma once

#include <array>

#include "store/frames.hpp"

namespace towpath::store {

/// The type of the messages from one sequence number on.
struct TypeFrom {
  std::uint64_t first = 1;
  WireType type = {};
};

/// All that a store knows beside its messages.
struct State {
  std::uint64_t id = 0;
  std::uint64_t salt = 0;
  std::string topic = {};
  /// Oldest first; never empty.
  std::vector<TypeFrom> types = {};
  /// Counts the times that a publisher has opened it.
  std::uint32_t life = 0;
  /// The messages before this one are synced, so that a fault among them is damage.
  std::uint64_t synced = 1;
  /// The options that it was last opened with.
  std::uint64_t limit_bytes = 0;
  bool keeps_last = false;
  std::uint64_t budget_bytes = 0;
  Duration lifetime = Duration::max();
  /// The number of the file of dead letters, and how much of it counts.
  std::uint64_t dead_file = 0;
  std::uint64_t dead_bytes = 0;
  protocol::Bookmarks bookmarks = {};

  [[nodiscard]] const WireType& type_of(std::uint64_t sequence) const noexcept;
};

/// Keeps the state in two files, which are written one after the other. So a power cut or damage
/// leaves one whole, and a full disk does not stop them, since they are written in place.
class StateFiles {
 public:
  static constexpr std::array<const char*, 2> names{"state-a", "state-b"};

  explicit StateFiles(Folder& folder) noexcept : folder_{folder} {}

  /// Nothing if neither file exists. Throws if neither is whole, or either is of a newer version.
  [[nodiscard]] std::optional<State> load();
  void save(const State& state);
  /// Makes sure that what `load` has read is on the disk. After a failed sync it may be only in the
  /// kernel's cache, and marked as clean there, so it is written again.
  void secure();
  [[nodiscard]] std::uint64_t bytes() const noexcept { return 2 * size_; }

 private:
  Folder& folder_;
  std::array<std::unique_ptr<File>, 2> files_;
  /// The one that is written first: the other is whole.
  std::size_t older_ = 0;
  std::uint64_t generation_ = 0;
  std::uint64_t size_ = 0;
};

/// A type as a block holds it.
struct SavedType {
  std::uint64_t first = 1;
  std::string name;
  std::string shape;
  Bytes schema;
  std::string description;
};
[[nodiscard]] SavedType to_saved(const TypeFrom& type);
[[nodiscard]] TypeFrom from_saved(const SavedType& type);

}  // namespace towpath::store
