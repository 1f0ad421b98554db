#include "protocol/topics/cursor.hpp"

#include <algorithm>

namespace towpath::protocol {
namespace {

bool is_open(const Note& note) { return note.state != Note::State::done; }

}  // namespace

Parcel Cursor::Page::alike(std::uint64_t sequence, std::size_t most) const noexcept {
  const auto notes = std::span{notes_}.subspan(sequence - first_);
  const auto limited = notes.first(std::min(most, notes.size()));
  const auto other =
      std::ranges::find_if(limited, [first = notes[0]](const Note& note) { return note != first; });
  return {sequence, static_cast<std::size_t>(other - limited.begin())};
}

void Cursor::accept(std::uint64_t count) noexcept {
  unsent_ += count;
  pending_ += count;
}

void Cursor::reach_back(std::uint64_t start, Function<void(const Parcel&)> on_added) {
  const std::uint64_t behind = next_;
  const bool has_notes = !pages_.empty();
  if (!has_notes) next_ = std::min(next_, start);
  for (Log::Entry* entry = log_->find(start); entry != nullptr && entry->end <= behind;
       entry = log_->find(entry->end)) {
    const auto add = [&](const Parcel& parcel) {
      log_->owe(*entry, parcel.count());
      accept(parcel.count());
      on_added(parcel);
    };
    const auto known = pages_.find(entry->end);
    if (known == pages_.end()) {
      if (has_notes) add_page(*entry);
      add({entry->first, entry->batch->count()});
      continue;
    }
    Page& page = known->second;  // a whole one, since a compacted batch lies before any start
    for (std::uint64_t sequence = page.first(); sequence < page.end();) {
      const Parcel run = page.alike(sequence, page.notes_.size());
      sequence += run.count();
      if (is_open(page[run.front()])) continue;
      run.for_each([&](std::uint64_t one) { page[one].state = Note::State::unsent; });
      page.unsent_ += run.count();
      page.pending_ += run.count();
      add(run);
    }
  }
}

Cursor::Page& Cursor::add_page(Log::Entry& entry) {
  Page& page = pages_.emplace_hint(pages_.end(), entry.end, Page{})->second;
  page.entry_ = &entry;
  page.first_ = entry.first;
  page.unsent_ = page.pending_ = entry.batch->count();
  page.notes_.assign(page.unsent_, Note{.state = Note::State::unsent});
  return page;
}

Cursor::Page* Cursor::turn_page() {
  Log::Entry* entry = next_ < log_->released() ? log_->find(next_) : nullptr;
  if (entry == nullptr) return nullptr;
  next_ = entry->end;
  return &add_page(*entry);
}

Cursor::Page* Cursor::seek_unsent(std::uint64_t& from) {
  if (unsent_ == 0) return nullptr;
  for (auto next = pages_.upper_bound(from); next != pages_.end(); ++next) {
    Page& page = next->second;
    for (from = std::max(from, page.first()); page.unsent_ > 0 && from < page.end(); ++from) {
      if (page[from].state == Note::State::unsent) return &page;
    }
    from = next->first;
  }
  Page* page = turn_page();
  if (page != nullptr) from = page->first();
  return page;
}

Cursor::Page& Cursor::page_of(std::uint64_t sequence) {
  return pages_.upper_bound(sequence)->second;
}

Cursor::Page* Cursor::page_for(const Log::Entry& entry) {
  while (next_ < entry.end && turn_page() != nullptr) {
  }
  const auto page = pages_.find(entry.end);
  return page != pages_.end() ? &page->second : nullptr;
}

void Cursor::move(Page& page, const Parcel& parcel, Note::State to) {
  const std::uint32_t count = parcel.count();
  if (page[parcel.front()].state == Note::State::unsent) {
    page.unsent_ -= count;
    unsent_ -= count;
  }
  if (to == Note::State::unsent) {
    page.unsent_ += count;
    unsent_ += count;
  }
  Note* const notes = page.notes_.data();
  const std::uint64_t first = page.first_;
  if (to != Note::State::done) {
    parcel.for_each([=](std::uint64_t sequence) { notes[sequence - first].state = to; });
    return;
  }
  pending_ -= count;
  page.pending_ -= count;
  if (page.pending_ == 0) {
    pages_.erase(page.entry_->end);
  } else {
    parcel.for_each([=](std::uint64_t sequence) { notes[sequence - first] = Note{}; });
  }
}

void Cursor::list_pending(const Log::Entry& entry, std::vector<std::uint64_t>& owed) {
  const auto known = pages_.find(entry.end);
  if (known == pages_.end()) return;
  Page& page = known->second;
  const std::size_t before = owed.size();
  for (std::uint64_t sequence = page.first(); sequence < page.end(); ++sequence) {
    if (is_open(page[sequence])) owed.push_back(sequence);
  }
  page.notes_ = std::vector<Note>(&page[owed[before]], &page[owed.back()] + 1);
  page.first_ = owed[before];
}

Cursor::Oldest Cursor::oldest() const noexcept {
  if (pages_.empty()) {
    const Log::Entry* entry = log_->find(next_);
    return {entry->first, entry};
  }
  const Page& page = pages_.begin()->second;
  const auto note = std::ranges::find_if(page.notes_, is_open);
  return {page.first_ + static_cast<std::uint64_t>(note - page.notes_.begin()), page.entry_};
}

std::uint64_t Cursor::pending_below(std::uint64_t sequence) const noexcept {
  std::uint64_t count = 0;
  for (const auto& [end, page] : pages_) count += end <= sequence ? page.pending_ : 0;
  return count;
}

bool Cursor::is_pending(std::uint64_t sequence) const noexcept {
  const auto known = pages_.upper_bound(sequence);
  if (known == pages_.end()) return sequence >= next_;
  const Page& page = known->second;
  return sequence >= page.first() && sequence < page.end() && is_open(page[sequence]);
}

}  // namespace towpath::protocol
