#include "simulation/topic_oracle.hpp"

#include <algorithm>

namespace towpath::simulation {

void Stream::expect(bool holds, std::uint64_t sequence, std::string_view destination,
                    std::string_view complaint) const {
  if (holds) return;
  require(false, "message {} of publisher {} at {}: {}", sequence, id_, destination, complaint);
}

const Letter& Stream::letter(std::uint64_t sequence) const {
  expect(sequence >= 1 && sequence <= letters_.size(), sequence, "", "it was never sent");
  return letters_[sequence - 1];
}

Stream::Copy& Stream::copy(const std::string& destination, std::uint64_t sequence) {
  std::vector<Copy>& copies = accounts_[destination].copies;
  if (copies.size() < sequence) copies.resize(letters_.size());
  return copies.at(sequence - 1);
}

std::uint64_t Stream::accepted_by(const std::string& destination) const {
  const auto account = accounts_.find(destination);
  return account == accounts_.end() ? 0 : account->second.accepted;
}

bool Stream::is_current(const Holder& holder) const { return sessions_.contains(holder.epoch); }

// At the publisher

void Stream::on_ledger(const DestinationStats& destination, std::uint64_t last, bool is_reliable) {
  const Ledger& ledger = destination.ledger;
  Account& account = accounts_[destination.name];
  account.is_group = destination.is_group;
  account.is_reliable = is_reliable;
  expect(ledger.accepted == ledger.handled + ledger.reported + ledger.dropped + ledger.pending,
         last, destination.name, "the ledger does not balance");
  expect(ledger.handled <= account.handled, last, destination.name,
         "the ledger counts more as handled than were");
  expect(is_reliable ? ledger.dropped == 0 : ledger.reported == 0, last, destination.name,
         "the ledger mixes up reports and drops");
  for (std::uint64_t next = std::max(account.last_due, last - ledger.accepted) + 1; next <= last;
       ++next) {
    copy(destination.name, next).is_due = true;
    ++account.accepted;
  }
  account.last_due = last;
}

void Stream::on_report(std::uint64_t sequence, const std::string& destination, const Error& why) {
  const auto check = [&](bool holds, std::string_view complaint) {
    expect(holds, sequence, destination, complaint);
  };
  Copy& reported = copy(destination, sequence);
  check(!std::exchange(reported.is_reported, true), "it was reported twice");
  letters_[sequence - 1].was_reported = true;

  if (why.code() == Errc::failed || why.code() == Errc::rejected) {
    check(reported.has_failed, "it was reported as failed, and had not");
  } else if (accounts_[destination].is_group && why.code() == Errc::peer_lost) {
    check(losses_ >= 3, "it was given up before three members were lost");
    check(!has_only_crashes || letter(sequence).fate == Fate::crashes_worker,
          "it was blamed for its neighbour's crashes");
  } else if (accounts_[destination].is_group) {
    check(has_ended_ || why.code() == Errc::timed_out || why.code() == Errc::limit_exceeded,
          "it was reported, not given to another member");
  }
}

void Stream::on_settled_below(std::uint64_t sequence, const PublisherOptions& options) {
  for (; settled_below_ < sequence; ++settled_below_) {
    const std::uint64_t settled = settled_below_;
    if (copy("", settled).is_reported) continue;  // still held when its publisher closed
    std::size_t destinations = 0;
    for (auto& [name, account] : accounts_) {
      const Copy& one = copy(name, settled);
      destinations += one.is_due || one.is_reported || one.has_reached_destination ? 1 : 0;
      expect(!one.is_due || !account.is_reliable || one.is_handled || one.is_reported, settled,
             name, "it was neither handled nor reported");
    }
    expect(destinations >= options.min_destinations, settled, "its publisher",
           "it was released to too few destinations");
    for (const std::string& group : options.required_groups) {
      expect(copy(group, settled).is_due, settled, group, "a required group was passed over");
    }
  }
}

void Stream::on_end() noexcept {
  has_ended_ = true;
  sessions_.clear();
}

// At a subscription

void Stream::on_arrival(const Reader& reader, std::uint32_t epoch, const protocol::Slice& slice,
                        bool had_leavers) {
  Place& place = places_[{reader.subscription, epoch}];
  for (std::uint32_t index = slice.begin; index < slice.end; ++index) {
    const std::uint64_t sequence = slice.batch->first + index;
    const Letter& sent = letter(sequence);
    const auto check = [&](bool holds, std::string_view complaint) {
      expect(holds, sequence, reader.destination, complaint);
    };
    check(as_text(slice.batch->payload(index)) == as_text(sent.payload), "its bytes changed");
    check(!slice.redelivered || (reader.is_group && losses_ > 0), "it is marked without a loss");
    const bool is_first = !std::exchange(copy(reader.destination, sequence).has_arrived, true);
    check(is_first || reader.is_group, "it arrived twice");
    copy(reader.destination, sequence).has_reached_destination = !reader.is_tap;

    // Not first deliveries: what a leaver had yet to receive, and what waited for a key's owner.
    const bool has_waited = reader.is_group && (had_leavers || !sent.key.empty());
    if (!is_first || slice.redelivered || has_waited || !sessions_.contains(epoch)) continue;
    check(sequence > std::exchange(place.last_arrived, sequence), "it arrived out of order");
  }
}

void Stream::on_stop() const {
  expect(is_finishing_, count() + 1, "a subscriber", "Stop came without finish()");
}

void Stream::on_take(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence,
                     bool is_marked) {
  const Holder holder{reader.subscription, epoch};
  if (!reader.is_group) {
    check_in_order(reader, holder, sequence);
  } else if (is_current(holder)) {
    check_in_group(reader, holder, sequence, is_marked);
  }
  Copy& taken = copy(reader.destination, sequence);
  expect(!taken.is_reported || !is_current(holder), sequence, reader.destination,
         "it was reported and then delivered");
  taken.holders.push_back(holder);
}

void Stream::check_in_order(const Reader& reader, const Holder& holder, std::uint64_t sequence) {
  const auto check = [&](bool holds, std::string_view complaint) {
    expect(holds, sequence, reader.destination, complaint);
  };
  const Copy& taken = copy(reader.destination, sequence);
  check(!taken.is_handled && !taken.has_failed && taken.holders.empty(), "it was delivered twice");
  Place& place = places_[holder];
  check(!reader.is_reliable || place.put_back.empty() || sequence == *place.put_back.begin(),
        "it overtook a message that was put back");
  if (place.put_back.erase(sequence) == 1) return;
  const std::uint64_t last = std::exchange(place.last_taken, sequence);
  check(sequence > last, "it was delivered out of order");
  check(!reader.is_reliable || last == 0 || sequence == last + 1 ||
            copy(reader.destination, sequence - 1).is_reported,
        "the message before it was skipped");
}

void Stream::check_in_group(const Reader& reader, const Holder& holder, std::uint64_t sequence,
                            bool is_marked) {
  const auto check = [&](bool holds, std::string_view complaint) {
    expect(holds, sequence, reader.destination, complaint);
  };
  const auto is_live = [&](const Holder& any) { return is_current(any); };
  const Copy& taken = copy(reader.destination, sequence);
  check(std::ranges::none_of(taken.holders, is_live), "two members have it at once");
  check(is_marked || (!taken.is_handled && !taken.has_failed && taken.holders.empty()),
        "it is repeated without a mark");

  const std::string& key = letter(sequence).key;
  if (key.empty()) return;
  std::vector<Copy>& copies = accounts_[reader.destination].copies;
  for (std::uint64_t other = 1; other <= copies.size(); ++other) {
    if (other == sequence || letters_[other - 1].key != key) continue;
    const Copy& sibling = copies[other - 1];
    bool is_here = false;
    for (const Holder& any : sibling.holders) {
      check(any == holder || !is_current(any), "two members have its key at once");
      is_here = is_here || any == holder;
    }
    const bool is_over = sibling.is_handled || sibling.has_failed || sibling.is_reported;
    check(other > sequence || !sibling.is_due || is_over || is_here,
          "it overtook an earlier message of its key");
  }
}

void Stream::on_put_back(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence) {
  const Holder holder{reader.subscription, epoch};
  std::erase(copy(reader.destination, sequence).holders, holder);
  if (!reader.is_group) places_[holder].put_back.insert(sequence);
}

void Stream::on_outcome(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence,
                        bool is_handled) {
  Copy& done = copy(reader.destination, sequence);
  std::erase(done.holders, Holder{reader.subscription, epoch});
  if (is_handled && !done.is_handled) ++accounts_[reader.destination].handled;
  (is_handled ? done.is_handled : done.has_failed) = true;
}

}  // namespace towpath::simulation
