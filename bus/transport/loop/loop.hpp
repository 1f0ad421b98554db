#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "transport/loop/doorbell.hpp"
#include "transport/loop/reader_poller.hpp"
#include "transport/transport.hpp"
#include "transport/zeromq/socket.hpp"
#include "transport/zeromq/warm_heap.hpp"

namespace towpath::transport {

class Loop;

/// How many packets an endpoint reads before the others have their turn.
inline constexpr std::size_t packets_per_turn = 64;
/// How long input can go unread, if a busy reader does not come back for it.
inline constexpr Duration longest_postponement = std::chrono::microseconds{500};

/// A listener or a dialler: something that the loop serves, and that may own links.
/// Everything here runs under the loop's mutex.
class Endpoint {
 public:
  explicit Endpoint(Loop& loop);
  /// Its links go `down`.
  virtual ~Endpoint();
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  /// Takes one turn, whenever there may be something to do. `has_news` says that the monitor of
  /// its socket needs reading, or that a watched descriptor is readable. Returns whether it wants
  /// another turn at once.
  virtual bool serve(bool has_news) = 0;
  virtual void send(LinkId /*link*/, std::span<const Packet> /*burst*/) {}
  /// The link has been forgotten already.
  virtual void drop(LinkId /*link*/) {}
  /// Its link has proved good, so a dialler starts its back-off anew.
  virtual void confirm() {}
  /// The loop's `security` has changed.
  virtual void on_security() {}
  /// For a dialler: the server keys to try from now on, in order.
  virtual void trust(const std::vector<PublicKey>& /*keys*/) {}
  /// What must take its place when the bus has new keys, or null if it can go on.
  [[nodiscard]] virtual std::unique_ptr<Endpoint> successor() { return nullptr; }
  [[nodiscard]] virtual std::uint64_t bytes_received(LinkId /*link*/) const { return 0; }
  [[nodiscard]] virtual std::vector<LinkId> links() const;

  [[nodiscard]] Loop& loop() const { return loop_; }
  [[nodiscard]] Bell bell() const;
  /// Asks for a turn, from any thread.
  void call();
  /// Asks for a turn at `time`, in place of any earlier request. Only from `serve`.
  void call_at(Time time);
  /// Asks for turns when `socket` or its monitor has something.
  void watch(Socket& socket);
  /// Asks for turns, with news, while `descriptor` is readable.
  void watch(int descriptor);
  void unwatch(int descriptor) noexcept;
  /// What asks for a turn without news, among a `ReaderPoller`'s tokens.
  [[nodiscard]] std::uint64_t token() const noexcept;
  /// From `serve`. True if a busy reader will give it another turn before it next sleeps, so that
  /// its peer need wake nobody. It must still ask for a turn within `longest_postponement`.
  [[nodiscard]] bool postpone();
  /// Closes a watched socket, which lingers in the background.
  void retire(Socket& socket, std::chrono::milliseconds linger);
  void report(std::string address, Error trouble);

 protected:
  /// Whether the socket that it last retired still holds its descriptors.
  [[nodiscard]] bool is_still_closing() const;
  LinkId open_link(LinkEvent::Kind kind, std::string address, std::string key);
  void deliver(LinkId link, Packet packet);
  void end_link(LinkId link, Error why);
  void report_replicas(std::string address, std::vector<std::string> replicas);

 private:
  friend class Loop;

  Loop& loop_;
  EndpointId id_;
  EndpointId last_retired_ = 0;
  Time due_ = Time::max();
  bool is_queued_ = false;
  bool has_news_ = false;
  std::unordered_map<LinkId, std::string> addresses_;
};

/// Serves the endpoints of a transport in turn, and gathers their events.
class Loop {
 public:
  Loop(Security security, Resolve resolve, std::shared_ptr<ReaderPoller> reader_poller = nullptr);

  /// Guards the loop, its endpoints and their sockets. `wait` releases it while it waits.
  [[nodiscard]] std::mutex& mutex() const { return mutex_; }
  [[nodiscard]] const Resolve& resolve() const { return resolve_; }
  /// Set once, before any link is made.
  [[nodiscard]] std::shared_ptr<shm::Pool>& pool() noexcept { return pool_; }

  // These need the mutex held.

  [[nodiscard]] Security& security() { return security_; }
  /// Null for a link that has ended.
  [[nodiscard]] Endpoint* owner_of(LinkId link) const;
  void drop(LinkId link);
  /// Starts libzmq, if need be, and keeps it running. Throws as `Context::shared` does.
  void hold_context();
  [[nodiscard]] WarmHeap& warm_heap() { return warm_heap_; }
  /// Null if no thread but the loop's ever waits.
  [[nodiscard]] shm::RingWatch* ring_watch() const noexcept {
    return reader_poller_ ? &reader_poller_->rings_ : nullptr;
  }
  void set_deadline(Time deadline);

  // These take the mutex. See `Transport`.

  std::uint64_t wait(std::vector<LinkEvent>& events);
  std::uint64_t serve_reader(std::vector<LinkEvent>& events, bool is_busy);

  /// Waits until closed sockets have sent what they can. Not while another thread polls.
  void await_lingering();
  void wake() noexcept { doorbell_->wake(); }

 private:
  friend class Endpoint;

  /// Only within `wait`.
  void enqueue(EndpointId id, bool has_news);
  void on_readable(std::uint64_t token);
  void serve_round();
  void set_alarm();
  std::uint64_t take(std::vector<LinkEvent>& events);

  Security security_;  // under the mutex
  const Resolve resolve_;
  const std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();
  const std::shared_ptr<ReaderPoller> reader_poller_;
  Poller poller_;
  std::shared_ptr<shm::Pool> pool_;
  std::atomic<Time> next_alarm_{Time::max()};  // written under the mutex

  mutable std::mutex mutex_;
  Alarm alarm_;
  Time deadline_ = Time::max();
  /// Held from the first socket on, so that it is not made anew for each attempt to connect.
  std::shared_ptr<Context> context_;
  EndpointId last_endpoint_ = 0;
  LinkId last_link_ = 0;
  std::unordered_map<EndpointId, Endpoint*> endpoints_;
  std::unordered_map<LinkId, Endpoint*> owners_;
  std::set<std::pair<Time, EndpointId>> timers_;
  std::vector<LinkEvent> events_;
  std::uint64_t events_taken_ = 0;
  bool is_serving_busy_reader_ = false;
  std::vector<std::uint64_t> postponed_;
  WarmHeap warm_heap_;
  /// The monitors of closed sockets. Destroying them is what waits for last packets to leave.
  std::unordered_map<EndpointId, std::unique_ptr<Monitor>> lingering_;

  // The polling thread's own.
  std::vector<EndpointId> queue_;
  std::vector<std::uint64_t> tokens_;
  std::vector<EndpointId> round_;
};

}  // namespace towpath::transport
