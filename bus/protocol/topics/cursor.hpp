#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "protocol/topics/log.hpp"
#include "protocol/topics/ranges.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

/// What one destination knows of one message. Trivial, so that pages of them are cheap to make.
struct Note {
  enum class State : std::uint8_t { done, unsent, sent };
  /// Two members were lost while they held it, so it may be what ends them.
  static constexpr std::uint8_t suspect = 2;

  State state : 2;
  /// How many of its holders were lost, up to `suspect`. Unless 0, it may have been handled.
  std::uint8_t losses : 2;
  /// Its group keeps a history of it.
  bool has_history : 1;
  std::uint8_t unused : 3;
  /// A suspect is tried among at most 2 to this power.
  std::uint8_t trial_log2;

  bool operator==(const Note& other) const noexcept {
    return std::bit_cast<std::uint16_t>(*this) == std::bit_cast<std::uint16_t>(other);
  }
};

/// A reliable destination's place in the log. It has not looked at what lies ahead, all of which is
/// unsent. Behind it, there is a page of notes for each batch that it has yet to settle.
///
/// With a store it does not read the log. What it is owed is a `backlog` of sequence numbers, whose
/// messages it is `offer`ed.
class Cursor {
 public:
  class Page {
   public:
    [[nodiscard]] Log::Entry& entry() const noexcept { return *entry_; }
    /// It has notes for [first, end).
    [[nodiscard]] std::uint64_t first() const noexcept { return first_; }
    [[nodiscard]] std::uint64_t end() const noexcept { return first_ + size_; }
    /// Its state changes only through the cursor.
    [[nodiscard]] Note& operator[](std::uint64_t sequence) noexcept {
      return notes_[sequence - first_];
    }
    [[nodiscard]] const Note& operator[](std::uint64_t sequence) const noexcept {
      return notes_[sequence - first_];
    }
    /// Up to `most` messages from `sequence` on whose notes are all the same.
    [[nodiscard]] Parcel alike(std::uint64_t sequence, std::size_t most) const noexcept;

   private:
    friend class Cursor;
    struct ReturnNotes {
      std::size_t bytes;
      void operator()(Note* notes) const noexcept { detail::return_slot(notes, bytes); }
    };
    using Notes = std::unique_ptr<Note[], ReturnNotes>;
    [[nodiscard]] static Notes unset_notes(std::size_t count);

    Log::Entry* entry_ = nullptr;
    std::uint64_t first_ = 0;
    Notes notes_{nullptr, {0}};
    std::uint32_t size_ = 0;
    std::uint32_t unsent_ = 0;
    std::uint32_t pending_ = 0;
  };

  /// It is owed nothing that was released before now.
  Cursor(Log& log, bool is_stored) noexcept
      : log_{&log}, next_{is_stored ? never : log.released()} {}

  /// These were just released.
  void accept(std::uint64_t count) noexcept;
  /// Takes on every released message from `start` on, and tells `on_added` those that are new to
  /// it.
  void reach_back(std::uint64_t start, Function<void(const Parcel&)> on_added);

  /// Takes on a batch without gaps, none of whose messages is pending. Returns its last page.
  Page& offer(const std::shared_ptr<const Batch>& run, bool is_marked);
  /// Holds what it was offered; null if that is nothing yet.
  [[nodiscard]] Log* own_log() const noexcept { return own_log_.get(); }
  /// Adds its pending messages to `owed`, and those that may have been handled to `marked`.
  void list(Ranges& owed, Ranges& marked) const;
  /// The lowest of `limit` and its pending messages from `sequence` on.
  [[nodiscard]] std::uint64_t first_pending(std::uint64_t sequence, std::uint64_t limit) const;

  /// Moves `from` on to the first unsent message, and returns its page; null if there is none.
  [[nodiscard]] Page* seek_unsent(std::uint64_t& from);
  /// The page of a pending message.
  [[nodiscard]] Page& page_of(std::uint64_t sequence);
  /// Null if nothing of that released batch is pending.
  [[nodiscard]] Page* page_for(const Log::Entry& entry);
  /// The messages of `parcel`, which are all in one state, go to another. A page that has no more
  /// pending is destroyed; the log is the caller's to tell.
  void move(Page& page, const Parcel& parcel, Note::State to);
  /// Appends the entry's pending messages to `owed`, and lets go of notes that are not needed.
  void list_pending(const Log::Entry& entry, std::vector<std::uint64_t>& owed);

  /// Calls `visit(page)` for each page that has an unsent message.
  template <typename Visit>
  void for_each_unsent_page(Visit visit) {
    for (auto& [end, page] : pages_) {
      if (page.unsent_ > 0) visit(page);
    }
  }

  struct Oldest {
    std::uint64_t sequence = 0;
    const Log::Entry* entry = nullptr;
  };
  /// The oldest pending message. Needs one. It has no entry if it is in the backlog.
  [[nodiscard]] Oldest oldest() const noexcept;
  [[nodiscard]] bool is_pending(std::uint64_t sequence) const noexcept;
  [[nodiscard]] std::uint64_t unsent() const noexcept { return unsent_; }
  [[nodiscard]] std::uint64_t pending() const noexcept { return pending_ + backlog.count(); }
  /// Those of the batches that it has looked at and that end by `sequence`.
  [[nodiscard]] std::uint64_t pending_below(std::uint64_t sequence) const noexcept;

  /// Pending messages that are only in the store. They do not count as unsent.
  Ranges backlog;

 private:
  static constexpr std::uint64_t never = ~std::uint64_t{0};

  Page& reopen(Page& page, const Batch& run, Note note);
  Page& add_page(Log::Entry& entry);
  /// Null if nothing lies ahead.
  Page* turn_page();

  Log* log_;
  std::unique_ptr<Log> own_log_;
  std::uint64_t next_;
  detail::SlotMap<std::uint64_t, Page> pages_;  // by their entry's `end`
  std::uint64_t unsent_ = 0;
  std::uint64_t pending_ = 0;
};

}  // namespace towpath::protocol
