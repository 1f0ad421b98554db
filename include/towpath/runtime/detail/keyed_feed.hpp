#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/source.hpp>
#include <unordered_map>
#include <vector>

namespace towpath::detail {

/// What a lane holds.
template <typename Ticket>
struct Load {
  std::vector<Ticket> tickets;
  std::vector<std::size_t> keys;  ///< No other lane gets these until this one asks for more.
  Status key_status;              ///< A key function's exception, which fails each attempt.
};

/// Stands between a source and the lanes. Abstract, so that only a drain with a key compiles one.
template <typename S>
class Feed {
 public:
  virtual ~Feed() = default;
  virtual Poll take(S& source, Load<typename S::Ticket>& load, std::size_t most) = 0;
  /// The load's tickets are done with.
  virtual void release(S& source, Load<typename S::Ticket>& load) = 0;
  virtual bool has_runnable() = 0;
  virtual void give_back(S& source) = 0;
};

/// Reads ahead of the lanes, up to a limit, and gives each key's items to one lane at a time, in
/// order. Keys are told apart by their hashes: a collision costs only parallelism.
template <typename S, typename Key>
class KeyedFeed final : public Feed<S> {
  using Ticket = typename S::Ticket;

 public:
  KeyedFeed(Key key, std::size_t limit) : key_{std::move(key)}, limit_{limit} {}

  Poll take(S& source, Load<Ticket>& load, std::size_t most) override {
    std::unique_lock lock{mutex_};
    Poll poll = Poll::ready;
    while (runnable_.empty() && unkeyed_.empty() && poll == Poll::ready) {
      if (is_filling_ || held_ >= limit_) {
        (is_filling_ ? missed_fill_ : was_full_) = true;
        return Poll::empty;
      }
      poll = fill(source, lock, std::min(limit_ - held_, std::max(most, fill_step)));
    }
    hand_out(load, most);
    if (!load.tickets.empty()) {
      poll = Poll::ready;
    } else if (held_ != 0) {
      poll = Poll::empty;
    }
    const bool has_room_again = was_full_ && held_ <= limit_ / 2;
    if (has_room_again) was_full_ = false;
    const bool missed = !is_filling_ && std::exchange(missed_fill_, false);
    const bool others_may_work =
        missed || has_room_again || !runnable_.empty() || !unkeyed_.empty();
    lock.unlock();
    if (others_may_work) source.readable().notify_all();
    return poll;
  }

  void release(S& /*source*/, Load<Ticket>& load) override {
    const std::lock_guard lock{mutex_};
    for (const std::size_t key : load.keys) {
      const auto line = lines_.find(key);
      if (line->second.empty()) {
        lines_.erase(line);
      } else {
        runnable_.push_back(key);
      }
    }
    load.keys.clear();
    load.key_status = {};
  }

  bool has_runnable() override {
    const std::lock_guard lock{mutex_};
    return !runnable_.empty() || !unkeyed_.empty();
  }

  void give_back(S& source) override {
    for (auto& [key, line] : lines_) unkeyed_.splice(unkeyed_.end(), line);
    unkeyed_.sort([](const Item& a, const Item& b) { return a.order < b.order; });
    for (Item& item : unkeyed_) source.give_back(item.ticket);
  }

 private:
  static constexpr std::size_t fill_step = 32;

  struct Item {
    Ticket ticket;
    std::uint64_t order;
    Result<std::size_t> key;
  };

  // One lane fills at a time, which keeps the order without a lock around the key function.
  Poll fill(S& source, std::unique_lock<std::mutex>& lock, std::size_t most) {
    is_filling_ = true;
    lock.unlock();
    const Poll poll = source.reserve(reserved_, most);
    std::list<Item> items;
    for (Ticket& ticket : reserved_) {
      Result<std::size_t> key = capture([&] {
        const auto& value = source.peek(ticket, key_);
        return std::hash<std::remove_cvref_t<decltype(value)>>{}(value);
      });
      items.push_back({std::move(ticket), next_order_++, std::move(key)});
    }
    reserved_.clear();
    lock.lock();
    is_filling_ = false;
    held_ += items.size();
    while (!items.empty()) {
      std::list<Item>* line = &unkeyed_;
      if (const Result<std::size_t>& key = items.front().key) {
        const auto [place, is_new] = lines_.try_emplace(*key);
        if (is_new) runnable_.push_back(*key);
        line = &place->second;
      }
      line->splice(line->end(), items, items.begin());
    }
    return poll;
  }

  void hand_out(Load<Ticket>& load, std::size_t most) {
    if (!unkeyed_.empty()) {
      load.key_status = unkeyed_.front().key.status();
      return move_first(unkeyed_, load);
    }
    while (!runnable_.empty() && load.tickets.size() < most) {
      load.keys.push_back(runnable_.front());
      runnable_.pop_front();
      std::list<Item>& line = lines_[load.keys.back()];
      while (!line.empty() && load.tickets.size() < most) move_first(line, load);
    }
  }
  void move_first(std::list<Item>& line, Load<Ticket>& load) {
    load.tickets.push_back(std::move(line.front().ticket));
    line.pop_front();
    --held_;
  }

  // For the lane that is filling.
  Key key_;
  std::vector<Ticket> reserved_;
  std::uint64_t next_order_ = 0;

  const std::size_t limit_;
  std::mutex mutex_;                                        // guards the rest
  std::unordered_map<std::size_t, std::list<Item>> lines_;  // each is runnable, or a lane's
  std::list<std::size_t> runnable_;
  std::list<Item> unkeyed_;
  std::size_t held_ = 0;
  bool is_filling_ = false;
  bool missed_fill_ = false;
  bool was_full_ = false;
};

}  // namespace towpath::detail
