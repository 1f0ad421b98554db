#include "runtime/support.hpp"

namespace towpath::test {
namespace {

template <typename Handle>
concept CanSend = requires(Handle handle) { handle.send(1); };
template <typename Handle>
concept CanReceive = requires(Handle handle) { handle.receive(); };
static_assert(CanSend<Sender<int>> && !CanReceive<Sender<int>>);
static_assert(!CanSend<Receiver<int>> && CanReceive<Receiver<int>>);

TEST(Channel, HoldsExactlyItsCapacityLapAfterLap) {
  for (const int capacity : {1, 2, 3, 7, 8}) {
    const Channel<int> channel{static_cast<std::size_t>(capacity)};
    EXPECT_EQ(channel.capacity(), capacity);
    for (int lap = 0; lap < 5; ++lap) {
      for (int i = 0; i < capacity; ++i) ASSERT_TRUE(channel.send(i, 0s));
      EXPECT_EQ(channel.send(-1, 0s).code(), Errc::timed_out);
      EXPECT_EQ(channel.size(), capacity);
      EXPECT_EQ(held(channel), range(0, capacity));
      EXPECT_EQ(channel.size(), 0);
      ASSERT_TRUE(channel.send(0, 0s) && channel.receive(0s));  // the next lap starts one slot on
    }
  }
}

TEST(Channel, UnbufferedSendEndsOnlyWhenReceived) {
  const Channel<int> channel;
  EXPECT_EQ(channel.send(1, 0s).code(), Errc::timed_out);
  const auto sent = channel.send_async(2);
  EXPECT_FALSE(sent.ready());
  EXPECT_EQ(channel.size(), 0);
  EXPECT_EQ(channel.receive(0s).value(), 2);
  EXPECT_TRUE(sent.result(0s));

  const auto received = channel.receive_async();
  EXPECT_TRUE(channel.send(3, 0s));
  EXPECT_EQ(received.get(0s), 3);
}

TEST(Channel, BufferedValuesComeBeforeBlockedSendersWhoKeepTheirOrder) {
  const Channel<int> channel = filled(2);
  const auto first = channel.send_async(2);
  const auto second = channel.send_async(3);
  EXPECT_EQ(channel.receive().value(), 0);
  EXPECT_TRUE(first.ready());
  EXPECT_FALSE(second.ready());
  EXPECT_EQ(channel.send(9, 0s).code(), Errc::timed_out) << "a newcomer must not overtake";
  EXPECT_EQ(held(channel), range(1, 4));
}

TEST(Channel, BlockedReceiversAreServedInOrder) {
  const Channel<int> channel{4};
  std::vector<Future<int>> receives(10);
  for (Future<int>& receive : receives) receive = channel.receive_async();
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(channel.send(i, 0s));
  EXPECT_EQ(when_all(receives).get(0s), range(0, 10));
}

TEST(Channel, FailedSendLeavesTheValueWithItsOwner) {
  const Channel<Box> channel;
  std::stop_source stop;
  stop.request_stop();
  Box box = std::make_unique<int>(7);
  const auto send = [&](const Wait& wait) { return channel.send(std::move(box), wait).code(); };
  EXPECT_EQ(send(1ms), Errc::timed_out);
  EXPECT_EQ(send(stop.get_token()), Errc::cancelled);
  channel.close();
  EXPECT_EQ(send({}), Errc::closed);
  ASSERT_NE(box, nullptr);
  EXPECT_EQ(*box, 7);
}

TEST(Channel, FailedAsyncSendHandsTheValueBack) {
  const Channel<Box> channel;
  const auto cancelled = channel.send_async(std::make_unique<int>(1));
  const auto late = channel.send_async(std::make_unique<int>(2), 1ms);
  const auto closed = channel.send_async(std::make_unique<int>(3));
  cancelled.cancel();
  EXPECT_EQ(late.result().code(), Errc::timed_out);
  channel.close();
  EXPECT_EQ(cancelled.result().code(), Errc::cancelled);
  EXPECT_EQ(closed.result().code(), Errc::closed);
  EXPECT_EQ(**unsent<Box>(cancelled.result().error()), 1);
  EXPECT_EQ(**unsent<Box>(late.result().error()), 2);
  EXPECT_EQ(**unsent<Box>(closed.result().error()), 3);
  EXPECT_FALSE(unsent<Box>(closed.result().error()));
  EXPECT_FALSE(unsent<Box>(Errc::closed));
}

TEST(Channel, EndedAsyncReceiveTakesNothing) {
  const Channel<int> channel{1};
  std::stop_source stop;
  const auto cancelled = channel.receive_async();
  const auto stopped = channel.receive_async(stop.get_token());
  cancelled.cancel();
  stop.request_stop();
  EXPECT_EQ(cancelled.result().code(), Errc::cancelled);
  EXPECT_EQ(stopped.result().code(), Errc::cancelled);
  EXPECT_EQ(channel.receive_async(1ms).result().code(), Errc::timed_out);
  EXPECT_EQ(channel.receive_async(0s).result(0s).code(), Errc::timed_out);
  ASSERT_TRUE(channel.send(1));
  EXPECT_EQ(held(channel), Ints{1});
}

TEST(Channel, CloseLeavesValuesReadableAndIsHarmlessTwice) {
  const Channel<int> channel = filled(3);
  channel.close();
  channel.close();
  EXPECT_TRUE(channel.closed());
  Ints seen;
  for (const int value : channel) seen.push_back(value);
  EXPECT_EQ(seen, range(0, 3));
  EXPECT_EQ(channel.receive().code(), Errc::closed);
  EXPECT_EQ(channel.receive(0s).code(), Errc::closed);
}

TEST(Channel, CallThatNeedNotWaitIgnoresAStop) {
  std::stop_source stop;
  stop.request_stop();
  const Channel<int> channel{1};
  EXPECT_TRUE(channel.send(1, stop.get_token()));
  EXPECT_EQ(channel.receive(stop.get_token()).value(), 1);
}

TEST(Channel, BatchesKeepWhatWasNotSent) {
  const Channel<int> channel{3};
  Ints values = range(0, 5);
  EXPECT_EQ(channel.send_batch(values, 1ms).code(), Errc::timed_out);
  EXPECT_EQ(values, range(3, 5));
  EXPECT_EQ(channel.receive_batch(0).code(), Errc::invalid_argument);
  EXPECT_EQ(channel.receive_batch(2).value(), range(0, 2));
  EXPECT_TRUE(channel.send_batch(values));
  EXPECT_TRUE(values.empty());
  EXPECT_EQ(channel.receive_batch(9).value(), range(2, 5));
  EXPECT_EQ(channel.receive_batch(9, 0s).code(), Errc::timed_out);
}

TEST(Channel, ViewsShareIt) {
  const Channel<int> channel{1};
  const Sender<int> sender = channel.sender();
  const Receiver<int> receiver = channel.receiver();
  ASSERT_TRUE(sender.send(4));
  sender.close();
  EXPECT_EQ(receiver.receive().value(), 4);
  EXPECT_TRUE(receiver.closed());
}

TEST(Channel, LastHandleDestroysValuesAndEndsAsyncWaits) {
  const auto value = std::make_shared<int>();
  Future<int> receive;
  {
    const Channel<std::shared_ptr<int>> full{2};
    ASSERT_TRUE(full.send(value) && full.send(value));
    receive = Channel<int>{}.receive_async();
  }
  EXPECT_EQ(value.use_count(), 1);
  EXPECT_EQ(receive.result(0s).code(), Errc::closed);
}

TEST(Channel, AlignsItsValues) {
  struct alignas(256) Wide {
    Wide() = default;
    Wide(Wide&& /*other*/) noexcept { EXPECT_EQ(reinterpret_cast<std::uintptr_t>(this) % 256, 0); }
  };
  const Channel<Wide> channel{3};
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(channel.send({}));
}

TEST(Channel, RefusesAnAbsurdCapacity) { EXPECT_THROW(Channel<int>{SIZE_MAX}, Exception); }

TEST(Channel, ADroppedReceiveTakesNothing) {
  const Channel<int> channel;
  const std::stop_source stop;
  for (int i = 0; i < 3; ++i) static_cast<void>(channel.receive_async(stop.get_token()));
  EXPECT_EQ(channel.send(1, 0s).code(), Errc::timed_out);
}

TEST(Channel, AValueThatNobodySawGoesBackToTheFront) {
  const Channel<int> channel = filled(5);
  static_cast<void>(channel.receive_async());
  const Future<int> read = channel.receive_async();
  EXPECT_EQ(read.get(), 0);
  channel.receive_async().wait().or_throw();
  EXPECT_EQ(channel.receive_async().get(), 2);
  EXPECT_EQ(held(channel), (Ints{3, 4}));
}

TEST(Channel, LosingARaceLosesNoValue) {
  const Channel<int> left{1};
  const Channel<int> right{1};
  const Future<std::size_t> first = when_any(left.receive_async(), right.receive_async());
  EXPECT_FALSE(first.ready());
  right.send(2).or_throw();
  EXPECT_EQ(first.get(), 1);
  left.send(1).or_throw();
  EXPECT_EQ(held(left), Ints{1});
  EXPECT_EQ(held(right), Ints{2});
}

}  // namespace
}  // namespace towpath::test
