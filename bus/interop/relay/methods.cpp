// How methods come and go. Their calls are in methods_calls.cpp.
#include "interop/relay/methods.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace towpath::relaying {

void Methods::announce(const Method& method, Session& to) {
  const protocol::Signature& signature = method.signature;
  const std::uint32_t request = to.announce(signature.request);
  const std::uint32_t reply = to.announce(signature.reply);
  protocol::ControlWriter& control = to.control();
  const auto name = control.text(method.name);
  control.add(wire::CreateOffer(control.builder(), method.number, name, request, reply,
                                signature.streams_requests, signature.streams_replies,
                                method.workers));
}

void Methods::announce_all(Session& to) const {
  for (const auto& [number, method] : methods_) {
    if (method.server != &to) announce(method, to);
  }
}

// The bus's own clients have seen the operation first, and refused a malformed one.
Status Methods::on_offer(Session& from, const wire::Offer& offer) {
  const Result<protocol::TypeRef> request = shared_type(node_, from, offer.request());
  const Result<protocol::TypeRef> reply = shared_type(node_, from, offer.reply());
  if (!request || !reply) return request ? reply.error() : request.error();
  if (methods_.size() >= protocol::max_handles) {
    return protocol::violation(
        fmt::format("a relay passes on at most {} methods", protocol::max_handles));
  }
  const std::string_view name = protocol::text_of(offer.name());
  if (!protocol::check_peer(node_, from, protocol::Right::serve, name) ||
      !protocol::check_self(node_, from, protocol::Right::call, name)) {
    return {};
  }
  const std::uint32_t number = numbering_.next(methods_);
  if (!theirs_.emplace(Theirs{from.epoch(), offer.method()}, number).second) {
    return protocol::violation("it used a method's number twice");
  }
  const Method& method = methods_[number] = {
      .number = number,
      .server = &from,
      .their_number = offer.method(),
      .lane = from.new_lane(),
      .name = std::string{name},
      .signature = {*request, *reply, offer.streams_requests(), offer.streams_replies()},
      .workers = offer.workers()};
  neighbours_.for_each_served(&from, [&](Session& to) { announce(method, to); });
  return {};
}

void Methods::withdraw(std::uint32_t number, const Loss* loss) {
  const auto gone = methods_.extract(number);
  const Method& method = gone.mapped();
  theirs_.erase({method.server->epoch(), method.their_number});
  neighbours_.for_each_served(method.server, [&](Session& to) {
    CallId last_call = 0;
    if (const auto client = clients_.find(&to); client != clients_.end()) {
      if (const auto last = client->second.last_calls.extract(number)) last_call = last.mapped();
    }
    protocol::ControlWriter& control = to.control();
    const auto lost = protocol::write_loss(control.builder(), loss);
    control.add(wire::CreateWithdraw(control.builder(), number, last_call, lost));
  });
}

template <typename Test>
std::vector<Methods::Call*> Methods::calls_that(Test test) {
  std::vector<Call*> found;
  for (auto& [id, call] : calls_) {
    if (test(call)) found.push_back(&call);
  }
  std::ranges::sort(found, {}, &Call::id);
  return found;
}

void Methods::on_withdraw(const Session& from, const wire::Withdraw& withdrawn) {
  const auto known = theirs_.find({from.epoch(), withdrawn.method()});
  if (known == theirs_.end()) return;
  const std::uint32_t number = known->second;
  const std::optional<Loss> loss = protocol::loss_of(withdrawn.loss());
  withdraw(number, loss ? &*loss : nullptr);
  const auto came_late = [&](const Call& call) {
    return call.method == number && call.id > withdrawn.last_call();
  };
  for (Call* call : calls_that(came_late)) {
    reply(*call, {.ending = protocol::Ending::declined}, {}, {});
  }
}

void Methods::on_misfit(const Session& from, const wire::Misfit& misfit) const {
  const auto method = methods_.find(misfit.method());
  if (method == methods_.end()) return;
  protocol::ControlWriter& control = method->second.server->control();
  const auto reason =
      control.reason({Errc::type_mismatch, fmt::format("for {}: {}", from.peer().name,
                                                       protocol::text_of(misfit.reason()))});
  control.add(wire::CreateMisfit(control.builder(), method->second.their_number, reason));
}

void Methods::on_end(const Session& session, const Error& why) {
  const Loss loss{why};
  auto next = theirs_.lower_bound({session.epoch(), 0});
  while (next != theirs_.end() && next->first.first == session.epoch()) {
    withdraw((next++)->second, &loss);
  }
  // For clients that do not learn it from the Withdraw: that came earlier, or they cannot read it.
  const Error lost{Errc::peer_lost, why.message() + "; the call may have run"};
  for (Call* call : calls_that([&](const Call& any) { return any.server == &session; })) {
    fail(*call, lost);
  }
  const auto client = clients_.find(&session);
  if (client == clients_.end()) return;
  for (Call* call : calls_that([&](const Call& any) { return any.client == &client->second; })) {
    cancel(*call, static_cast<std::uint32_t>(Errc::cancelled));
  }
  clients_.erase(client);
}

}  // namespace towpath::relaying
