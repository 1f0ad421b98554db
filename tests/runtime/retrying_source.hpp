#pragma once

#include <memory>

#include "runtime/support.hpp"

namespace towpath::test {

/// A channel whose failed items are retried, as a subscription's are. It has none of a source's
/// optional members.
class Retrying {
 public:
  struct Log {
    Channel<int> succeeded{4096};
    Channel<int> skipped{4096};
    Channel<int> given_back{4096};
  };
  struct Item {
    int value;
    int failures = 0;
  };

  Retrying(Channel<int> input, int attempts, Duration delay)
      : input_{input}, attempts_{attempts}, delay_{delay} {}

  Log log;
  /// Shared with each drain's source.
  std::shared_ptr<int> token = std::make_shared<int>();

 private:
  friend struct detail::Access;
  class Source;
  Source drain_source(std::size_t lanes) const;

  Receiver<int> input_;
  int attempts_;
  Duration delay_;
};

class Retrying::Source {
 public:
  using Ticket = Item;
  template <typename Handler>
  static constexpr bool accepts = std::is_invocable_v<Handler&, const int&>;

  struct Cursor {
    Source* source;
    std::vector<Item> items = {};

    detail::Poll next() {
      items.clear();
      return source->reserve(items, 1);
    }
    template <typename Handler>
    auto invoke(Handler& handler) {
      return source->invoke(items.front(), handler);
    }
    void succeed() { source->succeed(items.front()); }
    Item keep() { return items.front(); }
    void rest() {}
  };

  explicit Source(const Retrying& owner)
      : owner_{owner}, input_{detail::Access::drain_source(owner.input_, 1)} {}

  Cursor cursor() { return {this}; }
  detail::Poll reserve(std::vector<Item>& items, std::size_t most) {
    Ints values;
    const detail::Poll poll = input_.reserve(values, most);
    for (const int value : values) items.push_back({value});
    return poll;
  }
  template <typename Handler>
  auto invoke(const Item& item, Handler& handler) {
    return handler(item.value);
  }
  template <typename F>
  auto peek(const Item& item, F& function) {
    return function(item.value);
  }
  bool start(Item& /*item*/) { return true; }
  void succeed(Item& item) { owner_.log.succeeded.send(item.value).or_throw(); }
  detail::Verdict fail(Item& item, const Error& /*error*/) {
    if (++item.failures < owner_.attempts_) return {detail::Verdict::Kind::retry, owner_.delay_};
    owner_.log.skipped.send(item.value).or_throw();
    return {detail::Verdict::Kind::skip};
  }
  void give_back(Item& item) { owner_.log.given_back.send(item.value).or_throw(); }
  detail::Signal& readable() { return input_.readable(); }
  Status outcome() { return owner_.log.skipped.size() == 0 ? Errc::ok : Errc::undelivered; }

 private:
  Retrying owner_;
  detail::ChannelSource<int> input_;
};

inline Retrying::Source Retrying::drain_source(std::size_t /*lanes*/) const {
  return Source{*this};
}

}  // namespace towpath::test
