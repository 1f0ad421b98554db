#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/bus/detail/run.hpp>
#include <towpath/bus/headers.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/error.hpp>

namespace towpath {

namespace detail {
struct Access;
template <typename T, typename C>
class TopicSource;
}  // namespace detail

/// What `MessageInfo` is to say, for testing a handler without a bus.
struct MessageFacts {
  std::string topic = {};
  MessageId id = {};
  Headers headers = {};
  std::uint32_t attempt = 1;
  bool redelivered = false;
  std::chrono::system_clock::time_point sent_at = std::chrono::system_clock::now();
  std::string peer = {};
  std::string peer_key = {};
};

/// All that is known of a received message beside its value. It and the views it returns are valid
/// until the handler's work ends, or while the `Delivery` it came from stays where it is.
class MessageInfo {
 public:
  /// One with an empty payload, which is valid for as long as it lives.
  explicit MessageInfo(const MessageFacts& facts);

  /// The one that it was sent on, whatever the pattern.
  [[nodiscard]] const std::string& topic() const noexcept { return run_->origin->topic; }
  /// `Headers::id` if the sender gave one, and otherwise the publisher's own.
  [[nodiscard]] MessageId id() const noexcept;
  /// It may have been handled before: whoever held it was lost, or took too long.
  [[nodiscard]] bool redelivered() const noexcept;
  /// Which try this is, from 1. Those of other members count too.
  [[nodiscard]] std::uint32_t attempt() const noexcept { return run_->failures + 1; }
  /// When `send` took it, by the sender's clock, to about a millisecond.
  [[nodiscard]] std::chrono::system_clock::time_point sent_at() const noexcept;
  /// When it reached this subscription's queue.
  [[nodiscard]] Time received_at() const noexcept { return run_->received_at; }

  /// `Headers::key`; empty if it has none.
  [[nodiscard]] std::string_view key() const noexcept;
  /// `Headers::traceparent`; empty if it has none.
  [[nodiscard]] std::string_view traceparent() const noexcept;
  /// The first of the user's headers with this name.
  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const noexcept;
  /// A copy of them all, such as to pass on.
  [[nodiscard]] Headers headers() const;

  /// The name that the sending bus gave itself.
  [[nodiscard]] std::string_view peer() const noexcept { return run_->origin->sender; }
  /// Its proven public key in Z85; empty on a link without keys.
  [[nodiscard]] std::string_view peer_key() const noexcept { return run_->origin->sender_key; }
  /// The type as the publisher has it.
  [[nodiscard]] const WireType& type() const noexcept { return *run_->origin->type; }
  /// The encoded value.
  [[nodiscard]] ByteView payload() const noexcept { return run_->batch->payload(index_); }

 private:
  friend struct detail::Access;
  template <typename>
  friend class Delivery;
  template <typename, typename>
  friend class detail::TopicSource;

  MessageInfo(const detail::Run& run, std::uint32_t index) noexcept : run_{&run}, index_{index} {}

  const detail::Run* run_;
  std::uint32_t index_;
  std::shared_ptr<const detail::Run> owned_;
};

/// For a drain's handler to return, or to throw in an `Exception`: a failed attempt, like any other
/// error, after which the message comes again in `pause` and not after the usual back-off.
[[nodiscard]] Error retry_after(Duration pause, std::string reason);

/// A message that was given up for one destination.
struct Undelivered {
  std::string topic;
  MessageId id;
  /// The group or subscriber; empty if the message never had one.
  std::string destination;
  /// `peer_lost`, `closed` (the subscriber left, the group was forgotten, or the publisher closed
  /// first), `rejected`, `timed_out` (`group_timeout`), or what the handler or decoder failed with.
  Error reason;
  /// The encoded value.
  SharedBytes payload;
  Headers headers;
  /// It had been sent, and its outcome never came back. Otherwise it was certainly not handled.
  bool may_have_been_handled = false;
};

}  // namespace towpath
