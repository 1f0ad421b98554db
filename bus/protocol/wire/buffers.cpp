#include "protocol/wire/buffers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

namespace towpath::protocol {
namespace {

/// Smaller blocks are cheap to allocate.
constexpr std::size_t smallest_spare = std::size_t{128} << 10;
constexpr std::size_t most_spare_bytes = std::size_t{32} << 20;
constexpr Duration spare_lifetime = std::chrono::seconds{1};

}  // namespace

std::shared_ptr<std::byte[]> try_allocate(std::size_t size) noexcept {
  try {
    return std::shared_ptr<std::byte[]>{new std::byte[size]};
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

Error out_of_memory(std::size_t size) {
  return {Errc::limit_exceeded,
          fmt::format("there is no memory for a message of {} bytes; raise this process's limit "
                      "(`ulimit -v`), or lower BusOptions::max_message_bytes",
                      size)};
}

class Buffers::Spares {
 public:
  struct Block {
    std::shared_ptr<std::byte[]> bytes;
    std::size_t size = 0;
  };

  /// One that wastes little; without bytes if there is none.
  Block take(std::size_t size) {
    const std::lock_guard lock{mutex_};
    for (Block& block : blocks_) {
      if (block.size >= size && block.size - size <= size / 4) return std::exchange(block, {});
    }
    return {};
  }

  // It never waits, since in a forked child the lock may be held for ever.
  void offer(Block block) {
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock || !is_open_) return;
    std::size_t total = block.size;
    for (const Block& kept : blocks_) total += kept.size;
    const auto vacant = std::ranges::find(blocks_, std::size_t{0}, &Block::size);
    if (total <= most_spare_bytes && vacant != blocks_.end()) *vacant = std::move(block);
  }

  /// Frees all, and says whether to keep any from now on.
  void reset(bool is_open) {
    const std::lock_guard lock{mutex_};
    blocks_ = {};
    is_open_ = is_open;
  }

 private:
  std::mutex mutex_;
  std::array<Block, 32> blocks_;
  bool is_open_ = false;
};

Buffers::Buffers(Timers& timers)
    : spares_{std::make_shared<Spares>()}, trim_{timers, [this] { trim(); }} {}

std::shared_ptr<std::byte[]> Buffers::take(std::size_t size) noexcept {
  if (size < smallest_spare) return try_allocate(size);
  try {
    if (!trim_.is_set()) spares_->reset(true);
    trim_.after(spare_lifetime);
    was_used_ = true;
    Spares::Block block = spares_->take(size);
    if (!block.bytes) {
      spares_->reset(true);  // they are of a size that no longer comes
      block = {try_allocate(size), size};
      if (!block.bytes) return nullptr;
    }
    std::byte* const bytes = block.bytes.get();
    return {bytes, [spares = spares_, block = std::move(block)](std::byte* /*bytes*/) mutable {
              spares->offer(std::move(block));
            }};
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void Buffers::trim() {
  if (std::exchange(was_used_, false)) return trim_.after(spare_lifetime);
  spares_->reset(false);
}

void Buffers::stop() noexcept {
  trim_.cancel();
  spares_->reset(false);
}

}  // namespace towpath::protocol
