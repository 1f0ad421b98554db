#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace towpath {

/// Bytes that their holder owns, and may change.
using Bytes = std::vector<std::byte>;
/// Bytes that someone else owns.
using ByteView = std::span<const std::byte>;

/// These two view the same memory as the other type. Nothing is copied or checked.
[[nodiscard]] inline ByteView as_bytes(std::string_view text) noexcept {
  return {reinterpret_cast<const std::byte*>(text.data()), text.size()};
}
[[nodiscard]] inline std::string_view as_text(ByteView bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Immutable bytes with shared ownership. Copies and slices share the memory, which lasts as long
/// as any of them; any thread may use a copy. The bus sends a large one without copying it.
class SharedBytes {
 public:
  /// Empty, as is one that was moved from.
  SharedBytes() = default;
  /// Takes over the memory of `bytes`.
  explicit SharedBytes(Bytes bytes);
  explicit SharedBytes(std::string text);
  /// Shares `bytes`, which must stay valid and unchanged while `owner` lives.
  SharedBytes(std::shared_ptr<const void> owner, ByteView bytes) noexcept
      : owner_{std::move(owner)}, view_{bytes} {}

  /// A copy of `bytes`, aligned to 16.
  [[nodiscard]] static SharedBytes copy_of(ByteView bytes);

  SharedBytes(const SharedBytes&) = default;
  SharedBytes& operator=(const SharedBytes&) = default;
  SharedBytes(SharedBytes&& other) noexcept
      : owner_{std::move(other.owner_)}, view_{std::exchange(other.view_, {})} {}
  SharedBytes& operator=(SharedBytes&& other) noexcept {
    owner_ = std::move(other.owner_);
    view_ = std::exchange(other.view_, {});
    return *this;
  }
  ~SharedBytes() = default;

  [[nodiscard]] const std::byte* data() const noexcept { return view_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return view_.size(); }
  [[nodiscard]] bool empty() const noexcept { return view_.empty(); }
  [[nodiscard]] const std::byte* begin() const noexcept { return data(); }
  [[nodiscard]] const std::byte* end() const noexcept { return data() + size(); }
  const std::byte& operator[](std::size_t index) const noexcept { return view_[index]; }
  [[nodiscard]] ByteView view() const noexcept { return view_; }
  /// What keeps the memory alive; it may be null.
  [[nodiscard]] const std::shared_ptr<const void>& owner() const noexcept { return owner_; }

  /// Like assigning `{owner, bytes}`, but leaves the count alone if the owner stays the same.
  void assign(const std::shared_ptr<const void>& owner, ByteView bytes) noexcept {
    if (owner_.owner_before(owner) || owner.owner_before(owner_)) [[unlikely]] {
      owner_ = owner;
    }
    view_ = bytes;
  }

  /// Up to `count` bytes from `offset`; what lies past the end is left off.
  [[nodiscard]] SharedBytes slice(std::size_t offset,
                                  std::size_t count = std::dynamic_extent) const noexcept {
    const ByteView rest = view_.subspan(std::min(offset, size()));
    return {owner_, rest.first(std::min(count, rest.size()))};
  }

  /// Compares contents.
  friend bool operator==(const SharedBytes& left, const SharedBytes& right) noexcept {
    return as_text(left.view_) == as_text(right.view_);
  }

 private:
  std::shared_ptr<const void> owner_;
  ByteView view_;
};

}  // namespace towpath
