#include <towpath/interop/relay.hpp>

#include "engine/engine.hpp"
#include "interop/relay/router.hpp"

namespace towpath {
namespace detail {

/// The router's share in its bus's statistics and closing.
class RelayCore final : public Participant {
 public:
  explicit RelayCore(protocol::Node& node) : router_{node} {}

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
    core_ = std::make_shared<detail::RelayCore>(engine.node());
    engine.enlist(core_);
  });
}

Relay::~Relay() = default;

Relay::Relay(Relay&& other) noexcept = default;

Relay& Relay::operator=(Relay&& other) noexcept {
  Relay old{std::move(other)};
  core_.swap(old.core_);
  std::swap(bus_, old.bus_);
  return *this;
}

}  // namespace towpath
