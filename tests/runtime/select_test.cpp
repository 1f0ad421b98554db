#include "runtime/support.hpp"

namespace towpath::test {
namespace {

void unexpected_case() { ADD_FAILURE() << "the wrong case was taken"; }
void ignore_int(const Result<int>& /*value*/) {}

/// The least that `on_receive` asks of a source.
class Tokens {
 public:
  void add() {
    ++count_;
    signal_.notify_all();
  }
  Result<int> receive(Wait wait) {
    return detail::await(signal_, wait, [this]() -> std::optional<Result<int>> {
      if (count_ == 0) return std::nullopt;
      return count_--;
    });
  }

 private:
  friend struct detail::Access;
  detail::Signal& readable() const { return signal_; }

  mutable detail::Signal signal_;
  std::atomic<int> count_{0};
};

TEST(Select, TakesExactlyOneAndIsFairAmongReadyCases) {
  const Channel<int> a = filled(6000);
  const Channel<int> b = filled(6000);
  const Channel<int> empty;
  std::array<std::size_t, 5> taken{};
  for (int i = 0; i < 6000; ++i) {
    ++taken.at(select(on_receive(empty, ignore_int), on_receive(empty, ignore_int),
                      on_receive(a, ignore_int), on_receive(b, ignore_int),
                      otherwise(unexpected_case)));
  }
  EXPECT_EQ(taken[2] + taken[3], 6000);
  EXPECT_EQ(a.size(), 6000 - taken[2]);
  EXPECT_EQ(b.size(), 6000 - taken[3]);
  EXPECT_NEAR(static_cast<double>(taken[2]), 3000, 400) << "ten standard deviations";
}

TEST(Select, FallsBackOnTheDefaultOrTheEarliestTimeout) {
  const Channel<int> empty;
  EXPECT_EQ(select(on_receive(empty, ignore_int), otherwise([] {})), 1);
  const Time start = Clock::now();
  EXPECT_EQ(select(after(Duration::max(), unexpected_case), after(1h, unexpected_case),
                   on_receive(empty, ignore_int), after(2ms, [] {})),
            3);
  EXPECT_GE(Clock::now() - start, 2ms);
}

TEST(Select, BusyChannelStarvesNeitherAStopNorADeadline) {
  const Channel<int> busy = filled(1000);
  std::stop_source stop;
  stop.request_stop();
  while (select(on_receive(busy, ignore_int), on_stop(stop.get_token(), [] {})) == 0) {
  }
  while (select(on_receive(busy, ignore_int), after(Clock::now(), [] {})) == 0) {
  }
  EXPECT_GT(busy.size(), 0);
}

TEST(Select, SendMovesOnlyIfItSucceeds) {
  const Channel<Box> channel{1};
  Box box = std::make_unique<int>(1);
  Errc outcome = Errc::failed;
  const auto offer = [&] {
    return select(on_send(channel, std::move(box), [&](Status sent) { outcome = sent.code(); }),
                  after(1ms, [] {}));
  };
  EXPECT_EQ(offer(), 0);
  EXPECT_EQ(outcome, Errc::ok);
  EXPECT_EQ(box, nullptr);
  box = std::make_unique<int>(2);
  EXPECT_EQ(offer(), 1);
  channel.close();
  EXPECT_EQ(offer(), 0);
  EXPECT_EQ(outcome, Errc::closed);
  EXPECT_NE(box, nullptr);
}

TEST(Select, DoesNotMeetItself) {
  const Channel<int> channel;
  EXPECT_EQ(select(on_send(channel, 1, [](Status) {}), on_receive(channel, ignore_int),
                   after(1ms, [] {})),
            2);
}

TEST(Select, WakesForEveryKindOfCase) {
  for (std::size_t round = 0; round < 600; ++round) {
    const Channel<int> in;
    const Channel<int> out;
    const Channel<int> closing{1};
    const Promise<int> promise;
    std::stop_source stop;
    Tokens tokens;
    const std::size_t kind = round % 6;
    const auto other = async([&] {
      if (kind == 0) in.send(7).or_throw();
      if (kind == 1) {
        EXPECT_EQ(out.receive().value(), 7);
      }
      if (kind == 2) closing.close();
      if (kind == 3) promise.set_value(7);
      if (kind == 4) stop.request_stop();
      if (kind == 5) tokens.add();
    });
    const auto is_seven = [](Result<int> value) { EXPECT_EQ(*value, 7); };
    EXPECT_EQ(
        select(on_receive(in, is_seven), on_send(out, 7, [](Status sent) { sent.or_throw(); }),
               on_receive(closing, [](Result<int> end) { EXPECT_FALSE(end); }),
               on_result(promise.future(), is_seven), on_stop(stop.get_token(), [] {}),
               on_receive(tokens, [](Result<int> count) { EXPECT_EQ(*count, 1); })),
        kind);
    other.get();
  }
}

TEST(Select, ListBuiltAtRunTimeCanBeReused) {
  std::vector<Channel<int>> channels(50);
  std::vector<SelectCase> cases;
  EXPECT_THROW(select(cases), Exception);
  int sum = 0;
  for (const Channel<int>& channel : channels) {
    cases.emplace_back(on_receive(channel, [&](Result<int> value) { sum += *value; }));
  }
  const auto sender = async([&] {
    for (const Channel<int>& channel : channels) channel.send(2).or_throw();
  });
  for (std::size_t i = 0; i < channels.size(); ++i) EXPECT_EQ(select(cases), i);
  sender.get();
  EXPECT_EQ(sum, 100);
}

TEST(Select, KeptSendCaseSendsItsValueOnce) {
  const Channel<Box> channel{2};
  std::vector<SelectCase> cases;
  cases.emplace_back(on_send(channel, std::make_unique<int>(3), [](Status) {}));
  cases.emplace_back(after(1ms, [] {}));
  EXPECT_EQ(select(cases), 0);
  EXPECT_EQ(select(cases), 1);
  EXPECT_EQ(channel.size(), 1);
  EXPECT_EQ(*channel.receive().value(), 3);
}

}  // namespace
}  // namespace towpath::test
