// How flows open and end, and their operations. Their messages are in flows_data.cpp.
#include "interop/relay/flows.hpp"

#include <fmt/core.h>

#include "protocol/wire/header_block.hpp"

namespace towpath::relaying {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

template <typename Table, typename Copy>
auto copy_tables(Builder& builder, const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables,
                 Copy copy) {
  std::vector<flatbuffers::Offset<Table>> copies;
  if (tables == nullptr) return decltype(builder.CreateVector(copies)){};
  for (const Table* table : *tables) copies.push_back(copy(*table));
  return builder.CreateVector(copies);
}

flatbuffers::Offset<flatbuffers::Vector<const wire::Range*>> copy_ranges(
    Builder& builder, const flatbuffers::Vector<const wire::Range*>* ranges) {
  if (ranges == nullptr || ranges->size() == 0) return {};
  wire::Range* out = nullptr;
  const auto copy = builder.CreateUninitializedVectorOfStructs(ranges->size(), &out);
  std::memcpy(static_cast<void*>(out), ranges->Data(), ranges->size() * sizeof(wire::Range));
  return copy;
}

/// A peer may point many entries at one long reason, which a copy would multiply.
std::size_t most_bytes_of_copy(const wire::Settle& settle) {
  const auto count = [](const auto* list) -> std::size_t {
    return list != nullptr ? list->size() : 0;
  };
  return (count(settle.handled()) + count(settle.returned()) + count(settle.expired())) *
             sizeof(wire::Range) +
         (count(settle.failed()) + count(settle.troubles())) * 64;
}

flatbuffers::Offset<wire::Settle> copy_settle(protocol::ControlWriter& control,
                                              const wire::Settle& from, std::uint32_t flow,
                                              Duration round_trip) {
  Builder& builder = control.builder();
  const std::size_t start = builder.GetSize();
  const auto reason = [&](const flatbuffers::String* text) {
    const bool has_room = builder.GetSize() - start < protocol::max_control_bytes / 8;
    return control.text(
        protocol::text_of(text).substr(0, has_room ? protocol::max_reason_bytes : 0));
  };
  const auto handled = copy_ranges(builder, from.handled());
  const auto returned = copy_ranges(builder, from.returned());
  const auto expired = copy_ranges(builder, from.expired());
  const auto failed = copy_tables(builder, from.failed(), [&](const wire::Failure& one) {
    return wire::CreateFailure(builder, one.first(), one.count(), one.code(), reason(one.reason()));
  });
  const auto troubles = copy_tables(builder, from.troubles(), [&](const wire::Trouble& one) {
    return wire::CreateTrouble(builder, one.number(), one.failures(), one.code(),
                               reason(one.reason()), one.stuck(), one.unreadable(), one.overdue());
  });
  return wire::CreateSettle(
      builder, flow, handled, returned, failed, from.dropped(), from.credit(), from.workers(),
      from.prefetch(), from.pace_ns(), from.batching(), from.recalled(), from.stopped(), troubles,
      expired, from.retries(), from.set_aside(), from.sick(), from.attempts(), from.missed(),
      from.resumed_below(), from.trial_granted(),
      from.round_trip_us() + static_cast<std::uint32_t>(protocol::to_microseconds(round_trip)));
}

}  // namespace

Flows::Flow* Flows::find(const Session& from, std::uint32_t their_number) const {
  const auto flow = theirs_.find({from.epoch(), their_number});
  return flow != theirs_.end() ? flow->second : nullptr;
}

// The bus's own subscriptions have seen the operation first, and refused a bad name or type.
Status Flows::on_open(Session& from, const wire::Open& open) {
  const Mirror* mirror = subscriptions_.find(open.subscription());
  if (mirror == nullptr) return {};
  const std::string_view topic = protocol::text_of(open.topic());
  if (mirror->is_vacancy || mirror->from == &from || !mirror->takes(topic)) {
    return protocol::violation("it opened a topic that the subscription does not match");
  }
  if (find(from, open.flow()) != nullptr)
    return protocol::violation("it used a flow's number twice");
  // Only a peer that takes no notice of its `Grant` fails here. Its flow never gets credit.
  if (!protocol::check_peer(node_, from, protocol::Right::publish, topic)) return {};
  const Result<protocol::TypeRef> type = shared_type(node_, from, open.type());
  if (!type) return type.error();
  Session& to = *mirror->from;
  if (const std::size_t limit = node_.config().max_flows; count_to_[&to] >= limit) {
    return protocol::violation(
        fmt::format("a relay passes at most {} matches on to {}", limit, to.peer().name));
  }

  const std::uint32_t number = numbering_.next(flows_);
  Flow& flow = flows_[number] = {.number = number,
                                 .from = &from,
                                 .their_number = open.flow(),
                                 .publisher = open.publisher(),
                                 .is_from_relay = open.beyond() != nullptr,
                                 .mirror = mirror,
                                 .lane = to.new_lane()};
  theirs_.emplace(Theirs{from.epoch(), open.flow()}, &flow);
  bundles_[mirror].flows.insert(number);
  ++count_to_[&to];

  const std::uint32_t type_number = to.announce(*type);
  protocol::ControlWriter& control = to.control();
  const auto topic_text = control.text(topic);
  const auto beyond = write_beyond(control, protocol::far_end(from, open.beyond()));
  control.add(wire::CreateOpen(control.builder(), number, mirror->their_number, open.publisher(),
                               topic_text, type_number, open.place(), open.start(), open.missed(),
                               open.lifetime_us(), open.clock_us(), open.route(), beyond,
                               open.life(), /*keeping=*/0));
  return {};
}

