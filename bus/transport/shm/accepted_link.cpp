#include "transport/shm/accepted_link.hpp"

namespace towpath::transport::shm {
namespace {

constexpr Duration longest_silence = std::chrono::seconds{7};

}  // namespace

AcceptedLink::AcceptedLink(Endpoint& listener, std::string address, LinkEnd end)
    : Endpoint{listener.loop()},
      listener_{listener},
      address_{std::move(address)},
      silence_end_{Clock::now() + longest_silence},
      link_{std::make_unique<Link>(*this, std::move(end))} {}

bool AcceptedLink::serve(bool has_news) {
  if (!link_) return false;
  DialAttempt::Progress progress = link_->advance(has_news, packets_);
  for (Packet& packet : packets_) {
    if (!id_) id_ = open_link(LinkEvent::Kind::accepted, address_, "");
    deliver(*id_, std::move(packet));
  }
  packets_.clear();
  if (progress.end) {
    if (progress.is_end_trouble) report(address_, *progress.end);
    if (id_) end_link(*id_, std::move(*progress.end));
    hang_up();
  } else if (!id_ && Clock::now() >= silence_end_) {
    hang_up();
  } else {
    call_at(id_ ? progress.due : silence_end_);
  }
  return progress.has_more;
}

void AcceptedLink::hang_up() {
  link_.reset();
  listener_.call();
}

}  // namespace towpath::transport::shm
