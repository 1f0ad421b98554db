#pragma once

#include <compare>
#include <cstdint>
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
template <typename T, typename C>
class TopicSource;
}

/// Names a message for good: a redelivery has the same id.
struct MessageId {
  /// Random, and new for each publisher.
  std::uint64_t publisher = 0;
  /// Counts a publisher's messages from 1.
  std::uint64_t sequence = 0;

  auto operator<=>(const MessageId&) const = default;
};

/// All that is known of a received message beside its value. It and the views it returns are valid
/// during the handler's call, or while the `Delivery` it came from stays where it is.
class MessageInfo {
 public:
  /// The one that it was sent on, whatever the pattern.
  [[nodiscard]] const std::string& topic() const noexcept { return run_->origin->topic; }
  [[nodiscard]] MessageId id() const noexcept {
    return {run_->origin->publisher, run_->batch->first + index_};
  }
  /// A member of the group was lost while it held this message, and may have handled it.
  [[nodiscard]] bool redelivered() const noexcept { return run_->redelivered; }
  /// Which try this is in this subscription, from 1.
  [[nodiscard]] std::uint32_t attempt() const noexcept { return run_->failures + 1; }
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
  template <typename>
  friend class Delivery;
  template <typename, typename>
  friend class detail::TopicSource;

  MessageInfo(const detail::Run& run, std::uint32_t index) noexcept : run_{&run}, index_{index} {}

  const detail::Run* run_;
  std::uint32_t index_;
};

/// A message that a destination did not handle.
struct Undelivered {
  std::string topic;
  MessageId id;
  /// The group or subscriber; empty if the message never had one.
  std::string destination;
  /// `peer_lost`, `closed` (the subscriber left, or the publisher closed first), `rejected`,
  /// `timed_out` (its group stayed empty), or what the handler or the decoder failed with.
  Error reason;
  /// The encoded value.
  SharedBytes payload;
  Headers headers;
};

}  // namespace towpath
