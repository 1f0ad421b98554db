#include "store/looking.hpp"

#include <fmt/core.h>

#include "protocol/wire/header_block.hpp"
#include "store/block.hpp"
#include "store/dead_letters.hpp"
#include "store/intake.hpp"
#include "store/segments.hpp"
#include "store/values_file.hpp"

namespace towpath::store {
namespace {

/// A store at one moment. Its parts are read in the order opposite to that of their writing, so
/// that each holds at least what the one before speaks of.
struct Glimpse {
  explicit Glimpse(Folder& folder) : state{current_state(folder)} {
    const Intake::Remains remains{folder, state.salt, state.life};
    // Segments may have been removed since, so only a later state can say that one is missing.
    const std::uint64_t synced = std::max(state.synced, remains.synced());
    first = std::exchange(state.bookmarks.first, synced);
    segments.emplace(folder, state, synced);
    const std::uint64_t found = segments->all().empty() ? synced : segments->all().front().first;
    const State later = current_state(folder);
    if (found > later.bookmarks.first || later.life != state.life) {
      throw damage(folder.path(), fmt::format("the file {} is missing, with messages {} to {}",
                                              segment_name(first), first, found - 1));
    }
    first = std::max(first, found);
    unsynced = remains.from(segments->end());
    end = unsynced.empty() ? segments->end() : unsynced.back()->first + unsynced.back()->count();
  }
  Glimpse(const Glimpse&) = delete;
  Glimpse& operator=(const Glimpse&) = delete;

  State state;
  std::optional<Segments> segments;
  Batches unsynced;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
};

std::unique_ptr<Glimpse> glimpse_of(Folder& folder) {
  return steadily([&] { return std::make_unique<Glimpse>(folder); });
}

StoredMessage stored_message(const State& state, const Batch& batch, std::uint32_t index) {
  const std::uint64_t sequence = batch.first + index;
  Headers headers = protocol::read_header_block(batch.header_block(index));
  const MessageId id = headers.id.value_or(MessageId{state.id, sequence});
  return {sequence,
          id,
          batch.sent_at,
          std::move(headers),
          &state.type_of(sequence),
          batch.payload(index)};
}

/// One pass over the chosen messages, which goes on with a new glimpse when a segment vanishes.
class MessageWalk {
 public:
  MessageWalk(const StoreSelection& selection, Function<bool(const StoredMessage&)> visit)
      : selection_{selection}, visit_{std::move(visit)} {}

  StoreGaps run(Folder& folder) {
    constexpr int most_tries_in_vain = 3;
    std::unique_ptr<Glimpse> glimpse = glimpse_of(folder);
    rest_ = {std::max(selection_.first, glimpse->first),
             std::min(selection_.last, glimpse->end - 1) + 1};
    for (int in_vain = 0;;) {
      const std::uint64_t before = rest_.first;
      try {
        walk(*glimpse);
        return gaps_;
      } catch (const Exception& thrown) {
        if (is_visiting_ || thrown.code() != Errc::corrupt) throw;
        glimpse = glimpse_of(folder);
        const std::uint64_t kept = std::clamp(glimpse->first, rest_.first, rest_.end);
        gaps_.removed += has_found_start_ ? kept - rest_.first : 0;
        rest_.first = kept;
        in_vain = rest_.first > before ? 0 : in_vain + 1;
        if (in_vain == most_tries_in_vain) throw;
      }
    }
  }

 private:
  void walk(Glimpse& glimpse) {
    if (is_over()) return;
    if (!has_found_start_ && selection_.since) {
      rest_.first = std::max(rest_.first, glimpse.segments->find(*selection_.since));
    }
    has_found_start_ = true;
    glimpse.segments->read(rest_, [&](Range sequences, const std::shared_ptr<Batch>& batch) {
      if (batch) return take(glimpse.state, *batch);
      const std::uint64_t end = std::min(sequences.end, rest_.end);
      gaps_.lost += end - std::exchange(rest_.first, end);
      return !is_over();
    });
    for (const auto& batch : glimpse.unsynced) take(glimpse.state, *batch);
  }

