#include "store/state.hpp"

#include <bit>
#include <set>

#include "protocol/topics/data_message.hpp"
#include "protocol/wire/header_block.hpp"
#include "store/block.hpp"

namespace towpath::store {

// These are the format. A later version may add members at the end.

struct SavedPlace {
  std::string name;
  bool is_group = false;
  /// Each range's first and end.
  std::vector<std::uint64_t> owed;
  std::vector<std::uint64_t> marked;
  bool awaits_stop = false;
};

struct SavedDead {
  std::string group;
  std::vector<std::uint64_t> letters;
};

struct SavedState {
  std::uint64_t generation = 0;
  std::uint64_t id = 0;
  std::uint64_t salt = 0;
  std::string topic;
  std::vector<SavedType> types;
  std::uint32_t life = 0;
  std::uint64_t first = 0;
  std::uint64_t released = 0;
  std::uint64_t synced = 0;
  bool is_final = false;
  std::uint64_t limit_bytes = 0;
  bool keeps_last = false;
  std::uint64_t dead_file = 0;
  std::uint64_t dead_bytes = 0;
  std::vector<SavedPlace> places;
  std::vector<SavedDead> dead;
  std::uint64_t budget_bytes = 0;
  /// 0 for none.
  std::uint64_t lifetime_us = 0;
};

namespace {

/// Room to grow in, should the disk fill up.
constexpr std::size_t smallest_state_file = std::size_t{16} << 10;

std::vector<std::uint64_t> to_words(const Ranges& ranges) {
  std::vector<std::uint64_t> words;
  for (const Range& range : ranges) words.insert(words.end(), {range.first, range.end});
  return words;
}

SavedState to_saved(const State& state, std::uint64_t generation) {
  const protocol::Bookmarks& bookmarks = state.bookmarks;
  SavedState saved{
      .generation = generation,
      .id = state.id,
      .salt = state.salt,
      .topic = state.topic,
      .types = {},
      .life = state.life,
      .first = bookmarks.first,
      .released = bookmarks.released,
      .synced = state.synced,
      .is_final = bookmarks.is_final,
      .limit_bytes = state.limit_bytes,
      .keeps_last = state.keeps_last,
      .dead_file = state.dead_file,
      .dead_bytes = state.dead_bytes,
      .places = {},
      .dead = {},
      .budget_bytes = state.budget_bytes,
      .lifetime_us = state.lifetime == Duration::max()
                         ? 0
                         : std::max<std::uint64_t>(protocol::to_microseconds(state.lifetime), 1)};
  for (const TypeFrom& type : state.types) saved.types.push_back(store::to_saved(type));
  for (const protocol::Place& place : bookmarks.places) {
    saved.places.push_back({place.name, place.is_group, to_words(place.owed),
                            to_words(bookmarks.is_final ? place.marked : Ranges{}),
                            place.awaits_stop});
  }
  for (const auto& [group, dead] : bookmarks.dead) saved.dead.push_back({group, to_words(dead)});
  return saved;
}

State from_saved(const SavedState& saved, const std::string& path) {
  const auto require = [&](bool holds) {
    if (!holds) throw damage(path, "what it says does not add up");
  };
  const auto ranges_of = [&](const std::vector<std::uint64_t>& words) {
    require(words.size() % 2 == 0 && std::ranges::is_sorted(words) &&
            (words.empty() || (words.front() > 0 && words.back() <= saved.synced)));
    Ranges ranges;
    for (std::size_t i = 0; i < words.size(); i += 2) ranges.add({words[i], words[i + 1]});
    return ranges;
  };
  require(!saved.types.empty() && saved.first > 0 && saved.first <= saved.released &&
          saved.released <= saved.synced && saved.synced <= protocol::first_gap_number);
  State state{
      .id = saved.id,
      .salt = saved.salt,
      .topic = saved.topic,
      .life = saved.life,
      .synced = saved.synced,
      .limit_bytes = saved.limit_bytes,
      .keeps_last = saved.keeps_last,
      .budget_bytes = saved.budget_bytes,
      .lifetime =
          saved.lifetime_us == 0 ? Duration::max() : protocol::from_microseconds(saved.lifetime_us),
      .dead_file = saved.dead_file,
      .dead_bytes = saved.dead_bytes,
      .bookmarks = {.first = saved.first, .released = saved.released, .is_final = saved.is_final}};
  for (const SavedType& type : saved.types) state.types.push_back(store::from_saved(type));
  std::set<std::string> groups;
  for (const SavedPlace& place : saved.places) {
    require(!place.is_group || groups.insert(place.name).second);
    require(place.owed.empty() || place.owed.back() <= saved.released);
    state.bookmarks.places.push_back({place.name, place.is_group, ranges_of(place.owed),
                                      ranges_of(place.marked), place.awaits_stop});
  }
  for (const SavedDead& dead : saved.dead)
    state.bookmarks.dead[dead.group] = ranges_of(dead.letters);
  return state;
}

}  // namespace

SavedType to_saved(const TypeFrom& type) {
  return {type.first,
          type.type.name,
          type.type.shape,
          {type.type.schema.begin(), type.type.schema.end()},
          type.type.description};
}

TypeFrom from_saved(const SavedType& type) {
  return {type.first, {type.name, type.shape, SharedBytes::copy_of(type.schema), type.description}};
}

const WireType& State::type_of(std::uint64_t sequence) const noexcept {
  const auto next = std::ranges::upper_bound(types, sequence, {}, &TypeFrom::first);
  return (next == types.begin() ? next : next - 1)->type;
}

std::optional<State> StateFiles::load() {
  std::optional<State> newest;
  std::optional<Error> trouble;
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    files_[copy] = folder_.open(names[copy]);
    if (!files_[copy]) continue;
    try {
      SavedState saved;
      read_block(*files_[copy], saved);
      if (newest && saved.generation <= generation_) continue;
      newest = from_saved(saved, files_[copy]->path());
      generation_ = saved.generation;
      older_ = 1 - copy;
    } catch (const Exception& thrown) {
      if (thrown.code() != Errc::corrupt) throw;
      trouble = thrown.error();
    }
  }
  if (!newest && trouble) throw Exception{*trouble};
  return newest;
}

void StateFiles::secure() {
  for (const std::unique_ptr<File>& file : files_) {
    Bytes bytes(file ? file->size() : 0);
    if (!file || !file->read(0, bytes)) continue;
    file->write(0, bytes);
    file->sync();
  }
}

void StateFiles::save(const State& state) {
  const Bytes block = make_block(to_saved(state, ++generation_));
  size_ = std::max({size_, smallest_state_file, std::bit_ceil(block.size())});
  for (const std::size_t copy : {older_, 1 - older_}) {
    std::unique_ptr<File>& file = files_[copy];
    if (!file) {
      const Bytes room(size_ - block.size());
      write_whole(folder_, names[copy], std::array{ByteView{block}, ByteView{room}});
      file = folder_.open(names[copy]);
    } else {
      if (file->size() < block.size()) file->resize(size_);
      file->write(0, block);
      file->sync();
    }
    older_ = 1 - copy;
  }
}

}  // namespace towpath::store
