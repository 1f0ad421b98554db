#pragma once

#include <memory>
#include <optional>

#include "transport/dial_attempt.hpp"
#include "transport/shm/packet_reader.hpp"
#include "transport/shm/packet_writer.hpp"

namespace towpath::transport::shm {

/// Small, so that hundreds of links cost little. What is large is lent.
inline constexpr std::size_t ring_bytes = std::size_t{256} << 10;

/// The start of a link's file. The two rings follow, from `rings_at`.
struct LinkControl {
  struct Direction {
    RingControl ring;
    LoanTable loans;
  };
  /// From the listener, and from the dialler.
  std::array<Direction, 2> from;
};
inline constexpr std::size_t rings_at = 4096;
inline constexpr std::size_t link_file_bytes = rings_at + 2 * ring_bytes;
static_assert(sizeof(LinkControl) <= rings_at);

/// What one end needs for a link.
struct LinkEnd {
  std::shared_ptr<Mapping> memory;
  Descriptor socket;
  bool is_dialler = false;
  /// Only then are bodies lent, either way. A slab shows its reader what was sent to others, and a
  /// lender could change what it has lent.
  bool is_same_user = false;
};

/// One end of a link through shared memory. It runs under the loop's mutex, and has its owner
/// served when there is something to do. Destroying it hangs up, after all that was sent.
class Link final : public DialAttempt {
 public:
  /// Throws `Exception` if its socket cannot be watched.
  Link(Endpoint& owner, LinkEnd end);
  ~Link() override;

  Progress advance(bool has_news, std::vector<Packet>& packets) override;
  void send(std::span<const Packet> burst) override;

 private:
  [[nodiscard]] Ring ring(std::size_t direction) const;
  [[nodiscard]] std::shared_ptr<LoanTable> loans(std::size_t direction) const;
  Status read_notes();
  Status apply(const Note& note, const Descriptor& file);
  Status read(std::vector<Packet>& packets);
  /// Returns when to do it again.
  Time withdraw_slabs();
  void mark_busy() const;

  Endpoint& owner_;
  const std::shared_ptr<Mapping> memory_;
  /// The index in `LinkControl::from` of what this end writes, and of what it reads.
  const std::size_t out_;
  const std::size_t in_;
  const bool may_borrow_;
  const std::shared_ptr<RingControl> input_control_;
  const NoteSocket notes_;
  NoteSocket::State socket_state_ = NoteSocket::State::empty;
  std::vector<NoteSocket::Received> received_;  // scratch
  PacketWriter writer_;
  RingReader input_;
  PacketReader reader_;
  /// What the peer had yet to write when it closed. It is read once the usual ring is empty.
  std::shared_ptr<Mapping> rest_;
  bool is_reading_rest_ = false;
  Time next_withdrawal_;
};

}  // namespace towpath::transport::shm
