#include "protocol/topics/cursor.hpp"

#include <algorithm>
#include <cstring>

namespace towpath::protocol {
namespace {

constexpr Note fresh_note{Note::State::unsent, 0, false, 0, 0};

bool is_open(const Note& note) { return note.state != Note::State::done; }

/// By doubling, since compilers do not vectorise this loop at the usual level.
void fill_notes(Note* notes, std::size_t count, Note note) {
  notes[0] = note;
  for (std::size_t done = 1; done < count; done *= 2) {
    std::copy_n(notes, std::min(done, count - done), notes + done);
  }
}

bool are_alike(const Note* notes, std::size_t count) {
  return std::memcmp(notes, notes + 1, (count - 1) * sizeof(Note)) == 0;
}

}  // namespace

Cursor::Page::Notes Cursor::Page::unset_notes(std::size_t count) {
  return {detail::SlotAllocator<Note>{}.allocate(count), {count * sizeof(Note)}};
}

Parcel Cursor::Page::alike(std::uint64_t sequence, std::size_t most) const noexcept {
  const auto notes = std::span{notes_.get(), size_}.subspan(sequence - first_);
  const auto limited = notes.first(std::min(most, notes.size()));
  if (are_alike(limited.data(), limited.size())) return {sequence, limited.size()};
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
      const Parcel run = page.alike(sequence, page.size_);
      sequence += run.count();
      if (is_open(page[run.front()])) continue;
      fill_notes(&page[run.front()], run.count(), fresh_note);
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
  page.size_ = page.unsent_;
  page.notes_ = Page::unset_notes(page.size_);
  fill_notes(page.notes_.get(), page.size_, fresh_note);
  return page;
}

Cursor::Page& Cursor::offer(const std::shared_ptr<const Batch>& run, bool is_marked) {
  Note note = fresh_note;
  note.losses = is_marked ? 1 : 0;
  if (!own_log_) own_log_ = std::make_unique<Log>();
  const std::uint64_t end = run->first + run->count();
  Page* page = nullptr;
  // Some may lie between the pending messages of a page.
  for (std::uint64_t from = run->first, to = end; from < end; from = std::exchange(to, end)) {
    const auto next = pages_.upper_bound(from);
    const bool is_inside = next != pages_.end() && next->second.entry_->first <= from;
    if (next != pages_.end())
      to = std::min(end, is_inside ? next->first : next->second.entry_->first);
    auto part = run_of(run, static_cast<std::uint32_t>(from - run->first),
                       static_cast<std::uint32_t>(to - run->first));
    accept(to - from);
    if (is_inside) {
      page = &reopen(next->second, *part, note);
    } else {
      page = &add_page(own_log_->insert(std::move(part)));
      if (is_marked) fill_notes(page->notes_.get(), page->size_, note);
    }
  }
  return *page;
}

Cursor::Page& Cursor::reopen(Page& page, const Batch& run, Note note) {
  Log::Entry& entry = page.entry();
  entry.log->restore(entry, run);
  entry.log->owe(entry, run.count());
  const std::uint64_t first = std::min(page.first(), run.first);
  const auto size =
      static_cast<std::uint32_t>(std::max(page.end(), run.first + run.count()) - first);
  if (size > page.size_) {
    Page::Notes notes = Page::unset_notes(size);
    fill_notes(notes.get(), size, {});  // all done
    std::copy_n(page.notes_.get(), page.size_, &notes[page.first() - first]);
    page.notes_ = std::move(notes);
    page.first_ = first;
    page.size_ = size;
  }
  fill_notes(&page[run.first], run.count(), note);
  page.unsent_ += run.count();
  page.pending_ += run.count();
  return page;
}

void Cursor::list(Ranges& owed, Ranges& marked) const {
  for (const auto& [end, page] : pages_) {
    for (std::uint64_t sequence = page.first(); sequence < page.end();) {
      const Note note = page[sequence];
      // A short look at a time, or a page of many runs would be compared whole for each.
      const Range run{sequence, sequence + page.alike(sequence, 256).count()};
      if (is_open(note)) owed.add(run);
      if (is_open(note) && (note.losses > 0 || note.state == Note::State::sent)) marked.add(run);
      sequence = run.end;
    }
  }
  owed.add(backlog);
}

std::uint64_t Cursor::first_pending(std::uint64_t sequence, std::uint64_t limit) const {
  if (const Range* range = backlog.from(sequence)) {
    limit = std::min(limit, std::max(range->first, sequence));
  }
  const auto next = pages_.upper_bound(sequence);
  if (next == pages_.end()) return limit;
  const Page& page = next->second;
  std::uint64_t first = page.first();
  while (first < limit && !is_open(page[first])) ++first;
  return std::min(limit, std::max(first, sequence));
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
  return page != pages_.end() && page->second.entry_ == &entry ? &page->second : nullptr;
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
  if (to == Note::State::done) {
    pending_ -= count;
    page.pending_ -= count;
    if (page.pending_ == 0) return static_cast<void>(pages_.erase(page.entry_->end));
  }
  Note* const notes = &page[parcel.front()];
  if (!parcel.has_gaps() && are_alike(notes, count)) {
    Note note = *notes;
    note.state = to;
    return fill_notes(notes, count, note);
  }
  parcel.for_each([&](std::uint64_t sequence) { page[sequence].state = to; });
}

void Cursor::list_pending(const Log::Entry& entry, std::vector<std::uint64_t>& owed) {
  const auto known = pages_.find(entry.end);
  if (known == pages_.end() || known->second.entry_ != &entry) return;
  Page& page = known->second;
  const std::size_t before = owed.size();
  for (std::uint64_t sequence = page.first(); sequence < page.end(); ++sequence) {
    if (is_open(page[sequence])) owed.push_back(sequence);
  }
  page.size_ = static_cast<std::uint32_t>(owed.back() + 1 - owed[before]);
  Page::Notes needed = Page::unset_notes(page.size_);
  std::copy_n(&page[owed[before]], page.size_, needed.get());
  page.notes_ = std::move(needed);
  page.first_ = owed[before];
}

Cursor::Oldest Cursor::oldest() const noexcept {
  if (pages_.empty() && !backlog.is_empty()) return {backlog.begin()->first};
  if (pages_.empty()) {
    const Log::Entry* entry = log_->find(next_);
    return {entry->first, entry};
  }
  const Page& page = pages_.begin()->second;
  std::uint64_t sequence = page.first();
  while (!is_open(page[sequence])) ++sequence;
  return {sequence, page.entry_};
}

std::uint64_t Cursor::pending_below(std::uint64_t sequence) const noexcept {
  std::uint64_t count = 0;
  for (const auto& [end, page] : pages_) count += end <= sequence ? page.pending_ : 0;
  return count;
}

bool Cursor::is_pending(std::uint64_t sequence) const noexcept {
  if (backlog.contains(sequence)) return true;
  const auto known = pages_.upper_bound(sequence);
  if (known == pages_.end()) return sequence >= next_;
  const Page& page = known->second;
  return sequence >= page.first() && sequence < page.end() && is_open(page[sequence]);
}

}  // namespace towpath::protocol
