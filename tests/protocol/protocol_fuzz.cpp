// The input is a script for two hand-driven peers and for the bus's own users. Peers send raw
// frames, whose checksums are put right, and well-formed operations with wild values.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <towpath/codecs/detail/checksum.hpp>

#include "protocol/hand_peer.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::protocol::testing {
namespace {

void insist(bool holds) {
  if (!holds) std::abort();
}

class Script {
 public:
  Script(const std::uint8_t* data, std::size_t size) : input_{data, size} {
    for (HandPeer& peer : peers_) peer.open(greeting());
    peers_[0].subscribe(1, "a.*", "g");
    peers_[0].open_flow(1, 1, "b.a");
  }

  void run() {
    for (int line = 0; line < 64 && input_.remaining_bytes() > 0; ++line) {
      const std::uint32_t choice = below(8);
      HandPeer& peer = peers_[choice % 2];
      if (choice < 2) {
        send_raw(peer);
      } else if (choice < 6) {
        send_formed(peer);
      } else {
        use();
      }
      for (const PublisherStats& stats : rig_.publishers.stats()) {
        const Ledger& sum = stats.total;
        insist(sum.accepted == sum.handled + sum.reported + sum.dropped + sum.pending);
      }
      insist(subscriptions_[0]->stats().pending < 1U << 30);
    }
    rig_.step([&] { rig_.node.stop(); });
  }

 private:
  std::uint32_t below(std::uint32_t bound) { return input_.ConsumeIntegralInRange(0U, bound - 1); }
  bool flag() { return input_.ConsumeBool(); }
  /// Mostly small, so that it names something.
  std::uint64_t number() {
    const std::uint32_t small = below(8);
    return small < 7 ? small : input_.ConsumeIntegral<std::uint64_t>();
  }
  Greeting greeting() { return {.features = flag() ? feature_delivery : 0}; }
  std::uint32_t id() { return static_cast<std::uint32_t>(number()); }
  const char* name() { return input_.PickValueInArray({"a.a", "a.*", ">", "b.a", "g", "", "a b"}); }
  Bytes bytes() { return input_.ConsumeBytes<std::byte>(below(256)); }
  /// `original`, with a few bytes changed.
  Bytes mutated(ByteView original) {
    Bytes changed{original.begin(), original.end()};
    for (std::uint32_t count = below(4); count > 0 && !changed.empty(); --count) {
      const std::uint32_t at = below(static_cast<std::uint32_t>(changed.size()));
      changed[at] = static_cast<std::byte>(below(256));
    }
    return changed;
  }

  void send_raw(HandPeer& peer) {
    const std::uint32_t kind = below(5);
    if (kind == 0) {
      peer.send(Packet{SharedBytes{bytes()}});
    } else if (kind == 1) {
      peer.dial();
      if (flag()) peer.hello(greeting());
    } else if (kind == 2) {
      peer.send_control(bytes());
    } else {
      const FrameHeader header = kind == 3 ? peer.next_header() : FrameHeader{FrameType::hello};
      Bytes head = mutated(make_frame(header, bytes()).head);
      const Bytes body = bytes();
      const std::uint64_t seed =
          load<std::uint64_t>(head.data()) ^ (body.empty() ? 0 : detail::xxh3(body));
      store<std::uint64_t>(&head[8], detail::xxh3(ByteView{head}.subspan(16), seed));
      peer.send(Packet{SharedBytes{std::move(head)}, SharedBytes{body}});
    }
  }

  void send_formed(HandPeer& peer) {
    Message message;
    if (const std::uint32_t kind = below(8); kind < 5) {
      ControlWriter control;
      for (std::uint32_t count = below(3); count < 3; ++count) add_op(control);
      message = control.finish();
    } else if (kind == 5) {
      message = stop_message(id(), 1);
    } else {
      const std::uint32_t flow = id();
      message = peer.data(flow, as_text(bytes()));
      const auto compression = static_cast<Compression>(below(3));
      Bytes packed;
      detail::compress(compression, message.body, packed);
      message.body = SharedBytes{std::move(packed)};
      message.fixed[4] = static_cast<std::byte>(below(32));
      if (flag()) {
        message.fixed_size = static_cast<std::uint8_t>(message.fixed.size());
        for (std::size_t at = 16; at + 8 <= message.fixed.size(); at += 8) {
          store<std::uint64_t>(&message.fixed[at], number());
        }
      }
      message.fixed[5] = static_cast<std::byte>(compression);
    }
    if (below(4) == 3) message.body = SharedBytes{mutated(message.body)};
    peer.send(std::move(message));
  }

