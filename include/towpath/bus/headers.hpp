#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <towpath/core/wait.hpp>
#include <utility>
#include <vector>

namespace towpath {

/// The most that a message's headers may take, counting four bytes for each beside its text.
inline constexpr std::size_t max_header_bytes = std::size_t{16} << 10;

/// Names a message for good: a repeat has the same id.
struct MessageId {
  /// Random, and new for each publisher.
  std::uint64_t publisher = 0;
  /// Counts a publisher's messages from 1.
  std::uint64_t sequence = 0;

  /// An id for the `index`th of several messages that are made from this one. It is the same in
  /// every process and release, and differs from this id and from those of other indexes.
  [[nodiscard]] constexpr MessageId derived(std::uint64_t index) const noexcept {
    std::uint64_t mixed = publisher + (index + 1) * 0x9E37'79B9'7F4A'7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58'476D'1CE4'E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D0'49BB'1331'11EB;
    return {mixed ^ mixed >> 31, sequence};
  }

  auto operator<=>(const MessageId&) const = default;
};

/// What travels beside a payload. A message without headers pays nothing for them.
struct Headers {
  /// Messages with equal keys are handled one at a time and in order, within a group by one member.
  /// Empty for none.
  std::string key = {};
  /// A W3C Trace Context `traceparent`, carried as it is.
  std::string traceparent = {};
  /// Your own names (up to 255 bytes) and values. Any bytes; order and repeats are kept.
  std::vector<std::pair<std::string, std::string>> user = {};
  /// The id that a topic's receivers see, in place of the publisher's own. A stage that passes on
  /// the id of its input repeats its output under the same id.
  std::optional<MessageId> id = {};
  /// `PublisherOptions::expire_after`, for this message of a topic.
  std::optional<Duration> expire_after = {};
  /// A topic's receivers see it as `redelivered()`. For a stage that passes on a possible repeat.
  bool redelivered = false;

  bool operator==(const Headers&) const = default;
};

}  // namespace towpath
