#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <towpath/bus/delivery.hpp>
#include <utility>
#include <vector>

namespace towpath::detail {

/// Turns a subscription's records into values. A record that does not decode is rejected.
template <typename T, typename C>
class TopicDecoder {
 public:
  TopicDecoder(std::shared_ptr<Subscribing> subscribing, C codec)
      : subscribing_{std::move(subscribing)},
        limits_{&subscribing_->limits()},
        codec_{std::move(codec)} {}

  [[nodiscard]] Subscribing& subscribing() const noexcept { return *subscribing_; }
  [[nodiscard]] bool is_moved_from() const noexcept { return subscribing_ == nullptr; }

  Status decode(const Run& run, std::uint32_t index, std::optional<Held<T>>& value) const {
    try {
      return decode_message(codec_, run.batch->payload(index), run.batch->body().owner(), *limits_,
                            value);
    } catch (...) {
      return Error::from_exception(std::current_exception());
    }
  }

  std::optional<Delivery<T>> deliver(Lease lease) const {
    std::optional<Held<T>> value;
    if (const Status decoded = decode(lease.run(), lease.run().begin, value); !decoded) {
      lease.reject(decoded.error());
      return std::nullopt;
    }
    return Delivery<T>{std::move(lease), std::move(*value)};
  }

  /// One delivery, `closed`, or nothing yet.
  std::optional<Result<Delivery<T>>> try_one(bool may_be_dropped) const {
    for (;;) {
      Lease lease;
      const Poll poll = subscribing_->take(lease);
      if (poll == Poll::empty) return std::nullopt;
      if (poll == Poll::ended) return Errc::closed;
      if (may_be_dropped) lease.mark_unread();
      if (auto delivery = deliver(std::move(lease))) return std::move(*delivery);
    }
  }

  /// Appends what `take(leases)` gives, until some of it has decoded or there is no more.
  template <typename Take>
  Poll try_many(std::vector<Delivery<T>>& deliveries, Take take) const {
    const std::size_t before = deliveries.size();
    while (deliveries.size() == before) {
      std::vector<Lease> leases;
      if (const Poll poll = take(leases); poll != Poll::ready) return poll;
      for (Lease& lease : leases) {
        if (auto delivery = deliver(std::move(lease))) deliveries.push_back(std::move(*delivery));
      }
    }
    return Poll::ready;
  }

 private:
  std::shared_ptr<Subscribing> subscribing_;
  const DecodeLimits* limits_;
  [[no_unique_address]] C codec_;
};

/// A subscription as one drain sees it. Models `Source`.
template <typename T, typename C>
class TopicSource {
 public:
  using Ticket = Delivery<T>;

  template <typename F>
  static constexpr bool accepts =
      std::invocable<F&, const T&, const MessageInfo&> || std::invocable<F&, const T&>;

  class Cursor {
   public:
    explicit Cursor(const TopicDecoder<T, C>& decoder)
        : decoder_{decoder}, claim_{decoder.subscribing().claim()} {}

    Poll next() {
      for (;;) {
        if (const Poll poll = claim_->next(); poll != Poll::ready) return poll;
        const Status decoded = decoder_.decode(claim_->run(), claim_->index(), value_);
        if (decoded) [[likely]] {
          return Poll::ready;
        }
        claim_->keep().reject(decoded.error());
      }
    }
    template <typename F>
    decltype(auto) invoke(F& handler) {
      return call(handler, unheld<T>(*value_), {claim_->run(), claim_->index()});
    }
    void succeed() noexcept { claim_->succeed(); }
    Ticket keep() { return {claim_->keep(), *std::exchange(value_, std::nullopt)}; }
    void rest() {
      claim_->rest();
      value_.reset();
    }

   private:
    TopicDecoder<T, C> decoder_;
    std::unique_ptr<Claim> claim_;
    std::optional<Held<T>> value_;  // reused, so that a string keeps its memory
  };

  TopicSource(TopicDecoder<T, C> decoder, std::size_t lanes)
      : decoder_{std::move(decoder)}, lanes_{static_cast<std::ptrdiff_t>(lanes)} {
    decoder_.subscribing().add_workers(lanes_);
  }
  TopicSource(TopicSource&&) noexcept = default;
  ~TopicSource() {
    if (!decoder_.is_moved_from()) decoder_.subscribing().add_workers(-lanes_);
  }

  Cursor cursor() { return Cursor{decoder_}; }
  Poll reserve(std::vector<Ticket>& tickets, std::size_t most) {
    return decoder_.try_many(tickets, [&](std::vector<Lease>& leases) {
      return decoder_.subscribing().reserve(leases, most);
    });
  }
  template <typename F>
  decltype(auto) invoke(Ticket& ticket, F& handler) {
    return call(handler, *ticket, ticket.info());
  }
  template <typename F>
  decltype(auto) peek(Ticket& ticket, F& function) {
    return invoke(ticket, function);
  }
  bool start(Ticket& ticket) { return ticket.lease_.start(true); }
  bool start_async(Ticket& ticket) { return ticket.lease_.start(false); }
  void succeed(Ticket& ticket) { ticket.settle(); }
  Verdict fail(Ticket& ticket, const Error& error) { return ticket.lease_.fail(error); }
  void give_back(Ticket& ticket) { ticket.lease_.give_back(); }
  Signal& readable() { return *decoder_.subscribing().readable(); }
  bool has_more() { return decoder_.subscribing().has_more(); }
  Status outcome() { return decoder_.subscribing().outcome(); }

 private:
  template <typename F>
  static decltype(auto) call(F& function, const T& value, const MessageInfo& info) {
    if constexpr (std::invocable<F&, const T&, const MessageInfo&>) {
      return function(value, info);
    } else {
      return function(value);
    }
  }

  TopicDecoder<T, C> decoder_;
  std::ptrdiff_t lanes_;
};

}  // namespace towpath::detail
