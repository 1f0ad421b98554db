// Who is owed which stored messages. What the store is asked to do is in stored_log_jobs.cpp.
#include "protocol/topics/stored_log.hpp"

#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {
namespace {

/// What is settled comes again after a crash for this long, and longer if there is much to write.
constexpr Duration save_interval = std::chrono::milliseconds{100};
constexpr Duration save_time_per_range = std::chrono::microseconds{5};

}  // namespace

StoredLog::StoredLog(PublisherState& publisher, Restored& restored)
    : publisher_{publisher},
      life_{restored.life},
      first_{restored.bookmarks.first},
      opened_at_{restored.end},
      end_{restored.end},
      given_{restored.end},
      dead_{std::move(restored.bookmarks.dead)},
      state_{std::move(restored.state)},
      save_{publisher.timers(),
            [this] {
              is_save_due_ = true;
              publisher_.review();
            }},
      rest_{publisher.timers(),
            [this] {
              is_resting_ = false;
              publisher_.review();
            }},
      vacancy_{publisher.timers(), [this] { drop_vacancies(); }} {
  for (Place& place : restored.bookmarks.places) {
    if (!place.is_group) vacancies_.push_back({std::move(place)});
  }
}

void StoredLog::add(Sealed sealed) {
  end_ = sealed.batch->first + sealed.batch->count();
  unsynced_bytes_ += sealed.cost;
  unsynced_.push_back(std::move(sealed));
}

void StoredLog::on_released(Range range) {
  for (Vacancy& vacancy : vacancies_) vacancy.place.owed.add(range);
  is_changed_ = true;
}

// Destinations

StoredLog::Reader& StoredLog::add_reader(ReliableDestination& destination, std::string name) {
  return readers_.emplace_back(Reader{++last_reader_, &destination, std::move(name)});
}

void StoredLog::resume(ReliableDestination& group, Place place) {
  Reader& reader = add_reader(group, std::move(place.name));
  reader.marked = std::move(place.marked);
  reader.awaits_stop = place.awaits_stop;
  group.take_on(place.owed);
  reader.saved = group.changes();
}

bool StoredLog::has_place(const std::string& name) const {
  return std::ranges::any_of(vacancies_,
                             [&](const Vacancy& any) { return any.place.name == name; });
}

std::uint64_t StoredLog::attach(ReliableDestination& destination, std::string name,
                                std::uint64_t start, std::optional<CalendarTime> time,
                                bool inherits) {
  const bool is_back = has_place(name);
  const bool is_alone = readers_.empty();
  Reader& reader = add_reader(destination, std::move(name));
  Ranges owed;
  if (!is_back) {
    reader.seek = time;
    reader.came_at = end_;
    owed.add({start, publisher_.log().released()});
    destination.start_at(start);
  }
  std::erase_if(vacancies_, [&](Vacancy& vacancy) {
    const bool is_own = vacancy.place.name == reader.name;
    // After a restart a subscription cannot tell us whose place it takes, if it has restarted too.
    const bool may_be_heir = vacancy.is_covered
                                 ? !destination.is_group() && publisher_.log().is_pinned()
                                 : !destination.is_group() || is_alone;
    if (is_back ? !is_own : !(inherits && may_be_heir)) return false;
    owed.add(vacancy.place.owed);
    reader.marked.add(vacancy.place.marked);
    vacancy.is_covered = true;
    return is_own;
  });
  destination.take_on(owed);
  return is_back ? 0 : start;
}

void StoredLog::detach(const ReliableDestination& destination) {
  readers_.remove_if([&](const Reader& reader) { return reader.destination == &destination; });
  is_changed_ = true;
}

void StoredLog::vacate(ReliableDestination& destination) {
  Reader& reader = *std::ranges::find(readers_, &destination, &Reader::destination);
  Place place = destination.withdraw();
  place.name = reader.name;
  place.marked.add(reader.marked);
  vacancies_.push_back({std::move(place)});
}

