#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace towpath::protocol {

/// Names some messages of one batch by their sequence numbers, in ascending order. It holds none of
/// their bytes, so the log is free to move those.
class Parcel {
 public:
  Parcel() = default;
  Parcel(std::uint64_t first, std::size_t count) noexcept
      : first_{first}, count_{static_cast<std::uint32_t>(count)} {}
  /// Needs at least one.
  explicit Parcel(std::span<const std::uint64_t> sequences)
      : Parcel{sequences.front(), sequences.size()} {
    if (sequences.back() - sequences.front() + 1 == count_) return;
    list_ = std::make_shared<const std::vector<std::uint64_t>>(sequences.begin(), sequences.end());
    first_ = 0;
  }

  [[nodiscard]] std::uint32_t count() const noexcept { return count_; }
  [[nodiscard]] bool has_gaps() const noexcept { return list_ != nullptr; }
  [[nodiscard]] std::uint64_t operator[](std::size_t index) const noexcept {
    return list_ ? (*list_)[first_ + index] : first_ + index;
  }
  [[nodiscard]] std::uint64_t front() const noexcept { return (*this)[0]; }
  [[nodiscard]] std::uint64_t back() const noexcept { return (*this)[count_ - 1]; }
  [[nodiscard]] bool contains(std::uint64_t sequence) const noexcept {
    if (!list_) return sequence >= first_ && sequence - first_ < count_;
    return std::ranges::binary_search(listed(), sequence);
  }

  /// Removes up to `most` from the front, and returns them.
  [[nodiscard]] Parcel split_front(std::size_t most) noexcept {
    Parcel front = *this;
    front.count_ = static_cast<std::uint32_t>(std::min<std::size_t>(most, count_));
    first_ += front.count_;
    count_ -= front.count_;
    return front;
  }
  /// Lets go of a list that it is only a small part of.
  void shrink() {
    if (list_ && count_ > 0 && count_ < list_->size() / 8) *this = Parcel{listed()};
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    if (list_) {
      for (const std::uint64_t sequence : listed()) visit(sequence);
    } else {
      for (std::uint64_t sequence = first_; sequence < first_ + count_; ++sequence) visit(sequence);
    }
  }

 private:
  [[nodiscard]] std::span<const std::uint64_t> listed() const noexcept {
    return std::span{*list_}.subspan(first_, count_);
  }

  std::shared_ptr<const std::vector<std::uint64_t>> list_;
  std::uint64_t first_ = 0;  // a place in `list_`, or without one a sequence number
  std::uint32_t count_ = 0;
};

}  // namespace towpath::protocol
