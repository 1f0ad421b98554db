#include <list>
#include <sstream>
#include <thread>
#include <towpath/io/async_stream.hpp>
#include <towpath/runtime/thread_pool.hpp>
#include <vector>

#include "codecs/pipe.hpp"
#include "codecs/support.hpp"

namespace {

using namespace std::chrono_literals;
using towpath::AsyncReader;
using towpath::AsyncWriter;
using towpath::Future;

const std::string more_than_a_pipe_holds(300'000, 'x');

TEST(AsyncStream, KeepsOrderThroughAPipeThatFills) {
  Pipe pipe;
  const AsyncReader reader{tc::string, pipe.read_end()};
  const auto text = [](std::size_t index) {
    return std::to_string(index) + std::string(index * 7, '.');
  };
  std::vector<Future<void>> writes;
  {
    const AsyncWriter writer{tc::string, pipe.write_end()};
    pipe.close_write_end();
    pipe.close_read_end();
    for (std::size_t index = 0; index < 500; ++index)
      writes.push_back(writer.write_async(text(index)));
  }
  std::vector<Future<std::optional<std::string>>> reads;
  for (std::size_t index = 0; index <= 500; ++index) reads.push_back(reader.read_async());
  for (std::size_t index = 0; index < 500; ++index) {
    ASSERT_EQ(reads[index].get(), text(index));
    ASSERT_TRUE(writes[index].result());
  }
  EXPECT_EQ(reads.back().get(), std::nullopt);
}

TEST(AsyncStream, AReadOnAnEmptyPipeEndsEveryWayAndConsumesNothing) {
  Pipe pipe;
  const AsyncReader reader{tc::u32, pipe.read_end()};
  pipe.put(unhex("01 02"));
  const auto blocked = reader.read_async();
  std::stop_source stop;
  const auto stopped = reader.read_async(stop.get_token());
  // Once this has timed out, those before it are known to be waiting.
  EXPECT_EQ(reader.read_async(1ms).result().code(), Errc::timed_out);
  stop.request_stop();
  EXPECT_EQ(stopped.result().code(), Errc::cancelled);
  EXPECT_FALSE(blocked.ready());
  blocked.cancel();
  EXPECT_EQ(blocked.result().code(), Errc::cancelled);

  pipe.put(unhex("03 04"));
  EXPECT_EQ(reader.read_async(0s).get(), 0x04030201U);
}

TEST(AsyncStream, ACancelThatRacesTheValueLosesNothing) {
  Pipe pipe;
  const AsyncReader reader{tc::u8, pipe.read_end()};
  for (int round = 0; round < 1000; ++round) {
    const auto read = reader.read_async();
    const auto byte = static_cast<std::uint8_t>(round);
    if (round % 2 == 0) std::this_thread::yield();
    pipe.put(std::as_bytes(std::span{&byte, 1}));
    if (round % 3 == 0) std::this_thread::yield();
    read.cancel();
    ASSERT_EQ(read.result() ? read.get() : reader.read_async().get(), byte);
  }
}

TEST(AsyncStream, IdleReadersLeaveThePoolFree) {
  const std::list<Pipe> pipes(towpath::io_pool().size() + 4);
  std::vector<AsyncReader<std::remove_const_t<decltype(tc::u8)>>> readers;
  std::vector<Future<std::optional<std::uint8_t>>> reads;
  for (const Pipe& pipe : pipes)
    reads.push_back(readers.emplace_back(tc::u8, pipe.read_end()).read_async());
  for (const Pipe& pipe : pipes)
    AsyncWriter{tc::u8, pipe.write_end()}.write_async(std::uint8_t{7}).get();
  for (const auto& read : reads) EXPECT_EQ(read.get(), 7);
}

TEST(AsyncStream, ClosingOrDestroyingAReaderEndsItsReads) {
  const Pipe pipe;
  Future<std::optional<std::uint8_t>> orphan;
  {
    const AsyncReader reader{tc::u8, pipe.read_end()};
    orphan = reader.read_async();
    EXPECT_EQ(reader.read_async(0s).result().code(), Errc::timed_out);
  }
  EXPECT_EQ(orphan.result().code(), Errc::closed);

  const AsyncReader reader{tc::u8, pipe.read_end()};
  reader.close();
  EXPECT_EQ(reader.read_async().result().code(), Errc::closed);
}

TEST(AsyncStream, AWriteCancelledBeforeItsFirstByteIsLeftOut) {
  const Pipe pipe;
  const AsyncWriter writer{tc::string, pipe.write_end()};
  const auto first = writer.write_async(more_than_a_pipe_holds);
  const auto second = writer.write_async("second");
  const auto third = writer.write_async("third");
  second.cancel();
  EXPECT_EQ(second.result().code(), Errc::cancelled);

  towpath::StreamReader reader{tc::string, pipe.read_end()};
  EXPECT_EQ(reader.read().value(), more_than_a_pipe_holds);
  EXPECT_EQ(reader.read().value(), "third");
  EXPECT_TRUE(first.result() && third.result());
}

TEST(AsyncStream, AWriteCancelledPartWayClosesTheStream) {
  Pipe pipe;
  {
    const AsyncWriter writer{tc::string, pipe.write_end()};
    pipe.close_write_end();
    const auto torn = writer.write_async(more_than_a_pipe_holds);
    const auto next = writer.write_async("next");
    pipe.await_bytes();
    torn.cancel();
    EXPECT_TRUE(fails(torn.result(), Errc::cancelled, "bytes were written"));
    EXPECT_TRUE(torn.result().error().detail("written"));
    EXPECT_TRUE(fails(next.result(), Errc::closed, "an earlier write"));
  }
  EXPECT_EQ(towpath::StreamReader(tc::string, pipe.read_end()).read().code(), Errc::truncated);
}

TEST(AsyncStream, FailuresReachTheirFutures) {
  Pipe pipe;
  const AsyncWriter writer{tc::string.counted_by(tc::u8), pipe.write_end()};
  pipe.close_read_end();
  EXPECT_EQ(writer.write_async(more_than_a_pipe_holds).result().code(), Errc::limit_exceeded);
  EXPECT_TRUE(fails(writer.write_async("a").result(), Errc::io_error, "Broken pipe"));
  EXPECT_THROW(AsyncReader(tc::u8, pipe.write_end()), towpath::Exception);

  std::istringstream bytes{"\x01x"};
  const auto throws = tc::transform(
      tc::u8, [](std::uint8_t) -> int { throw std::range_error{"no"}; },
      [](int) { return std::uint8_t{0}; });
  EXPECT_THROW(AsyncReader(throws, bytes).read_async().get(), std::range_error);
  std::istringstream text{"\x01x"};
  EXPECT_TRUE(fails(AsyncReader(tc::string_view, text).read_async().result(),
                    Errc::invalid_argument, "view"));
}

TEST(AsyncStream, WorksOnIostreams) {
  std::stringstream stream;
  const AsyncWriter writer{tc::zstd(tc::string), stream};
  const auto first = writer.write_async("one");
  writer.write_async("two").get();
  EXPECT_TRUE(first.ready());
  stream << '\x28';

  const AsyncReader reader{tc::zstd(tc::string), stream};
  EXPECT_EQ(reader.read_async().get(), "one");
  EXPECT_EQ(reader.read_async().get(), "two");
  EXPECT_EQ(reader.read_async().result().code(), Errc::truncated);
}

TEST(AsyncStream, TheValueOfADroppedReadGoesToTheNext) {
  const Pipe pipe;
  const AsyncReader reader{tc::u8, pipe.read_end()};
  static_cast<void>(reader.read_async());
  const auto next = reader.read_async();
  pipe.put(unhex("01 02"));
  EXPECT_EQ(next.get(), 1);

  auto unseen = reader.read_async();
  EXPECT_EQ(reader.read_async(0s).result().code(), Errc::timed_out);  // so the first has its value
  const auto waiting = reader.read_async();
  unseen = {};
  EXPECT_EQ(waiting.get(), 2);
}

}  // namespace
