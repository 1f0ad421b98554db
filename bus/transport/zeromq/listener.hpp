#pragma once

#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "transport/loop/loop.hpp"
#include "transport/shm/accepted_link.hpp"

namespace towpath::transport {

/// A ROUTER on one tcp or ipc address.
///
/// Messages name their connection by routing id, and the monitor names it by descriptor. A link's
/// first message carries both. But the two streams are not ordered against each other, and the
/// system reuses descriptors, so a link is tied to the newest connection that has had its number.
/// That may end a dead link late, at its next send; it never ends a live one.
///
/// A ROUTER has no call to end one connection, so the listener shuts down its descriptor: when its
/// link was dropped, or when it has never sent a message.
class Listener final : public Endpoint {
 public:
  Listener(Loop& loop, Binding binding);
  ~Listener() override;

  bool serve(bool has_news) override;
  void send(LinkId link, std::span<const Packet> burst) override;
  void drop(LinkId link) override;
  void on_security() override { socket_.allow(loop().security().allowed); }
  [[nodiscard]] std::unique_ptr<Endpoint> successor() override;
  [[nodiscard]] std::uint64_t bytes_received(LinkId link) const override;
  [[nodiscard]] std::vector<LinkId> links() const override;

 private:
  struct Connection {
    int descriptor = -1;
    std::vector<LinkId> links = {};
    /// It has made a link or been reported, so its end is no news.
    bool is_explained = false;
    /// Once it has ended: `received_` when it was last heard from.
    std::uint64_t last_heard = 0;
    /// How many sweeps have found it without a message. Unlike time, they stop with the process.
    std::size_t silent_sweeps = 0;
    /// The routing id that is heard no more.
    std::string unwanted_id = {};
    Time hang_up_at = Time::max();
  };
  struct Route {
    std::string id;
    std::string key;
    int descriptor = -1;
    std::uint64_t last_heard = 0;
    bool is_broken = false;
  };

  bool read_monitor();
  void on_disconnected(int descriptor);
  bool read_packet();
  void deliver_burst(LinkId link);
  void accept(std::string id, zmq::message_t& part);
  void answer_knock(const std::string& id, int descriptor);
  Connection& connection_of(int descriptor);
  [[nodiscard]] std::string key_of(zmq::message_t& part) const;
  [[nodiscard]] bool is_drained(const Connection& connection) const;
  void finish(const Connection& connection);
  void end(LinkId link, Error why);

  // In listener_hang_ups.cpp.
  void condemn(Connection& connection, std::string id);
  /// Does what is due.
  void tend(Time now);
  void sweep(Time now);
  void hang_up(int descriptor, Time now);

  const Address address_;
  Socket socket_{zmq::socket_type::router, protocol::max_part_bytes};
  std::unordered_map<std::string, LinkId> links_by_id_;
  std::unordered_map<LinkId, Route> routes_;
  std::unordered_map<int, Connection> open_;
  /// Ended, but their last packets may still be queued.
  std::list<Connection> ended_;
  std::list<shm::AcceptedLink> in_memory_;
  std::uint64_t received_ = 0;
  /// Refusals are reported without their descriptor, some time before the connection ends.
  std::size_t refused_but_open_ = 0;
  bool is_monitor_behind_ = false;

  /// A number to duplicate a connection onto, so that hanging up needs no free descriptor.
  Descriptor spare_;
  Time next_sweep_ = Clock::now();
  Time next_tending_ = next_sweep_;
  Time turn_asked_for_ = Time::max();
  /// After this process has stood still, connections end because their peers tired of waiting.
  Time excused_until_;

  std::vector<Packet> burst_;  // scratch
};

}  // namespace towpath::transport
