#include "protocol/topics/subscription_table.hpp"

#include <fmt/core.h>

#include "protocol/topics/timing.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::protocol {
namespace {

bool reads_in_place(const SubscriptionState& subscription, const Incoming& message) {
  if (is_bare_payload(message)) return subscription.is_opaque() || subscription.only_copies();
  return subscription.only_copies() && looks_plain(message);
}

}  // namespace

std::vector<SubscriptionStats> SubscriptionTable::stats() const {
  std::vector<SubscriptionStats> all;
  all.reserve(subscriptions_.size());
  for (const auto& [id, subscription] : subscriptions_) all.push_back(subscription->stats());
  return all;
}

std::uint32_t SubscriptionTable::next_id() {
  do {
    ++last_id_;
  } while (subscriptions_.contains(last_id_));
  return last_id_;
}

void SubscriptionTable::add(std::uint32_t id, SubscriptionState& subscription) {
  subscriptions_.emplace(id, &subscription);
  for (const auto& [epoch, publisher] : publishers_) subscription.announce(*publisher.session);
}

void SubscriptionTable::say_leave(std::uint32_t id) {
  for (const auto& [epoch, publisher] : publishers_) {
    ControlWriter& control = publisher.session->control();
    control.add(wire::CreateLeave(control.builder(), id));
  }
}

void SubscriptionTable::remove(std::uint32_t id, bool tells_publishers) {
  subscriptions_.erase(id);
  if (!tells_publishers) return;
  for (const auto& [epoch, publisher] : publishers_) {
    ControlWriter& control = publisher.session->control();
    control.add(wire::CreateUnsubscribe(control.builder(), id));
  }
}

void SubscriptionTable::forget(const ReceiveFlow& flow) {
  end_trial(flow);
  forget_route(flow);
  publishers_.at(flow.session()->epoch()).flows.erase(flow.id());
}

void SubscriptionTable::forget_route(const ReceiveFlow& flow) {
  const auto route = routes_.find({&flow.subscription(), flow.sender_id(), flow.publisher});
  if (route != routes_.end() && route->second.flow.get() == &flow) routes_.erase(route);
}

void SubscriptionTable::lose(const std::shared_ptr<ReceiveFlow>& flow, const Loss& loss) {
  forget(*flow);
  flow->subscription().on_loss(flow, loss.why, loss.may_return);
}

// A publisher that changes from one relay to another may be heard of through the new one first.
bool SubscriptionTable::make_way(const Pairing& pairing, const wire::Open& open) {
  const auto known = routes_.find(pairing);
  if (known == routes_.end()) return true;
  const Route route = known->second;
  const bool is_rival = (route.flow->is_relayed() || open.beyond() != nullptr) &&
                        route.flow->topic == text_of(open.topic());
  if (is_rival && open.route() > route.number) {
    lose(route.flow, {{Errc::peer_lost, "its publisher has taken another route"}, true});
  }
  return !is_rival || open.route() >= route.number;
}

void SubscriptionTable::on_trial(ReceiveFlow& flow, bool is_over) {
  end_trial(flow);
  if (is_over) return;
  trial_line_.push_back(&flow);
  if (trial_ == nullptr) next_trial_.at_end_of_step();
}

void SubscriptionTable::end_trial(const ReceiveFlow& flow) {
  std::erase(trial_line_, &flow);
  if (trial_ != &flow) return;
  std::exchange(trial_, nullptr)->subscription().end_trial();
  next_trial_.at_end_of_step();
}

void SubscriptionTable::begin_next_trial() {
  if (trial_ != nullptr) std::exchange(trial_, nullptr)->subscription().end_trial();
  if (trial_line_.empty()) return;
  trial_ = trial_line_.front();
  trial_line_.pop_front();
  trial_->subscription().begin_trial(*trial_);
  next_trial_.after(longest_trial);
}

void SubscriptionTable::on_start(Session& session) {
  publishers_.emplace(session.epoch(), Publisher{&session});
  for (const auto& [id, subscription] : subscriptions_) {
    if (subscription->is_active()) subscription->announce(session);
  }
}

void SubscriptionTable::on_trust(Session& session) {
  for (const auto& [id, flow] : publishers_.at(session.epoch()).flows)
    flow->subscription().on_trust();
}

void SubscriptionTable::on_end(Session& session, const Error& why) {
  const auto ended = publishers_.extract(session.epoch());
  for (const auto& [id, flow] : ended.mapped().flows) {
    end_trial(*flow);
    forget_route(*flow);
    const Loss loss = loss_at_end(session, why, flow->is_relayed());
    flow->subscription().on_loss(flow, loss.why, loss.may_return);
  }
}

std::shared_ptr<ReceiveFlow> SubscriptionTable::find(const Session& session,
                                                     std::uint32_t id) const {
  const auto& flows = publishers_.at(session.epoch()).flows;
  const auto flow = flows.find(id);
  return flow != flows.end() ? flow->second : nullptr;
}

