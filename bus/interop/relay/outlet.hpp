#pragma once

#include <deque>
#include <optional>
#include <string>
#include <towpath/bus/detail/raw_publisher.hpp>
#include <towpath/bus/detail/raw_subscription.hpp>
#include <vector>

#include "store/disk.hpp"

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
///
/// An empty file beside the store's folder says that the stream is over, so that this survives a
/// restart: `NAME.stop` while Stop is still to be delivered, and then `NAME.done`.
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
  void restore(bool has_backlog);

  /// A publisher has come, whose messages these groups must get.
  void on_open(std::vector<std::string> groups);
  /// One has gone, or has sent Stop. The stream ends when the last has, if any has sent it.
  void on_end(bool is_lost);
  void on_stop();
  /// The topic now comes in another form, so this one ends, without Stop, once it is delivered.
  void supersede();
  void add(detail::Lease message) { unsent_.push_back(std::move(message)); }

  /// Does what needs no waiting. Throws if the store cannot be opened or written, and may then be
  /// called again.
  void advance();
  /// It has nothing in hand that a crash would lose, a Stop included.
  [[nodiscard]] bool is_safe() const noexcept;
  /// It waits for room, of which no notice is given.
  [[nodiscard]] bool is_full() const noexcept { return !unsent_.empty(); }
  [[nodiscard]] bool is_idle() const noexcept { return is_safe() && !ended_.valid(); }
  /// Hands back what it has not stored, and settles the rest once that is synced.
  void wind_down();

 private:
  enum class Ending : std::uint8_t { none, with_stop, without_stop };

  void open();
  void close();
  void send_unsent();
  void settle_synced();
  void begin_ending();
  void notify_when(const Future<void>& future) const;
  /// Leaves only this mark, or with null none.
  void mark(const char* suffix);

  Site& site_;
  Stream stream_;
  std::string name_ = stream_.name();
  std::optional<detail::RawPublisher> publisher_;
  std::vector<std::string> groups_to_expect_;
  std::size_t open_flows_ = 0;
  bool has_news_ = false;
  bool has_stop_ = false;
  Ending ending_ = Ending::none;
  /// Valid from when `ending_` has begun until the store is closed.
  Future<void> ended_;

  std::deque<detail::Lease> unsent_;
  std::vector<detail::Lease> sent_;
  /// Those that `synced_` is for.
  std::vector<detail::Lease> syncing_;
  Future<void> synced_;
};

}  // namespace towpath::relaying
