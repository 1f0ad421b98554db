#pragma once

#include <map>
#include <set>
#include <string>
#include <towpath/bus/topic_options.hpp>
#include <vector>

#include "protocol/topics/inflow.hpp"
#include "simulation/seeds.hpp"

// What really became of each message, seen from outside all buses, and the topic promises as checks
// on that record. It shares no bookkeeping with the protocol.

namespace towpath::simulation {

/// What a handler does with a message.
enum class Fate { handled, fails_once, always_fails, rejected, crashes_worker };

struct Letter {
  SharedBytes payload;
  /// Empty for none.
  std::string key;
  Fate fate = Fate::handled;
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
  /// The name that its publishers' ledgers have for it, or for its group.
  std::string destination;
  bool is_group = false;
  bool is_reliable = true;
  bool is_tap = false;
};

/// One publisher's messages.
class Stream {
 public:
  Stream(std::uint64_t id, std::string topic) : id_{id}, topic_{std::move(topic)} {}

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const std::string& topic() const noexcept { return topic_; }
  [[nodiscard]] const Letter& letter(std::uint64_t sequence) const;
  [[nodiscard]] std::uint64_t count() const noexcept { return letters_.size(); }
  /// How many messages `destination` has been given.
  [[nodiscard]] std::uint64_t accepted_by(const std::string& destination) const;

  // At the publisher.

  void on_send(Letter letter) { letters_.push_back(std::move(letter)); }
  void on_session_start(std::uint32_t epoch) { sessions_.insert(epoch); }
  void on_session_end(std::uint32_t epoch) { losses_ += sessions_.erase(epoch); }
  /// The ledger says that this destination has the messages up to `last`, `accepted` in all.
  void on_ledger(const DestinationStats& destination, std::uint64_t last, bool is_reliable);
  void on_report(std::uint64_t sequence, const std::string& destination, const Error& why);
  /// The publisher keeps nothing before `sequence` any more.
  void on_settled_below(std::uint64_t sequence, const PublisherOptions& options);
  void on_finish() noexcept { is_finishing_ = true; }
  /// It has closed, or its process has died.
  void on_end() noexcept;

  // At a subscription.

  void on_arrival(const Reader& reader, std::uint32_t epoch, const protocol::Slice& slice,
                  bool had_leavers);
  void on_stop() const;
  void on_take(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence, bool is_marked);
  void on_put_back(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence);
  void on_outcome(const Reader& reader, std::uint32_t epoch, std::uint64_t sequence,
                  bool is_handled);

  /// Nothing but a message that crashes workers may be blamed for doing so.
  bool has_only_crashes = false;

 private:
  /// One message at one destination.
  struct Copy {
    bool is_due = false;
    bool has_arrived = false;
    /// Not at a tap. A destination on its publisher's bus can go before a ledger shows it.
    bool has_reached_destination = false;
    bool is_handled = false;
    bool has_failed = false;
    bool is_reported = false;
    /// A holder that dies stays here.
    std::vector<Holder> holders = {};
  };
  struct Account {
    std::vector<Copy> copies = {};
    bool is_group = false;
    bool is_reliable = false;
    std::uint64_t accepted = 0;
    std::uint64_t last_due = 0;
    std::uint64_t handled = 0;
  };
  /// How far one holder has come.
  struct Place {
    std::uint64_t last_arrived = 0;
    std::uint64_t last_taken = 0;
    std::set<std::uint64_t> put_back = {};
  };

  Copy& copy(const std::string& destination, std::uint64_t sequence);
  /// Otherwise the publisher has given the holder up, and no promise covers what it does.
  [[nodiscard]] bool is_current(const Holder& holder) const;
  void check_in_order(const Reader& reader, const Holder& holder, std::uint64_t sequence);
  void check_in_group(const Reader& reader, const Holder& holder, std::uint64_t sequence,
                      bool is_marked);
  void expect(bool holds, std::uint64_t sequence, std::string_view destination,
              std::string_view complaint) const;

  std::uint64_t id_;
  std::string topic_;
  std::vector<Letter> letters_;
  std::map<std::string, Account> accounts_;
  std::map<Holder, Place> places_;
  std::set<std::uint32_t> sessions_;
  std::size_t losses_ = 0;
  std::uint64_t settled_below_ = 1;
  bool is_finishing_ = false;
  bool has_ended_ = false;
};

}  // namespace towpath::simulation
