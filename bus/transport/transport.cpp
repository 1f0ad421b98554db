#include "transport/transport.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transport/address/replicas.hpp"
#include "transport/dialler.hpp"
#include "transport/inproc/inproc.hpp"
#include "transport/resources.hpp"
#include "transport/shm/knock.hpp"
#include "transport/shm/pool_keeper.hpp"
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
      : loop{std::move(security), std::move(resolve), std::move(reader_poller)} {
    loop.pool() = pool_keeper.pool();
  }

  [[nodiscard]] Security copy_security() {
    const std::lock_guard lock{loop.mutex()};
    return loop.security();
  }
  void announce_security() {
    for (const Entry& entry : entries) entry.endpoint->on_security();
  }

  Loop loop;
  shm::PoolKeeper pool_keeper{loop};
  std::vector<Entry> entries;  // under the loop's mutex
};

Transport::Transport(Security security, Resolve resolve,
                     std::shared_ptr<ReaderPoller> reader_poller)
    : impl_{std::make_unique<Impl>(std::move(security), std::move(resolve),
                                   std::move(reader_poller))} {}

Transport::~Transport() { const Sender after_the_last{*this}; }

Transport::Sender::Sender(Transport& transport)
    : loop_{transport.impl_->loop}, lock_{loop_.mutex()} {}

void Transport::Sender::send(LinkId link, std::span<const Packet> packets) {
  Endpoint* const owner = loop_.owner_of(link);
  while (owner != nullptr && !packets.empty()) {
    const Burst burst = first_burst(packets);
    owner->send(link, burst);
    packets = packets.subspan(burst.size());
  }
}

void Transport::Sender::set_deadline(Time deadline) { loop_.set_deadline(deadline); }

std::string Transport::listen(std::string_view address) {
  Loop& loop = impl_->loop;
  const Address parsed = Address::parse(address);
  const Security security = impl_->copy_security();
  check_listener(security, parsed);
  std::optional<Binding> binding;
  if (parsed.scheme != Address::Scheme::inproc) {
    binding = bind_address(parsed, security, loop.resolve());
  }
  std::string actual = (binding ? binding->address : parsed).text();

  const std::lock_guard lock{loop.mutex()};
  std::unique_ptr<Endpoint> endpoint =
      binding ? std::make_unique<Listener>(loop, std::move(*binding)) : listen_inproc(loop, parsed);
  impl_->entries.push_back({std::string{address}, actual, std::move(endpoint)});
  return actual;
}

void Transport::connect(std::string_view address, const std::vector<PublicKey>& server_keys,
                        bool all) {
  Loop& loop = impl_->loop;
  Target target{.address = Address::parse_target(address), .trusted = server_keys};
  if (!server_keys.empty()) target.server_key = server_keys.front();
  const bool is_all = all && target.address.has_host_name();

  const std::lock_guard lock{loop.mutex()};
  check_target(loop.security(), target);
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
  switch (target.address.scheme) {
    case Address::Scheme::tcp:
      if (is_all) {
        endpoint = std::make_unique<Replicas>(loop, target);
      } else {
        endpoint = std::make_unique<Dialler>(loop, target, dial_socket);
      }
      break;
    case Address::Scheme::ipc:
      endpoint = std::make_unique<Dialler>(loop, target, shm::dial);
      break;
    case Address::Scheme::inproc:
      endpoint = std::make_unique<Dialler>(loop, target, dial_inproc);
      break;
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

std::optional<PublicKey> Transport::public_key() const {
  const std::lock_guard lock{impl_->loop.mutex()};
  const std::optional<KeyPair>& keys = impl_->loop.security().keys;
  return keys ? std::optional{keys->public_key()} : std::nullopt;
}

void Transport::use_keys(const KeyPair& keys) {
  const std::lock_guard lock{impl_->loop.mutex()};
  const auto listeners =
      std::ranges::count_if(impl_->entries, [](const Impl::Entry& entry) { return !entry.target; });
  // So that it does not fail half way.
  require_descriptors(static_cast<std::size_t>(listeners) * (descriptors_per_socket + 1));
  impl_->loop.security().keys = keys;
  for (Impl::Entry& entry : impl_->entries) {
    if (std::unique_ptr<Endpoint> next = entry.endpoint->successor()) entry.endpoint.swap(next);
  }
  impl_->announce_security();
}

void Transport::admit(const PublicKey& key) {
  const std::lock_guard lock{impl_->loop.mutex()};
  std::vector<PublicKey>& allowed = impl_->loop.security().allowed;
  if (std::ranges::count(allowed, key) > 0) return;
  allowed.push_back(key);
  impl_->announce_security();
}

std::vector<PublicKey> Transport::admitted() const { return impl_->copy_security().allowed; }

void Transport::trust(std::string_view address, const std::vector<PublicKey>& server_keys) {
  const std::lock_guard lock{impl_->loop.mutex()};
  for (Impl::Entry& entry : impl_->entries) {
    if (!entry.is_named(address) || !entry.target || !entry.target->server_key) continue;
    if (entry.target->trusted != server_keys) entry.endpoint->trust(server_keys);
    entry.target->trusted = server_keys;
    return;
  }
  throw Exception{
      Errc::not_found,
      fmt::format("cannot trust keys at {}: give an address as it was given to connect, "
                  "with a server key",
                  address)};
}

void Transport::prefer(const std::string& key) {
  const std::lock_guard lock{impl_->loop.mutex()};
  for (const Impl::Entry& entry : impl_->entries) {
    if (!entry.target) continue;
    std::vector<PublicKey> keys = entry.target->trusted;
    const auto found = std::ranges::find(keys, key, &PublicKey::text);
    if (found == keys.end()) continue;
    std::iter_swap(keys.begin(), found);
    entry.endpoint->trust(keys);
  }
}

bool Transport::revoke(const PublicKey& key) {
  const std::lock_guard lock{impl_->loop.mutex()};
  bool was_known = std::erase(impl_->loop.security().allowed, key) > 0;
  impl_->announce_security();
  for (Impl::Entry& entry : impl_->entries) {
    if (!entry.target || std::erase(entry.target->trusted, key) == 0) continue;
    entry.endpoint->trust(entry.target->trusted);
    was_known = true;
  }
  return was_known;
}

bool Transport::accepts(const std::string& key, bool is_dialled) const {
  const auto has_key = [&](const std::vector<PublicKey>& keys) {
    return std::ranges::find(keys, key, &PublicKey::text) != keys.end();
  };
  const std::lock_guard lock{impl_->loop.mutex()};
  if (!is_dialled) return has_key(impl_->loop.security().allowed);
  return std::ranges::any_of(impl_->entries, [&](const Impl::Entry& entry) {
    return entry.target && has_key(entry.target->trusted);
  });
}

std::shared_ptr<shm::Pool> Transport::pool() const { return impl_->pool_keeper.pool(); }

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

std::uint64_t Transport::wait(std::vector<LinkEvent>& events) { return impl_->loop.wait(events); }

std::uint64_t Transport::serve_reader(std::vector<LinkEvent>& events, bool is_busy) {
  return impl_->loop.serve_reader(events, is_busy);
}

void Transport::wake() noexcept { impl_->loop.wake(); }

}  // namespace towpath::transport
