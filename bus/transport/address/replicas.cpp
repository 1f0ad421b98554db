#include "transport/address/replicas.hpp"

#include <algorithm>

namespace towpath::transport {

Replicas::Replicas(Loop& loop, Target target) : Endpoint{loop}, target_{std::move(target)} {}

bool Replicas::serve(bool /*has_news*/) {
  if (!lookup_) {
    if (Clock::now() < next_lookup_) return false;
    lookup_.emplace(target_.address, loop().resolve(), bell());
  }
  const std::optional<Result<std::vector<Address>>> found = lookup_->result();
  if (!found) return false;
  lookup_.reset();
  if (*found) {
    follow(**found);
  } else {
    report(target_.address.text(), found->error());
  }
  next_lookup_ = Clock::now() + backoff_.next();
  call_at(next_lookup_);
  return false;
}

void Replicas::trust(const std::vector<PublicKey>& keys) {
  target_.trusted = keys;
  for (const auto& [host, dialler] : diallers_) dialler->trust(keys);
}

std::vector<LinkId> Replicas::links() const {
  std::vector<LinkId> all;
  for (const auto& [host, dialler] : diallers_) {
    for (const LinkId link : dialler->links()) all.push_back(link);
  }
  return all;
}

void Replicas::follow(const std::vector<Address>& addresses) {
  const std::size_t gone = std::erase_if(diallers_, [&](const auto& entry) {
    return !entry.second->is_linked() &&
           std::ranges::find(addresses, entry.first, &Address::name) == addresses.end();
  });
  const std::size_t kept = diallers_.size();
  // Each dialler applies the plaintext rule to its own address.
  for (const Address& address : addresses) {
    std::unique_ptr<Dialler>& dialler = diallers_[address.name];
    if (dialler) continue;
    dialler = std::make_unique<Dialler>(
        loop(), Target{address, target_.server_key, target_.trusted}, dial_socket);
  }
  if (gone == 0 && diallers_.size() == kept) return;
  std::vector<std::string> replicas;
  replicas.reserve(diallers_.size());
  for (const auto& [host, dialler] : diallers_) replicas.push_back(target_.address.at(host).text());
  report_replicas(target_.address.text(), std::move(replicas));
}

}  // namespace towpath::transport
