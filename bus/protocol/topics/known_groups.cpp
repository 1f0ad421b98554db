#include "protocol/topics/known_groups.hpp"

#include <algorithm>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/wire/limits.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::protocol {

bool have_common_topic(std::string_view one, std::string_view other) noexcept {
  for (;;) {
    const std::string_view ours = one.substr(0, one.find('.'));
    const std::string_view theirs = other.substr(0, other.find('.'));
    if (ours == ">" || theirs == ">") return true;
    if (ours != theirs && ours != "*" && theirs != "*") return false;
    if (ours == one || theirs == other) return ours == one && theirs == other;
    one.remove_prefix(ours.size() + 1);
    other.remove_prefix(theirs.size() + 1);
  }
}

bool KnownGroups::add(const Wish& wish) {
  const auto is_wanted = [&](const std::string& part) {
    return have_common_topic(part, pattern_) && have_common_topic(part, wish.pattern);
  };
  if (!is_wanted(wish.pattern)) return true;
  if (wish.peer_limits && std::ranges::none_of(wish.peer_limits->subscribe, is_wanted)) return true;
  Key key{stem(wish.pattern), wish.group,      wish.pattern,
          wish.within,        wish.type.get(), wish.peer_key};
  if (entries_.size() >= max_handles && !entries_.contains(key)) return false;
  entries_.insert_or_assign(std::move(key), Entry{wish});
  if (const auto parts = forgotten_.find(wish.group); parts != forgotten_.end()) {
    std::erase_if(parts->second, is_wanted);
    if (parts->second.empty()) forgotten_.erase(parts);
  }
  return true;
}

bool KnownGroups::forget(std::string_view pattern, const std::string& group) {
  if (!have_common_topic(pattern, pattern_) || is_forgotten(group, pattern)) return false;
  bool stays = std::ranges::count(required_, group) > 0;
  const std::size_t erased = std::erase_if(entries_, [&](const auto& entry) {
    const Wish& wish = entry.second.wish;
    if (wish.group != group || !have_common_topic(pattern, wish.pattern)) return false;
    const bool goes = covers(pattern, wish.pattern) || covers(pattern, pattern_);
    stays = stays || !goes;
    return goes;
  });
  if (stays) forgotten_[group].emplace(pattern);
  return stays || erased > 0;
}

void KnownGroups::introduce_to(PublisherState& publisher) {
  const std::string& topic = publisher.topic();
  for (const std::string& group : required_) {
    if (is_forgotten(group, topic)) static_cast<void>(publisher.forget_group(group));
  }
  for (const std::string_view start : stems_for(topic)) {
    for (auto next = entries_.lower_bound({std::string{start}, "", "", {}, nullptr, ""});
         next != entries_.end() && std::get<0>(next->first) == start; ++next) {
      const std::string& group = next->second.wish.group;
      if (takes(next->second, publisher) && !is_forgotten(group, topic))
        publisher.expect_group(group);
    }
  }
}

bool KnownGroups::is_forgotten(const std::string& group, std::string_view pattern) const {
  const auto parts = forgotten_.find(group);
  const auto has_it = [&](const std::string& part) { return covers(part, pattern); };
  return parts != forgotten_.end() && std::ranges::any_of(parts->second, has_it);
}

bool KnownGroups::takes(Entry& entry, const PublisherState& publisher) {
  const Wish& wish = entry.wish;
  const std::string& topic = publisher.topic();
  const auto fits = [&](const std::string& pattern) { return matches(pattern, topic); };
  if (!fits(wish.pattern) || (!wish.within.empty() && std::ranges::none_of(wish.within, fits)))
    return false;
  if (!permits(wish.peer_limits, Right::subscribe, topic) ||
      !permits(wish.own_limits, Right::publish, topic))
    return false;
  // A group that names this very topic wants it, and has only its type to mend.
  if (wish.pattern == topic) return true;
  if (std::exchange(entry.checked, publisher.type()) != publisher.type())
    entry.can_read = check_readable(*publisher.type(), *wish.type).code() == Errc::ok;
  return entry.can_read;
}

}  // namespace towpath::protocol
