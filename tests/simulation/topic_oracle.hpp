#pragma once

#include <map>
#include <set>
#include <string>
#include <towpath/bus/stats.hpp>
#include <towpath/bus/topic_options.hpp>
#include <vector>

#include "protocol/topics/receive_flow.hpp"
#include "simulation/seeds.hpp"

// What really became of each message, as the users at both ends saw it, and the promises of
// docs/delivery.md as checks on that record. Who is owed what follows from who was running and who
// had subscribed, never from a publisher's own books.

namespace towpath::simulation {

/// What a healthy handler does with a message.
enum class Fate { handled, fails_once, fails_until_mended, rejected, crashes_worker };

struct Letter {
  SharedBytes payload;
  /// Empty for none.
  std::string key;
  Fate fate = Fate::handled;
  /// Members that are behind the times cannot decode it.
  bool is_novel = false;
  std::optional<Duration> expire_after = {};
  Time deadline = Time::max();
  bool was_reported = false;
};

/// One subscription's hold on messages, through one session of their publisher's.
struct Holder {
  std::uint32_t subscription = 0;
  /// The publisher's number for the session.
  std::uint32_t epoch = 0;

  auto operator<=>(const Holder&) const = default;
};

/// A subscription, as the checks need to know it.
struct Reader {
  /// Unique in the whole simulation.
  std::uint32_t subscription = 0;
  std::string pattern;
  /// Its group's name, or else the one that publishers have for it.
  std::string destination;
  bool is_group = false;
  bool is_reliable = true;
  bool is_tap = false;
  /// It has one worker, which is owed the publisher's order.
  bool is_ordered = true;
  std::size_t host = 0;
  /// From when it subscribed until it began to leave or its process died.
  Time since = {};
  Time until = Time::max();
};

/// One publisher's messages.
class Stream {
 public:
  /// One message at one destination.
  struct Copy {
    bool has_arrived = false;
    bool was_started = false;
    std::uint32_t successes = 0;
    /// The first subscription to succeed.
    std::uint32_t handled_by = 0;
    /// Its handler rejected it, ran out of attempts, or could not decode it.
    bool was_given_up = false;
    bool is_reported = false;
    bool is_reported_in_doubt = false;
    /// Those that are running it. One that dies stays here.
    std::vector<Holder> runners = {};
  };

  Stream(std::uint64_t id, std::string topic, PublisherOptions options)
      : id_{id}, topic_{std::move(topic)}, options_{std::move(options)} {}

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const std::string& topic() const noexcept { return topic_; }
  [[nodiscard]] const Letter& letter(std::uint64_t sequence) const;
  [[nodiscard]] std::uint64_t count() const noexcept { return letters_.size(); }
  [[nodiscard]] const Copy& at(const std::string& destination, std::uint64_t sequence) {
    return copy(destination, sequence);
  }
  /// How many different messages it has handled, and how often it has in all.
  [[nodiscard]] std::uint64_t handled_by(const std::string& destination) const;
  [[nodiscard]] std::uint64_t successes_at(const std::string& destination) const;
  [[nodiscard]] bool has_met(const std::string& destination) const;
  /// The first message that it started; 0 if none.
  [[nodiscard]] std::uint64_t first_started_by(const std::string& destination) const;
  /// Messages from `first` on that it has neither handled nor rejected.
  [[nodiscard]] std::uint64_t lacking_at(const std::string& destination, std::uint64_t first);

  // At the publisher.

  void on_send(Letter letter) { letters_.push_back(std::move(letter)); }
  void on_session_start(std::uint32_t epoch) { sessions_.insert(epoch); }
  void on_session_end(std::uint32_t epoch) { losses_ += sessions_.erase(epoch); }
  /// Its bus has heard of a subscription that matches.
  void on_met(const Reader& reader);
  void on_report(const protocol::Slice& slice, const std::string& destination, const Error& why);
  void on_finish() noexcept { is_finishing_ = true; }
  /// The publisher says that it keeps nothing any more: every message must be accounted for.
  void on_drained(const PublisherStats& stats, Time now);
  /// It has closed, or its process has died.
  void on_end() noexcept;

  // At a subscription.

  void on_arrival(const Reader& reader, std::uint32_t epoch, const protocol::Slice& slice,
                  bool had_leavers);
  void on_stop() const;
  void on_start(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence, bool is_marked);
  enum class Outcome { handled, failed, given_up };
  void on_outcome(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence, bool is_marked,
                  Outcome outcome);
  /// Otherwise the publisher has given the holder up.
  [[nodiscard]] bool is_current(const Holder& holder) const;
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }

  /// Nothing but a message that crashes workers may be blamed for doing so.
  bool has_only_crashes = false;
  /// When its process started, and when `finish` succeeded.
  Time process_started;
  Time finished_at = Time::max();
  /// As they were when it last looked.
  PublisherStats last_stats;
  /// What it says that each destination has been given, for comparing the counts of drops.
  std::map<std::string, std::uint64_t> accepted;

 private:
  struct Account {
    std::vector<Copy> copies = {};
    bool is_group = false;
    bool is_reliable = false;
    bool is_met = false;
    std::uint64_t first_started = 0;
    std::uint64_t last_started = 0;
    std::map<std::string, std::uint64_t> last_of_key = {};
    std::multimap<std::string, Holder> running_keys = {};
  };

  Copy& copy(const std::string& destination, std::uint64_t sequence);
  [[nodiscard]] bool is_accounted_for(const std::string& destination, std::uint64_t sequence,
                                      Time now);
  void expect(bool holds, std::uint64_t sequence, std::string_view destination,
              std::string_view complaint) const;

  std::uint64_t id_;
  std::string topic_;
  PublisherOptions options_;
  std::vector<Letter> letters_;
  std::map<std::string, Account> accounts_;
  std::map<Holder, std::uint64_t> last_arrived_;
  std::set<std::uint32_t> sessions_;
  std::size_t losses_ = 0;
  bool is_finishing_ = false;
  bool has_ended_ = false;
};

}  // namespace towpath::simulation
