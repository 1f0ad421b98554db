#pragma once

#include <unordered_map>

#include "protocol/topics/key_owners.hpp"
#include "protocol/topics/reliable_destination.hpp"

namespace towpath::protocol {

/// Subscriptions that share the work. Each member reads the cursor at its own pace, and takes the
/// unsent messages that have no key or one of its own.
///
/// Invariant: the messages of a key are in flight at one member at most, and leave in order. That
/// needs no bookkeeping while they go to the key's owner. A key is *diverted* while some are at
/// another member, or one with a history is unsent: it then sends one message at a time.
class Group final : public ReliableDestination {
 public:
  Group(PublisherState& publisher, std::string name);

  /// A member was not matched, for this reason.
  void on_refusal(const std::string& why);
  /// Gives the group up as soon as it has no member, which may destroy it. Fails if one is alive.
  Status forget();
  /// Has Stop wait for a member, as if the last had been lost.
  void expect_restart() noexcept { expects_restart_ = true; }

  [[nodiscard]] DestinationStats stats() const override;
  [[nodiscard]] Opening opening() const override { return {.missed = untold_missed_}; }
  void on_roll_call() override { replan(); }
  void add(SendFlow& member) override;
  void on_leave(SendFlow& /*member*/) override { choose_owners(); }
  Status on_settle(SendFlow& member, const wire::Settle& settle) override;
  void remove(SendFlow& member, const Error* lost) override;
  [[nodiscard]] bool awaits_stop() const noexcept override;

 private:
  /// Suspects are sent a few at a time, to a member whose bus runs no other suspects meanwhile.
  struct Trial {
    enum class Stage { none, asked, granted };
    Stage stage = Stage::none;
    /// The size of the suspects that it is for, and how many of them may still be sent.
    std::optional<std::uint8_t> log2 = {};
    std::uint64_t room = 0;
    Time until = {};
  };
  struct Member {
    /// It has looked at every unsent message before this one.
    std::uint64_t from = 0;
    /// It may hold messages that another member could do.
    bool holds_movable = false;
    /// It holds messages that another member should try.
    bool holds_stuck = false;
    Trial trial = {};
  };
  /// What has gone wrong with one message.
  struct History {
    std::uint32_t strikes = 0;
    std::vector<SendFlow::Identity> failed_at = {};
    std::vector<SendFlow::Identity> unreadable_at = {};
    std::optional<Error> unreadable = {};
    /// How many members were lost while it was the only suspect that they held.
    std::uint32_t crashes = 0;
    Time parked_until = {};
  };
  struct Diversion {
    std::uint64_t in_flight = 0;
    /// The key's oldest unsent message, if that or a later one has a history; otherwise 0.
    std::uint64_t next = 0;
  };

  // In group.cpp: members, and what their failures mean.

  [[nodiscard]] std::string why_unsent(std::uint64_t sequence) const override;
  void on_trouble(SendFlow& member, std::uint64_t sequence, const wire::Trouble& trouble) override;
  void on_done(Cursor::Page& page, const Parcel& parcel) override;
  void choose_owners();
  History& history_of(std::uint64_t sequence);
  /// Returns the suspects that the lost member held alone.
  std::vector<std::uint64_t> raise_suspicion(const SendFlow& member);
  void on_crash(const SendFlow& member, std::uint64_t sequence, const Error& lost);
  void expire_group();

  // In group_dispatch.cpp: who is sent what.

  void dispatch() override;
  void on_back(SendFlow& member, const Parcel& parcel) override;
  void on_unsent(const Parcel& parcel) override;
  void replan();
  void find_diversions();
  void share_out();
  bool serve(SendFlow& member, std::size_t share);
  Parcel pick(const SendFlow& member, const Cursor::Page& page, std::uint64_t& from,
              std::size_t most);
  Parcel pick_own(const SendFlow& member, const Cursor::Page& page, std::uint64_t& from,
                  std::size_t most);
  [[nodiscard]] bool may_take_with_history(const SendFlow& member, const Log::Entry& entry,
                                           std::uint64_t sequence);
  [[nodiscard]] bool can_read(const SendFlow& member, const History& history,
                              std::size_t size) const;
  [[nodiscard]] bool is_last_resort(const SendFlow& member, const History* history,
                                    std::size_t size) const;
  [[nodiscard]] bool fit_into_trial(SendFlow& member, const Note& note, Parcel& parcel);
  void end_trials();
  void take_work_back();

  std::unordered_map<const SendFlow*, Member> states_;
  /// Those that are given work: not leaving, and not sick unless all are.
  KeyOwners owners_;
  std::unordered_map<std::uint64_t, Diversion> diverted_;  // by key
  std::unordered_map<std::uint64_t, History> histories_;   // by sequence number
  /// When to find the diversions again, and have members look at everything.
  Time replan_at_ = Time::max();

  std::string refusal_;
  /// A member was lost before the group had Stop, and may be restarted.
  bool expects_restart_ = false;
  bool had_stop_ = false;
  bool is_forgotten_ = false;
  Timer expiry_;
  std::vector<SendFlow*> takers_;  // scratch
  std::vector<std::uint64_t> picked_;
};

}  // namespace towpath::protocol
