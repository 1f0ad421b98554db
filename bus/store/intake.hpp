#pragma once

#include <deque>

#include "store/frames.hpp"

namespace towpath::store {

/// A ring in a mapped file, where `send` copies each message until it is synced in a segment. That
/// is what lets a message survive the process with no system call. The ring itself is never synced,
/// so its pages stay writable, and after a power cut it may hold anything. Where the file
/// cannot be mapped safely, the ring is in memory, and each change is written to the file.
///
/// One thread uses it at a time.
class Intake {
 public:
  static constexpr const char* name = "intake";

  /// What an earlier life left in its ring.
  class Remains {
   public:
    Remains(const Folder& folder, std::uint64_t salt, std::uint32_t life);
    /// The life that the file names, unchecked; 0 for none. It is for when the state is lost.
    [[nodiscard]] static std::uint32_t life_in(const Folder& folder);
    /// The messages before this one were synced; 0 if that is not known.
    [[nodiscard]] std::uint64_t synced() const noexcept;
    /// The messages from `sequence` on, up to the first that is not whole.
    [[nodiscard]] Batches from(std::uint64_t sequence) const;

   private:
    /// The size of the entry; 0 if that message is not there, whole.
    [[nodiscard]] std::size_t entry_at(std::size_t offset, std::uint64_t sequence) const noexcept;

    std::uint64_t key_;
    Bytes bytes_;
  };

  Intake(Folder& folder, std::size_t size, std::uint64_t salt, std::uint32_t life);

  [[nodiscard]] bool is_mapped() const noexcept { return unmapped_.empty(); }
  /// A message whose record is larger must be synced before `send` returns.
  [[nodiscard]] std::size_t largest_record() const noexcept { return ring_.size() / 4; }
  [[nodiscard]] bool takes(std::size_t payload, std::size_t header_bytes) const noexcept {
    return protocol::record_size(payload, header_bytes) <= largest_record();
  }
  [[nodiscard]] bool has_room(std::size_t payload, std::size_t header_bytes) const noexcept;
  /// Needs room. After a message that it never takes there is none until that is synced, since
  /// later ones could not be recovered without it. Unless it is mapped, it throws as
  /// `File::write` does, and then has not taken the message.
  void append(std::uint64_t sequence, bool starts_batch, CalendarTime sent_at, ByteView payload,
              ByteView header_block);
  /// Frees the batches before `sequence`, and notes that they are synced.
  void on_synced(std::uint64_t sequence) noexcept;

 private:
  struct Start {
    std::uint64_t sequence = 0;
    std::size_t offset = 0;
  };

  [[nodiscard]] static std::size_t entry_bytes(std::size_t payload,
                                               std::size_t header_bytes) noexcept;
  [[nodiscard]] bool wraps(std::size_t entry) const noexcept { return end_ + entry > ring_.size(); }
  /// `part` lies in `unmapped_`.
  void write_through(ByteView part);

  std::uint64_t key_;
  std::unique_ptr<File> file_;
  Bytes unmapped_;
  std::span<std::byte> head_;
  std::span<std::byte> ring_;
  /// Of each batch in the ring.
  std::deque<Start> starts_;
  std::size_t end_ = 0;
  /// The message that did not fit and is not yet synced; 0 for none.
  std::uint64_t bypassed_ = 0;
};

}  // namespace towpath::store
