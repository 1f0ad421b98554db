#pragma once

#include <cstdint>
#include <optional>

#include "protocol/batcher.hpp"
#include "protocol/calls/items.hpp"
#include "protocol/calls/messages.hpp"
#include "protocol/session/session.hpp"

namespace towpath::protocol {

/// What an item counts for beside its bytes, so that empty ones use credit too.
inline constexpr std::int64_t item_overhead = 64;

/// One end of a call's streams: items each way, under credit. It outlives its call, so that what
/// has arrived stays readable.
///
/// Invariant: an item is sent only while the sender's credit is positive, so a reader holds at most
/// its window and one item.
class Pipe {
 public:
  /// `window` is 0 if nothing streams this way. `on_change` runs when a `send` or a `take` that
  /// had no answer may have one, and must not call back.
  Pipe(Timers& timers, std::uint32_t window, Function<void()> on_change,
       HeldBatches* held = nullptr);

  // For the user. No answer means "not yet".

  /// The common case, which needs no step: a small item joins the batch that is held.
  [[nodiscard]] bool try_append(ByteView item);
  /// `shared` holds the same bytes. It may be null for an item up to `largest_batched_item`.
  std::optional<Status> send(ByteView item, const SharedBytes* shared = nullptr);
  /// For any thread.
  void on_sender_resumed(Time now) noexcept { batcher_.on_sender_resumed(now); }
  /// Sends nothing more; a server is told.
  void close_output();
  /// After the last item, `closed` if the stream was whole and otherwise the call's error.
  std::optional<Result<SharedBytes>> take();
  /// The same if an item is there.
  [[nodiscard]] bool take_into(SharedBytes& item);
  /// Undoes `take`.
  void put_back(SharedBytes item);
  /// Whether `take` has made enough room for `grant` to be worth a message.
  [[nodiscard]] bool owes_credit() const noexcept;
  /// Gives the peer credit for the room that there is. A server's first says that it has started.
  void grant();
  [[nodiscard]] bool is_over() const noexcept { return ended_.has_value(); }
  [[nodiscard]] bool is_drained() const noexcept {
    return items_.is_empty() && (is_input_whole_ || is_over());
  }
  [[nodiscard]] bool is_output_closed() const noexcept { return is_output_closed_; }
  [[nodiscard]] const SharedBytes& reply_headers() const noexcept { return reply_headers_; }

  // For the call.

  /// Returns the credit that goes with the request.
  std::uint32_t open_to_server(Session& session, CallId call);
  void open_to_caller(Session& session, CallId call, std::uint32_t credit);
  /// The attempt is over. Unless `has_begun`, another may follow.
  void detach() noexcept;
  /// Drops the items that have not left, which nobody will read.
  void discard();
  [[nodiscard]] bool has_begun() const noexcept { return has_begun_; }
  Status on_note(const NoteHead& note, const Incoming& message);
  /// Sends what is held, and returns the lane in which a reply comes after every item.
  LaneId flush();
  void end(const Status& outcome, SharedBytes reply_headers = {});

 private:
  void say(NoteHead::Kind kind, std::uint32_t amount = 0, SharedBytes body = {});
  void send_batch();
  Status on_items(const Incoming& message);

  const std::int64_t window_;
  Function<void()> on_change_;
  Session* session_ = nullptr;
  CallId call_ = 0;
  LaneId lane_ = control_lane;
  bool is_server_ = false;
  bool has_begun_ = false;  // a note has come
  std::optional<Error> ended_;
  SharedBytes reply_headers_;

  std::int64_t credit_ = 0;
  ItemBatch batch_;
  Batcher batcher_;
  Timer retry_;  // while the session has too much queued
  bool is_output_closed_ = false;

  ItemQueue items_;
  std::int64_t allowed_ = 0;  // the peer's credit
  std::int64_t room_;         // not granted yet
  bool is_input_whole_ = false;
};

}  // namespace towpath::protocol
