#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/bus/headers.hpp>
#include <towpath/bus/topic_options.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <vector>

namespace towpath {

/// What a store's files say. A running publisher saves its groups' places about every 100 ms.
struct StoreInfo {
  struct Type {
    /// It is the type of the messages from this sequence number on.
    std::uint64_t first = 1;
    WireType type = {};
  };
  struct Destination {
    std::string name = {};
    bool is_group = false;
    std::uint64_t backlog = 0;
    std::uint64_t dead_letters = 0;
  };

  std::string topic = {};
  /// The `publisher` of its messages' ids.
  std::uint64_t id = 0;
  /// Oldest first; never empty. The last is the one that it was last opened with.
  std::vector<Type> types = {};
  /// `store`, `store_bytes`, `keep_last`, `budget_bytes` and `expire_after`, as it was last opened.
  PublisherOptions options = {};
  /// The size of its files.
  std::uint64_t bytes = 0;
  /// It keeps the messages from `first` to `stored`, which counts all that it ever took.
  std::uint64_t first = 1;
  std::uint64_t stored = 0;
  /// The newest of them, which are not yet in a segment and would not survive a power cut.
  std::uint64_t unsynced = 0;
  /// Those that had gone to no destination yet.
  std::uint64_t held = 0;
  /// Otherwise its publisher is running, or has died.
  bool was_closed = false;
  /// Those that it waits for, and groups of which only dead letters are left.
  std::vector<Destination> destinations = {};
};

/// A message in a store. `type` and `payload` are valid only while it is being visited.
struct StoredMessage {
  /// Its place in the store, from 1.
  std::uint64_t sequence = 0;
  /// As receivers see it: `Headers::id` if it has one.
  MessageId id = {};
  std::chrono::system_clock::time_point sent_at = {};
  Headers headers = {};
  /// The type that it was written in.
  const WireType* type = nullptr;
  ByteView payload = {};
};

struct DeadLetter {
  StoredMessage message = {};
  std::string group = {};
  Error reason = Errc::rejected;
};

/// Which messages to read. Each bound is inclusive.
struct StoreSelection {
  std::uint64_t first = 1;
  std::uint64_t last = std::numeric_limits<std::uint64_t>::max();
  std::optional<std::chrono::system_clock::time_point> since = {};
  std::optional<std::chrono::system_clock::time_point> until = {};
};

/// What a read has had to pass over.
struct StoreGaps {
  /// A running publisher needed their room before they could be read.
  std::uint64_t removed = 0;
  /// An earlier repair found them lost.
  std::uint64_t lost = 0;
};

/// One fault in a store's files.
struct StoreDamage {
  /// The sequence numbers from `first` to `last`, inclusive.
  struct Span {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    bool operator==(const Span&) const = default;
  };

  /// Its name in the folder.
  std::string file = {};
  /// For people: what is wrong, and what a repair cannot bring back.
  std::string what = {};
  /// The messages, dead letters or last values of this file of which no whole copy is left.
  std::vector<Span> lost = {};
  /// After a repair, the name of the damaged original; empty if the file was missing.
  std::string kept_as = {};
};

/// The folder of a `PublisherOptions::store`, without its publisher. It holds nothing open between
/// calls, and any thread may use it.
///
/// Looking works beside a running publisher, needs no right to write, and includes all that a
/// killed one had taken. Changing fails with `already_exists` while a publisher has the store.
/// Other errors: `not_found` (no store is there), `corrupt`, `type_mismatch` (a newer format) and
/// `io_error`. What a visitor throws comes back as the error.
class StoreFolder {
 public:
  explicit StoreFolder(std::string path) noexcept : path_{std::move(path)} {}

  [[nodiscard]] Result<StoreInfo> info() const;
  /// Visits the chosen messages in order, up to the newest that was there when it began, or until
  /// `visit` returns false. Damage among them ends it with `corrupt`.
  Result<StoreGaps> read(const StoreSelection& selection,
                         Function<bool(const StoredMessage&)> visit) const;
  /// The same for the dead letters of `group`, or of all groups if that is empty.
  Status read_dead_letters(std::string_view group, Function<bool(const DeadLetter&)> visit) const;
  /// Reads every file through, and lists what `repair` would mend. A torn tail is no damage.
  [[nodiscard]] Result<std::vector<StoreDamage>> verify() const;

  /// Saves all that is whole, and keeps each damaged file beside its replacement. No id changes;
  /// a destination that was owed a lost message is told so. If it is interrupted, run it again.
  Result<std::vector<StoreDamage>> repair() const;
  /// As a publisher's own. The messages go out when the store is next opened.
  Result<std::uint64_t> redrive(std::string_view group = {}) const;
  Result<std::uint64_t> purge(std::string_view group = {}) const;

 private:
  std::string path_;
};

}  // namespace towpath
