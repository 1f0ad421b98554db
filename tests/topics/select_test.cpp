#include <gtest/gtest.h>

#include <string>
#include <towpath/towpath.hpp>

namespace towpath {
namespace {

TEST(SelectOnSubscriptions, TakesEachMessageOnceInOrderThenSeesTheEnd) {
  constexpr int count = 500;
  Bus producer;
  Bus consumer;
  consumer.connect(producer.listen("tcp://127.0.0.1:0"));
  const auto numbers = consumer.subscribe<int>("numbers");
  const auto silent = consumer.subscribe<std::string>("silent");
  const Channel<int> local;

  const auto sent = async_io([publisher = producer.publisher<int>("numbers"), local] {
    for (int i = 0; i < count; ++i) {
      publisher.send(i).or_throw();
      local.send(i).or_throw();
    }
    return publisher.finish();
  });

  int from_bus = 0;
  int from_channel = 0;
  bool ended = false;
  const auto on_number = [&](Result<Delivery<int>> number) {
    ended = !number;
    if (ended) {
      EXPECT_EQ(number.code(), Errc::closed);
    } else {
      EXPECT_EQ(**number, from_bus++);
    }
  };
  while (!ended) {
    select(on_receive(numbers, on_number),
           on_receive(silent, [](const Result<Delivery<std::string>>&) { ADD_FAILURE(); }),
           on_receive(local, [&](Result<int> number) { EXPECT_EQ(*number, from_channel++); }));
  }
  EXPECT_EQ(from_bus, count);
  EXPECT_EQ(from_channel, count);
  EXPECT_TRUE(sent.result());
}

}  // namespace
}  // namespace towpath
