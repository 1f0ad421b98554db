#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <towpath/bus/security.hpp>
#include <towpath/core/result.hpp>

#include "protocol/wire/control.hpp"

// What a peer's key may do. The bus that limits a key enforces the limits. It also tells the peer
// of them, so that the peer neither sends nor waits in vain.

namespace towpath::protocol {

class Node;
class Session;

using wire::Right;

/// Null for a key without limits.
using Limits = std::shared_ptr<const Rights>;

/// Throws `invalid_argument` for a bad pattern, and `limit_exceeded` for too many.
[[nodiscard]] Limits limits_of(const Rights& rights);
[[nodiscard]] bool is_same(const Limits& left, const Limits& right);
/// `name` may be a pattern, all of which must then be permitted.
[[nodiscard]] bool permits(const Limits& limits, Right right, std::string_view name) noexcept;

/// A session's share of this.
struct Standing {
  /// What the peer lets this bus do.
  Limits granted;
  /// Each denial raises one event in a session.
  std::set<std::string> denials;
};

/// Whether the peer may do that here. If not, it is denied.
Status check_peer(Node& node, Session& session, Right right, std::string_view name);
/// Whether this bus may do that at the peer. If not, it denies itself.
Status check_self(Node& node, Session& session, Right right, std::string_view name);
/// Raises `denied` at both ends, and returns the error.
Error deny_peer(Node& node, Session& session, Right right, std::string_view name);

void send_grant(Session& session);
Status on_grant(Session& session, const wire::Grant& grant);
void on_denied(Node& node, Session& session, const wire::Denied& denied);

}  // namespace towpath::protocol
