#pragma once

#include <cstdint>

namespace towpath::transport::shm {

/// What comes before each packet in a ring, in the host's byte order. The head follows, and then
/// the body unless it is lent.
struct RecordHeader {
  std::uint32_t head_bytes = 0;
  std::uint32_t body_bytes = 0;
  /// For a lent body: its slab, which is otherwise 0, its place there, and its loan's number.
  std::uint32_t slab = 0;
  std::uint32_t offset = 0;
  std::uint32_t loan = 0;
  std::uint32_t reserved = 0;
};

}  // namespace towpath::transport::shm
