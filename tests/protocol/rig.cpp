#include "protocol/rig.hpp"

#include "protocol/wire/header_block.hpp"

namespace towpath::protocol::testing {

NodeConfig Rig::usual_config() {
  return {.id = id, .name = "rig", .max_message_bytes = std::size_t{2} << 20};
}

Rig::Rig(NodeConfig config)
    : node{std::move(config), *this, Time{std::chrono::hours{1}}},
      inspection{node, publishers, [this] {
                   ++stats_taken;
                   return Stats{.name = "rig", .id = id, .publishers = publishers.stats()};
                 }} {
  node.add(*this);
  step([&] { node.start(); });
}

void Rig::step(Function<void()> inputs) {
  node.advance(now_ += std::chrono::microseconds{1});
  inputs();
  node.poll();
}

void Rig::pass(Duration span) {
  const Time end = now_ + span;
  while (node.wake_at() <= end) {
    node.advance(now_ = std::max(now_, node.wake_at()));
    node.poll();
  }
  now_ = end;
}

PublisherState& Rig::publish(std::string topic, PublisherOptions options, const WireType& type) {
  PublisherState::Observer& observer = *this;
  step([&] {
    publishers_.emplace_back(publishers, observer, publishers_.size() + 1, std::move(topic),
                             node.types().intern(type).value(), std::move(options));
  });
  return publishers_.back();
}

SubscriptionState& Rig::subscribe(std::string pattern, SubscriptionOptions options) {
  SubscriptionState::Observer& observer = *this;
  step([&] {
    subscriptions_.emplace_back(subscribers, observer, std::move(pattern),
                                node.types().intern(bytes_type).value(), std::move(options), false);
  });
  return subscriptions_.back();
}

void Rig::send(PublisherState& publisher, std::string_view payload, std::size_t count,
               const Headers& headers) {
  step([&] { publisher.add(make_batch(builders_[&publisher], payload, count, headers)); });
}

std::optional<std::string> Rig::handle(SubscriptionState& subscription) {
  std::optional<std::string> payload;
  step([&] {
    const std::optional<Run> run = subscription.take(1);
    if (!run) return;
    if (run->batch->is_deflated()) run->batch->inflate().or_throw();
    payload = as_text(run->batch->payload(run->begin));
    subscription.settle(*run);
  });
  return payload;
}

std::vector<Event> Rig::events_of(Event::Kind kind) const {
  std::vector<Event> chosen = events;
  std::erase_if(chosen, [&](const Event& event) { return event.kind != kind; });
  return chosen;
}

void Rig::on_undelivered(const Slice& slice, const std::string& /*destination*/, const Error& why) {
  reports.insert(reports.end(), slice.count(), why.code());
}

Sealed make_batch(BatchBuilder& builder, std::string_view payload, std::size_t count,
                  const Headers& headers) {
  const std::size_t header_bytes = header_block_size(headers).value();
  if (payload.size() >= BatchBuilder::smallest_detached) {
    Sealed sealed =
        BatchBuilder::detach(SharedBytes::copy_of(as_bytes(payload)), headers, header_bytes);
    builder.number(sealed);
    return sealed;
  }
  for (; count > 0 && builder.grow(record_size(payload.size(), header_bytes)); --count) {
    builder.append(as_bytes(payload), headers, header_bytes);
  }
  return builder.seal();
}

}  // namespace towpath::protocol::testing
