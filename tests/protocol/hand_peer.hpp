#pragma once

#include "protocol/rig.hpp"

namespace towpath::protocol::testing {

using Builder = flatbuffers::FlatBufferBuilder;

struct Greeting {
  std::uint16_t version = protocol::version;
  std::uint16_t oldest_version = protocol::oldest_version;
  std::string name = "hand";
  std::uint32_t timeout_ms = 5000;
  std::uint32_t max_message_bytes = 64U << 20;
  std::uint64_t features = 0;
};

/// What a subscriber says in a `Settle`.
struct Settlement {
  std::vector<wire::Range> handled = {};
  std::vector<wire::Range> returned = {};
  std::uint64_t dropped = 0;
  std::uint64_t credit = std::uint64_t{1} << 40;
  std::uint32_t workers = 1;
  std::uint32_t prefetch = 0;
  Duration pace = {};
  bool batching = false;
  bool recalled = false;
};

/// A peer of a rig that sends exactly what the test says, with no state machine to keep it honest.
class HandPeer {
 public:
  /// Has a connection to the rig, and has said nothing.
  HandPeer(Rig& rig, std::uint64_t identity, std::string key = "");

  /// A new connection; the old one is not said to be down.
  void dial(std::string key = "");
  void hello(const Greeting& greeting = {});
  /// Says hello, starts a session and announces type 1, which is bytes.
  void open(const Greeting& greeting = {});

  void send(const Packet& packet);
  /// The header of the next frame.
  [[nodiscard]] FrameHeader next_header();
  /// A heartbeat, which acknowledges all that was read.
  void beat();
  /// In fragments, if it is large.
  void send(Message message);
  void send_control(ByteView bytes);
  /// One control message of whatever `write` adds.
  void send_ops(Function<void(ControlWriter&)> write);
  template <typename Create>
  void send_op(Create create) {
    send_ops([&](ControlWriter& control) { control.add(create(control.builder())); });
  }

  void subscribe(std::uint32_t subscription, const char* pattern, const char* group = nullptr,
                 wire::Mode mode = wire::Mode::reliable);
  void settle(std::uint32_t flow, const Settlement& settlement);
  void open_flow(std::uint32_t flow, std::uint32_t subscription, const char* topic);
  /// The next message of `flow`, as an honest publisher would send it.
  [[nodiscard]] Message data(std::uint32_t flow, std::string_view payload);

  /// The operations of this type that the rig has sent.
  template <typename Table>
  [[nodiscard]] std::vector<const Table*> ops() {
    read();
    std::vector<const Table*> found;
    for (const wire::Op* op : ops_) {
      if (op->body_type() == wire::BodyTraits<Table>::enum_value) {
        found.push_back(static_cast<const Table*>(op->body()));
      }
    }
    return found;
  }
  /// The sequence numbers of the messages that have come since the last call.
  [[nodiscard]] std::vector<std::uint64_t> arrivals();
  /// Why the rig has reset this connection, if it has.
  [[nodiscard]] std::optional<Error> reset();

  LinkId link = 0;
  std::uint32_t epoch = 1;
  std::uint32_t rig_epoch = 0;
  std::uint64_t sent = 0;
  bool acknowledges = true;

 private:
  void read();
  void take(const Incoming& message);

  Rig& rig_;
  std::uint64_t identity_;
  std::uint64_t received_ = 0;
  Reassembly reassembly_{largest_message_limit};
  std::map<std::uint32_t, BatchBuilder> builders_;
  std::vector<SharedBytes> controls_;
  std::vector<const wire::Op*> ops_;
  std::vector<std::uint64_t> arrivals_;
  std::optional<Error> reset_;
};

}  // namespace towpath::protocol::testing
