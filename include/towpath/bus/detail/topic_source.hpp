#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <towpath/bus/delivery.hpp>
#include <utility>
#include <vector>

namespace towpath::detail {

/// Turns a subscription's records into values. A record that does not decode is refused.
template <typename T, typename C>
class TopicDecoder {
 public:
  TopicDecoder(std::shared_ptr<RawSubscription> raw, C codec)
      : raw_{std::move(raw)}, limits_{&raw_->limits()}, codec_{std::move(codec)} {}
  template <typename Other>
  explicit TopicDecoder(TopicDecoder<T, Other> other)
      : raw_{std::move(other.raw_)}, limits_{other.limits_}, codec_{std::move(other.codec_)} {}

  [[nodiscard]] RawSubscription& subscribing() const noexcept { return *raw_; }
  [[nodiscard]] bool is_moved_from() const noexcept { return raw_ == nullptr; }

  Status decode(const Run& run, std::uint32_t index, std::optional<Held<T>>& value) const {
    try {
      if (run.batch->is_detached && run.batch->is_deflated()) [[unlikely]] {
        if (Status inflated = run.batch->inflate(); !inflated) return inflated;
      }
      return decode_message(codec_, run.batch->payload(index), run.batch->body().owner(), *limits_,
                            value);
    } catch (...) {
      return Error::from_exception(std::current_exception());
    }
  }

  /// One delivery, `closed`, or nothing yet.
  std::optional<Result<Delivery<T>>> try_one(Borrower borrower) const {
    for (;;) {
      Lease lease;
      const Poll poll = raw_->take(lease, borrower);
      if (poll == Poll::empty) return std::nullopt;
      if (poll == Poll::ended) return Errc::closed;
      std::optional<Held<T>> value;
      const Status decoded = decode(lease.run(), lease.run().begin, value);
      if (decoded) return Delivery<T>{std::move(lease), std::move(*value)};
      lease.refuse(decoded.error());
    }
  }

  /// Appends what `take(leases)` gives, until some of it has decoded or there is no more.
  template <typename Take>
  Poll try_many(std::vector<Delivery<T>>& deliveries, Take take) const {
    const std::size_t before = deliveries.size();
    while (deliveries.size() == before) {
      std::vector<Lease> leases;
      if (const Poll poll = take(leases); poll != Poll::ready) return poll;
      deliveries.reserve(before + leases.size());
      bool is_held_up = false;
      for (Lease& lease : leases) {
        std::optional<Held<T>> value;
        if (is_held_up) {
          lease.give_back();
        } else if (const Status decoded = decode(lease.run(), lease.run().begin, value)) {
          deliveries.push_back({std::move(lease), std::move(*value)});
        } else {
          is_held_up = lease.refuse(decoded.error());
        }
      }
    }
    return Poll::ready;
  }

 private:
  template <typename, typename>
  friend class TopicDecoder;

  std::shared_ptr<RawSubscription> raw_;
  const DecodeLimits* limits_;
  [[no_unique_address]] C codec_;
};

/// A subscription as one drain sees it. Models `Source`.
template <typename T, typename C>
class TopicSource {
 public:
  using Ticket = Delivery<T>;
  using KeyOf = Function<std::size_t(const T&, const MessageInfo&)>;

  template <typename F>
  static constexpr bool accepts =
      std::invocable<F&, const T&, const MessageInfo&> || std::invocable<F&, const T&>;

  class Cursor {
   public:
    explicit Cursor(const TopicSource& source)
        : decoder_{source.decoder_},
          key_{source.key_.get()},
          claim_{decoder_.subscribing(), source.draining_} {}

