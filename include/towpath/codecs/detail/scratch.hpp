#pragma once

#include <cstddef>
#include <towpath/codecs/writer.hpp>

namespace towpath::detail {

/// A buffer that a thread keeps between uses.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  virtual ~Scratch() = default;

  /// Empties it, and says how many bytes it held.
  virtual std::size_t reset() noexcept = 0;

 private:
  friend class Shelf;
  Scratch* next_ = nullptr;
  std::size_t peak_ = 0;  // counted only once it is large
  unsigned small_uses_ = 0;
};

/// One thread's idle buffers of one kind. A buffer in use is off the shelf, so uses may nest. It
/// has no destructor, so that reaching it needs no guard and works while the thread ends.
class Shelf {
 public:
  template <typename S>
  [[nodiscard]] S* take() {
    if (top_ == nullptr) [[unlikely]] {
      return make<S>();
    }
    return static_cast<S*>(std::exchange(top_, top_->next_));
  }

  /// Takes back an emptied buffer that had held `used` bytes.
  void put(Scratch* scratch, std::size_t used) noexcept {
    if (is_open_ && used < large && scratch->peak_ == 0) [[likely]] {
      scratch->next_ = std::exchange(top_, scratch);
    } else {
      put_or_drop(scratch, used);
    }
  }

 private:
  struct Sweeper;
  static constexpr std::size_t large = std::size_t{256} << 10;

  template <typename S>
  [[gnu::cold, gnu::noinline]] static S* make() {
    return new S;
  }
  [[gnu::cold]] void put_or_drop(Scratch* scratch, std::size_t used) noexcept;
  bool should_keep(Scratch& scratch, std::size_t used) noexcept;

  Scratch* top_ = nullptr;
  Shelf* next_ = nullptr;  // in the list of those to empty when the thread ends
  bool is_open_ = false;
};

template <typename S>
inline constinit thread_local Shelf shelf{};

/// Borrows one of the thread's `S` for a scope.
template <typename S>
class Borrowed {
 public:
  Borrowed() : scratch_{shelf<S>.template take<S>()} {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  [[gnu::always_inline]] ~Borrowed() { shelf<S>.put(scratch_, scratch_->reset()); }

  S* operator->() const noexcept { return scratch_; }

 private:
  S* scratch_;
};

struct ScratchWriter final : Scratch {
  std::size_t reset() noexcept override {
    const std::size_t used = writer.size();
    writer.clear();
    return used;
  }
  Writer writer;
};

/// Where `encode_message` puts what it cannot point at. It borrows nothing until then, and holds
/// one message: the next use, or its end, takes back the bytes. Keep it on one thread's stack.
class MessageBuffer {
 public:
  MessageBuffer() noexcept = default;
  MessageBuffer(const MessageBuffer&) = delete;
  MessageBuffer& operator=(const MessageBuffer&) = delete;
  [[gnu::always_inline]] ~MessageBuffer() { give_back(); }

  template <typename S>
  [[gnu::always_inline]] S& borrow() {
    give_back();
    S* scratch = shelf<S>.template take<S>();
    scratch_ = scratch;
    return_ = [](Scratch* used) noexcept { shelf<S>.put(used, static_cast<S*>(used)->reset()); };
    return *scratch;
  }

 private:
  [[gnu::always_inline]] void give_back() noexcept {
    if (scratch_ != nullptr) return_(std::exchange(scratch_, nullptr));
  }

  Scratch* scratch_ = nullptr;
  void (*return_)(Scratch*) noexcept = nullptr;
};

/// A message's bytes, in the value itself or in a `MessageBuffer`: good while both are.
struct Encoded {
  ByteView bytes;
  /// The same bytes, where they may be kept without a copy.
  const SharedBytes* shared = nullptr;
};

}  // namespace towpath::detail
