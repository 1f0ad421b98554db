#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <towpath/runtime/detail/drain_core.hpp>
#include <towpath/runtime/detail/keyed_feed.hpp>
#include <towpath/runtime/task.hpp>

namespace towpath::detail {

/// The part of a drain that knows its source's and handler's types.
template <Source S, typename Handler, bool batched>
class Drain final : public DrainCore {
  using Ticket = typename S::Ticket;
  struct LoadedLane : DrainLane, Load<Ticket> {};

 public:
  Drain(AnyExecutor executor, std::size_t concurrency, S source, Handler handler,
        std::unique_ptr<Feed<S>> feed, std::size_t most)
      : DrainCore{std::move(executor), concurrency},
        source_{std::move(source)},
        handler_{std::move(handler)},
        feed_{std::move(feed)},
        most_{most} {
    if constexpr (requires { source_->arrange(1, 1, true); }) {
      using Returned = decltype(call(*source_, std::declval<std::vector<Ticket>&>(), *handler_));
      source_->arrange(concurrency, batched ? most : 0, Unwrap<Returned>::is_later);
    }
  }

  Future<void> start() { return DrainCore::start(source_->readable()); }

 private:
  static auto call(S& source, std::vector<Ticket>& tickets, Handler& handler) {
    if constexpr (batched) {
      return handler(std::span<Ticket>{tickets});
    } else {
      return source.invoke(tickets.front(), handler);
    }
  }
  static LoadedLane& loaded(DrainLane& lane) noexcept { return static_cast<LoadedLane&>(lane); }
  template <typename F>
  static Status status_of(F function) noexcept {
    if constexpr (std::is_void_v<Unwrapped<std::invoke_result_t<F&>>>) {
      return capture(function);
    } else {
      return capture(function).status();
    }
  }

  std::unique_ptr<DrainLane> make_lane() override { return std::make_unique<LoadedLane>(); }

  Poll advance(DrainLane& base) override {
    LoadedLane& lane = loaded(base);
    // A handler that finishes later may refer to its item until then, so it needs a ticket.
    if constexpr (!batched &&
                  !Unwrap<decltype(call(*source_, lane.tickets, *handler_))>::is_later) {
      if (!feed_) return stream(lane);
    }
    if (feed_) feed_->release(*source_, lane);
    const Poll poll =
        feed_ ? feed_->take(*source_, lane, most_) : source_->reserve(lane.tickets, most_);
    if (poll != Poll::ready) return poll;
    lane.phase = DrainLane::Phase::due;
    if (lane.is_scout) pass_watch(lane);
    return poll;
  }

  Poll stream(LoadedLane& lane) {
    Handler& handler = *handler_;
    auto cursor = source_->cursor();
    Poll poll = cursor.next();
    if (poll == Poll::ready && lane.is_scout) pass_watch(lane);
    for (; poll == Poll::ready; poll = cursor.next()) {
      Status status = status_of([&] { return cursor.invoke(handler); });
      if (!status) [[unlikely]] {
        lane.tickets.push_back(cursor.keep());
        lane.status = std::move(status);
        lane.phase = DrainLane::Phase::attempted;
        break;
      }
      cursor.succeed();
      if (!may_continue(lane) && !renew_slice(lane)) [[unlikely]] {
        break;
      }
    }
    cursor.rest();
    return poll;
  }

  bool has_more() override {
    if constexpr (requires { source_->has_more(); }) {
      return (feed_ && feed_->has_runnable()) || source_->has_more();
    } else {
      return true;
    }
  }

  bool is_sealed() const noexcept override {
    if constexpr (requires { source_->is_sealed(); }) {
      return source_->is_sealed();
    } else {
      return false;
    }
  }

  void attempt(DrainLane& base) override {
    LoadedLane& lane = loaded(base);
    keep_if(lane.tickets, [&](Ticket& ticket) { return source_->start(ticket); });
    lane.status = lane.key_status;
    if (lane.tickets.empty() || !lane.status) return;
    lane.status = status_of([&] {
      if constexpr (requires { source_->check_key(lane.tickets.front()); }) {
        for (Ticket& ticket : lane.tickets) source_->check_key(ticket);
      }
      if constexpr (Unwrap<decltype(call(*source_, lane.tickets, *handler_))>::is_later) {
        const auto future = as_future(call(*source_, lane.tickets, *handler_), executor_);
        lane.awaited = FutureRef{Access::core(future)};
      } else {
        return call(*source_, lane.tickets, *handler_);
      }
    });
  }

  std::optional<Duration> settle(DrainLane& lane) override {
    std::optional<Duration> delay;
    keep_if(loaded(lane).tickets, [&](Ticket& ticket) {
      if (lane.status) {
        source_->succeed(ticket);
        return false;
      }
      const Verdict verdict = source_->fail(ticket, lane.status.error());
      if (verdict.kind == Verdict::Kind::abort) stop(lane.status.error(), false);
      if (verdict.kind != Verdict::Kind::retry) return false;
      delay = std::max(delay.value_or(Duration::zero()), verdict.delay);
      return true;
    });
    return delay;
  }

  void give_back(DrainLane& lane) override {
    for (Ticket& ticket : loaded(lane).tickets) source_->give_back(ticket);
    loaded(lane).tickets.clear();
  }

  Status dismantle(bool ended) override {
    if (feed_) feed_->give_back(*source_);
    feed_.reset();
    Status outcome = ended ? source_->outcome() : Status{};
    handler_.reset();
    source_.reset();
    return outcome;
  }

  // Not erase_if, whose predicate may not change its element, and which assigns over the others.
  template <typename Predicate>
  static void keep_if(std::vector<Ticket>& tickets, Predicate keep) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      if (!keep(tickets[i])) continue;
      if (kept != i) std::swap(tickets[kept], tickets[i]);
      ++kept;
    }
    while (tickets.size() > kept) tickets.pop_back();
  }

  std::optional<S> source_;
  std::optional<Handler> handler_;
  std::unique_ptr<Feed<S>> feed_;
  std::size_t most_;
};

}  // namespace towpath::detail
