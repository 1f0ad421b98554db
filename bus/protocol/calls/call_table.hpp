#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "protocol/calls/messages.hpp"

namespace towpath::protocol {

/// Calls by their `id_`, chained through their `next_in_table_`, so that adding allocates nothing.
template <typename Call>
class CallTable {
 public:
  using Pointer = std::shared_ptr<Call>;

  /// Its id must be new.
  void add(Pointer call) {
    if (++count_ > buckets_.size()) grow();
    link(std::move(call));
  }
  [[nodiscard]] Call* find(CallId id) const noexcept {
    Call* call = buckets_[bucket_of(id)].get();
    while (call != nullptr && call->id_ != id) call = call->next_in_table_.get();
    return call;
  }
  Pointer remove(Call& call) noexcept {
    Pointer* place = &buckets_[bucket_of(call.id_)];
    while (place->get() != &call) place = &(*place)->next_in_table_;
    --count_;
    return std::exchange(*place, std::move(call.next_in_table_));
  }
  /// Those that `is_wanted` picks, in the order of their ids.
  template <typename Predicate>
  [[nodiscard]] std::vector<Pointer> select(Predicate is_wanted) const {
    std::vector<Pointer> calls;
    for (const Pointer& first : buckets_) {
      for (const Pointer* call = &first; *call; call = &(*call)->next_in_table_) {
        if (is_wanted(**call)) calls.push_back(*call);
      }
    }
    std::ranges::sort(calls, {}, [](const Pointer& call) { return call->id_; });
    return calls;
  }

 private:
  /// The count is prime, since a server that shares a caller sees its ids in strides. So ids in a
  /// run never collide, and those that follow one another lie side by side.
  [[nodiscard]] std::size_t bucket_of(CallId id) const noexcept {
    return static_cast<std::uint32_t>(id) % static_cast<std::uint32_t>(buckets_.size());
  }
  [[nodiscard]] static std::size_t prime_above(std::size_t number) noexcept {
    std::size_t divisor = 2;
    for (++number; divisor * divisor <= number; ++divisor) {
      if (number % divisor == 0) {
        ++number;
        divisor = 1;
      }
    }
    return number;
  }
  void link(Pointer call) noexcept {
    Pointer& first = buckets_[bucket_of(call->id_)];
    call->next_in_table_ = std::move(first);
    first = std::move(call);
  }
  void grow() {
    const std::size_t count = prime_above(4 * buckets_.size());
    for (Pointer& first : std::exchange(buckets_, std::vector<Pointer>(count))) {
      while (first) link(std::exchange(first, std::move(first->next_in_table_)));
    }
  }

  std::vector<Pointer> buckets_ = std::vector<Pointer>(5);
  std::size_t count_ = 0;
};

}  // namespace towpath::protocol
