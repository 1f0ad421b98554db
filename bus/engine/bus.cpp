#include <fmt/core.h>

#include <towpath/bus/bus.hpp>

#include "engine/engine.hpp"
#include "engine/open_check.hpp"
#include "transport/shm/pool.hpp"

namespace towpath {
namespace {

void keep_for_ever(std::shared_ptr<detail::Engine> engine) {
  static auto* const kept = new std::vector<std::shared_ptr<detail::Engine>>;
  kept->push_back(std::move(engine));
}

}  // namespace

Bus::Bus() : Bus{BusOptions{}} {}

Bus::Bus(BusOptions options) : engine_{detail::Engine::make(std::move(options))} {}

Bus::~Bus() {
  if (!engine_) return;
  engine_->close_lingering();
  // In a forked child its threads and sockets are the parent's, so it must never be destroyed.
  if (engine_->is_inherited()) keep_for_ever(std::move(engine_));
}

Bus::Bus(Bus&& other) noexcept = default;

Bus& Bus::operator=(Bus&& other) noexcept {
  Bus old{std::move(other)};
  engine_.swap(old.engine_);
  return *this;
}

std::string Bus::listen(std::string_view address) { return engine_->listen(address); }

void Bus::connect(std::string_view address, const ConnectOptions& options) {
  engine_->connect(address, options, false);
}

void Bus::connect_all(std::string_view address, const ConnectOptions& options) {
  engine_->connect(address, options, true);
}

// The calls that wait hold the engine themselves: a hook may destroy the bus meanwhile.

Status Bus::disconnect(std::string_view address, const Wait& wait) {
  return std::shared_ptr { engine_ } -> disconnect(address, wait);
}

Status Bus::wait_for_peers(std::size_t count, const Wait& wait) const {
  return std::shared_ptr { engine_ } -> wait_for_peers(count, wait);
}

Buffer Bus::borrow(std::size_t size) const {
  if (size > engine_->max_message_bytes()) {
    throw Exception{Errc::limit_exceeded,
                    fmt::format("cannot borrow {} bytes, over the limit of {} for a message; send "
                                "it in parts, or raise BusOptions::max_message_bytes at both ends",
                                size, engine_->max_message_bytes())};
  }
  std::shared_ptr<std::byte[]> memory = engine_->open_transport()->pool()->allocate(size);
  if (!memory) memory = std::make_unique_for_overwrite<std::byte[]>(size);
  return {std::move(memory), size};
}

Stats Bus::stats() const { return engine_->stats(); }

Result<std::vector<Stats>> Bus::peer_stats(const Wait& wait) const {
  return std::shared_ptr { engine_ } -> peer_stats(wait);
}

Result<std::vector<Forgotten>> Bus::forget_group(std::string_view pattern, std::string_view group,
                                                 const Wait& wait) const {
  return std::shared_ptr { engine_ } -> forget_group(pattern, group, wait);
}

Status Bus::close(const Wait& wait) {
  return std::shared_ptr { engine_ } -> close(wait);
}

Function<bool()> detail::open_check(Bus& bus) {
  return [engine = Access::engine(bus)] { return engine->is_open(); };
}

}  // namespace towpath