Status Flows::on_settle(const Session& from, const wire::Settle& settle) {
  const auto known = flows_.find(settle.flow());
  if (known == flows_.end() || &known->second.to() != &from) return {};
  if (most_bytes_of_copy(settle) > protocol::max_control_bytes / 2) {
    return protocol::violation("its settlement is too large to pass on");
  }
  Flow& flow = known->second;
  flow.credit = std::max(flow.credit, settle.credit());
  protocol::ControlWriter& control = flow.from->control();
  control.add(copy_settle(control, settle, flow.their_number, from.round_trip()));
  return {};
}

void Flows::on_publisher_op(const Session& from, const wire::Op& op) {
  const auto pass = [&](const auto& said, auto create, auto... fields) {
    if (const Flow* flow = find(from, said.flow())) {
      flow->to().send_op(
          flow->lane, [&](Builder& builder) { return create(builder, flow->number, fields...); });
    }
  };
  if (const wire::Waiting* waiting = op.body_as_Waiting()) {
    pass(*waiting, wire::CreateWaiting, waiting->settled(), waiting->reports());
  } else if (const wire::Recall* recall = op.body_as_Recall()) {
    pass(*recall, wire::CreateRecall, recall->stuck());
  } else if (const wire::Trial* trial = op.body_as_Trial()) {
    pass(*trial, wire::CreateTrial, trial->over());
  } else if (const wire::Dropped* dropped = op.body_as_Dropped()) {
    pass(*dropped, wire::CreateDropped, dropped->count(), dropped->expired());
  } else if (const wire::Close* closed = op.body_as_Close()) {
    const std::optional<Loss> loss = protocol::loss_of(closed->loss());
    if (Flow* flow = find(from, closed->flow()))
      close(*flow, closed->missed(), loss ? &*loss : nullptr);
  }
}

// Ending

void Flows::close(Flow& flow, std::uint64_t missed, const Loss* loss) {
  send_waiting(flow, true);
  if (loss != nullptr && !flow.has_stopped && !flow.to().has(protocol::feature_relay)) {
    untold_.insert(flow.to().epoch());
  }
  flow.to().send_op(flow.lane, [&](Builder& builder) {
    return wire::CreateClose(builder, flow.number, missed, protocol::write_loss(builder, loss));
  });
  erase(flow);
}

void Flows::erase(Flow& flow) {
  const auto bundle = bundles_.find(flow.mirror);
  for (const Waiting& each : flow.waiting) bundle->second.waiting_bytes -= each.cost();
  bundle->second.flows.erase(flow.number);
  if (bundle->second.flows.empty()) bundles_.erase(bundle);
  if (--count_to_.at(&flow.to()) == 0) count_to_.erase(&flow.to());
  behind_.erase({flow.to().epoch(), flow.number});
  theirs_.erase({flow.from->epoch(), flow.their_number});
  const std::uint32_t number = flow.number;
  flows_.erase(number);
}

void Flows::end_all_to(const Mirror& mirror, bool is_lost) {
  const auto bundle = bundles_.find(&mirror);
  if (bundle == bundles_.end()) return;
  for (const std::uint32_t number : std::set{bundle->second.flows}) {
    Flow& flow = flows_.at(number);
    if (is_lost && flow.sent_below > 0) {
      std::uint64_t& below = repeats_below_[{flow.from->epoch(), flow.publisher, mirror.group}];
      below = std::max(below, flow.sent_below);
    }
    flow.to().discard(flow.lane);
    erase(flow);
  }
}

void Flows::end_all_from(const Session& from, const Error& why) {
  auto next = theirs_.lower_bound({from.epoch(), 0});
  while (next != theirs_.end() && next->first.first == from.epoch()) {
    Flow& flow = *(next++)->second;
    const Loss loss = protocol::loss_at_end(from, why, flow.is_from_relay);
    close(flow, 0, &loss);
  }
  std::erase_if(repeats_below_,
                [&](const auto& entry) { return std::get<0>(entry.first) == from.epoch(); });
}

}  // namespace towpath::relaying
