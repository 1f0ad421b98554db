#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>

#include "protocol/topics/records.hpp"

namespace towpath::protocol {

/// A slice on its way to one destination.
struct Parcel : Slice {
  /// How many members were lost while they held it.
  std::uint8_t losses = 0;

  /// It may be what kills members, so it travels alone.
  [[nodiscard]] bool is_suspect() const noexcept { return losses >= 2; }
};

/// What a destination has yet to be sent, oldest first.
///
/// In a group, a key belongs to one member while any of its messages is with that member. A
/// message whose key is another's is parked, so that it does not hold up the ones behind it.
/// Invariant: `ready_` has one entry for each key with parked messages, naming its oldest.
class Backlog {
 public:
  /// Never 0.
  using MemberId = std::uint64_t;

  explicit Backlog(bool follows_keys) noexcept : follows_keys_{follows_keys} {}

  /// Adds new messages, or ones that come back, in their place.
  void put(Parcel parcel);
  /// Up to `most` consecutive messages that `member` may be sent.
  std::optional<Parcel> take(MemberId member, std::size_t most, bool member_holds_nothing);
  /// These messages are no longer with the member that took them.
  void release(const Slice& slice);
  /// Lets anyone take the parked messages of keys that `member` holds nothing of.
  void loosen(MemberId member);
  /// Removes the oldest, whoever they wait for.
  std::optional<Parcel> pop();

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

 private:
  using KeyHash = std::uint64_t;
  static constexpr MemberId anyone = 0;

  struct Key {
    MemberId owner = anyone;
    std::size_t in_flight = 0;
  };
  using Ready = std::tuple<MemberId, std::uint64_t, KeyHash>;  // owner, sequence, key
  using Parked = std::map<std::pair<KeyHash, std::uint64_t>, Parcel>;

  [[nodiscard]] std::optional<KeyHash> key_of(const Slice& slice) const;
  [[nodiscard]] std::optional<Ready> oldest_ready(MemberId member) const;
  [[nodiscard]] Parked::iterator first_parked(KeyHash hash);
  /// Runs `change(key)`, keeping `ready_` and `keys_` true.
  template <typename Change>
  void update(KeyHash hash, Change change);
  Parcel take_queued(std::size_t most);
  Parcel unpark(const Ready& ready, MemberId member);
  Parcel removed(Parcel parcel) noexcept;

  bool follows_keys_;
  std::deque<Parcel> queue_;
  Parked parked_;
  std::unordered_map<KeyHash, Key> keys_;
  std::set<Ready> ready_;
  std::uint64_t count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace towpath::protocol
