// A flow's messages. Only their heads are read, unless they may have to be dropped or marked.
#include "interop/relay/flows.hpp"
#include "protocol/topics/data_message.hpp"

namespace towpath::relaying {
namespace {

/// What may wait for one subscription that drops when it is behind.
constexpr std::size_t most_waiting_bytes = std::size_t{8} << 20;

protocol::Message renumbered(const protocol::Incoming& message, std::uint32_t flow) {
  protocol::Message copy{.kind = message.kind, .body = message.body_to_keep()};
  const std::size_t fixed = std::min(message.head.size(), copy.fixed.size());
  copy.fixed_size = static_cast<std::uint8_t>(fixed);
  protocol::put(message.head.first(fixed), copy.fixed.data());
  if (message.head.size() > fixed) copy.extra = SharedBytes::copy_of(message.head.subspan(fixed));
  protocol::store<std::uint32_t>(copy.fixed.data(), flow);
  return copy;
}

}  // namespace

Status Flows::on_data(const Session& from, const protocol::Incoming& message) {
  const Result<std::uint32_t> their_number = protocol::flow_of(message);
  if (!their_number) return their_number.error();
  Flow* const found = find(from, *their_number);
  if (found == nullptr) return {};
  Flow& flow = *found;
  if (flow.has_stopped) return protocol::violation("it sent more after Stop");
  if (message.body.size() >
      std::max(flow.to().peer().max_message_bytes, protocol::largest_whole_body)) {
    return protocol::violation("it sent a message over its subscription's limit");
  }

  protocol::Message copy = renumbered(message, flow.number);
  if (protocol::is_stop(message)) {
    flow.has_stopped = true;
    send_waiting(flow, true);
  } else if (flow.mirror->mode != wire::Mode::reliable) {
    if (!flow.waiting.empty() || !flow.to().has_room(flow.lane)) {
      return wait_or_drop(flow, message, std::move(copy));
    }
  } else {
    if (flow.charged >= flow.credit) return protocol::violation("it sent more than its credit");
    flow.charged += protocol::least_charge(message);
    if (!from.has(protocol::feature_relay) && !flow.mirror->group.empty()) {
      if (Status marked = mark_repeats(flow, message, copy); !marked) return marked;
    }
  }
  flow.to().send(flow.lane, std::move(copy));
  return {};
}

// Its release takes the loss of a member for an orderly leave, and sends those messages unmarked.
Status Flows::mark_repeats(Flow& flow, const protocol::Incoming& message, protocol::Message& copy) {
  const Result<protocol::Data> data =
      protocol::parse_data(message, node_.config().max_message_bytes);
  if (!data || !data->batch) return data.status();
  const protocol::Batch& batch = *data->batch;
  flow.sent_below = std::max(flow.sent_below, batch.sequence(batch.count() - 1) + 1);
  const auto below = repeats_below_.find({flow.from->epoch(), flow.publisher, flow.mirror->group});
  if (below != repeats_below_.end() && batch.sequence(0) < below->second) {
    protocol::mark_redelivered(copy);
  }
  return {};
}

Status Flows::wait_or_drop(Flow& flow, const protocol::Incoming& message, protocol::Message copy) {
  const Result<protocol::Data> data =
      protocol::parse_data(message, node_.config().max_message_bytes);
  if (!data || !data->batch) return data.status();
  std::size_t& bytes = bundles_.at(flow.mirror).waiting_bytes;
  flow.waiting.push_back({std::move(copy), data->batch->count()});
  bytes += flow.waiting.back().cost();
  behind_.insert({flow.to().epoch(), flow.number});

  std::uint64_t dropped = 0;
  for (; bytes > most_waiting_bytes && flow.waiting.size() > 1; flow.waiting.pop_front()) {
    bytes -= flow.waiting.front().cost();
    dropped += flow.waiting.front().count;
  }
  if (dropped == 0) return {};
  flow.untold_drops += dropped;
  protocol::ControlWriter& control = flow.from->control();
  wire::SettleBuilder settle{control.builder()};
  settle.add_flow(flow.their_number);
  settle.add_dropped(dropped);
  control.add(settle.Finish());
  return {};
}

void Flows::send_waiting(Flow& flow, bool is_forced) {
  Session& to = flow.to();
  for (; !flow.waiting.empty(); flow.waiting.pop_front()) {
    if (!is_forced && !to.has_room(flow.lane)) return;
    if (const std::uint64_t drops = std::exchange(flow.untold_drops, 0); drops > 0) {
      to.send_op(flow.lane,
                 [&](auto& builder) { return wire::CreateDropped(builder, flow.number, drops); });
    }
    bundles_.at(flow.mirror).waiting_bytes -= flow.waiting.front().cost();
    to.send(flow.lane, std::move(flow.waiting.front().message));
  }
  behind_.erase({to.epoch(), flow.number});
}

void Flows::on_room(const Session& session) {
  auto next = behind_.lower_bound({session.epoch(), 0});
  while (next != behind_.end() && next->first == session.epoch()) {
    send_waiting(flows_.at((next++)->second), false);
  }
}

}  // namespace towpath::relaying
