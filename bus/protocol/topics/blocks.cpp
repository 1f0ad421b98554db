#include "protocol/topics/blocks.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace towpath::protocol {
namespace {

/// Has the kernel map a block's pages in one go. Where it cannot, they are mapped as they are used.
void populate([[maybe_unused]] void* block) {
#ifdef MADV_POPULATE_WRITE
  std::size_t size = block_bytes;
  std::align(static_cast<std::size_t>(::getpagesize()), 1, block, size);
  ::madvise(block, size, MADV_POPULATE_WRITE);
#endif
}

/// Blocks whose pages are already mapped: a fresh one costs a fault for each.
class BlockPool {
 public:
  /// Never destroyed, since ZeroMQ may release a block while the process exits.
  static BlockPool& instance() {
    static auto* const pool = new BlockPool;
    return *pool;
  }

  std::shared_ptr<std::byte[]> take(bool will_fill) {
    std::unique_ptr<std::byte[]> block;
    if (const std::unique_lock lock{mutex_, std::try_to_lock}; lock && !spare_.empty()) {
      block = std::move(spare_.back());
      spare_.pop_back();
    }
    if (!block) {
      block = std::make_unique_for_overwrite<std::byte[]>(block_bytes);
      if (will_fill) populate(block.get());
    }
    return {block.release(), [this](std::byte* used) { put(std::unique_ptr<std::byte[]>{used}); }};
  }

 private:
  void put(std::unique_ptr<std::byte[]> block) {
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (lock && spare_.size() < most_spare) spare_.push_back(std::move(block));
  }

  static constexpr std::size_t most_spare = 64;
  std::mutex mutex_;  // only ever tried, so that a forked child cannot hang on it
  std::vector<std::unique_ptr<std::byte[]>> spare_;
};

}  // namespace

std::shared_ptr<std::byte[]> take_block(bool will_fill) {
  return BlockPool::instance().take(will_fill);
}

}  // namespace towpath::protocol
