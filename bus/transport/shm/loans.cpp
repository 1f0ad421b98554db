#include "transport/shm/loans.hpp"

#include <pthread.h>

#include "runtime/thread.hpp"

namespace towpath::transport::shm {
namespace {

constinit std::atomic<std::uint32_t> fork_count{0};

class Borrowed {
 public:
  Borrowed(std::shared_ptr<const Mapping> slab, std::weak_ptr<LoanTable> table,
           std::uint32_t number)
      : slab_{std::move(slab)}, table_{std::move(table)}, number_{number} {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  ~Borrowed() {
    if (generation_ != detail::fork_generation()) return;  // the loan is the parent's
    if (const std::shared_ptr<LoanTable> table = table_.lock()) {
      table->states[number_] = forks_ == forks_begun() ? LoanState::returned : LoanState::inherited;
      ++table->returns;
    }
  }

 private:
  const std::shared_ptr<const Mapping> slab_;
  const std::weak_ptr<LoanTable> table_;
  const std::uint32_t number_;
  const std::uint32_t generation_ = detail::fork_generation();
  const std::uint32_t forks_ = forks_begun();
};

}  // namespace

std::uint32_t forks_begun() noexcept {
  // Counted again afterwards, for what another thread borrows while the fork is under way.
  constexpr auto count = [] { ++fork_count; };
  [[maybe_unused]] static const int registered = ::pthread_atfork(count, count, count);
  return fork_count;
}

SharedBytes borrowed_bytes(std::shared_ptr<const Mapping> slab, ByteView bytes,
                           std::weak_ptr<LoanTable> table, std::uint32_t number) {
  return {std::make_shared<const Borrowed>(std::move(slab), std::move(table), number), bytes};
}

}  // namespace towpath::transport::shm
