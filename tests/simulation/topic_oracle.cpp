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

std::uint64_t Stream::handled_by(const std::string& destination) const {
  const auto account = accounts_.find(destination);
  if (account == accounts_.end()) return 0;
  return static_cast<std::uint64_t>(std::ranges::count_if(
      account->second.copies, [](const Copy& one) { return one.successes > 0; }));
}

std::uint64_t Stream::successes_at(const std::string& destination) const {
  std::uint64_t sum = 0;
  if (const auto account = accounts_.find(destination); account != accounts_.end()) {
    for (const Copy& one : account->second.copies) sum += one.successes;
  }
  return sum;
}

bool Stream::has_met(const std::string& destination) const {
  return accounts_.contains(destination) && accounts_.at(destination).is_met;
}

std::uint64_t Stream::first_started_by(const std::string& destination) const {
  return accounts_.contains(destination) ? accounts_.at(destination).first_started : 0;
}

std::uint64_t Stream::lacking_at(const std::string& destination, std::uint64_t first) {
  std::uint64_t lacking = 0;
  for (std::uint64_t sequence = first; sequence <= count(); ++sequence) {
    const Copy& one = copy(destination, sequence);
    const bool was_rejected = one.was_given_up && letter(sequence).fate == Fate::rejected;
    lacking += one.successes > 0 || was_rejected ? 0 : 1;
  }
  return lacking;
}

bool Stream::is_current(const Holder& holder) const { return sessions_.contains(holder.epoch); }

// At the publisher

void Stream::on_met(const Reader& reader) {
  if (reader.is_tap) return;
  Account& account = accounts_[reader.destination];
  account.is_met = true;
  account.is_group = reader.is_group;
  account.is_reliable = reader.is_reliable;
}

void Stream::on_report(const protocol::Slice& slice, const std::string& destination,
                       const Error& why) {
  for (std::uint32_t index = slice.begin; index < slice.end; ++index) {
    const std::uint64_t sequence = slice.batch->sequence(index);
    const auto check = [&](bool holds, std::string_view complaint) {
      expect(holds, sequence, destination, complaint);
    };
    check(as_text(slice.batch->payload(index)) == as_text(letter(sequence).payload),
          "its bytes changed");
    Copy& reported = copy(destination, sequence);
    const bool is_group = accounts_[destination].is_group;
    // A subscription that comes back may inherit what it was given up for once before.
    check(!std::exchange(reported.is_reported, true) || (!is_group && losses_ > 0),
          "it was reported twice");
    reported.is_reported_in_doubt = slice.redelivered;
    letters_[sequence - 1].was_reported = true;
    check(slice.redelivered || (reported.successes == 0 && reported.runners.empty()),
          "it was reported as not handled, and was or may yet be");

    if (why.code() == Errc::failed || why.code() == Errc::rejected) {
      check(reported.was_given_up, "it was reported as failed, and had not");
    } else if (why.code() == Errc::corrupt) {
      check(letter(sequence).is_novel, "it was reported as unreadable, and is not");
    } else if (is_group && why.code() == Errc::peer_lost) {
      check(losses_ >= 5, "it was given up before five members were lost");
      check(!has_only_crashes || letter(sequence).fate == Fate::crashes_worker,
            "it was blamed for its neighbour's crashes");
    } else if (is_group) {
      check(has_ended_ || why.message().ends_with("forgotten") ||
                why.code() == Errc::limit_exceeded ||
                (why.code() == Errc::timed_out && options_.group_timeout != Duration::max()),
            "it was reported, not given to another member");
    }
  }
}

bool Stream::is_accounted_for(const std::string& destination, std::uint64_t sequence, Time now) {
  const Copy& one = copy(destination, sequence);
  return one.successes > 0 || one.is_reported || copy("", sequence).is_reported ||
         letter(sequence).deadline <= now + std::chrono::microseconds{2};
}

void Stream::on_drained(const PublisherStats& stats, Time now) {
  accounts_.try_emplace("");
  const bool may_go_nowhere =
      options_.min_destinations == 0 || std::ranges::any_of(accounts_, [](const auto& entry) {
        return entry.second.is_met && !entry.second.is_reliable;
      });
  for (std::uint64_t sequence = 1; sequence <= count() && !may_go_nowhere; ++sequence) {
    expect(
        std::ranges::any_of(
            accounts_, [&](const auto& one) { return is_accounted_for(one.first, sequence, now); }),
        sequence, "every destination", "it was neither handled nor reported");
  }

  std::uint64_t missed = 0;
  for (const auto& [name, account] : accounts_) {
    const bool is_required = std::ranges::count(options_.required_groups, name) > 0;
    // One that timed out and never came back has nobody to be told.
    const bool is_waited_for =
        is_required || options_.group_timeout == Duration::max() ||
        std::ranges::count(stats.destinations, name, &DestinationStats::name) > 0;
    if (!account.is_group || !is_waited_for) continue;
    for (std::uint64_t sequence = 1; sequence <= count(); ++sequence) {
      if (is_accounted_for(name, sequence, now)) continue;
      expect(!is_required, sequence, name, "a required group was passed over");
      ++missed;
    }
  }
  require(missed <= stats.missed, "groups have missed {} messages of publisher {}, which counts {}",
          missed, id_, stats.missed);
}