  bool take(const State& state, const Batch& batch) {
    if (selection_.until && batch.sent_at > *selection_.until) rest_.end = rest_.first;
    const bool is_early = selection_.since && batch.sent_at < *selection_.since;
    is_visiting_ = true;
    for (; !is_over() && rest_.first - batch.first < batch.count(); ++rest_.first) {
      const auto index = static_cast<std::uint32_t>(rest_.first - batch.first);
      if (!is_early && !visit_(stored_message(state, batch, index))) rest_.end = rest_.first;
    }
    is_visiting_ = false;
    return !is_over();
  }

  [[nodiscard]] bool is_over() const noexcept { return rest_.first >= rest_.end; }

  const StoreSelection& selection_;
  Function<bool(const StoredMessage&)> visit_;
  Range rest_;
  StoreGaps gaps_;
  bool has_found_start_ = false;
  bool is_visiting_ = false;
};

std::uint64_t bytes_in(const Folder& folder, const Glimpse& glimpse) {
  std::uint64_t bytes = glimpse.segments->bytes() + glimpse.state.dead_bytes;
  for (const char* name :
       {StateFiles::names[0], StateFiles::names[1], Intake::name, values_file_name}) {
    if (const std::unique_ptr<File> file = folder.open(name)) bytes += file->size();
  }
  return bytes;
}

}  // namespace

State require_state(Folder& folder, StateFiles& files) {
  if (std::optional<State> state = files.load()) return std::move(*state);
  if (!list_segments(folder).empty()) {
    throw damage(folder.path(), "the files state-a and state-b are missing");
  }
  throw Exception{Errc::not_found, fmt::format("{} is not a store: it has no file {}",
                                               folder.path(), StateFiles::names[0])};
}

State current_state(Folder& folder) {
  return steadily([&] {
    StateFiles files{folder};
    return require_state(folder, files);
  });
}

StoreInfo describe_store(Folder& folder) {
  const std::unique_ptr<Glimpse> glimpse = glimpse_of(folder);
  const State& state = glimpse->state;
  const std::uint64_t unreleased = glimpse->end - state.bookmarks.released;
  StoreInfo info{.topic = state.topic,
                 .id = state.id,
                 .options = {.expire_after = state.lifetime,
                             .store = folder.path(),
                             .store_bytes = state.limit_bytes,
                             .keep_last = state.keeps_last},
                 .bytes = bytes_in(folder, *glimpse),
                 .first = glimpse->first,
                 .stored = glimpse->end - 1,
                 .unsynced = glimpse->end - glimpse->segments->end(),
                 .held = state.bookmarks.places.empty() ? unreleased : 0,
                 .was_closed = state.bookmarks.is_final};
  // A publisher that died while it made the store has saved none of its options.
  if (state.budget_bytes > 0) info.options.budget_bytes = state.budget_bytes;
  if (state.limit_bytes == 0) info.options.store_bytes = PublisherOptions{}.store_bytes;
  for (const TypeFrom& type : state.types) info.types.push_back({type.first, type.type});

  std::map<std::string, Ranges> dead = state.bookmarks.dead;
  for (const protocol::Place& place : state.bookmarks.places) {
    const auto letters = dead.extract(place.name);
    info.destinations.push_back({place.name, place.is_group, place.owed.count() + unreleased,
                                 letters ? letters.mapped().count() : 0});
  }
  for (const auto& [group, letters] : dead) {
    info.destinations.push_back({group, true, 0, letters.count()});
  }
  return info;
}

StoreGaps read_messages(Folder& folder, const StoreSelection& selection,
                        Function<bool(const StoredMessage&)> visit) {
  return MessageWalk{selection, std::move(visit)}.run(folder);
}

void read_dead_letters(Folder& folder, std::string_view group,
                       Function<bool(const DeadLetter&)> visit) {
  State state;
  DeadLetters letters = steadily([&] {
    state = current_state(folder);
    return DeadLetters{folder, state};
  });
  bool wants_more = true;
  letters.for_each([&](const Letter& letter) {
    const auto dead = state.bookmarks.dead.find(letter.group);
    const bool is_dead =
        dead != state.bookmarks.dead.end() && dead->second.contains(letter.message->first);
    if (!wants_more || !is_dead || (!group.empty() && letter.group != group)) return;
    wants_more = visit({stored_message(state, *letter.message, 0), letter.group, letter.why});
  });
}

}  // namespace towpath::store
