#pragma once

#include <optional>

#include "protocol/session/session.hpp"

// What a relay says of the buses beyond it. docs/protocol-relays.md has the operations.

namespace towpath::protocol {

inline constexpr std::size_t max_narrowing_patterns = 1024;

/// The bus that an operation of this session comes from. Its key is the session's, since a relay's
/// word proves nothing.
[[nodiscard]] inline Peer far_end(const Session& session, const wire::Beyond* beyond) {
  Peer peer = session.peer();
  if (beyond == nullptr) return peer;
  peer.id = beyond->identity();
  peer.name = text_of(beyond->name()).substr(0, max_name_bytes);
  peer.features &= beyond->features();
  peer.max_message_bytes =
      std::min<std::size_t>(peer.max_message_bytes, beyond->max_message_bytes());
  return peer;
}

/// Whether a relay's roll call is to be waited for. One that may subscribe to nothing holds nobody
/// up.
[[nodiscard]] inline bool is_calling(const Session& session, const wire::Relaying& relaying) {
  const Limits& limits = session.peer().limits;
  return relaying.calling() && (!limits || !limits->subscribe.empty());
}

/// The patterns that a relay narrows a subscription to; none if it does not.
[[nodiscard]] inline std::vector<std::string> narrowing_of(const wire::Subscribe& subscribe) {
  std::vector<std::string> patterns;
  const auto* within = subscribe.within();
  for (std::uint32_t i = 0; within != nullptr && i < within->size() && i < max_narrowing_patterns;
       ++i) {
    patterns.emplace_back(text_of(within->Get(i)).substr(0, max_name_bytes));
  }
  return patterns;
}

/// How the far end of a flow was lost.
struct Loss {
  /// `closed` after a goodbye, and otherwise `peer_lost`.
  Error why;
  /// Nothing says that it is gone.
  bool may_return = false;
};

[[nodiscard]] inline std::optional<Loss> loss_of(const wire::Loss* loss) {
  if (loss == nullptr) return std::nullopt;
  const Errc code = loss->has_left() ? Errc::closed : Errc::peer_lost;
  return Loss{error_of(static_cast<std::uint8_t>(code), loss->reason()), loss->may_return()};
}

/// What the end of a session means for a bus that was reached through it.
[[nodiscard]] inline Loss loss_at_end(const Session& session, const Error& why, bool is_relayed) {
  if (!is_relayed || session.is_leaving()) return {why, session.may_return()};
  return {{Errc::peer_lost, "the relay " + why.message()}, true};
}

/// Writes nothing for null.
[[nodiscard]] inline flatbuffers::Offset<wire::Loss> write_loss(
    flatbuffers::FlatBufferBuilder& builder, const Loss* loss) {
  if (loss == nullptr) return {};
  const auto reason = builder.CreateString(loss->why.message().substr(0, max_reason_bytes));
  return wire::CreateLoss(builder, reason, loss->why.code() == Errc::closed, loss->may_return);
}

}  // namespace towpath::protocol
