// What a publisher asks of its store, and what it makes of the answers.
#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/stored_log.hpp"

namespace towpath::protocol {
namespace {

/// Reads share the store's thread with syncs, so each is kept short.
constexpr std::size_t largest_read = std::size_t{4} << 20;
constexpr std::size_t most_ranges_read = 4096;
constexpr Duration pause_in_a_shortage = std::chrono::milliseconds{100};

const std::optional<Error>& shortage_in(const StoreResult& result) {
  return result.no_space ? result.no_space : result.no_descriptor;
}

}  // namespace

bool StoredLog::is_saved(const ReliableDestination* destination) const {
  if (state_.failure) return true;  // as far as it ever will be
  if (destination == nullptr && (is_changed_ || is_saving_)) return false;
  return std::ranges::all_of(readers_, [&](const Reader& reader) {
    return (destination != nullptr && reader.destination != destination) ||
           reader.saved == reader.destination->changes();
  });
}

bool StoredLog::has_saved_stops() const {
  return std::ranges::all_of(readers_, [](const Reader& reader) {
    return reader.saved.value_or(0) >= reader.stop_change;
  });
}

bool StoredLog::has_changes() const {
  return !state_.failure &&
         (is_changed_ || std::ranges::any_of(readers_, [](const Reader& reader) {
            return !reader.seek &&
                   (reader.saving ? reader.saving : reader.saved) != reader.destination->changes();
          }));
}

// The most that may be removed of what the store would like to remove.
std::uint64_t StoredLog::removable() const {
  if (state_.surplus.empty()) return first_;
  // What is owed from before `first_` is a dead letter or a last value, and is kept apart.
  std::uint64_t needed = publisher_.log().pinned_from();
  for (const Reader& reader : readers_) {
    needed = reader.destination->first_pending_from(first_, needed);
  }
  for (const Vacancy& vacancy : vacancies_) {
    if (const Range* owed = vacancy.place.owed.from(first_)) needed = std::min(needed, owed->first);
  }
  const auto beyond = std::ranges::upper_bound(state_.surplus, needed);
  return beyond == state_.surplus.begin() ? first_ : std::max(first_, *(beyond - 1));
}

bool StoredLog::must_save() const {
  if (state_.failure) return false;
  const auto is_urgent = [&](const Reader& reader) {
    const ReliableDestination& destination = *reader.destination;
    if (reader.seek) return false;
    return !reader.saved || (publisher_.is_finishing() && destination.pending() == 0 &&
                             reader.saved != destination.changes());
  };
  return (is_save_due_ && has_changes()) || state_.wants_values || removable() > first_ ||
         letter_bytes_ > unsynced_budget(publisher_.options()) / 2 ||
         std::ranges::any_of(readers_, is_urgent);
}

bool StoredLog::has_job() const {
  if (is_running_) return false;
  if (is_closed_) return final_.has_value();
  if (is_resting_ && state_.no_descriptor) return false;
  if (std::ranges::any_of(readers_, [](const Reader& reader) {
        return reader.wants_read || (reader.seek && !reader.cannot_read);
      })) {
    return true;
  }
  if (state_.failure || is_resting_) return false;
  return given_ < end_ || state_.no_space || must_save();
}

Bookmarks StoredLog::take_bookmarks() {
  first_ = removable();
  Bookmarks bookmarks{.first = first_,
                      .released = publisher_.log().released(),
                      .dead = dead_,
                      .is_final = is_closed_};
  for (Reader& reader : readers_) {
    if (reader.seek) continue;
    ReliableDestination& destination = *reader.destination;
    Place& place = bookmarks.places.emplace_back(is_closed_ ? destination.withdraw()
                                                            : destination.place_now());
    place.name = reader.name;
    if (is_closed_) place.marked.add(reader.marked);
    reader.saving = destination.changes();
  }
  // One that has not come back by the end of a whole life has gone, unless nobody else is there.
  const bool keeps_vacancies = !is_closed_ || awaits_heir() || publisher_.log().is_pinned();
  for (const Vacancy& vacancy : vacancies_) {
    if (keeps_vacancies && !vacancy.is_covered) bookmarks.places.push_back(vacancy.place);
  }
  saved_pieces_ = 0;
  for (const Place& place : bookmarks.places) saved_pieces_ += place.owed.pieces();
  for (const auto& [group, dead] : dead_) saved_pieces_ += dead.pieces();
  is_changed_ = is_save_due_ = false;
  save_.cancel();
  return bookmarks;
}

void StoredLog::close() {
  is_closed_ = true;
  state_.surplus.clear();
  final_ = take_bookmarks();
  readers_.clear();
  vacancies_.clear();
  rest_.cancel();
  vacancy_.cancel();
}

StoreJob StoredLog::take_job() {
  StoreJob job;
  if (is_closed_) {
    job.bookmarks = std::exchange(final_, std::nullopt);
  } else if (!is_resting_ && must_save()) {
    job.bookmarks = take_bookmarks();
  }
  is_running_ = true;
  is_saving_ = job.bookmarks.has_value();
  if (is_saving_) {
    job.letters = std::exchange(letters_, {});
    job.was_purged = std::exchange(was_purged_, false);
    letter_bytes_ = 0;
    const LastValues* values = publisher_.last_values();
    if (values != nullptr && (state_.wants_values || first_ > state_.values_end)) {
      job.last_values = {values->before(state_.synced), state_.synced, values->evicted};
    }
  }
  for (const Sealed& sealed : unsynced_) {
    if (sealed.batch->first >= given_) job.batches.push_back(sealed.batch);
  }
  given_ = end_;

  for (Reader& reader : readers_) {
    if (reader.seek && !reader.cannot_read) job.seeks.push_back({reader.id, *reader.seek});
    if (!std::exchange(reader.wants_read, false)) continue;
    const Ranges& backlog = reader.destination->backlog();
    const auto ranges = static_cast<std::ptrdiff_t>(std::min(backlog.pieces(), most_ranges_read));
    const std::size_t room = share() - std::min(reader.destination->loaded_bytes(), share());
    job.reads.push_back({reader.id,
                         {backlog.begin(), backlog.begin() + ranges},
                         std::clamp<std::size_t>(room, 1, largest_read)});
  }
  return job;
}

void StoredLog::on_result(StoreResult result, CalendarTime calendar) {
  is_running_ = false;
  for (; !unsynced_.empty() && unsynced_.front().batch->first < result.synced;
       unsynced_.pop_front()) {
    unsynced_bytes_ -= unsynced_.front().cost;
    if (!is_closed_) publisher_.on_synced(std::move(unsynced_.front()));
  }
  if (std::exchange(is_saving_, false) && !result.has_saved) is_changed_ = is_save_due_ = true;

  for (Reader& reader : readers_) {
    if (const auto saving = std::exchange(reader.saving, std::nullopt);
        saving && result.has_saved) {
      reader.saved = saving;
    }
    const auto read = std::ranges::find(result.reads, reader.id, &StoreResult::Read::reader);
    if (read != result.reads.end()) on_read(reader, *read, calendar);
    const auto seek = std::ranges::find(result.seeks, reader.id, &StoreResult::Seek::reader);
    if (seek == result.seeks.end()) continue;
    reader.cannot_read = seek->sequence == 0;
    if (reader.cannot_read) continue;
    reader.seek.reset();
    const std::uint64_t start = std::min(seek->sequence, reader.came_at);
    reader.destination->start_at(start);
    publisher_.on_start_found(*reader.destination, start);
  }
  result.reads.clear();
  tell_trouble(result);
  state_ = std::move(result);
  if (is_closed_) return;
  if (shortage_in(state_) && !std::exchange(is_resting_, true)) rest_.after(pause_in_a_shortage);
  publisher_.review();
}

void StoredLog::on_read(Reader& reader, StoreResult::Read& read, CalendarTime calendar) {
  reader.cannot_read = read.has_failed;
  reader.wants_read = false;  // until the next review has seen what this brought
  for (const std::shared_ptr<Batch>& batch : read.batches) {
    publisher_.date(*batch, calendar);
    load(reader, batch);
  }
  for (const Range& absent : read.absent) {
    load_values(reader, absent);
    // One from before the first that is kept was a last value, which a newer one has replaced.
    reader.destination->lose(absent, absent.first >= first_);
  }
}

void StoredLog::tell_trouble(const StoreResult& result) {
  const std::optional<Error>& trouble = result.failure ? result.failure : shortage_in(result);
  if (!trouble || state_.failure || (!result.failure && shortage_in(state_))) return;
  publisher_.raise(Event::Kind::store_failed, "", trouble->code(), trouble->message());
}

}  // namespace towpath::protocol
