#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <towpath/core/wait.hpp>

#include "protocol/wire/frame.hpp"
#include "protocol/wire/types.hpp"

// The binary messages of calls; docs/protocol-calls.md gives their layout.

namespace towpath::protocol {

/// Numbers one attempt at a call. A bus counts upwards from 1.
using CallId = std::uint64_t;

/// What a method takes and gives.
struct Signature {
  TypeRef request;
  TypeRef reply;
  bool streams_requests = false;
  bool streams_replies = false;

  [[nodiscard]] bool has_stream() const noexcept { return streams_requests || streams_replies; }
};

/// A request's or a reply's bytes. Small ones lie within, and so need no allocation of their own.
class Payload {
 public:
  /// `shared`, if given, holds the same bytes.
  void assign(ByteView bytes, const SharedBytes* shared);
  void assign(const Incoming& message);
  /// Frees a large one. What `share` gave stays good.
  void release() noexcept {
    if (!large_.empty()) large_ = {};
  }

  [[nodiscard]] ByteView view() const noexcept {
    return large_.empty() ? ByteView{small_.data(), small_size_} : large_.view();
  }
  /// Null for bytes that lie within.
  [[nodiscard]] const std::shared_ptr<const void>& owner() const noexcept { return large_.owner(); }
  /// `holder` keeps this payload alive.
  [[nodiscard]] SharedBytes share(std::shared_ptr<const void> holder) const {
    return large_.empty() ? SharedBytes{std::move(holder), view()} : large_;
  }

 private:
  alignas(16) std::array<std::byte, 104> small_;
  std::size_t small_size_ = 0;
  SharedBytes large_;
};

struct RequestHead {
  CallId call = 0;
  /// `Duration::max()` for no deadline.
  Duration remaining = Duration::max();
  std::uint32_t method = 0;
  /// For a stream of replies.
  std::uint32_t credit = 0;
};

enum class Ending : std::uint8_t {
  replied = 0,
  failed = 1,
  overloaded = 2,  ///< It never started.
  declined = 3,    ///< It never started, and the method is withdrawn: send it elsewhere.
};

struct ReplyHead {
  CallId call = 0;
  Duration queue_time = {};
  Duration run_time = {};
  /// The calls that the method still has, from all callers.
  std::uint32_t load = 0;
  Ending ending = Ending::replied;
};

/// Whatever passes between a request and its reply.
struct NoteHead {
  enum class Kind : std::uint8_t { item = 0, end = 1, credit = 2, cancel = 3, items = 4 };

  CallId call = 0;
  /// Bytes for `credit`; an `Errc` for `cancel`.
  std::uint32_t amount = 0;
  Kind kind = Kind::item;
  bool is_from_server = false;
};

inline constexpr std::uint8_t request_head_bytes = 24;
inline constexpr std::uint8_t reply_head_bytes = 32;

[[nodiscard]] std::array<std::byte, request_head_bytes> packed(const RequestHead& head) noexcept;
[[nodiscard]] std::array<std::byte, reply_head_bytes> packed(const ReplyHead& head) noexcept;

[[nodiscard]] Message request_message(const RequestHead& head, SharedBytes headers,
                                      SharedBytes body);
[[nodiscard]] Message reply_message(const ReplyHead& head, SharedBytes headers, SharedBytes body);
[[nodiscard]] Message note_message(const NoteHead& head, SharedBytes body = {});

/// Each also checks the body against `max_message_bytes`, and fills in the header block.
Result<RequestHead> parse_request(const Incoming& message, std::size_t max_message_bytes,
                                  ByteView& headers);
Result<ReplyHead> parse_reply(const Incoming& message, std::size_t max_message_bytes,
                              ByteView& headers);
Result<NoteHead> parse_note(const Incoming& message, std::size_t max_message_bytes);

/// A longer error has its message cut to half of this, and loses the details that do not fit.
inline constexpr std::size_t max_error_bytes = std::size_t{64} << 10;

[[nodiscard]] SharedBytes error_body(const Error& error);
/// Reading stops at a text that does not fit, so any bytes are safe to read.
[[nodiscard]] Error read_error(ByteView body);

/// `what` is "request", "reply" or "item".
[[nodiscard]] Error too_large(std::string_view what, std::size_t size, std::size_t limit);
inline Status check_size(std::string_view what, std::size_t size, std::size_t limit) {
  return size <= limit ? Status{} : too_large(what, size, limit);
}

}  // namespace towpath::protocol