void Stream::on_end() noexcept {
  has_ended_ = true;
  sessions_.clear();
}

// At a subscription

void Stream::on_arrival(const Reader& reader, std::uint32_t epoch, const protocol::Slice& slice,
                        bool had_leavers) {
  const auto met =
      std::ranges::count_if(accounts_, [](const auto& one) { return one.second.is_met; });
  expect(static_cast<std::size_t>(met) >= options_.min_destinations &&
             std::ranges::all_of(options_.required_groups,
                                 [this](const std::string& group) { return has_met(group); }),
         slice.first(), "its publisher", "it was released to too few destinations");

  std::uint64_t& last_arrived = last_arrived_[{reader.subscription, epoch}];
  for (std::uint32_t index = slice.begin; index < slice.end; ++index) {
    const std::uint64_t sequence = slice.batch->sequence(index);
    const Letter& sent = letter(sequence);
    const auto check = [&](bool holds, std::string_view complaint) {
      expect(holds, sequence, reader.destination, complaint);
    };
    check(as_text(slice.batch->payload(index)) == as_text(sent.payload), "its bytes changed");
    check(!slice.redelivered || losses_ > 0, "it is marked without a loss");
    const bool is_first = !std::exchange(copy(reader.destination, sequence).has_arrived, true);
    check(is_first || reader.is_group || losses_ > 0, "it arrived twice");

    // Not first deliveries: what a leaver had yet to receive, what waited for a key's owner, and
    // what was too large for another member.
    const bool has_waited =
        reader.is_group && (had_leavers || !sent.key.empty() || sent.payload.size() > 10'000);
    if (!is_first || slice.redelivered || has_waited || !sessions_.contains(epoch)) continue;
    check(sequence > std::exchange(last_arrived, sequence), "it arrived out of order");
  }
}

void Stream::on_stop() const {
  expect(is_finishing_, count() + 1, "a subscriber", "Stop came without finish()");
}

void Stream::on_start(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence,
                      bool is_marked) {
  const auto check = [&](bool holds, std::string_view complaint) {
    expect(holds, sequence, reader.destination, complaint);
  };
  const Holder holder{reader.subscription, epoch};
  Copy& started = copy(reader.destination, sequence);
  Account& account = accounts_[reader.destination];
  const std::string& key = letter(sequence).key;

  if (!reader.is_group || is_current(holder)) {
    check(is_marked || (started.successes == 0 && started.runners.empty()),
          "it is repeated without a mark");
    check(!started.is_reported || started.is_reported_in_doubt || (!reader.is_group && is_marked),
          "it was reported and then delivered");
  }
  if (reader.is_group && is_current(holder)) {
    const auto is_live = [&](const Holder& any) { return is_current(any); };
    check(std::ranges::none_of(started.runners, is_live), "two members have it at once");
    for (auto [other, end] = account.running_keys.equal_range(key); other != end; ++other) {
      check(other->second == holder || !is_live(other->second), "two members have its key at once");
    }
  }
  if (!reader.is_group && reader.is_ordered && !started.was_started) {
    check(is_marked || sequence > account.last_started, "it was delivered out of order");
    account.last_started = std::max(account.last_started, sequence);
  }
  if (account.first_started == 0 || sequence < account.first_started)
    account.first_started = sequence;
  started.was_started = true;
  started.runners.push_back(holder);
  if (!key.empty()) account.running_keys.emplace(key, holder);
}

void Stream::on_outcome(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence,
                        bool is_marked, Outcome outcome) {
  const Holder holder{reader.subscription, epoch};
  Copy& done = copy(reader.destination, sequence);
  Account& account = accounts_[reader.destination];
  const std::string& key = letter(sequence).key;
  done.runners.erase(std::ranges::find(done.runners, holder));
  if (!key.empty()) {
    const auto [first, end] = account.running_keys.equal_range(key);
    account.running_keys.erase(
        std::find_if(first, end, [&](const auto& entry) { return entry.second == holder; }));
  }
  done.was_given_up = done.was_given_up || outcome == Outcome::given_up;
  if (outcome != Outcome::handled || done.successes++ > 0) return;

  done.handled_by = reader.subscription;
  // What was given up, or has expired, no longer holds up its key.
  const bool has_lost_its_turn = done.was_given_up || done.is_reported ||
                                 letter(sequence).deadline != Time::max() ||
                                 (!reader.is_group && is_marked);
  if (key.empty() || has_lost_its_turn) return;
  expect(sequence > std::exchange(account.last_of_key[key], sequence), sequence, reader.destination,
         "it was handled after a later message of its key");
}

}  // namespace towpath::simulation
