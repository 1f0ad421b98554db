// How the simulated network carries frames, and how it fails to.
#include <algorithm>

#include "simulation/connection.hpp"

namespace towpath::simulation {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

/// How long a listener that has dropped a link lets its last frames leave.
constexpr Duration parting_time = milliseconds{500};

Duration scaled(Duration span, double factor) {
  return std::chrono::duration_cast<Duration>(span * factor);
}

void flip_a_bit(protocol::Packet& packet, Random& random) {
  SharedBytes& part = !packet.body.empty() && random.chance(0.5) ? packet.body : packet.head;
  Bytes copy{part.begin(), part.end()};
  const std::size_t bit = random.below(8 * copy.size());
  copy[bit / 8] ^= std::byte{1} << bit % 8;
  part = SharedBytes{std::move(copy)};
}

}  // namespace

void Network::connect(HostId from, HostId to) {
  routes_.push_back({from, to});
  if (hosts_[from].process) dial_later(routes_.size() - 1);
}

void Network::dial_later(std::size_t route) {
  Duration& backoff = routes_[route].backoff;
  const Duration pause = backoff * 3 / 4 + random_.up_to(backoff / 2);
  backoff = std::clamp<Duration>(2 * backoff, milliseconds{5}, protocol::longest_redial * 4 / 5);
  const std::weak_ptr dialler = hosts_[routes_[route].from].process;
  after(pause, [this, route, dialler] {
    if (!dialler.expired()) dial(route);
  });
}

void Network::dial(std::size_t route) {
  const Host& from = hosts_[routes_[route].from];
  const Host& to = hosts_[routes_[route].to];
  if (!to.process || now_ < std::max(from.partitioned_until, to.partitioned_until)) {
    dial_later(route);
    return;
  }
  const Duration latency = random_.one_of<Duration>(
      {microseconds{30}, microseconds{100}, microseconds{500}, milliseconds{3}});
  open_link(
      std::make_shared<Connection>(Connection{route, latency, {{{from.process}, {to.process}}}}),
      0);
}

void Network::open_link(const Shared& connection, std::size_t side) {
  Process& process = *connection->sides[side].process.lock();
  const protocol::LinkId link = connection->sides[side].link = ++process.last_link_;
  process.links_.emplace(link, connection);
  const Route& route = routes_[connection->route];
  const HostId other = side == 0 ? route.to : route.from;
  trace("{} has link {} with {}", process.node_.config().name, link, hosts_[other].config.name);
  process.give([this, &process, link, side, other] {
    process.node_.on_link_up(link, side == 0, "sim://" + hosts_[other].config.name, "");
  });
}

void Network::forget_link(const Shared& connection, std::size_t side) {
  Connection::Side& end = connection->sides[side];
  end.process.lock()->links_.erase(std::exchange(end.link, 0));
}

void Network::transmit(const Shared& connection, std::size_t side, protocol::Packet packet) {
  require(std::max(packet.head.size(), packet.body.size()) <= protocol::max_part_bytes,
          "a frame has parts of {} and {} bytes", packet.head.size(), packet.body.size());
  Connection::Side& to = connection->sides[1 - side];
  if (to.is_severed) return;
  if (faults_ && random_.chance(faults_->damage)) {
    ++fault_count_;
    trace("a frame is damaged on route {}", connection->route);
    flip_a_bit(packet, random_);
  }
  // The transport aligns what it receives.
  if (reinterpret_cast<std::uintptr_t>(packet.body.data()) % 8 != 0) {
    packet.body = SharedBytes::copy_of(packet.body);
  }
  const std::size_t size = packet.head.size() + packet.body.size();
  if (wears_out(connection, size)) return;
  bytes_carried_ += size;
  const Time first_byte =
      now_ + shape_.delay + connection->latency + random_.up_to(connection->latency);
  const Duration span =
      scaled(std::chrono::seconds{1}, static_cast<double>(size) / shape_.bytes_per_second);
  const Time at = std::max(first_byte, to.arrivals.empty() ? now_ : to.arrivals.back().at) + span;
  to.arrivals.push_back({at, std::move(packet), span});
  pump(connection, 1 - side);
  if (faults_) strike(connection, side);
}

bool Network::wears_out(const Shared& connection, std::size_t size) {
  if (shape_.most_bytes_to_cut == 0) return false;
  std::optional<std::size_t>& left = connection->bytes_left;
  if (!left) left = random_.between(shape_.least_bytes_to_cut, shape_.most_bytes_to_cut);
  if (size <= *left) {
    *left -= size;
    return false;
  }
  bytes_carried_ += std::exchange(*left, 0);
  ++fault_count_;
  trace("a connection on route {} is cut in the middle of a packet", connection->route);
  for (const std::size_t to : {0U, 1U}) sever(connection, to, false, shape_.delay);
  return true;
}

void Network::shape(const Shape& shape) {
  const double slowdown = shape_.bytes_per_second / shape.bytes_per_second;
  shape_ = shape;
  for (const Host& host : hosts_) {
    if (!host.process) continue;
    for (const auto& [link, connection] : host.process->links_) {
      Time last = now_;
      Duration shift = {};
      const std::size_t to = connection->side_of(*host.process, link);
      for (Connection::Arrival& arrival : connection->sides[to].arrivals) {
        const Duration left = std::clamp(arrival.at - now_, Duration{}, arrival.span);
        shift += scaled(left, slowdown) - left;
        arrival.span = scaled(arrival.span, slowdown);
        arrival.at = last = std::max(last, arrival.at + shift);
      }
      connection->sides[to].is_pumping = false;  // the next arrival may be due sooner
      pump(connection, to);
    }
  }
}