bool StoredLog::awaits_heir() const { return readers_.empty() && !publisher_.is_flowing(); }

void StoredLog::drop_vacancies() {
  if (publisher_.log().is_pinned()) return;  // the end of the roll call brings a review
  std::vector<Vacancy> dropped;
  for (Vacancy& vacancy : std::exchange(vacancies_, {})) {
    (!vacancy.is_covered && awaits_heir() ? vacancies_ : dropped).push_back(std::move(vacancy));
  }
  for (Vacancy& vacancy : dropped) {
    is_changed_ = true;
    // What came after it had gone was never its own.
    vacancy.place.owed.take({opened_at_, end_});
    if (vacancy.is_covered || vacancy.place.owed.is_empty()) continue;
    publisher_.raise(Event::Kind::missed, "", Errc::undelivered,
                     fmt::format("a subscription without a group has not come back for {} on {}; "
                                 "give it a group to have it waited for",
                                 messages(vacancy.place.owed.count()), publisher_.topic()));
  }
  if (!dropped.empty()) publisher_.review();
}

// Loading

std::size_t StoredLog::share() const noexcept {
  return std::max<std::size_t>(publisher_.options().budget_bytes / 2 / readers_.size(), 1);
}

void StoredLog::review() {
  for (Reader& reader : readers_) {
    note_stop(reader);
    feed(reader);
  }
  if (has_changes() && !is_save_due_) {
    save_.after(save_interval + save_time_per_range * static_cast<Duration::rep>(saved_pieces_));
  }
  if (std::ranges::any_of(vacancies_, &Vacancy::is_covered) ||
      (!vacancies_.empty() && !awaits_heir())) {
    vacancy_.after(publisher_.node().config().peer_timeout);
  } else {
    vacancy_.cancel();
  }
}

void StoredLog::note_stop(Reader& reader) {
  ReliableDestination& destination = *reader.destination;
  if (!destination.is_group() || destination.awaits_stop() == reader.awaits_stop) return;
  reader.awaits_stop = !reader.awaits_stop;
  destination.count_change();
  reader.stop_change = destination.changes();
  is_save_due_ = true;
}

void StoredLog::feed(Reader& reader) {
  ReliableDestination& destination = *reader.destination;
  reader.wants_read = false;
  if (reader.seek || !reader.saved) return;
  // Dead letters that wait to be written hold on to their batches.
  if (letter_bytes_ > unsynced_budget(publisher_.options()) && !state_.failure) return;

  while (!destination.backlog().is_empty() && destination.loaded_bytes() < share()) {
    const std::uint64_t next = destination.backlog().begin()->first;
    const Log::Entry* cached = publisher_.log().find(next);
    if (cached == nullptr || cached->first > next) {
      if (load_values(reader, {next, next + 1})) continue;
      // Few large reads cost less than many small ones.
      reader.wants_read = !reader.cannot_read && (destination.loaded_bytes() <= share() / 4 * 3 ||
                                                  !destination.has_unsent());
      break;
    }
    load(reader, cached->batch);
  }
  destination.set_out_of_room(!destination.backlog().is_empty() &&
                              destination.loaded_bytes() >= share());
}

void StoredLog::load(Reader& reader, const std::shared_ptr<const Batch>& batch) {
  const auto index = [&](std::uint64_t at) {
    return static_cast<std::uint32_t>(at - batch->first);
  };
  const auto offer = [&](Range run, bool is_marked) {
    if (run.count() == 0) return;
    reader.destination->offer(run_of(batch, index(run.first), index(run.end)), is_marked);
  };
  for (Range run :
       reader.destination->take_backlog({batch->first, batch->first + batch->count()})) {
    for (const Range& marked : reader.marked.take(run)) {
      offer({std::exchange(run.first, marked.end), marked.first}, false);
      offer(marked, true);
    }
    offer(run, false);
  }
}

