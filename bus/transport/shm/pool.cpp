#include "transport/shm/pool.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

namespace towpath::transport::shm {
namespace {

/// Each slab takes a descriptor, so small slots share one. A kept message pins this much at most,
/// beside itself.
constexpr std::size_t usual_slab_bytes = std::size_t{4} << 20;
constexpr std::size_t most_slots = 64;
constexpr std::size_t most_slabs = 64;
/// So that a receiver which keeps everything leaves most of the pool to the others.
constexpr std::size_t most_lent_bytes = std::size_t{96} << 20;
/// What is allocated may wait for ever to be sent, so it leaves room for what is being sent.
constexpr std::size_t most_allocated_bytes = most_pool_bytes / 4 * 3;

/// Four sizes for each doubling.
std::size_t slot_bytes_for(std::size_t size) {
  const std::size_t step = std::bit_floor(std::max(size, smallest_loan)) / 4;
  return (std::max(size, smallest_loan) + step - 1) / step * step;
}

}  // namespace

Pool::Account::Account(std::shared_ptr<Pool> pool, std::shared_ptr<LoanTable> table)
    : pool_{std::move(pool)}, table_{std::move(table)} {
  const std::lock_guard lock{pool_->mutex_};
  pool_->accounts_.push_back(this);
  pool_->has_accounts_ = true;
}

Pool::Account::~Account() {
  const std::lock_guard lock{pool_->mutex_};
  collect();
  for (const Loan& loan : loans_) pool_->retire(loan.body.slab);
  std::erase(pool_->accounts_, this);
  pool_->has_accounts_ = !pool_->accounts_.empty();
}

void Pool::Account::collect() {
  if (loans_.empty()) return;
  const std::uint32_t returns = table_->returns;
  if (std::exchange(returns_seen_, returns) == returns) return;
  std::erase_if(loans_, [&](const Loan& loan) {
    const LoanState state = table_->states[loan.number];
    if (state == LoanState::out) return false;
    if (state != LoanState::returned) pool_->retire(loan.body.slab);
    bytes_ -= loan.body.bytes.size();
    spare_numbers_.push_back(loan.number);
    return true;
  });
}

std::optional<Placed> Pool::Account::place(const SharedBytes& body) {
  const std::lock_guard lock{pool_->mutex_};
  collect();
  if (loans_.size() == loans_per_link || bytes_ >= most_lent_bytes) return std::nullopt;
  if (std::optional<Placed> found = pool_->find(body)) return found;
  return pool_->copy_in(body, *this);
}

std::uint32_t Pool::Account::lend(Placed body) {
  const std::lock_guard lock{pool_->mutex_};
  auto number = static_cast<std::uint32_t>(loans_.size());
  if (!spare_numbers_.empty()) {
    number = spare_numbers_.back();
    spare_numbers_.pop_back();
  }
  table_->states[number] = LoanState::out;
  bytes_ += body.bytes.size();
  loans_.push_back({number, std::move(body)});
  return number;
}

std::optional<Placed> Pool::find(SharedBytes bytes) const {
  if (!bytes.owner()) return std::nullopt;  // nothing would keep the slot
  const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
  for (const std::shared_ptr<Slab>& slab : slabs_) {
    const std::size_t offset = address - reinterpret_cast<std::uintptr_t>(slab->memory->data());
    if (offset < slab->memory->size() && offset % 8 == 0) return Placed{slab, std::move(bytes)};
  }
  return std::nullopt;
}

std::optional<Placed> Pool::copy_in(const SharedBytes& body, const Account& account) {
  forget_dead_copies();
  for (const Copy& copy : std::views::reverse(copies_)) {
    if (copy.source.data() != body.data() || copy.source.size() != body.size()) continue;
    const std::shared_ptr<std::byte[]> slot = copy.slot.lock();
    if (copy.account == &account || !slot) break;
    if (std::optional<Placed> found = find({slot, {slot.get(), body.size()}})) return found;
  }
  const std::shared_ptr<std::byte[]> slot = take_slot(body.size(), most_pool_bytes);
  if (!slot) return std::nullopt;
  std::memcpy(slot.get(), body.data(), body.size());
  if (accounts_.size() > 1) copies_.push_back({body.view(), body.owner(), slot, &account});
  return find({slot, {slot.get(), body.size()}});
}

void Pool::forget_dead_copies() {
  std::erase_if(
      copies_, [](const Copy& copy) { return copy.slot.expired() || copy.source_owner.expired(); });
}

std::shared_ptr<std::byte[]> Pool::allocate(std::size_t size) {
  if (!has_accounts_ || size < smallest_loan || size > most_allocated_bytes) return nullptr;
  const std::lock_guard lock{mutex_};
  return take_slot(size, most_allocated_bytes);
}

// The lowest free slot, so that few are in use, they stay in the cache, and later slabs fall idle.
std::shared_ptr<std::byte[]> Pool::take_slot(std::size_t size, std::size_t most_bytes) {
  for (Account* account : accounts_) account->collect();
  // A forked child may be reading any slot that was in use.
  if (const std::uint32_t forks = forks_begun(); std::exchange(forks_, forks) != forks) {
    slabs_.clear();
  }

  const std::size_t slot_bytes = slot_bytes_for(size);
  const auto first_free = [](const Slab& slab) {
    return static_cast<std::size_t>(std::countr_one(slab.taken.load()));
  };
  const auto found = std::ranges::find_if(slabs_, [&](const std::shared_ptr<Slab>& slab) {
    return slab->slot_bytes == slot_bytes && first_free(*slab) * slot_bytes < slab->memory->size();
  });
  const std::shared_ptr<Slab> slab =
      found != slabs_.end() ? *found : add_slab(slot_bytes, most_bytes);
  if (!slab) return nullptr;

  const std::size_t index = first_free(*slab);
  const std::uint64_t bit = std::uint64_t{1} << index;
  if ((slab->populated & bit) == 0 && !slab->memory->populate(index * slot_bytes, slot_bytes)) {
    return nullptr;
  }
  slab->populated |= bit;
  slab->was_used = true;
  slab->taken |= bit;
  // A deleter lasts as long as any weak pointer, and must not keep the slab for that long.
  return {slab->memory->data() + index * slot_bytes,
          [kept = slab, bit](std::byte* /*slot*/) mutable {
            std::exchange(kept, nullptr)->taken &= ~bit;
          }};
}

std::shared_ptr<Slab> Pool::add_slab(std::size_t slot_bytes, std::size_t most_bytes) {
  const std::size_t size =
      slot_bytes * std::clamp<std::size_t>(usual_slab_bytes / slot_bytes, 1, most_slots);
  const auto has_room = [&] {
    std::size_t total = size;
    for (const std::shared_ptr<Slab>& slab : slabs_) total += slab->memory->size();
    return total <= most_bytes && slabs_.size() < most_slabs;
  };
  if (!has_room()) std::erase_if(slabs_, [](const auto& slab) { return slab->taken == 0; });
  if (!has_room()) return nullptr;

  auto slab = std::make_shared<Slab>();
  slab->memory = Mapping::create(size, Mapping::Access::read, slab->file);
  if (!slab->memory) return nullptr;
  if (++last_slab_ == 0) ++last_slab_;
  slab->id = last_slab_;
  slab->slot_bytes = slot_bytes;
  slabs_.push_back(slab);
  on_growth_();
  return slab;
}

bool Pool::trim() {
  const std::lock_guard lock{mutex_};
  for (Account* account : accounts_) account->collect();
  forget_dead_copies();
  std::erase_if(slabs_, [](const std::shared_ptr<Slab>& slab) {
    return !std::exchange(slab->was_used, false) && slab->taken == 0;
  });
  return !slabs_.empty() || std::ranges::any_of(accounts_, [](const Account* account) {
    return !account->loans_.empty();
  });
}

}  // namespace towpath::transport::shm
