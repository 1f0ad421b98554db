#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "protocol/link.hpp"
#include "transport/shm/notes.hpp"
#include "transport/shm/pool.hpp"

namespace towpath::transport::shm {

/// Puts packets in a ring, and keeps those that do not fit yet. It lends large bodies where it can,
/// and otherwise copies them through the ring.
class PacketWriter {
 public:
  /// Without a `pool` it lends nothing.
  PacketWriter(Ring ring, const NoteSocket& notes, const std::shared_ptr<Pool>& pool,
               std::shared_ptr<LoanTable> table);

  void send(std::span<const protocol::Packet> packets);
  /// Goes on, after a note from the peer.
  void resume();
  void on_answer(std::uint32_t slab, bool is_accepted);

  /// The peer has left more unread than any session sends ahead, so the link must end.
  [[nodiscard]] bool is_overrun() const noexcept;
  [[nodiscard]] bool has_slabs() const noexcept { return !slabs_.empty(); }
  /// Tells the peer of slabs that are gone, so that it unmaps them too.
  void withdraw_slabs();
  /// Hands the peer all that is still kept, in a ring of its own, so closing need not wait for it.
  void finish();

 private:
  /// How far the first packet has got.
  struct Progress {
    bool has_tried_pool = false;
    std::optional<Placed> placed;
    bool has_header = false;
    std::size_t head_bytes = 0;
    std::size_t body_bytes = 0;
  };
  enum class Answer { awaited, accepted, declined };
  struct Offered {
    std::weak_ptr<Slab> slab;
    Answer answer = Answer::awaited;
  };

  /// Returns whether all of it is in the ring.
  bool write(const protocol::Packet& packet);
  /// False while the peer has yet to say whether it can read the body where it lies.
  bool place(const SharedBytes& body);
  void write_backlog();

  RingWriter ring_;
  const NoteSocket& notes_;
  std::optional<Pool::Account> account_;
  std::map<std::uint32_t, Offered> slabs_;
  std::deque<protocol::Packet> backlog_;
  std::size_t backlog_bytes_ = 0;
  Progress progress_;
};

/// A ring of the rest of a stream has its `RingControl` first, and its bytes from here.
inline constexpr std::size_t rest_ring_at = 4096;
inline constexpr std::size_t most_rest_bytes = std::size_t{256} << 20;

[[nodiscard]] inline Ring rest_ring_in(const Mapping& memory) noexcept {
  return {reinterpret_cast<RingControl*>(memory.data()),
          {memory.data() + rest_ring_at, memory.size() - rest_ring_at}};
}

}  // namespace towpath::transport::shm