Status SubscriptionTable::on_message(Session& session, const Incoming& message) {
  const Result<std::uint32_t> id = flow_of(message);
  if (!id) return id.error();
  const std::shared_ptr<ReceiveFlow> flow = find(session, *id);
  if (!flow) return {};
  if (message.is_lent && !reads_in_place(flow->subscription(), message)) {
    const Result<Incoming> own = session.copy_lent(message);
    return own ? on_message(session, *own) : own.status();
  }
  Result<Data> data = parse_data(message, node_.config().max_message_bytes);
  Status taken = data ? flow->subscription().on_data(flow, std::move(*data)) : data.status();
  if (taken || !flow->is_relayed()) return taken;
  // Ending the session would punish all the others beyond the relay.
  const Error why{Errc::peer_lost,
                  fmt::format("{} was given up: {}", flow->sender, taken.error().message())};
  node_.raise({.kind = Event::Kind::peer_lost,
               .peer = flow->sender,
               .topic = flow->topic,
               .cause = Errc::protocol_error,
               .message = why.message()});
  lose(flow, {{Errc::closed, why.message()}});
  return {};
}

Status SubscriptionTable::on_op(Session& session, const wire::Op& op) {
  if (const wire::Open* open = op.body_as_Open()) return on_open(session, *open);

  if (const wire::Recall* recall = op.body_as_Recall()) {
    if (const auto flow = find(session, recall->flow()))
      flow->subscription().on_recall(*flow, recall->stuck());
  } else if (const wire::Trial* trial = op.body_as_Trial()) {
    if (const auto flow = find(session, trial->flow())) on_trial(*flow, trial->over());
  } else if (const wire::Waiting* waiting = op.body_as_Waiting()) {
    if (const auto flow = find(session, waiting->flow())) {
      flow->subscription().on_waiting(*flow, *waiting);
    }
  } else if (const wire::Dropped* dropped = op.body_as_Dropped()) {
    if (const auto flow = find(session, dropped->flow())) flow->subscription().on_dropped(*dropped);
  } else if (const wire::Close* close = op.body_as_Close()) {
    const auto flow = find(session, close->flow());
    if (const std::optional<Loss> loss = loss_of(close->loss()); flow && loss) {
      lose(flow, *loss);
    } else if (flow) {
      forget(*flow);
      flow->subscription().on_close(*flow, close->missed());
    }
  } else if (const wire::Mismatch* mismatch = op.body_as_Mismatch()) {
    on_mismatch(session, *mismatch);
  }
  return {};
}

void SubscriptionTable::on_mismatch(const Session& session, const wire::Mismatch& mismatch) {
  const auto subscription = subscriptions_.find(mismatch.subscription());
  const std::string& peer = session.peer().name;
  const std::string topic{text_of(mismatch.topic()).substr(0, max_name_bytes)};
  if (mismatch.near_miss()) {
    if (subscription == subscriptions_.end() || subscription->second->stats().publishers > 0)
      return;
    return node_.raise(
        {.kind = Event::Kind::stalled,
         .peer = peer,
         .topic = topic,
         .cause = Errc::not_found,
         .message = fmt::format("nobody publishes {}, but {} holds messages on {} for want of a "
                                "subscriber; check the names",
                                subscription->second->pattern(), peer, topic)});
  }
  if (subscription != subscriptions_.end()) subscription->second->on_mismatch();
  node_.raise({.kind = Event::Kind::type_mismatch,
               .peer = peer,
               .topic = topic,
               .cause = Errc::type_mismatch,
               .message = fmt::format("{} does not send us {}: {}", peer, topic,
                                      text_of(mismatch.reason()).substr(0, max_reason_bytes))});
}

Status SubscriptionTable::on_open(Session& session, const wire::Open& open) {
  const std::string_view topic = text_of(open.topic());
  const Result<TypeRef> type = session.their_type(open.type());
  if (!type) return type.error();
  if (Status good = check_name("topic", topic); !good) return good;
  auto& flows = publishers_.at(session.epoch()).flows;
  if (flows.contains(open.flow())) return violation("it used a flow's number twice");
  // Twice the publisher's own limit, since its Close waits in a lane and its Open does not.
  if (flows.size() >= 2 * node_.config().max_flows) return violation("it opened too many flows");

  const auto subscription = subscriptions_.find(open.subscription());
  if (subscription == subscriptions_.end()) return {};
  if (!matches(subscription->second->pattern(), topic)) {
    return violation("it opened a topic that the subscription does not match");
  }
  // Only a peer that takes no notice of its `Grant` fails here. Its flow never gets credit.
  if (!check_peer(node_, session, Right::publish, topic)) return {};
  const Peer peer = far_end(session, open.beyond());
  const Pairing pairing{subscription->second, peer.id, open.publisher()};
  if (!make_way(pairing, open)) return {};
  detail::Origin origin{open.publisher(), std::string{topic}, *type, peer.name, peer.key};
  const auto flow = subscription->second->on_open(std::move(origin), session, open);
  flows.emplace(open.flow(), flow);
  routes_[pairing] = {open.route(), flow};
  return {};
}

}  // namespace towpath::protocol
