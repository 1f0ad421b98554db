#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "engine/engine.hpp"
#include "interop/relay/outlet.hpp"
#include "interop/relay/subscriptions.hpp"
#include "protocol/topics/keeper.hpp"

namespace towpath::relaying {

/// A relay's store. It subscribes to all that the relay's own publishing peers send, and a thread
/// of its own takes each message to its stream's `Outlet`. A stream that is full holds up no other.
class Depot final : private protocol::Keeper {
 public:
  /// Opens all that is in `folder`, or throws. `known` outlives it, and is read under the lock.
  Depot(std::shared_ptr<detail::Engine> engine, const Subscriptions& known,
        const std::string& folder, std::uint64_t store_bytes);
  ~Depot() override;

  /// Ends its thread. The outlets close with the bus.
  void stop();
  /// This is a forked child, which must not destroy it: the thread and the folder's lock are the
  /// parent's.
  [[nodiscard]] bool is_inherited() const noexcept { return site_.engine->is_inherited(); }

 private:
  /// What has happened to a flow.
  struct News {
    enum class Kind : std::uint8_t { opened, stopped, closed, lost, silent };
    Kind kind = Kind::opened;
    const detail::Origin* origin = nullptr;
    std::shared_ptr<protocol::ReceiveFlow> flow = {};
    std::size_t min_destinations = 1;
    bool keep_last = false;
    std::vector<std::string> groups = {};
  };
  /// A flow that has neither stopped nor ended.
  struct Inflow {
    std::shared_ptr<const detail::Origin> origin;
    protocol::Source source;
    Outlet* outlet = nullptr;
  };
  /// An outlet that has something to do.
  struct Busy {
    std::vector<std::shared_ptr<protocol::ReceiveFlow>> unconfirmed_stops = {};
    Time retry_at = {};
    std::string trouble = {};
  };

  void on_open(const std::shared_ptr<protocol::ReceiveFlow>& flow, const wire::Open& open) override;
  void on_stop(const std::shared_ptr<protocol::ReceiveFlow>& flow) override;
  void on_loss(const protocol::ReceiveFlow& flow, bool may_return) override;
  void on_end(const protocol::ReceiveFlow& flow) override;
  void tell(News news);

  void restore();
  void serve();
  /// Whether there was anything to take.
  bool take_in();
  /// Likewise.
  bool hear_news();
  void hear(News& news);
  Outlet& outlet_for(Stream stream);
  [[nodiscard]] std::vector<Outlet*> other_forms_of(const Outlet& outlet);
  /// Returns when to call it again at the latest.
  Time advance();
  void advance(Outlet& outlet, Busy& busy);
  void report(const Outlet& outlet, const Error& why);

  Outlet::Site site_;
  const Subscriptions& known_;
  std::vector<News> news_;  // under the bus's lock
  std::map<std::string, Outlet> outlets_;
  std::map<const detail::Origin*, Inflow> inflows_;
  std::map<Outlet*, Busy> busy_;
  std::optional<detail::RawSubscription> subscription_;
  std::atomic<bool> is_stopping_{false};
  std::once_flag stopped_;
  std::thread thread_;
};

}  // namespace towpath::relaying
