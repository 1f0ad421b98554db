#include "engine/outbox.hpp"

#include <span>

#include "protocol/wire/frame.hpp"

namespace towpath::detail {

void Outbox::add(protocol::LinkId link, const protocol::Packet& packet) {
  if (stretches_.empty() || stretches_.back().link != link) stretches_.push_back({link, 0});
  packets_.push_back(packet);
  ++stretches_.back().count;
}

void Outbox::send(transport::Transport::Sender& sender) {
  std::span<const protocol::Packet> rest = packets_;
  for (const auto& [link, count] : stretches_) {
    for (const protocol::Packet& packet : rest.first(count)) protocol::add_checksum(packet);
    sender.send(link, rest.first(count));
    rest = rest.subspan(count);
  }
  packets_.clear();
  stretches_.clear();
}

}  // namespace towpath::detail
