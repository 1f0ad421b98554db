#pragma once

#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "transport/loop.hpp"

namespace towpath::transport {

/// A ROUTER on one tcp or ipc address.
///
/// Messages name their connection by routing id, and the monitor names it by descriptor. A link's
/// first message carries both. But the two streams are not ordered against each other, and the
/// system reuses descriptors, so a link is tied to the newest connection that has had its number.
/// That may end a dead link late, at its next send; it never ends a live one.
class Listener final : public Endpoint {
 public:
  Listener(Loop& loop, Binding binding);
  ~Listener() override;

  bool serve(bool has_news) override;
  void send(LinkId link, std::span<const Packet> burst) override;
  void drop(LinkId link) override;

 private:
  struct Connection {
    int descriptor = -1;
    std::vector<LinkId> links = {};
    /// It has made a link or been reported, so its end is no news.
    bool is_explained = false;
    /// Once it has ended: `received_` when it was last heard from.
    std::uint64_t last_heard = 0;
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
  Connection& connection_of(int descriptor);
  [[nodiscard]] std::string key_of(zmq::message_t& part) const;
  [[nodiscard]] bool is_drained(const Connection& connection) const;
  void finish(const Connection& connection);
  void end(LinkId link, Error why);

  const Address address_;
  Socket socket_{zmq::socket_type::router, protocol::max_part_bytes};
  std::unordered_map<std::string, LinkId> links_by_id_;
  std::unordered_map<LinkId, Route> routes_;
  std::unordered_map<int, Connection> open_;
  /// Ended, but their last packets may still be queued.
  std::list<Connection> ended_;
  std::uint64_t received_ = 0;
  /// Refusals are reported without their descriptor, some time before the connection ends.
  std::size_t refused_but_open_ = 0;
  bool is_monitor_behind_ = false;
  bool is_accept_failing_ = false;
  std::vector<Packet> burst_;  // scratch
};

}  // namespace towpath::transport
