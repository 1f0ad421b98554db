#include <atomic>

#include "support.hpp"

namespace towpath::test {
namespace {

TEST(Stream, ArrivesOnceInOrderAndEnds) {
  Linked buses;
  ThreadPool pool{1};
  std::vector<int> seen;
  auto drained = pool.drain(buses.consumer.subscribe<int>("n"), [&](int n) { seen.push_back(n); });
  auto publisher = buses.producer.publisher<int>("n");
  for (int n = 0; n < 50'000; ++n) publisher.send(n).or_throw();
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  EXPECT_TRUE(succeeded(drained.result(patience)));
  EXPECT_EQ(seen, numbers(0, 50'000));
  EXPECT_EQ(publisher.stats().total.handled, 50'000U);
}

TEST(Stream, StaysWithinOneBus) {
  Bus bus;
  auto publisher = bus.publisher<std::string>("words");
  publisher.send("early").or_throw();
  auto finished = publisher.finish_async();
  std::vector<std::string> seen;
  for (const auto& word : bus.subscribe<std::string>("words")) seen.push_back(*word);
  EXPECT_EQ(seen, std::vector<std::string>{"early"});
  EXPECT_TRUE(succeeded(finished.result(patience)));
}

TEST(Stream, CarriesEverySizeUnchanged) {
  for (const Compression compression : {Compression::none, Compression::lz4, Compression::zstd}) {
    Linked buses;
    auto subscription = buses.consumer.subscribe<std::string>("blobs");
    auto publisher = buses.producer.publisher<std::string>("blobs", {.compression = compression});
    for (const std::size_t size :
         {0U, 1U, 7U, 8U, 1023U, 8192U, 32767U, 32768U, 1U << 20, 3'000'001U}) {
      std::string blob(size, 'x');
      for (std::size_t i = 0; i < size; i += 5) blob[i] = static_cast<char>(i * i >> 7);
      publisher.send(blob, {.key = "k"}).or_throw();
      const auto delivery = subscription.receive(patience).value();
      EXPECT_TRUE(*delivery == blob) << size << " bytes";
      EXPECT_EQ(delivery.info().key(), "k");
    }
  }
}

TEST(Stream, IsSharedByAGroupAndCopiedToOthers) {
  Linked buses;
  ThreadPool pool{3};
  std::atomic<long> shared{0};
  std::atomic<long> copied{0};
  const auto member = [&] { return buses.consumer.subscribe<int>("n", {.group = "g"}); };
  const std::vector drains{
      pool.drain(member(), [&](int n) { shared += n; }),
      pool.drain(member(), [&](int n) { shared += n; }),
      pool.drain(buses.consumer.subscribe<int>("*"), [&](int n) { copied += n; })};
  auto publisher = buses.producer.publisher<int>("n");
  publisher.wait_for_subscribers(3, patience).or_throw();
  for (int n = 1; n <= 20'000; ++n) publisher.send(n).or_throw();
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  for (const auto& drained : drains) drained.get(patience);
  EXPECT_EQ(shared, 200'010'000);
  EXPECT_EQ(copied, 200'010'000);
}

}  // namespace
}  // namespace towpath::test
