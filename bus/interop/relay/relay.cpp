#include <towpath/interop/relay.hpp>

#include "engine/engine.hpp"
#include "interop/relay/depot.hpp"
#include "interop/relay/router.hpp"

namespace towpath {
namespace detail {

/// The router's share in its bus's statistics and closing.
class RelayCore final : public Participant {
 public:
  RelayCore(protocol::Node& node, protocol::Inspection& inspection, bool has_store)
      : router_{node, inspection, has_store} {}

  [[nodiscard]] relaying::Router& router() noexcept { return router_; }

  void stop_intake() override { router_.stop(); }
  void withdraw() override {}
  void add_stats(Stats& stats) const override { router_.add_stats(stats); }

 private:
  relaying::Router router_;
};

}  // namespace detail

Relay::Relay(RelayOptions options) : bus_{std::move(options.bus)} {
  detail::Engine& engine = *bus_.engine_;
  engine.in_step([&]() TOWPATH_BUS_LOCKED {
    core_ = std::make_shared<detail::RelayCore>(engine.node(), engine.inspection(),
                                                !options.store.empty());
    engine.enlist(core_);
  });
  if (options.store.empty()) return;
  depot_ = std::make_unique<relaying::Depot>(bus_.engine_, core_->router().subscriptions(),
                                             options.store, options.store_bytes);
}

Relay::~Relay() {
  if (depot_ && depot_->is_inherited()) [[maybe_unused]]
    const auto* left = depot_.release();
  if (depot_) depot_->stop();
}

Status Relay::close(const Wait& wait) {
  if (depot_) depot_->stop();
  return bus_.close(wait);
}

Relay::Relay(Relay&& other) noexcept = default;

Relay& Relay::operator=(Relay&& other) noexcept {
  Relay old{std::move(other)};
  core_.swap(old.core_);
  depot_.swap(old.depot_);
  std::swap(bus_, old.bus_);
  return *this;
}

}  // namespace towpath
