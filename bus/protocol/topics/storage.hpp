#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/topics/last_values.hpp"
#include "protocol/topics/ranges.hpp"
#include "protocol/wire/types.hpp"

// What passes between a publisher and its store. The publisher hands out one `StoreJob` at a time,
// which its driver runs away from the lock, and takes back the `StoreResult`.

namespace towpath::protocol {

using CalendarTime = std::chrono::system_clock::time_point;

/// Where a reliable destination stands. It is also owed all from `Bookmarks::released` on.
struct Place {
  /// A group's name, or that of a subscription without one.
  std::string name = {};
  bool is_group = false;
  Ranges owed = {};
  /// Those that it may have handled.
  Ranges marked = {};
  /// A group that has a member, or has lost its last, and has not had Stop.
  bool awaits_stop = false;
};

/// All that a store must remember beside its messages.
struct Bookmarks {
  /// The messages before this one may be removed.
  std::uint64_t first = 1;
  /// Messages from here on are held.
  std::uint64_t released = 1;
  std::vector<Place> places = {};
  /// Each group's dead letters.
  std::map<std::string, Ranges> dead = {};
  /// Nothing is sent after these, so `marked` is exact. Otherwise all that is owed is in doubt.
  bool is_final = false;
};

struct StoreJob {
  struct DeadLetters {
    Slice slice;
    std::string group;
    Error why;
  };
  /// Asks for the batches that hold these messages, in order, until they take `bytes`.
  struct Read {
    std::uint64_t reader = 0;
    std::vector<Range> wanted;
    std::size_t bytes = 0;
  };
  /// Asks for the first message that was sent at `time` or later.
  struct Seek {
    std::uint64_t reader = 0;
    CalendarTime time;
  };
  struct Values {
    Batches values;
    /// They take account of all messages before this one.
    std::uint64_t end = 1;
    std::uint64_t evicted = 0;
  };

  Batches batches = {};
  /// These two come only with `bookmarks`, and are synced before them.
  std::vector<DeadLetters> letters = {};
  std::optional<Values> last_values = {};
  std::optional<Bookmarks> bookmarks = {};
  /// Dead letters were purged, and their room is to be given back.
  bool was_purged = false;
  std::vector<Read> reads = {};
  std::vector<Seek> seeks = {};
};

struct StoreResult {
  struct Read {
    std::uint64_t reader = 0;
    std::vector<std::shared_ptr<Batch>> batches = {};
    /// Messages that were wanted and are not in the store.
    std::vector<Range> absent = {};
    /// What follows these cannot be read.
    bool has_failed = false;
  };
  struct Seek {
    std::uint64_t reader = 0;
    std::uint64_t sequence = 0;
  };

  /// The messages before this one survive a power cut.
  std::uint64_t synced = 1;
  /// So do the job's bookmarks.
  bool has_saved = false;
  std::vector<Read> reads = {};
  std::vector<Seek> seeks = {};

  /// Values for `Bookmarks::first` that would free room which is needed, in ascending order.
  std::vector<std::uint64_t> surplus = {};
  /// With `keep_last`, where the saved values end; `first` may not pass that.
  std::uint64_t values_end = 0;
  bool wants_values = false;
  /// It has reached `store_bytes`.
  bool is_full = false;
  /// The disk is full, or a write needs a descriptor. The store keeps what it could not write, and
  /// tries again with each job.
  std::optional<Error> no_space = {};
  /// A file could not be opened for now, so reads may be short and seeks missing.
  std::optional<Error> no_descriptor = {};
  /// It writes nothing more.
  std::optional<Error> failure = {};
  StoreStats stats = {};
};

/// What a store gives the publisher that opens it.
struct Restored {
  std::uint64_t id = 0;
  /// Counts the times that it was opened.
  std::uint32_t life = 1;
  /// The sequence number of the next message.
  std::uint64_t end = 1;
  Bookmarks bookmarks = {};
  /// The other types that it holds messages of.
  std::vector<TypeRef> older_types = {};
  /// With `keep_last`.
  std::optional<LastValues> last_values = {};
  StoreResult state = {};
};

}  // namespace towpath::protocol