    Poll next() {
      for (;;) {
        if (const Poll poll = claim_.next(); poll != Poll::ready) return poll;
        const Status decoded = decoder_.decode(claim_.run(), claim_.index(), value_);
        if (decoded) [[likely]] {
          return Poll::ready;
        }
        if (claim_.keep().refuse(decoded.error())) claim_.rest();
      }
    }
    template <typename F>
    decltype(auto) invoke(F& handler) {
      const MessageInfo info{claim_.run(), claim_.index()};
      if (key_ != nullptr) [[unlikely]] {
        check_key(*key_, unheld<T>(*value_), info);
      }
      return call(handler, unheld<T>(*value_), info);
    }
    void succeed() noexcept { claim_.succeed(); }
    Ticket keep() { return {claim_.keep(), *std::exchange(value_, std::nullopt)}; }
    void rest() {
      claim_.rest();
      value_.reset();
    }

   private:
    TopicDecoder<T, C> decoder_;
    KeyOf* key_;
    Claim claim_;
    std::optional<Held<T>> value_;  // reused, so that a string keeps its memory
  };

  explicit TopicSource(TopicDecoder<T, C> decoder) : decoder_{std::move(decoder)} {}
  TopicSource(TopicSource&&) noexcept = default;
  ~TopicSource() {
    if (!decoder_.is_moved_from()) decoder_.subscribing().remove_drain(draining_);
  }

  template <typename F>
  void order_by(F key) {
    key_ = std::make_shared<KeyOf>(
        [key = std::move(key)](const T& value, const MessageInfo& info) mutable -> std::size_t {
          const auto& found = call(key, value, info);
          return std::hash<std::remove_cvref_t<decltype(found)>>{}(found);
        });
    draining_.labeller = std::make_shared<Labeller>(
        [decoder = decoder_, key = key_](const Run& run) { return label(decoder, *key, run); });
  }
  void arrange(std::size_t lanes, std::size_t batch, bool returns_future) {
    draining_.lanes = lanes;
    draining_.batch = batch;
    draining_.borrower = returns_future ? Borrower::later_handler : Borrower::handler;
    decoder_.subscribing().add_drain(draining_);
  }

  Cursor cursor() { return Cursor{*this}; }
  Poll reserve(std::vector<Ticket>& tickets, std::size_t /*most*/) {
    return decoder_.try_many(tickets, [&](std::vector<Lease>& leases) {
      return decoder_.subscribing().take_for(draining_, leases);
    });
  }
  template <typename F>
  decltype(auto) invoke(Ticket& ticket, F& handler) {
    return call(handler, *ticket, ticket.lent_info_.emplace(ticket.info()));
  }
  template <typename F>
  decltype(auto) peek(Ticket& ticket, F& function) {
    return invoke(ticket, function);
  }
  bool start(Ticket& /*ticket*/) { return true; }
  void check_key(Ticket& ticket) {
    const Run& run = ticket.lease_.run();
    if (key_) check_key(*key_, unheld<T>(ticket.value_), {run, run.begin});
  }
  void succeed(Ticket& ticket) { ticket.lease_.succeed(); }
  /// The subscription itself sees to the next attempt.
  Verdict fail(Ticket& ticket, const Error& error) {
    ticket.lease_.fail(error);
    return {Verdict::Kind::skip};
  }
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

  static std::vector<std::uint64_t> label(const TopicDecoder<T, C>& decoder, KeyOf& key,
                                          const Run& run) {
    std::vector<std::uint64_t> keys(run.batch->count());
    std::optional<Held<T>> value;
    for (std::uint32_t index = 0; index < keys.size(); ++index) {
      if (!decoder.decode(run, index, value)) continue;
      try {
        const std::uint64_t hash = key(unheld<T>(*value), MessageInfo{run, index});
        keys[index] = hash | std::uint64_t{1} << 63;
      } catch (...) {  // NOLINT(bugprone-empty-catch): `check_key` has it fail the attempt
      }
    }
    return keys;
  }
  /// A key function that threw is asked again, so that its exception fails the attempt.
  static void check_key(KeyOf& key, const T& value, const MessageInfo& info) {
    if (info.run_->batch->key(info.index_) == 0) key(value, info);
  }

  TopicDecoder<T, C> decoder_;
  Draining draining_;
  std::shared_ptr<KeyOf> key_;
};

}  // namespace towpath::detail
