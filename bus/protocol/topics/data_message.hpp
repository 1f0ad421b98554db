#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "protocol/topics/records.hpp"

// The messages that carry a flow's records. docs/protocol-topics.md has their layout.

namespace towpath::protocol {

/// Records that are sent with gaps are numbered from here on, apart from all sequence numbers.
inline constexpr std::uint64_t first_gap_number = std::uint64_t{1} << 62;

/// What a data message says about its records. All but the first two need `feature_delivery`.
struct DataHead {
  std::uint32_t flow = 0;
  bool is_redelivered = false;
  /// No other member of the group could take it, so what this one cannot decode is given up.
  bool is_last_resort = false;
  std::uint32_t strikes = 0;
  /// The publisher's steady clock, without which the head has its short form.
  std::optional<Time> written = {};
  /// How many of the flow's reports the publisher has applied.
  std::uint64_t reports = 0;
};

/// A publisher in one of its lives, of which one with a store has many.
struct Source {
  std::uint64_t publisher = 0;
  std::uint64_t life = 0;

  auto operator<=>(const Source&) const = default;
};

/// The publishers that the Stop of a relay's store stands for. Needs `feature_relay`.
struct Sources {
  /// If there are none, Stop is its sender's own.
  std::vector<Source> finished = {};
  /// They went without Stop or `Close`.
  std::vector<Source> lost = {};
};
/// Of each kind.
inline constexpr std::size_t max_sources = 8192;

/// A data message, and the bytes of its records.
struct Packed {
  Message message;
  std::size_t record_bytes = 0;
};

[[nodiscard]] Packed data_message(const DataHead& head, const Slice& slice);
/// The records at these ascending indexes, to be settled under the numbers from `first_number` on.
[[nodiscard]] Packed data_message_with_gaps(const DataHead& head, const Batch& batch,
                                            std::span<const std::uint32_t> indexes,
                                            std::uint64_t first_number);
[[nodiscard]] Message stop_message(std::uint32_t flow, std::uint64_t sequence,
                                   const Sources& sources = {});

struct Data {
  DataHead head;
  /// Null for Stop. Its `born` is by the publisher's clock.
  std::shared_ptr<Batch> batch;
  /// Null unless it is a Stop that has some.
  std::shared_ptr<const Sources> sources = {};
};

Result<std::uint32_t> flow_of(const Incoming& message);
/// Whether the body is one payload as it was encoded, which `parse_data` does not look into. Needs
/// `flow_of` to have succeeded.
[[nodiscard]] bool is_bare_payload(const Incoming& message) noexcept;
/// Whether the body is records as they were built, the first of them without headers. Likewise.
[[nodiscard]] bool looks_plain(const Incoming& message) noexcept;
/// A lent body stays where it is if it is one bare payload, or plain records without any headers.
/// Any other is copied before it is read.
Result<Data> parse_data(const Incoming& message, std::size_t max_message_bytes);

// For a relay, which reads no records. The first two need a head that `flow_of` has accepted.

[[nodiscard]] bool is_stop(const Incoming& message) noexcept;
/// Never more than what it costs in credit, and just that unless it is compressed.
[[nodiscard]] std::size_t least_charge(const Incoming& message) noexcept;
void mark_redelivered(Message& message) noexcept;

/// A steady time as it crosses the wire, and back. No value from a peer makes sums overflow.
[[nodiscard]] std::uint64_t to_wire_time(Time time) noexcept;
[[nodiscard]] Time from_wire_time(std::uint64_t microseconds) noexcept;

}  // namespace towpath::protocol
