#include "interop/relay/router.hpp"

namespace towpath::relaying {

using protocol::MessageKind;

Router::Router(Node& node, protocol::Inspection& inspection, bool has_store)
    : Service{MessageKind::data, MessageKind::request, MessageKind::reply, MessageKind::call_note},
      node_{node},
      inspection_{inspection},
      subscriptions_{node, neighbours_, has_store} {
  node.add_feature(protocol::feature_between_relays);
  node.add(*this);
  node.roll_call().heed();
  inspection_.set_proxy(&surveys_);
}

void Router::stop() {
  is_stopped_ = true;
  inspection_.set_proxy(nullptr);
  surveys_.stop();
  ending_.cancel();
}

void Router::on_start(Session& session) {
  if (is_stopped_) return;
  neighbours_.add(session);
  serve_newcomers();
}

void Router::on_roll_call() {
  if (is_stopped_) return;
  neighbours_.tell_all();
  serve_newcomers();
}

void Router::serve_newcomers() {
  for (Session* session : neighbours_.take_newly_served()) {
    subscriptions_.announce_all(*session);
    methods_.announce_all(*session);
  }
}

Status Router::on_op(Session& session, const wire::Op& op) {
  if (!hears(session)) return {};
  if (const wire::Settle* settle = op.body_as_Settle()) return flows_.on_settle(session, *settle);
  if (const wire::Offer* offer = op.body_as_Offer()) return methods_.on_offer(session, *offer);

  if (const wire::Relaying* relaying = op.body_as_Relaying()) {
    neighbours_.on_relaying(session, *relaying);
    serve_newcomers();
    ending_.at_end_of_step();
  } else if (const wire::Withdraw* withdraw = op.body_as_Withdraw()) {
    methods_.on_withdraw(session, *withdraw);
  } else if (const wire::Misfit* misfit = op.body_as_Misfit()) {
    methods_.on_misfit(session, *misfit);
  } else if (op.body_as_StatsReply() != nullptr || op.body_as_ForgetReply() != nullptr) {
    surveys_.on_answer();
  } else {
    return on_topic_op(session, op);
  }
  return {};
}

Status Router::on_topic_op(Session& session, const wire::Op& op) {
  if (const wire::Open* open = op.body_as_Open()) return flows_.on_open(session, *open);
  if (const wire::Subscribe* subscribe = op.body_as_Subscribe()) {
    return subscriptions_.on_subscribe(session, *subscribe);
  }
  if (const wire::Leave* leave = op.body_as_Leave()) {
    subscriptions_.on_leave(session, leave->subscription());
  } else if (const wire::Unsubscribe* unsubscribe = op.body_as_Unsubscribe()) {
    const std::optional<Loss> loss = protocol::loss_of(unsubscribe->loss());
    if (const Mirror* mirror = subscriptions_.find(session, unsubscribe->subscription())) {
      remove(*mirror, loss ? &*loss : nullptr);
    }
  } else if (const wire::Mismatch* mismatch = op.body_as_Mismatch()) {
    subscriptions_.on_mismatch(session, *mismatch);
  } else {
    flows_.on_publisher_op(session, op);
    if (flows_.has_untold()) ending_.at_end_of_step();
  }
  return {};
}

Status Router::on_message(Session& session, const protocol::Incoming& message) {
  if (is_stopped_) return {};
  if (message.kind == MessageKind::data) return flows_.on_data(session, message);
  if (message.kind == MessageKind::reply) return methods_.on_reply(session, message);
  if (message.kind == MessageKind::call_note) return methods_.on_note(session, message);
  return hears(session) ? methods_.on_request(session, message) : Status{};
}

void Router::remove(const Mirror& mirror, const Loss* loss) {
  flows_.end_all_to(mirror, loss != nullptr);
  subscriptions_.remove(mirror, loss);
}

void Router::on_end(Session& session, const Error& why) {
  if (is_stopped_) return;
  neighbours_.remove(session);
  while (const Mirror* mirror = subscriptions_.first_of(session)) {
    const Loss loss = protocol::loss_at_end(session, why, mirror->owner.id != session.peer().id);
    remove(*mirror, &loss);
  }
  flows_.end_all_from(session, why);
  methods_.on_end(session, why);
  surveys_.on_end(session);
  serve_newcomers();
  if (flows_.has_untold()) ending_.at_end_of_step();
}

void Router::end_sessions() {
  for (const std::uint32_t epoch : flows_.take_untold()) {
    neighbours_.condemn(epoch, {Errc::peer_lost, "a publisher beyond the relay was lost"});
  }
  neighbours_.end_refused();
}

}  // namespace towpath::relaying
