#include "protocol/session/rights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "protocol/session/node.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t max_patterns_per_key = 1024;
/// Further ones in a session raise no event.
constexpr std::size_t most_denials_told = 1024;

struct RightTerms {
  std::vector<std::string> Rights::* patterns;
  std::string_view name;
  std::string_view deed;
};

/// In the order of `Right`, whose last has no patterns.
constexpr std::array<RightTerms, 7> right_terms{{{&Rights::publish, "publish", "publish "},
                                                 {&Rights::subscribe, "subscribe", "subscribe to "},
                                                 {&Rights::watch, "watch", "watch "},
                                                 {&Rights::call, "call", "call "},
                                                 {&Rights::serve, "serve", "serve "},
                                                 {&Rights::forget, "forget", "forget groups of "},
                                                 {nullptr, "stats", "read statistics"}}};
constexpr auto pattern_rights = std::span{right_terms}.first<6>();

const RightTerms& terms_of(Right right) { return right_terms[static_cast<std::size_t>(right)]; }

/// Raises the event and tells the peer, unless that was done before or the peer has told us.
Error deny(Node& node, Session& session, const wire::Right right, std::string_view name,
           bool is_self, bool tells_peer) {
  const std::string& peer = session.peer().name;
  const std::string& own = node.config().name;
  const RightTerms& terms = terms_of(right);
  const bool is_wide = right != Right::forget && stem(name).size() < name.size();
  std::string message = fmt::format("{} may not {}{}{} at {}; its key needs the right `{}` there",
                                    is_self ? own : peer, terms.deed, is_wide ? "all of " : "",
                                    name, is_self ? peer : own, terms.name);
  std::set<std::string>& told = session.standing().denials;
  if (told.size() < most_denials_told && told.insert(message).second) {
    node.raise({.kind = Event::Kind::denied,
                .peer = peer,
                .topic = std::string{name},
                .cause = Errc::refused,
                .message = message});
    if (tells_peer && session.has(feature_rights)) {
      ControlWriter& control = session.control();
      const auto text = control.text(name);
      control.add(wire::CreateDenied(control.builder(), right, text, is_self));
    }
  }
  return {Errc::refused, std::move(message)};
}

}  // namespace

Limits limits_of(const Rights& rights) {
  std::size_t count = 0;
  for (const RightTerms& terms : pattern_rights) count += (rights.*terms.patterns).size();
  if (count > max_patterns_per_key) {
    throw Exception{
        Errc::limit_exceeded,
        fmt::format("a key's rights have {} patterns, over the limit of {}; use wildcards", count,
                    max_patterns_per_key)};
  }
  for (const RightTerms& terms : pattern_rights) {
    for (const std::string& pattern : rights.*terms.patterns) {
      if (const Status good = check_pattern(pattern); !good) {
        throw Exception{Errc::invalid_argument,
                        fmt::format("in the right `{}`, {}", terms.name, good.error().message())};
      }
    }
  }
  return rights == Rights::all() ? nullptr : std::make_shared<const Rights>(rights);
}

bool is_same(const Limits& left, const Limits& right) {
  return left && right ? *left == *right : left == right;
}

bool permits(const Limits& limits, Right right, std::string_view name) noexcept {
  if (!limits) return true;
  if (right == Right::stats) return limits->stats;
  if (right == Right::watch && permits(limits, Right::subscribe, name)) return true;
  return std::ranges::any_of((*limits).*terms_of(right).patterns,
                             [&](const std::string& pattern) { return covers(pattern, name); });
}

Status check_peer(Node& node, Session& session, Right right, std::string_view name) {
  if (permits(session.peer().limits, right, name)) return {};
  return deny_peer(node, session, right, name);
}

Status check_self(Node& node, Session& session, Right right, std::string_view name) {
  if (permits(session.standing().granted, right, name)) return {};
  return deny(node, session, right, name, true, true);
}

Error deny_peer(Node& node, Session& session, Right right, std::string_view name) {
  return deny(node, session, right, name, false, true);
}

void send_grant(Session& session) {
  const Limits& limits = session.peer().limits;
  if (!limits || !session.has(feature_rights)) return;
  ControlWriter& control = session.control();
  flatbuffers::FlatBufferBuilder& builder = control.builder();
  std::vector<flatbuffers::Offset<wire::Permit>> permitted;
  for (std::size_t right = 0; right < pattern_rights.size(); ++right) {
    for (const std::string& pattern : (*limits).*pattern_rights[right].patterns) {
      permitted.push_back(
          wire::CreatePermitDirect(builder, static_cast<Right>(right), pattern.c_str()));
    }
  }
  control.add(wire::CreateGrantDirect(builder, &permitted, limits->stats));
}

Status on_grant(Session& session, const wire::Grant& grant) {
  Rights rights{.stats = grant.stats()};
  if (grant.permits() != nullptr) {
    if (grant.permits()->size() > max_patterns_per_key)
      return violation("it grants too many rights");
    for (const wire::Permit* permit : *grant.permits()) {
      if (permit->right() >= Right::stats) continue;  // of a later release
      const std::string_view pattern = text_of(permit->pattern());
      if (Status good = check_pattern(pattern); !good) return good;
      (rights.*terms_of(permit->right()).patterns).emplace_back(pattern);
    }
  }
  session.standing().granted = std::make_shared<const Rights>(std::move(rights));
  return {};
}

void on_denied(Node& node, Session& session, const wire::Denied& denied) {
  if (denied.right() > Right::MAX) return;
  const bool is_self = !denied.is_sender();
  // Between keys without limits there is nothing to deny.
  if (!(is_self ? session.standing().granted : session.peer().limits)) return;
  deny(node, session, denied.right(), text_of(denied.name()).substr(0, max_name_bytes), is_self,
       false);
}

}  // namespace towpath::protocol
