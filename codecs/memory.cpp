#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <towpath/codecs/detail/memory.hpp>
#include <towpath/codecs/detail/scratch.hpp>
#include <towpath/codecs/writer.hpp>

namespace towpath {

Writer::~Writer() { std::free(begin_); }

void Writer::grow(std::size_t count) {
  const std::size_t used = size();
  if (count > std::numeric_limits<std::size_t>::max() / 2 - used) throw std::bad_alloc{};
  const auto doubled = 2 * static_cast<std::size_t>(end_ - begin_);
  const std::size_t capacity = std::max({used + count, doubled, std::size_t{256}});
  // realloc moves a large block by remapping its pages.
  auto* grown = static_cast<std::byte*>(std::realloc(begin_, capacity));
  if (grown == nullptr) throw std::bad_alloc{};
  begin_ = grown;
  at_ = grown + used;
  end_ = grown + capacity;
}

namespace detail {

SharedBytes aligned_copy(ByteView bytes, std::size_t alignment) {
  if (alignment <= 16 || bytes.empty()) return SharedBytes::copy_of(bytes);
  std::size_t room = bytes.size() + alignment;
  auto block = std::make_shared_for_overwrite<std::byte[]>(room);
  void* start = block.get();
  std::align(alignment, bytes.size(), start, room);
  std::memcpy(start, bytes.data(), bytes.size());
  return {std::move(block), {static_cast<const std::byte*>(start), bytes.size()}};
}

/// Empties a thread's shelves when it ends.
struct Shelf::Sweeper {
  static constinit thread_local inline bool has_run = false;
  Shelf* shelves = nullptr;

  ~Sweeper() {
    has_run = true;
    for (Shelf* each = shelves; each != nullptr; each = each->next_) {
      each->is_open_ = false;
      while (each->top_ != nullptr) delete std::exchange(each->top_, each->top_->next_);
    }
  }
};

void Shelf::put_or_drop(Scratch* scratch, std::size_t used) noexcept {
  if (should_keep(*scratch, used)) {
    scratch->next_ = std::exchange(top_, scratch);
  } else {
    delete scratch;
  }
}

bool Shelf::should_keep(Scratch& scratch, std::size_t used) noexcept {
  if (!is_open_) {
    if (Sweeper::has_run) return false;
    thread_local Sweeper sweeper;
    next_ = std::exchange(sweeper.shelves, this);
    is_open_ = true;
  }
  // A large buffer stays while it is well used. A huge one goes at once, since the thread may never
  // come back to be counted.
  constexpr std::size_t huge = std::size_t{16} << 20;
  constexpr unsigned patience = 256;
  if (used >= large) scratch.peak_ = std::max(scratch.peak_, used);
  scratch.small_uses_ = used < scratch.peak_ / 4 ? scratch.small_uses_ + 1 : 0;
  return scratch.peak_ <= huge && scratch.small_uses_ < patience;
}

}  // namespace detail
}  // namespace towpath
