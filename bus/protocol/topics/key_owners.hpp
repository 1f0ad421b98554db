#pragma once

#include <cstdint>
#include <vector>

#include "protocol/topics/send_flow.hpp"

namespace towpath::protocol {

/// Which member of a group each key belongs to, by rendezvous hashing. Publishers that know the
/// same members agree, and a member that comes or goes moves only its own share of the keys.
class KeyOwners {
 public:
  void set_members(std::vector<const SendFlow*> members) {
    members_ = std::move(members);
    slots_.clear();
  }
  [[nodiscard]] const std::vector<const SendFlow*>& members() const noexcept { return members_; }

  /// `owner_of` for a loop over many keys. Needs a member, and lasts until they change.
  class Lookup {
   public:
    explicit Lookup(KeyOwners& owners) : owners_{owners} {
      owners.slots_.resize(slot_count);
      slots_ = owners.slots_.data();
    }
    [[nodiscard]] const SendFlow* operator()(std::uint64_t key) const noexcept {
      const SendFlow*& owner = slots_[key % slot_count];
      if (owner == nullptr) [[unlikely]] {
        owner = owners_.highest_bidder(key % slot_count);
      }
      return owner;
    }

   private:
    const KeyOwners& owners_;
    const SendFlow** slots_ = nullptr;
  };

  /// Null if there are no members.
  [[nodiscard]] const SendFlow* owner_of(std::uint64_t key) {
    if (members_.size() < 2) return members_.empty() ? nullptr : members_[0];
    return Lookup{*this}(key);
  }

 private:
  /// Keys are owned by the slot, so that most are looked up and not worked out.
  static constexpr std::size_t slot_count = 4096;

  [[nodiscard]] const SendFlow* highest_bidder(std::uint64_t slot) const noexcept;

  std::vector<const SendFlow*> members_;
  std::vector<const SendFlow*> slots_;  // null where not yet known
};

}  // namespace towpath::protocol
