#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/session/lanes.hpp"
#include "protocol/session/pace.hpp"
#include "protocol/session/pieces.hpp"
#include "protocol/session/rights.hpp"
#include "protocol/timers.hpp"
#include "protocol/wire/features.hpp"
#include "protocol/wire/types.hpp"

namespace towpath::protocol {

class Node;

/// Another bus, as its hello and its connection describe it.
struct Peer {
  std::uint64_t id = 0;
  std::string name;
  std::string address;
  std::string key;
  Duration timeout = {};
  std::size_t max_message_bytes = 0;
  /// Those that both ends have.
  std::uint64_t features = 0;
  /// What this bus lets its key do.
  Limits limits = {};
  /// The key that it has said it will change to, which may then resume the session too.
  std::string next_key = {};
};

/// A reliable stream of messages each way between two buses, which outlives their connections.
///
/// Invariant: every frame is in `outbound_` until it is acknowledged, and the active link is given
/// them in order, from the first that is not. So a link never has a gap, and only repeats need
/// discarding.
class Session {
 public:
  Session(Node& node, Peer peer, std::uint32_t epoch);

  // For services.

  [[nodiscard]] const Peer& peer() const noexcept { return peer_; }
  /// Unique among this bus's sessions, past and present.
  [[nodiscard]] std::uint32_t epoch() const noexcept { return epoch_; }
  [[nodiscard]] bool is_self() const noexcept;
  [[nodiscard]] Standing& standing() noexcept { return standing_; }
  [[nodiscard]] bool has(std::uint64_t feature) const noexcept {
    return (peer_.features & feature) != 0;
  }
  [[nodiscard]] bool is_connected() const noexcept { return !links_.empty(); }
  /// Whether the active link is shared memory.
  [[nodiscard]] bool is_in_memory() const noexcept {
    return !links_.empty() && links_.back().is_memory;
  }
  /// The peer may have given the session up, and its work to others: it has been silent for half
  /// its timeout, or this process has stood still as long. That holds until it has acknowledged a
  /// frame sent since, when `Service::on_trust` follows.
  [[nodiscard]] bool is_in_doubt() const noexcept;
  /// In `Service::on_end`: nothing says that the peer is gone. It fell silent on a connection that
  /// was still there, or it gave the session up itself.
  [[nodiscard]] bool may_return() const noexcept { return may_return_; }
  /// This bus has chosen to say goodbye.
  [[nodiscard]] bool is_leaving() const noexcept { return is_leaving_; }
  /// As recent frames took it, behind what else was in flight. At most a second.
  [[nodiscard]] Duration round_trip() const noexcept { return pace_.round_trip(); }

  [[nodiscard]] LaneId new_lane() noexcept { return ++last_lane_; }
  /// Whether there is a connection, and `lane` holds little. If not, `Service::on_room` follows.
  [[nodiscard]] bool has_room(LaneId lane) const;
  [[nodiscard]] std::size_t bytes_in(LaneId lane) const { return lanes_.bytes_in(lane); }
  /// In all lanes but the control lane.
  [[nodiscard]] std::size_t bytes_queued() const noexcept { return lanes_.bytes(); }
  void send(LaneId lane, Message message);
  /// Copies a small message straight into the next frame, if nothing is ahead of it in any lane.
  /// Operations that the step adds later then follow it.
  [[nodiscard]] bool send_copy(const MessageView& message);
  /// Drops what `lane` has not begun to send. It is not used again.
  void discard(LaneId lane) { lanes_.discard(lane); }
  /// Operations added here leave at the end of the step, ahead of all lanes.
  [[nodiscard]] ControlWriter& control();
  /// Sends one operation behind what is in `lane`. `create(builder)` returns its table.
  template <typename Create>
  void send_op(LaneId lane, Create create) {
    lane_control_.add(create(lane_control_.builder()));
    send(lane, lane_control_.finish());
  }
  /// Call it before starting the table that uses the number.
  std::uint32_t announce(const TypeRef& type) { return types_.number_of(type, control()); }
  [[nodiscard]] Result<TypeRef> their_type(std::uint32_t number) const {
    return types_.theirs(number);
  }
  /// `message`, whose body `is_lent`, with that in memory of our own.
  [[nodiscard]] Result<Incoming> copy_lent(const Incoming& message);

  // For the node.

