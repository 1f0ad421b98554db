// What the snippets in mistakes.txt take for granted.

#include <cstdint>
#include <span>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

#include "parcel_towpath.hpp"

namespace tc = towpath::codecs;

/// Has no default codec.
struct Trade {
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
