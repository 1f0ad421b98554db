#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "transport/shm/loans.hpp"

namespace towpath::transport::shm {

/// A file of equal slots, which only its maker can write.
struct Slab {
  /// Unique in its pool, and never 0.
  std::uint32_t id = 0;
  Descriptor file;
  std::shared_ptr<Mapping> memory;
  std::size_t slot_bytes = 0;
  /// A bit for each slot that is in use. Any thread clears one.
  std::atomic<std::uint64_t> taken{0};

  // Under the pool's mutex.
  std::uint64_t populated = 0;
  bool was_used = true;
};

/// Bytes in a slab. Their owner keeps the slot from being used again.
struct Placed {
  std::shared_ptr<Slab> slab;
  SharedBytes bytes;

  [[nodiscard]] std::size_t offset() const noexcept {
    return static_cast<std::size_t>(bytes.data() - slab->memory->data());
  }
};

/// One bus's memory for large bodies, and its record of who has borrowed what. Any thread may use
/// it. It never waits: when it has nothing to give, the body goes through the ring.
///
/// Invariant: a slot is not written while any process may read it. Where that cannot be known, as
/// when a link ends with loans out, the whole slab is *retired*: it is given out no more, and ends
/// with its last user.
class Pool {
 public:
  /// What one link has borrowed.
  class Account {
   public:
    Account(std::shared_ptr<Pool> pool, std::shared_ptr<LoanTable> table);
    ~Account();
    Account(const Account&) = delete;
    Account& operator=(const Account&) = delete;

    /// `body` where it lies, if that is in the pool, or else a copy that other links will share.
    /// Nothing if the pool is full, or this link has borrowed its fill.
    [[nodiscard]] std::optional<Placed> place(const SharedBytes& body);
    /// Returns the loan's number. At most once after each `place` that succeeds.
    [[nodiscard]] std::uint32_t lend(Placed body);

   private:
    friend class Pool;
    struct Loan {
      std::uint32_t number;
      Placed body;
    };
    void collect();

    const std::shared_ptr<Pool> pool_;
    const std::shared_ptr<LoanTable> table_;
    // Under the pool's mutex.
    std::vector<Loan> loans_;
    std::vector<std::uint32_t> spare_numbers_;
    std::size_t bytes_ = 0;
    std::uint32_t returns_seen_ = 0;
  };

  /// `on_growth` is called under the pool's mutex; `trim` is then due now and then.
  explicit Pool(std::function<void()> on_growth) : on_growth_{std::move(on_growth)} {}

  /// Memory to fill and then send. Null if no link could borrow it, or the pool is full.
  [[nodiscard]] std::shared_ptr<std::byte[]> allocate(std::size_t size);
  /// Frees the slabs that were not used since the last call. Returns whether any are left.
  bool trim();

 private:
  /// A body that was copied in, for as long as both last.
  struct Copy {
    ByteView source;
    std::weak_ptr<const void> source_owner;
    std::weak_ptr<std::byte[]> slot;
    /// Its first borrower. If the same is sent there again, that is another message.
    const Account* account;
  };

  /// These two grow the pool to at most `most_bytes`.
  std::shared_ptr<std::byte[]> take_slot(std::size_t size, std::size_t most_bytes);
  std::shared_ptr<Slab> add_slab(std::size_t slot_bytes, std::size_t most_bytes);
  [[nodiscard]] std::optional<Placed> find(SharedBytes bytes) const;
  [[nodiscard]] std::optional<Placed> copy_in(const SharedBytes& body, const Account& account);
  void forget_dead_copies();
  void retire(const std::shared_ptr<Slab>& slab) { std::erase(slabs_, slab); }

  const std::function<void()> on_growth_;
  /// So that a bus without such links need not lock.
  std::atomic<bool> has_accounts_{false};
  std::mutex mutex_;
  std::vector<std::shared_ptr<Slab>> slabs_;
  std::vector<Account*> accounts_;
  std::vector<Copy> copies_;
  std::uint32_t last_slab_ = 0;
  std::uint32_t forks_ = 0;
};

}  // namespace towpath::transport::shm
