#pragma once

#include <map>
#include <memory>
#include <towpath/core/result.hpp>
#include <vector>

#include "protocol/link.hpp"
#include "transport/shm/loans.hpp"
#include "transport/shm/record.hpp"

namespace towpath::transport::shm {

/// Makes packets of what a peer has put in a ring. Each byte of the ring is copied out before it is
/// looked at, so the peer cannot change what was checked. Only a lent body stays where it is.
class PacketReader {
 public:
  explicit PacketReader(std::weak_ptr<LoanTable> table) : table_{std::move(table)} {}

  /// Maps a slab of the peer's. False if it is unfit, or the peer has too many here.
  [[nodiscard]] bool add_slab(std::uint32_t id, const Descriptor& file);
  void remove_slab(std::uint32_t id) { slabs_.erase(id); }

  /// Appends packets until there are `most`, or the ring has no more. A packet may be longer than
  /// the ring; one that its writer never finishes is never seen. After an error, read no more.
  Status read(RingReader& ring, std::size_t most, std::vector<protocol::Packet>& packets);

 private:
  /// Memory of this process's own, aligned to 8, for a part that comes through the ring.
  struct Part {
    std::shared_ptr<std::byte[]> memory;
    std::size_t size = 0;
    std::size_t filled = 0;

    [[nodiscard]] static Part of_size(std::size_t size);
    /// Returns whether it is whole.
    bool fill(RingReader& ring);
    [[nodiscard]] SharedBytes take();
  };

  Status begin(const RecordHeader& header);

  const std::weak_ptr<LoanTable> table_;
  std::map<std::uint32_t, std::shared_ptr<const Mapping>> slabs_;
  bool is_in_packet_ = false;
  Part head_;
  Part body_;
  SharedBytes lent_;
};

/// Why a link ends whose peer has broken the rules of shared memory.
[[nodiscard]] Error misuse(std::string_view what);

}  // namespace towpath::transport::shm
