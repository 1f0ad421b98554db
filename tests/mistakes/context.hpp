// What the snippets in mistakes.txt take for granted.

#include <cstdint>
#include <span>
#include <string>
#include <towpath/towpath.hpp>
#include <type_traits>
#include <vector>

#include "parcel_towpath.hpp"

namespace tc = towpath::codecs;

/// Has no default codec, since it is not an aggregate.
struct Trade {
  Trade();
  std::uint64_t id;
  double price;
};
struct Quote {
  double bid;
};

/// Its functions are not const.
struct AlmostCodec {
  using value_type = double;
  towpath::Status encode(double value, towpath::Writer& out);
  towpath::Result<double> decode(towpath::Reader& in);
};

extern towpath::Bus bus;
extern towpath::ThreadPool pool;
extern towpath::Channel<int> channel;
extern towpath::Future<int> future;
extern towpath::Publisher<int> publisher;
extern towpath::Subscription<int> subscription;
extern towpath::Client<int, int> client;
extern towpath::Rounds<double, double> rounds;

/// Options in a variable must not be taken for a codec.
inline void no_mistake(towpath::PublisherOptions& publishing,
                       const towpath::SubscriptionOptions& subscribing,
                       towpath::zeromq::SenderOptions& sending) {
  using Numbers = towpath::Publisher<int>;
  static_assert(std::is_same_v<decltype(bus.publisher<int>("n", publishing)), Numbers>);
  static_assert(
      std::is_same_v<decltype(bus.subscribe<int>("n", subscribing)), decltype(subscription)>);
  static_assert(std::is_same_v<decltype(towpath::zeromq::push<int>({}, sending)),
                               towpath::zeromq::Sender<int>>);
}