bool StoredLog::load_values(Reader& reader, Range range) {
  const LastValues* table = publisher_.last_values();
  const Batches values = table != nullptr ? table->within(range) : Batches{};
  for (const auto& value : values) load(reader, value);
  return !values.empty();
}

// Dead letters

void StoredLog::add_dead_letters(const Slice& slice, const std::string& group, const Error& why) {
  Ranges& dead = dead_[group];
  for (std::uint32_t index = slice.begin; index < slice.end; ++index) {
    dead.add({slice.batch->sequence(index), slice.batch->sequence(index) + 1});
  }
  if (state_.failure) return;  // its cursor is not saved either, so they come again
  if (letters_.empty() || letters_.back().slice.batch != slice.batch) {
    letter_bytes_ += held_bytes(*slice.batch);
  }
  letters_.push_back({slice, group, why});
}

std::uint64_t StoredLog::redrive(const std::string& group) {
  std::uint64_t count = 0;
  for (Reader& reader : readers_) {
    if (!group.empty() && reader.name != group) continue;
    const auto dead = dead_.extract(reader.name);
    if (!dead) continue;
    count += dead.mapped().count();
    reader.marked.add(dead.mapped());
    reader.destination->take_on(dead.mapped());
  }
  is_save_due_ = is_save_due_ || count > 0;
  publisher_.review();
  return count;
}

std::uint64_t StoredLog::purge(const std::string& group) {
  const std::uint64_t count = dead_letters(group);
  std::erase_if(dead_, [&](const auto& dead) { return group.empty() || dead.first == group; });
  if (count > 0) was_purged_ = is_changed_ = is_save_due_ = true;
  publisher_.review();
  return count;
}

std::uint64_t StoredLog::dead_letters(const std::string& group) const {
  std::uint64_t count = 0;
  for (const auto& [name, dead] : dead_) count += group.empty() || name == group ? dead.count() : 0;
  return count;
}

// What it says of itself

std::uint64_t StoredLog::first_unsettled() const {
  std::uint64_t first = publisher_.log().released();
  for (const Reader& reader : readers_) first = reader.destination->first_pending(first);
  if (!awaits_heir()) return first;
  for (const Vacancy& vacancy : vacancies_) {
    if (!vacancy.is_covered) first = vacancy.place.owed.lowest(first);
  }
  return first;
}

bool StoredLog::is_owed(std::uint64_t sequence) const {
  const auto is_vacant = [&](const Vacancy& any) {
    return !any.is_covered && any.place.owed.contains(sequence);
  };
  return sequence >= publisher_.log().released() ||
         std::ranges::any_of(
             readers_, [&](const Reader& any) { return any.destination->is_pending(sequence); }) ||
         (awaits_heir() && std::ranges::any_of(vacancies_, is_vacant));
}

std::uint64_t StoredLog::vacant() const {
  if (!awaits_heir()) return 0;
  Ranges owed;
  for (const Vacancy& vacancy : vacancies_) {
    if (!vacancy.is_covered) owed.add(vacancy.place.owed);
  }
  return owed.count();
}

StoreStats StoredLog::stats() const {
  StoreStats stats = state_.stats;
  stats.limit_bytes = publisher_.options().store_bytes;
  stats.first = first_;
  stats.stored = end_ - 1;
  stats.synced = state_.synced - 1;
  stats.dead_letters = dead_letters("");
  if (const auto& trouble = state_.failure ? state_.failure : state_.no_space) {
    stats.error = trouble->message();
  }
  return stats;
}

std::string StoredLog::explain() const {
  if (state_.failure) return state_.failure->message();
  if (state_.no_space) return state_.no_space->message();
  if (!state_.is_full) return unsynced_.empty() ? "" : "its store is syncing";
  const std::uint64_t dead = dead_letters("");
  return fmt::format(
      "its store is full, at {} bytes; raise store_bytes{}", state_.stats.bytes,
      dead > 0 ? fmt::format(", or redrive or purge its {} dead letters", dead) : "");
}

}  // namespace towpath::protocol
