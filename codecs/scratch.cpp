#include <algorithm>
#include <towpath/codecs/detail/scratch.hpp>
#include <utility>

namespace towpath::detail {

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

}  // namespace towpath::detail