  void add_op(ControlWriter& control) {
    Builder& out = control.builder();
    const std::uint32_t kind = below(14);
    const std::uint32_t subject = id();
    const std::uint64_t value = number();
    const auto other = static_cast<std::uint32_t>(value);
    const auto text = control.text(name());
    if (kind == 0) {
      const auto group = control.text(flag() ? "g" : "");
      control.add(wire::CreateSubscribe(out, subject, text, group,
                                        static_cast<wire::Mode>(below(4)), other));
    }
    if (kind == 1) control.add(wire::CreateLeave(out, subject));
    if (kind == 2) control.add(wire::CreateUnsubscribe(out, subject));
    if (kind == 3) {
      control.add(wire::CreateOpen(out, subject, other, number(), text, 1, number(), number(),
                                   number(), number(), number()));
    }
    if (kind == 4) control.add(wire::CreateRecall(out, subject, flag()));
    if (kind == 5) control.add(wire::CreateWaiting(out, subject, value));
    if (kind == 6) control.add(wire::CreateDropped(out, subject, value, flag()));
    if (kind == 7) control.add(wire::CreateClose(out, subject, value));
    if (kind == 8) control.add(wire::CreateType(out, subject, text, text));
    if (kind == 9) control.add(wire::CreateStatsRequest(out, value));
    if (kind == 10) control.add(wire::CreateGoodbye(out));
    if (kind == 11) add_settle(control, subject, {value, number()});
    if (kind == 12) control.add(wire::CreateTrial(out, subject, flag()));
    if (kind == 13) control.add(wire::CreateForget(out, value, text, control.text("g")));
  }

  void add_settle(ControlWriter& control, std::uint32_t flow, wire::Range range) {
    Builder& out = control.builder();
    const auto ranges = out.CreateVectorOfStructs(&range, 1);
    const auto failure = wire::CreateFailure(out, range.first(), range.count());
    const auto failures = out.CreateVector(&failure, 1);
    const auto trouble =
        wire::CreateTrouble(out, range.first(), id(), 1, 0, flag(), flag(), flag());
    const auto troubles = out.CreateVector(&trouble, 1);
    wire::SettleBuilder settle{out};
    settle.add_flow(flow);
    const std::uint32_t outcome = below(6);
    if (outcome == 0) settle.add_handled(ranges);
    if (outcome == 1) settle.add_returned(ranges);
    if (outcome == 2) settle.add_failed(failures);
    if (outcome == 3) settle.add_dropped(range.count());
    if (outcome == 4) settle.add_expired(ranges);
    if (flag()) settle.add_troubles(troubles);
    settle.add_set_aside(number());
    settle.add_resumed_below(number());
    settle.add_sick(flag());
    settle.add_trial_granted(flag());
    settle.add_credit(number() << 8);
    settle.add_workers(id());
    settle.add_prefetch(id());
    settle.add_pace_ns(number());
    settle.add_batching(flag());
    settle.add_recalled(flag());
    settle.add_stopped(flag());
    control.add(settle.Finish());
  }

  void use() {
    const std::uint32_t kind = below(10);
    SubscriptionState& subscription = *subscriptions_[below(2)];
    if (kind < 3 && is_sending_) {
      const std::uint32_t count = 1 + below(4);
      rig_.send(publisher_, "job", count, {.key = std::string(below(3), 'k')});
    }
    if (kind == 3) rig_.pass(std::chrono::milliseconds{1 << below(14)});
    if (kind == 4) is_sending_ = false;
    rig_.step([&] {
      if (kind == 4) flag() ? publisher_.finish() : publisher_.close();
      if (kind == 5) subscription.leave();
      if (kind == 6 && !subscription.has_left())
        static_cast<void>(subscription.has_batch(3, Duration::max()));
      if (kind > 6) take(subscription);
    });
  }

  void take(SubscriptionState& subscription) {
    const std::optional<Run> run = subscription.take(1);
    if (!run) return;
    if (run->batch->is_deflated()) static_cast<void>(run->batch->inflate());
    static_cast<void>(detail::xxh3(run->batch->payload(run->begin)));
    static_cast<void>(read_header_block(run->batch->header_block(run->begin)));
    if (flag()) return subscription.settle(*run);
    subscription.retry(*run, {Errc::failed});
  }

  FuzzedDataProvider input_;
  Rig rig_;
  PublisherState& publisher_ = rig_.publish("a.a", {.budget_bytes = 1000});
  std::array<SubscriptionState*, 2> subscriptions_{
      &rig_.subscribe("b.*", {.group = "g", .budget_bytes = 2000}),
      &rig_.subscribe("b.>", {.drop_oldest = true, .budget_bytes = 600})};
  std::array<HandPeer, 2> peers_{HandPeer{rig_, 1}, HandPeer{rig_, 2}};
  bool is_sending_ = true;
};

}  // namespace
}  // namespace towpath::protocol::testing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  towpath::protocol::testing::Script{data, size}.run();
  return 0;
}