  [[nodiscard]] std::uint32_t peer_epoch() const noexcept { return peer_epoch_; }
  [[nodiscard]] bool is_started() const noexcept { return peer_epoch_ != 0; }
  /// The peer's announcements have arrived.
  [[nodiscard]] bool is_open() const noexcept { return is_open_; }
  [[nodiscard]] std::vector<LinkId> links() const;
  [[nodiscard]] PeerStats stats() const;

  /// Sends on `link` from now on, starting with all that the peer has not acknowledged.
  void attach(LinkId id);
  void detach(LinkId link);
  void start(std::uint32_t peer_epoch);
  /// Tells the peer both epochs and what we have received.
  void beat();
  /// Takes a frame or a piece of this session's epochs. `corrupt` condemns only the link; any
  /// other error, the session.
  Status receive(LinkId link, const Frame& frame);
  /// Puts what is queued into frames, as far as the window allows.
  void flush();
  /// Once all that is queued has left, tells the peer that the session is over.
  void say_goodbye();
  /// One side's goodbye has been confirmed.
  [[nodiscard]] bool has_parted() const noexcept;
  void expect_return() noexcept { may_return_ = true; }
  void expect_key(std::string key) { peer_.next_key = std::move(key); }
  void set_key(const std::string& key, Limits limits);
  /// Stops all activity; the session is about to be destroyed.
  void halt();

 private:
  struct Link {
    LinkId id;
    Time heard;
    /// The driver's count at the last tick.
    std::uint64_t bytes = 0;
    bool has_spoken = false;
    /// Known once it has spoken.
    bool is_memory = false;
  };

  void tick();
  void count_bytes(Time since);
  void hear(Link* link, Time time);
  /// Otherwise the window is fixed, and frames always travel whole.
  [[nodiscard]] bool is_paced() const noexcept { return has(feature_pace) && !is_self(); }
  void tend_links();
  void on_first_frame(Link& link, bool is_memory);
  [[nodiscard]] bool has_been_silent() const noexcept;
  [[nodiscard]] Duration beat_interval() const;
  void mark_dirty();
  void tell_connection();

  // In session_sending.cpp.
  [[nodiscard]] FrameHeader header(std::uint64_t sequence) const;
  void transmit(LinkId link, const Packet& packet);
  [[nodiscard]] bool is_link_ready() const noexcept;
  [[nodiscard]] bool may_send_more() const noexcept;
  bool write_frames();
  void emit_frame();
  void give(Packet packet, bool asks);
  void give_backlog();
  Status acknowledge(const FrameHeader& header);

  // In session_receiving.cpp.
  Status take_piece(const Frame& piece);
  Status take_frame(const Frame& frame);
  void owe_ack();
  Status starve(const Error& why);
  void ask_again();
  Status deliver(const Incoming& message);
  Status apply_control(ByteView bytes);

  Node& node_;
  Peer peer_;
  Standing standing_;
  std::uint32_t epoch_;
  std::uint32_t peer_epoch_ = 0;
  bool is_open_ = false;
  bool is_dirty_ = false;
  bool is_halted_ = false;

  std::vector<Link> links_;  // the last is the active one
  bool was_relinked_ = false;
  Time heard_;
  Time ticked_;
  /// When this process last went on after standing still.
  Time woke_;
  /// The acknowledgement of this frame ends a doubt; 0 if none is awaited.
  std::uint64_t proof_frame_ = 0;
  bool may_return_ = false;
  Timer tick_;

  ControlWriter control_;
  ControlWriter lane_control_;
  SessionTypes types_;
  Lanes lanes_;
  LaneId last_lane_ = control_lane;
  FrameWriter frame_;
  Outbound outbound_;
  Pace pace_;
  /// The link is new, and the peer has yet to say on it how much it already has.
  bool awaits_resume_point_ = false;

  Reassembly reassembly_;
  std::uint64_t received_ = 0;
  std::size_t bytes_to_ack_ = 0;
  bool owes_ack_ = false;
  PartialFrame partial_;
  /// Since when there has been no memory for a message of the next frame.
  std::optional<Time> starved_since_;
  /// How many messages came before that one, and have been delivered.
  std::size_t delivered_early_ = 0;
  /// While it is set, frames are discarded; then they are asked for again.
  Timer retry_;

  bool is_leaving_ = false;
  std::uint64_t goodbye_frame_ = 0;
  bool peer_said_goodbye_ = false;

  std::uint64_t attachments_ = 0;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t bytes_received_ = 0;
};

}  // namespace towpath::protocol
