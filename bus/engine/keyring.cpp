// The transport knows which keys may link, and the node what they may do. One step changes both, so
// no hello is judged by half a change.
#include <towpath/bus/keyring.hpp>

#include "engine/engine.hpp"

namespace towpath {
namespace {

/// Runs `change(transport)` in a step.
template <typename Change>
auto with_keys(detail::Engine& engine, Change change) {
  engine.require_own_process();
  return engine.in_step([&] {
    transport::Transport& sockets = engine.sockets();
    if (!sockets.public_key()) {
      throw Exception{Errc::invalid_argument,
                      "this bus has no keys to change; make it with Security::keys"};
    }
    return change(sockets);
  });
}

}  // namespace

void Keyring::admit(const PublicKey& key, const Rights& rights) const {
  const protocol::Limits limits = protocol::limits_of(rights);
  with_keys(*engine_, [&](transport::Transport& sockets) {
    sockets.admit(key);
    engine_->node().limit(key.text(), limits);
    engine_->node().review_keys();
  });
}

bool Keyring::revoke(const PublicKey& key) const {
  return with_keys(*engine_, [&](transport::Transport& sockets) {
    const bool was_known = sockets.revoke(key);
    engine_->node().limit(key.text(), nullptr);
    engine_->node().review_keys();
    return was_known;
  });
}

std::vector<PublicKey> Keyring::admitted() const {
  return with_keys(*engine_, [](transport::Transport& sockets) { return sockets.admitted(); });
}

void Keyring::trust(std::string_view address, const std::vector<PublicKey>& server_keys) const {
  with_keys(*engine_, [&](transport::Transport& sockets) {
    sockets.trust(address, server_keys);
    engine_->node().review_keys();
  });
}

Status Keyring::rotate(const KeyPair& keys, const Wait& wait) const {
  const std::shared_ptr<detail::Engine> engine = engine_;  // a hook may destroy this meanwhile
  protocol::KeyService& service = engine->key_service();
  const std::optional<Status> settled =
      with_keys(*engine, [&](transport::Transport& sockets) -> std::optional<Status> {
        if (service.is_proposing()) {
          return Error{Errc::already_exists, "this bus is changing to another key already"};
        }
        if (sockets.public_key() == keys.public_key()) return Status{};
        service.propose(keys.public_key().text());
        return std::nullopt;
      });
  if (settled) return *settled;

  const Status waited = engine->await_that(wait, [&] { return service.has_all_answers(); });
  return with_keys(*engine, [&](transport::Transport& sockets) {
    Status agreed = service.conclude(waited);
    if (!agreed) return agreed;
    sockets.use_keys(keys);
    engine->node().hang_up_encrypted_links();
    return agreed;
  });
}

}  // namespace towpath
