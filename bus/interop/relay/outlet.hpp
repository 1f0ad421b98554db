#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <towpath/bus/detail/raw_publisher.hpp>
#include <towpath/bus/detail/raw_subscription.hpp>
#include <towpath/core/function.hpp>
#include <vector>

#include "interop/relay/roster.hpp"
#include "store/disk.hpp"

namespace towpath::protocol {
class PublisherState;
}

namespace towpath::relaying {

/// What the publishers that share an outlet have in common.
struct Stream {
  std::string topic;
  WireType type;
  std::size_t min_destinations = 1;
  bool keep_last = false;

  /// The name of its store's folder.
  [[nodiscard]] std::string name() const;
  /// What `name` says of `min_destinations`; nothing if it is no such name.
  [[nodiscard]] static std::optional<std::size_t> min_destinations_in(std::string_view name);
};

/// One stream in a relay's store: it publishes each message again, and settles it once it is
/// synced. Only the depot's thread uses it.
class Outlet {
 public:
  /// What all of a relay's outlets share.
  struct Site {
    std::shared_ptr<detail::Engine> engine;
    std::unique_ptr<store::Folder> folder;
    std::uint64_t store_bytes = 0;
    /// Notified when `advance` may get further.
    std::shared_ptr<detail::Signal> signal;
  };

  Outlet(Site& site, Stream stream) : site_{site}, stream_{std::move(stream)} {}

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  /// Goes on as before a restart. Throws if the store cannot be opened.
  void restore(RosterFiles files, bool has_backlog);

  /// A publisher has come, whose messages these groups must get.
  void on_open(const protocol::Source& source, std::vector<std::string> groups);
  /// One has sent Stop, which is passed on once no other is open or may return.
  void on_stop(const protocol::Source& source);
  /// One has closed. What it sent and is not stored yet goes back.
  void on_close(const detail::Origin& origin);
  /// The same for one that was lost, which Stop tells of unless it comes back.
  void on_loss(const detail::Origin& origin, std::uint64_t life, bool may_return);
  [[nodiscard]] bool has_publishers() const noexcept { return open_flows_ > 0; }
  /// The topic now comes in another form, so this one ends, without Stop, once it is delivered.
  void supersede() noexcept { is_superseded_ = true; }
  void add(detail::Lease message) { unsent_.push_back(std::move(message)); }

  /// Does what needs no waiting. Throws if the store cannot be opened or written, and may then be
  /// called again.
  void advance();
  /// When to call `advance` again, even without a notice.
  [[nodiscard]] Time due() const noexcept;
  /// Any Stop that it was told of would survive a crash, as would the groups that this is owed to.
  [[nodiscard]] bool is_saved() const noexcept {
    return roster_ == files_.saved() && !has_unsaved_stop_;
  }
  [[nodiscard]] bool is_idle() const noexcept;
  /// Hands back what it has not stored, and settles the rest once that is synced. Then saves its
  /// roster, or throws.
  void wind_down();

 private:
  /// Calls `action` with its publisher's state, in a step, unless that is closed.
  void with_state(Function<void(protocol::PublisherState&)> action);
  void open();
  void close();
  void send_unsent();
  void settle_synced();
  [[nodiscard]] bool has_stop() const noexcept { return !roster_.finished.empty(); }
  [[nodiscard]] bool is_over() const noexcept {
    return publisher_ && open_flows_ == 0 && (has_stop() || is_superseded_);
  }
  [[nodiscard]] bool awaits_publishers();
  void end();
  void notify_when(const Future<void>& future) const;
  void save() { files_.save(roster_); }

  Site& site_;
  Stream stream_;
  std::string name_ = stream_.name();
  std::optional<detail::RawPublisher> publisher_;
  std::uint64_t publisher_id_ = 0;
  std::vector<std::string> groups_to_expect_;
  std::size_t open_flows_ = 0;
  bool has_news_ = false;
  bool is_superseded_ = false;
  /// A Stop has come, and the store may not know yet which groups it must wait for.
  bool has_unsaved_stop_ = false;
  Roster roster_;
  RosterFiles files_{*site_.folder, name_};
  /// Publishers that may return, and until when. After a restart, 0 stands for any.
  std::map<std::uint64_t, Time> awaited_;
  /// Valid from when the stream is finished or flushed until the store is closed.
  Future<void> ended_;

  std::deque<detail::Lease> unsent_;
  std::vector<detail::Lease> sent_;
  /// Those that `synced_` is for.
  std::vector<detail::Lease> syncing_;
  Future<void> synced_;
};

}  // namespace towpath::relaying
