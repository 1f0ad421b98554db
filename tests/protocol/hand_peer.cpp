#include "protocol/hand_peer.hpp"

namespace towpath::protocol::testing {

HandPeer::HandPeer(Rig& rig, std::uint64_t identity, std::string key)
    : rig_{rig}, identity_{identity} {
  dial(std::move(key));
}

void HandPeer::dial(std::string key) {
  link = ++rig_.last_link;
  reset_.reset();
  rig_.step([&] { rig_.node.on_link_up(link, false, "tcp://hand", std::move(key)); });
}

void HandPeer::hello(const Greeting& greeting) {
  Builder builder;
  builder.Finish(wire::CreateHelloDirect(builder, greeting.version, greeting.oldest_version,
                                         greeting.features, identity_, greeting.name.c_str(),
                                         greeting.timeout_ms, greeting.max_message_bytes));
  send(make_frame({.type = FrameType::hello}, finished_bytes(builder)));
}

void HandPeer::open(const Greeting& greeting) {
  hello(greeting);
  send_op([](Builder& out) { return wire::CreateTypeDirect(out, 1, "bytes", "bytes"); });
}

void HandPeer::send(const Packet& packet) {
  rig_.step([&] { rig_.node.on_frame(link, parse_frame(packet)); });
}

FrameHeader HandPeer::next_header() {
  read();
  return {.from_epoch = epoch,
          .to_epoch = rig_epoch,
          .sequence = ++sent,
          .ack = acknowledges ? received_ : 0};
}

void HandPeer::beat() {
  FrameHeader header = next_header();
  header.sequence = 0;
  --sent;
  send(make_frame(header));
}

void HandPeer::send(Message message) {
  Lanes lanes;
  lanes.push(message.kind == MessageKind::control ? control_lane : 1, message);
  for (FrameWriter frame; lanes.write_control(frame) || lanes.write_other(frame);) {
    send(frame.finish(next_header()));
  }
}

void HandPeer::send_control(ByteView bytes) {
  send(Message{.kind = MessageKind::control, .body = SharedBytes::copy_of(bytes)});
}

void HandPeer::send_ops(Function<void(ControlWriter&)> write) {
  ControlWriter control;
  write(control);
  send(control.finish());
}

void HandPeer::subscribe(std::uint32_t subscription, const char* pattern, const char* group,
                         wire::Mode mode) {
  send_op([&](Builder& out) {
    return wire::CreateSubscribeDirect(out, subscription, pattern, group, mode, 1);
  });
}

void HandPeer::settle(std::uint32_t flow, const Settlement& settlement) {
  const auto pace = static_cast<std::uint64_t>(std::chrono::nanoseconds{settlement.pace}.count());
  send_op([&](Builder& out) {
    return wire::CreateSettleDirect(out, flow, &settlement.handled, &settlement.returned, nullptr,
                                    settlement.dropped, settlement.credit, settlement.workers,
                                    settlement.prefetch, pace, settlement.batching,
                                    settlement.recalled);
  });
}

void HandPeer::open_flow(std::uint32_t flow, std::uint32_t subscription, const char* topic) {
  send_op([&](Builder& out) {
    return wire::CreateOpenDirect(out, flow, subscription, flow, topic, 1);
  });
}

Message HandPeer::data(std::uint32_t flow, std::string_view payload) {
  return data_message({.flow = flow}, {make_batch(builders_[flow], payload).batch, 0, 1}).message;
}

std::vector<std::uint64_t> HandPeer::arrivals() {
  read();
  return std::exchange(arrivals_, {});
}

std::optional<Error> HandPeer::reset() {
  read();
  return reset_;
}

void HandPeer::read() {
  for (const Packet& packet : std::exchange(rig_.sent[link], {})) {
    const Frame frame = parse_frame(packet).value();
    if (frame.header.type == FrameType::reset) {
      const auto* told = verified_root<wire::Reset>(frame.content);
      reset_ = error_of(told->code(), told->reason());
    }
    if (frame.header.type != FrameType::session) continue;
    if (std::exchange(rig_epoch, frame.header.from_epoch) != frame.header.from_epoch) {
      received_ = 0;
      reassembly_ = Reassembly{largest_message_limit};
    }
    if (frame.header.sequence != received_ + 1) continue;
    ++received_;
    Incoming message;
    for (FrameReader reader{frame}; !reader.is_done();) {
      reader.next(message).or_throw();
      take(message);
    }
  }
}

void HandPeer::take(const Incoming& message) {
  if (message.kind == MessageKind::fragment) {
    if (const std::optional<Incoming> whole = reassembly_.add(message).value()) take(*whole);
  } else if (message.kind == MessageKind::control) {
    const auto* control = verified_root<wire::Control>(controls_.emplace_back(message.body));
    if (control == nullptr) violation("the rig sent malformed control").raise();
    for (const wire::Op* op : *control->ops()) ops_.push_back(op);
  } else if (message.kind != MessageKind::data) {
    return;
  } else if (const auto batch = parse_data(message, largest_message_limit).value().batch) {
    for (std::uint32_t i = 0; i < batch->count(); ++i) arrivals_.push_back(batch->sequence(i));
  }
}

}  // namespace towpath::protocol::testing
