// How the table keeps each `KnownGroups` up to date.
#include <algorithm>

#include "protocol/topics/publisher_table.hpp"

namespace towpath::protocol {

void PublisherTable::start_noting(KnownGroups& groups) {
  // Only the new one, since the others may have forgotten some.
  const std::vector<KnownGroups*> others = std::exchange(noting_, {&groups});
  for (const auto& [start, interest] : interests_) note_group(*interest);
  noting_.insert(noting_.end(), others.begin(), others.end());
}

void PublisherTable::expect_groups(const std::string& topic, std::uint64_t publisher,
                                   KnownGroups& groups) {
  const auto found = publishers_.find({topic, publisher});
  if (found != publishers_.end()) groups.introduce_to(*found->second);
}

bool PublisherTable::note_group(const Interest& interest) {
  if (interest.group.empty() || noting_.empty()) return true;
  const KnownGroups::Wish wish{.group = interest.group,
                               .pattern = interest.pattern,
                               .within = interest.within,
                               .type = interest.type,
                               .peer_key = interest.session->peer().key,
                               .peer_limits = interest.session->peer().limits,
                               .own_limits = interest.session->standing().granted};
  bool has_room = true;
  for (KnownGroups* groups : noting_) has_room = groups->add(wish) && has_room;
  return has_room;
}

bool PublisherTable::forget_known_group(std::string_view pattern, const std::string& group) {
  const auto is_live_member = [&](const auto& entry) {
    const Interest& interest = *entry.second;
    return interest.group == group && !interest.is_vacancy &&
           have_common_topic(interest.pattern, pattern) && interest.session->is_connected() &&
           !interest.session->is_in_doubt();
  };
  if (noting_.empty() || std::ranges::any_of(interests_, is_live_member)) return false;
  bool was_known = false;
  for (KnownGroups* groups : noting_) was_known = groups->forget(pattern, group) || was_known;
  return was_known;
}

}  // namespace towpath::protocol
