#pragma once

#include <cstdlib>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include "transport/shm/packet_reader.hpp"

namespace towpath::test {

/// Has a ring's reader read whatever `script` makes of the ring, while that goes on changing. Each
/// step is four bytes: what to do, and three for a value. Aborts if a packet breaks its promises,
/// and returns how many there were.
inline std::size_t read_scribbled_ring(ByteView script, bool races) {
  using namespace transport::shm;
  constexpr std::size_t slab_bytes = 8192;
  RingControl control{};
  std::vector<std::byte> memory(256);  // on the heap, where a sanitizer sees its ends
  RingReader ring{{&control, memory}};
  const auto loans = std::make_shared<LoanTable>();
  PacketReader reader{loans};
  transport::Descriptor file;
  const auto slab = Mapping::create(slab_bytes, Mapping::Access::read, file);
  if (!slab || !reader.add_slab(1, file)) std::abort();

  std::latch has_started{1};
  std::jthread racer;
  if (races) {
    racer = std::jthread{[&, script](const std::stop_token& stop) {
      has_started.count_down();
      for (std::size_t at = 0; !stop.stop_requested() && !script.empty(); ++at) {
        std::atomic_ref{memory[at * 7 % memory.size()]}.store(script[at % script.size()],
                                                              std::memory_order_relaxed);
      }
    }};
    has_started.wait();
  }

  std::vector<protocol::Packet> packets;
  std::size_t cursor = 0;
  for (; script.size() >= 4; script = script.subspan(4)) {
    std::uint32_t value = 0;
    std::memcpy(&value, &script[1], 3);
    const auto action = std::to_integer<unsigned>(script[0]) % 16;
    if (action < 9) {  // the next word, of any size
      value = action == 8 ? ~value : value >> (3 * action + 3);
      std::memcpy(&memory[cursor % memory.size()], &value, 4);
      cursor += 4;
    } else if (action == 9) {
      cursor = std::size_t{value} / 4 * 4;
    } else if (action == 10) {
      control.written = control.read + value % 300 - 20;
    } else if (action == 11) {
      control.read = value;
    } else if (action == 12) {
      reader.remove_slab(value % 2);
      static_cast<void>(reader.add_slab(value / 2 % 4, file));
    } else {
      if (action == 13) control.written = cursor;
      if (!reader.read(ring, packets.size() + 4, packets)) break;
      static_cast<void>(ring.release());
    }
  }

  for (const protocol::Packet& packet : packets) {
    for (const SharedBytes* part : {&packet.head, &packet.body}) {
      const bool is_aligned = reinterpret_cast<std::uintptr_t>(part->data()) % 8 == 0;
      if (!is_aligned || part->size() > protocol::max_part_bytes) std::abort();
      if (SharedBytes::copy_of(*part) != *part) std::abort();  // which reads every byte
    }
    if (packet.is_body_lent && packet.body.size() > slab_bytes) std::abort();
  }
  return packets.size();
}

}  // namespace towpath::test
