// How a store is opened: first every check, and only then the changes.
#include <fmt/core.h>

#include "store/block.hpp"
#include "store/store.hpp"
#include "store/values_file.hpp"

namespace towpath::store {
namespace {

/// Opening reads the last segment whole.
constexpr std::uint64_t largest_segment = std::uint64_t{32} << 20;
constexpr std::uint64_t smallest_ring = 4096;
constexpr std::uint64_t largest_ring = std::uint64_t{16} << 20;

/// What a file system, a desktop or an interrupted first opening leaves in a folder.
bool is_litter(const std::string& name) {
  const auto is_unfinished = [&](const char* state) {
    return name == fmt::format("{}{}", state, unfinished_suffix);
  };
  return name.starts_with('.') || name == "lost+found" ||
         std::ranges::any_of(StateFiles::names, is_unfinished);
}

std::uint64_t oldest_needed(const protocol::Bookmarks& bookmarks) {
  std::uint64_t oldest = bookmarks.first;
  for (const auto& [group, dead] : bookmarks.dead) oldest = dead.lowest(oldest);
  for (const protocol::Place& place : bookmarks.places) oldest = place.owed.lowest(oldest);
  return oldest;
}

}  // namespace

void doubt_all(protocol::Bookmarks& bookmarks, std::uint64_t end) {
  if (bookmarks.is_final) return;
  for (protocol::Place& place : bookmarks.places) {
    place.marked = place.owed;
    place.marked.add({bookmarks.released, end});
  }
}

Store::Store(std::unique_ptr<Folder> folder, const Opening& opening)
    : folder_{std::move(folder)},
      limit_bytes_{opening.limit_bytes},
      segment_bytes_{std::min(limit_bytes_ / 16, largest_segment)},
      intake_bytes_{std::clamp<std::uint64_t>(
                        std::min<std::uint64_t>(limit_bytes_ / 16, opening.budget_bytes / 4),
                        smallest_ring, largest_ring) /
                    8 * 8},
      state_{load_state(opening)} {
  const bool is_new = state_.life == 0;
  const Intake::Remains remains{*folder_, state_.salt, state_.life};
  segments_.emplace(*folder_, state_, std::max(state_.synced, remains.synced()));
  letters_.emplace(*folder_, state_);
  const Batches recovered = remains.from(segments_->end());
  unwritten_.assign(recovered.begin(), recovered.end());
  const std::uint64_t end =
      recovered.empty() ? segments_->end() : recovered.back()->first + recovered.back()->count();

  restored_ = {.id = state_.id, .life = state_.life + 1, .end = end};
  if (opening.keeps_last) restore_values(opening);
  const Batches values = restored_.last_values ? restored_.last_values->before(end) : Batches{};
  const std::uint64_t oldest =
      std::min(oldest_needed(state_.bookmarks), values.empty() ? end : values[0]->first);
  while (state_.types.size() > 1 && state_.types[1].first <= oldest)
    state_.types.erase(state_.types.begin());
  if (oldest < end) check_types(opening, end);

  is_new ? state_files_.save(state_) : state_files_.secure();
  remove_leftovers();
  segments_->recover(segment_bytes_);
  segments_->append(unwritten_);
  segments_->sync();
  if (oldest == end) state_.types = {{end, opening.type}};
  begin_life(opening);
}

State Store::load_state(const Opening& opening) {
  const std::string& path = folder_->path();
  if (std::optional<State> state = state_files_.load()) {
    if (state->topic == opening.topic) return std::move(*state);
    throw Exception{Errc::invalid_argument,
                    fmt::format("the store {} is of the topic {}, not {}; give each publisher a "
                                "folder of its own",
                                path, state->topic, opening.topic)};
  }
  if (!list_segments(*folder_).empty())
    throw damage(path, "the files state-a and state-b are missing");
  for (const std::string& name : folder_->list()) {
    if (is_litter(name)) continue;
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} is not a store, and holds other files, such as {}; name a new "
                                "or an empty folder",
                                path, name)};
  }
  return {
      .id = opening.id, .salt = opening.salt, .topic = opening.topic, .types = {{1, opening.type}}};
}

void Store::check_types(const Opening& opening, std::uint64_t end) const {
  for (const TypeFrom& kept : state_.types) {
    const Status readable = kept.first < end ? check_readable(kept.type, opening.type) : Status{};
    if (readable) continue;
    throw Exception{Errc::type_mismatch,
                    fmt::format("the store {} has messages that the publisher's type would "
                                "misread: {}; keep the type, or use another folder",
                                folder_->path(), readable.error().message())};
  }
}

void Store::restore_values(const Opening& opening) {
  protocol::LastValues& table = restored_.last_values.emplace(opening.budget_bytes);
  const std::uint64_t first = state_.bookmarks.first;
  values_end_ = first;
  const auto saved = state_.keeps_last ? read_values(*folder_, state_.salt) : std::nullopt;
  if (saved) {
    if (saved->end < first || saved->end > segments_->end()) {
      throw damage(folder_->path(),
                   fmt::format("the file {} does not fit its messages", values_file_name));
    }
    table.evicted = saved->evicted;
    for (const auto& value : saved->values) table.add(value);
    values_end_ = saved->end;
    values_bytes_ = table.bytes();
  }
  segments_->read({values_end_, segments_->end()}, [&](Range, const std::shared_ptr<Batch>& batch) {
    if (batch) table.add(batch);
    bytes_since_values_ += batch ? protocol::held_bytes(*batch) : 0;
    return true;
  });
  for (const auto& batch : unwritten_) table.add(batch);
}

void Store::remove_leftovers() {
  oldest_dead_file_ = state_.dead_file;
  for (const std::string& name : folder_->list()) {
    const bool is_old_dead = name.starts_with("dead-") &&
                             name != dead_file_name(state_.dead_file) &&
                             name.find_first_not_of("0123456789", 5) == std::string::npos;
    const bool is_old_values = name == values_file_name && !state_.keeps_last;
    if (is_old_dead || is_old_values || name.ends_with(unfinished_suffix)) folder_->remove(name);
  }
  // The last life may have died with a new file or a removal not yet synced.
  folder_->sync();
}

void Store::begin_life(const Opening& opening) {
  const std::uint64_t end = segments_->end();
  if (state_.types.back().first == end && state_.types.size() > 1) state_.types.pop_back();
  if (state_.types.back().type != opening.type) state_.types.push_back({end, opening.type});
  segments_->roll_if_due();

  restored_.bookmarks = state_.bookmarks;
  doubt_all(restored_.bookmarks, end);
  for (const TypeFrom& kept : state_.types) {
    if (kept.type != opening.type)
      restored_.older_types.push_back(std::make_shared<WireType>(kept.type));
  }
  ++state_.life;
  state_.limit_bytes = limit_bytes_;
  state_.keeps_last = opening.keeps_last;
  state_.budget_bytes = opening.budget_bytes;
  state_.lifetime = opening.lifetime;
  state_.bookmarks.is_final = false;
  save(state_.bookmarks);
  intake_.emplace(*folder_, intake_bytes_, state_.salt, state_.life);
  describe(restored_.state);
}

}  // namespace towpath::store
