#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/shm/link.hpp"

namespace towpath::transport::shm {

/// A listener's end of one link through shared memory.
class AcceptedLink final : public Endpoint {
 public:
  /// Calls `listener` once it `has_ended`. Throws as `Link` does.
  AcceptedLink(Endpoint& listener, std::string address, LinkEnd end);

  bool serve(bool has_news) override;
  void send(LinkId /*link*/, std::span<const Packet> burst) override { link_->send(burst); }
  void drop(LinkId /*link*/) override { hang_up(); }

  [[nodiscard]] bool has_ended() const noexcept { return !link_; }

 private:
  void hang_up();

  Endpoint& listener_;
  const std::string address_;
  /// A dialler that has said nothing by then is hung up on.
  const Time silence_end_;
  std::unique_ptr<Link> link_;
  std::optional<LinkId> id_;
  std::vector<Packet> packets_;  // scratch
};

}  // namespace towpath::transport::shm
