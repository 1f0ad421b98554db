#include "transport/transport.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transport/address/replicas.hpp"
#include "transport/dialler.hpp"
#include "transport/inproc/inproc.hpp"
#include "transport/resources.hpp"
#include "transport/zeromq/listener.hpp"
#include "transport/zeromq/packets.hpp"

namespace towpath::transport {

class Transport::Impl {
 public:
  /// One call of `listen` or `connect`.
  struct Entry {
    std::string given;
    /// What `listen` returned, or the checked form of what `connect` was given.
    std::string actual;
    std::unique_ptr<Endpoint> endpoint;
    std::optional<Target> target = {};
    bool is_all = false;

    [[nodiscard]] bool is_named(std::string_view address) const {
      return address == given || address == actual;
    }
  };

  Impl(Security security, Resolve resolve, std::shared_ptr<ReaderPoller> reader_poller)
      : loop{std::move(security), std::move(resolve), std::move(reader_poller)} {}

  Loop loop;
  std::vector<Entry> entries;  // under the loop's mutex
};

Transport::Transport(Security security, Resolve resolve,
                     std::shared_ptr<ReaderPoller> reader_poller)
    : impl_{std::make_unique<Impl>(std::move(security), std::move(resolve),
                                   std::move(reader_poller))} {}

Transport::~Transport() = default;

std::string Transport::listen(std::string_view address) {
  Loop& loop = impl_->loop;
  const Address parsed = Address::parse(address);
  check_listener(loop.security(), parsed);
  std::optional<Binding> binding;
  if (parsed.scheme != Address::Scheme::inproc) {
    binding = bind_address(parsed, loop.security(), loop.resolve());
  }
  std::string actual = (binding ? binding->address : parsed).text();

  const std::lock_guard lock{loop.mutex()};
  std::unique_ptr<Endpoint> endpoint =
      binding ? std::make_unique<Listener>(loop, std::move(*binding)) : listen_inproc(loop, parsed);
  impl_->entries.push_back({std::string{address}, actual, std::move(endpoint)});
  return actual;
}

void Transport::connect(std::string_view address, const std::optional<PublicKey>& server_key,
                        bool all) {
  Loop& loop = impl_->loop;
  const Target target{Address::parse_target(address), server_key};
  check_target(loop.security(), target);
  const bool is_all = all && target.address.has_host_name();

  const std::lock_guard lock{loop.mutex()};
  for (const Impl::Entry& entry : impl_->entries) {
    if (!entry.target || entry.target->address != target.address) continue;
    if (entry.target == target && entry.is_all == is_all) return;
    throw Exception{
        Errc::already_exists,
        fmt::format("already connected to {} in another way; disconnect first", address)};
  }
  const bool is_inproc = target.address.scheme == Address::Scheme::inproc;
  if (!is_inproc) {  // the caller should hear of a shortage, which a dialler would wait out
    loop.hold_context();
    require_descriptors(descriptors_per_socket);
  }
  std::unique_ptr<Endpoint> endpoint;
  if (is_all) {
    endpoint = std::make_unique<Replicas>(loop, target);
  } else {
    endpoint = std::make_unique<Dialler>(loop, target, is_inproc ? dial_inproc : dial_socket);
  }
  impl_->entries.push_back(
      {std::string{address}, target.address.text(), std::move(endpoint), target, is_all});
}

void Transport::disconnect(std::string_view address) {
  const std::lock_guard lock{impl_->loop.mutex()};
  const auto is_meant = [&](const Impl::Entry& entry) { return entry.is_named(address); };
  if (std::erase_if(impl_->entries, is_meant) == 0) {
    throw Exception{Errc::not_found,
                    fmt::format("cannot disconnect from {}: give an address as it was given to "
                                "connect, or as listen returned it",
                                address)};
  }
}

std::vector<LinkId> Transport::links_of(std::string_view address) const {
  const std::lock_guard lock{impl_->loop.mutex()};
  std::vector<LinkId> links;
  for (const Impl::Entry& entry : impl_->entries) {
    if (!entry.is_named(address)) continue;
    for (const LinkId link : entry.endpoint->links()) links.push_back(link);
  }
  std::ranges::sort(links);
  return links;
}

void Transport::send(LinkId link, std::span<const Packet> packets) {
  const std::lock_guard lock{impl_->loop.mutex()};
  Endpoint* const owner = impl_->loop.owner_of(link);
  while (owner != nullptr && !packets.empty()) {
    const Burst burst = first_burst(packets);
    owner->send(link, burst);
    packets = packets.subspan(burst.size());
  }
}

void Transport::drop(LinkId link) {
  const std::lock_guard lock{impl_->loop.mutex()};
  impl_->loop.drop(link);
}

void Transport::confirm(LinkId link) {
  const std::lock_guard lock{impl_->loop.mutex()};
  if (Endpoint* const owner = impl_->loop.owner_of(link)) owner->confirm();
}

std::uint64_t Transport::bytes_received(LinkId link) const {
  const std::lock_guard lock{impl_->loop.mutex()};
  const Endpoint* const owner = impl_->loop.owner_of(link);
  return owner != nullptr ? owner->bytes_received(link) : 0;
}

void Transport::wait() { impl_->loop.wait(); }

void Transport::set_deadline(Time deadline) { impl_->loop.set_deadline(deadline); }

bool Transport::serve_reader() { return impl_->loop.serve_reader(); }

void Transport::take(std::vector<LinkEvent>& events) { impl_->loop.take(events); }

void Transport::wake() noexcept { impl_->loop.wake(); }

}  // namespace towpath::transport