void Network::strike(const Shared& connection, std::size_t side) {
  const Route& route = routes_[connection->route];
  const auto note = [&](std::string_view fault) {
    ++fault_count_;
    trace("{} between {} and {}", fault, hosts_[route.from].config.name,
          hosts_[route.to].config.name);
  };
  if (random_.chance(faults_->cut)) {
    note("a cut");
    for (const std::size_t to : {0U, 1U})
      sever(connection, to, true, random_.up_to(milliseconds{2}));
  } else if (random_.chance(faults_->one_sided_cut)) {
    note("a one-sided cut");
    const std::size_t unaware = random_.chance(0.8) ? 1 : 0;
    sever(connection, 1 - unaware, true, {});
    connection->sides[unaware].stalled_until = now_ + fault_span();
    sever(connection, unaware, false, random_.chance(0.5) ? Duration::max() : fault_span());
  } else if (random_.chance(faults_->link_stall)) {
    note("a stall");
    const Time until = connection->sides[1 - side].stalled_until = now_ + fault_span();
    if (random_.chance(0.5)) connection->sides[side].stalled_until = until;
  }
}

void Network::sever(const Shared& connection, std::size_t to, bool loses_frames, Duration delay) {
  Connection::Side& end = connection->sides[to];
  if (std::exchange(end.is_severed, true)) return;
  if (loses_frames) end.arrivals.resize(random_.below(end.arrivals.size() + 1));
  if (delay == Duration::max()) return;
  end.arrivals.push_back({now_ + connection->latency + delay, std::nullopt});
  pump(connection, to);
}

void Network::hang_up(const Shared& connection, std::size_t side, bool loses_frames,
                      Duration delay) {
  Connection::Side& end = connection->sides[side];
  end.is_severed = true;
  end.arrivals.clear();
  sever(connection, 1 - side, loses_frames, delay);
}

void Network::pump(const Shared& connection, std::size_t to) {
  Connection::Side& end = connection->sides[to];
  if (end.arrivals.empty() || std::exchange(end.is_pumping, true)) return;
  const auto due = [this, &end, route = connection->route] {
    return std::max({now_, end.arrivals.front().at, end.stalled_until,
                     hosts_[routes_[route].from].partitioned_until,
                     hosts_[routes_[route].to].partitioned_until});
  };
  after(due() - now_, [this, connection, to, due, turn = ++end.pumps] {
    Connection::Side& side = connection->sides[to];
    if (side.pumps != turn) return;
    while (!side.arrivals.empty() && due() == now_) arrive(connection, to);
    side.is_pumping = false;
    pump(connection, to);
  });
}

void Network::arrive(const Shared& connection, std::size_t to) {
  Connection::Side& end = connection->sides[to];
  std::optional<protocol::Packet> packet = std::move(end.arrivals.front().packet);
  end.arrivals.pop_front();
  if (packet) end.bytes += packet->head.size() + packet->body.size();
  const std::shared_ptr<Process> process = end.process.lock();
  if (!process) {  // a listener that died before it heard of this connection
    hang_up(connection, to, false, {});
    return;
  }
  protocol::Node& node = process->node_;
  if (packet) {
    if (end.link == 0) open_link(connection, to);
    process->give([&node, link = end.link, whole = std::make_unique<protocol::Packet>(*packet)] {
      node.on_frame(link, protocol::parse_frame(*whole));
    });
    return;
  }
  if (end.link == 0) return;
  trace("{} sees link {} go down", node.config().name, end.link);
  process->give([&node, link = end.link] { node.on_link_down(link); });
  forget_link(connection, to);
  if (to == 0) dial_later(connection->route);
}

// A process's side of the driver

void Process::send(protocol::LinkId link, const protocol::Packet& packet) {
  protocol::add_checksum(packet);
  const auto known = links_.find(link);
  if (!is_alive_ || known == links_.end()) return;
  network_.transmit(known->second, known->second->side_of(*this, link), packet);
}

void Process::drop(protocol::LinkId link) {
  const auto known = links_.find(link);
  if (!is_alive_ || known == links_.end()) return;
  network_.trace("{} drops link {}", node_.config().name, link);
  const std::shared_ptr<Connection> connection = known->second;
  const std::size_t side = connection->side_of(*this, link);
  network_.forget_link(connection, side);
  if (side == 1) return network_.hang_up(connection, side, false, parting_time);
  network_.hang_up(connection, side, network_.faults_.has_value(), {});
  network_.dial_later(connection->route);
}

std::uint64_t Process::bytes_received(protocol::LinkId link) {
  const auto known = links_.find(link);
  if (known == links_.end()) return 0;
  const Connection::Side& end = known->second->sides[known->second->side_of(*this, link)];
  if (end.arrivals.empty()) return end.bytes;
  const Connection::Arrival& next = end.arrivals.front();
  const Duration left = next.at - network_.now_;
  if (left <= Duration{} || left >= next.span) return end.bytes;  // held up, or yet to begin
  const double share = 1 - left / std::chrono::duration<double>{next.span};
  return end.bytes + static_cast<std::uint64_t>(share * static_cast<double>(next.size()));
}

void Process::confirm(protocol::LinkId link) {
  if (const auto known = links_.find(link); known != links_.end()) {
    network_.routes_[known->second->route].backoff = milliseconds{5};
  }
}

}  // namespace towpath::simulation
