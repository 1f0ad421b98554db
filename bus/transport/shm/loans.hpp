#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <towpath/core/bytes.hpp>

#include "transport/shm/mapping.hpp"
#include "transport/shm/ring.hpp"

// A large body does not pass through the ring. It lies in a *slab* of the sender's, and is *lent*
// to each receiver, which returns it by a store to a table that they share.

namespace towpath::transport::shm {

inline constexpr std::size_t loans_per_link = 1024;
/// Below this, a copy through the ring is cheaper.
inline constexpr std::size_t smallest_loan = std::size_t{32} << 10;
/// Of one bus's slabs together.
inline constexpr std::size_t most_pool_bytes = std::size_t{256} << 20;

enum class LoanState : std::uint8_t {
  out = 0,
  returned = 1,
  /// Returned, but a forked child may go on reading it, so it must never be written again.
  inherited = 2,
};

/// Lies in shared memory.
struct LoanTable {
  /// Changes after any of `states` has, so that the lender need not look at them all.
  alignas(cache_line) std::atomic<std::uint32_t> returns;
  alignas(cache_line) std::array<std::atomic<LoanState>, loans_per_link> states;
};

/// Changes in both processes when this one forks.
[[nodiscard]] std::uint32_t forks_begun() noexcept;

/// `bytes` of `slab`, which return the loan `number` when their last copy goes, on any thread. They
/// outlast the link, and then keep only their slab.
[[nodiscard]] SharedBytes borrowed_bytes(std::shared_ptr<const Mapping> slab, ByteView bytes,
                                         std::weak_ptr<LoanTable> table, std::uint32_t number);

}  // namespace towpath::transport::shm
