#include "transport/shm/packet_reader.hpp"

#include <new>

#include "runtime/slots.hpp"

namespace towpath::transport::shm {
namespace {

/// More than a pool has, since slabs that it has retired last while they are read.
constexpr std::size_t most_mapped_slabs = 256;
constexpr std::size_t most_mapped_bytes = 4 * most_pool_bytes;

}  // namespace

Error misuse(std::string_view what) {
  return {Errc::protocol_error, "the peer misused shared memory: " + std::string{what}};
}

PacketReader::Part PacketReader::Part::of_size(std::size_t size) {
  if (size == 0) return {};
  return {detail::bytes_in_slot(size), size};
}

bool PacketReader::Part::fill(RingReader& ring) {
  if (filled < size) filled += ring.read({memory.get() + filled, size - filled});
  return filled == size;
}

SharedBytes PacketReader::Part::take() {
  const ByteView bytes{memory.get(), size};
  return {std::move(memory), bytes};
}

bool PacketReader::add_slab(std::uint32_t id, const Descriptor& file) {
  std::size_t room = most_mapped_bytes;
  for (const auto& [known, slab] : slabs_) room -= slab->size();
  if (id == 0 || slabs_.size() >= most_mapped_slabs) return false;
  std::shared_ptr<const Mapping> slab = Mapping::adopt(file, room, Mapping::Access::read);
  return slab && slabs_.emplace(id, std::move(slab)).second;
}

Status PacketReader::begin(const RecordHeader& header) {
  if (std::max(header.head_bytes, header.body_bytes) > protocol::max_part_bytes) {
    return misuse("a packet is over the size limit");
  }
  if (header.slab != 0) {
    const auto found = slabs_.find(header.slab);
    if (found == slabs_.end() || header.loan >= loans_per_link || header.offset % 8 != 0 ||
        std::size_t{header.offset} + header.body_bytes > found->second->size()) {
      return misuse("a body lies outside the memory that it has shared");
    }
    lent_ =
        borrowed_bytes(found->second, {found->second->data() + header.offset, header.body_bytes},
                       table_, header.loan);
  }
  head_ = Part::of_size(header.head_bytes);
  body_ = Part::of_size(header.slab != 0 ? 0 : header.body_bytes);
  is_in_packet_ = true;
  return {};
}

Status PacketReader::read(RingReader& ring, std::size_t most,
                          std::vector<protocol::Packet>& packets) try {
  if (!ring.refresh()) return misuse("its position is outside the ring");
  while (packets.size() < most) {
    if (!is_in_packet_) {
      RecordHeader header;
      if (ring.available() == 0) break;
      if (ring.read(std::as_writable_bytes(std::span{&header, 1})) < sizeof header) {
        return misuse("a packet's header is cut short");
      }
      if (Status begun = begin(header); !begun) return begun;
    }
    if (!head_.fill(ring) || !body_.fill(ring)) break;
    is_in_packet_ = false;
    const bool is_lent = lent_.owner() != nullptr;
    packets.push_back({.head = head_.take(),
                       .body = is_lent ? std::exchange(lent_, {}) : body_.take(),
                       .is_from_memory = true,
                       .is_body_lent = is_lent});
  }
  return {};
} catch (const std::bad_alloc&) {
  return Errc::limit_exceeded;  // the next link brings the packet again
}

}  // namespace towpath::transport::shm
