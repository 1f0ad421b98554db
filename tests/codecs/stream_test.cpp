#include <fcntl.h>
#include <sys/socket.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "pipe.hpp"
#include "support.hpp"

namespace {

using towpath::FrameDecoder;
using towpath::StreamReader;
using towpath::StreamWriter;

constexpr towpath::Duration no_time = towpath::Duration::zero();

std::string nth_text(std::size_t index) {
  return std::string(index % 100 == 99 ? 200'000 : index, static_cast<char>('a' + index % 26));
}

void expect_texts_to_cross(int from, int to) {
  const std::jthread producer{[&] {
    StreamWriter writer{tc::string, to};
    for (std::size_t index = 0; index < 500; ++index) EXPECT_TRUE(writer.write(nth_text(index)));
  }};
  StreamReader reader{tc::string, from};
  std::string text;
  for (std::size_t index = 0; index < 500; ++index) {
    EXPECT_TRUE(reader.read_into(text).value() && text == nth_text(index)) << index;
  }
}

TEST(Stream, CrossesPipesAndSockets) {
  const Pipe pipe;
  expect_texts_to_cross(pipe.read_end(), pipe.write_end());
  for (const int end : {pipe.read_end(), pipe.write_end()})
    ASSERT_EQ(::fcntl(end, F_SETFL, O_NONBLOCK), 0);
  expect_texts_to_cross(pipe.read_end(), pipe.write_end());

  std::array<int, 2> sockets{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()), 0);
  expect_texts_to_cross(sockets[0], sockets[1]);
  for (const int socket : sockets) ::close(socket);
}

TEST(Stream, ACleanEndDiffersFromTruncation) {
  std::ostringstream written;
  {
    StreamWriter writer{tc::string, written};
    ASSERT_TRUE(writer.write("one") && writer.write("two"));
  }
  for (std::size_t size = 0; size <= 8; ++size) {
    std::istringstream stream{written.str().substr(0, size)};
    StreamReader reader{tc::string, stream};
    for (std::size_t whole = 0; whole < size / 4; ++whole) EXPECT_TRUE(reader.read()->has_value());
    for (int again = 0; again < 2; ++again) {
      const auto last = reader.read();
      EXPECT_TRUE(size % 4 == 0 ? last && !last->has_value() : last.code() == Errc::truncated)
          << size;
    }
    EXPECT_EQ(reader.offset(), size / 4 * 4);
  }
}

TEST(Stream, AReadThatGivesUpConsumesNothing) {
  const Pipe pipe;
  StreamReader reader{tc::vector(tc::string), pipe.read_end()};
  pipe.put(unhex("02 01 61"));
  EXPECT_EQ(reader.read(no_time).code(), Errc::timed_out);
  EXPECT_EQ(reader.read(std::chrono::milliseconds{1}).code(), Errc::timed_out);
  std::jthread blocked{
      [&](const std::stop_token& stop) { EXPECT_EQ(reader.read(stop).code(), Errc::cancelled); }};
  blocked.request_stop();
  blocked.join();
  pipe.put(unhex("01 62"));
  EXPECT_EQ(reader.read(no_time).value(), (std::vector<std::string>{"a", "b"}));
}

TEST(Stream, AWriteThatGivesUpTakesNothingAndLosesNothing) {
  const Pipe pipe;
  const std::string large(300'000, 'x');
  StreamWriter writer{tc::string, pipe.write_end()};
  ASSERT_TRUE(writer.write(large, no_time));
  EXPECT_EQ(writer.write("refused", no_time).code(), Errc::timed_out);
  const std::jthread finisher{[&] { EXPECT_TRUE(writer.write("last") && writer.flush()); }};
  StreamReader reader{tc::string, pipe.read_end()};
  EXPECT_EQ(reader.read().value(), large);
  EXPECT_EQ(reader.read().value(), "last");
}

TEST(Stream, FailuresOfTheDeviceAreErrors) {
  Pipe pipe;
  EXPECT_THROW(StreamReader(tc::u8, pipe.write_end()), towpath::Exception);
  EXPECT_THROW(StreamWriter(tc::u8, -1), towpath::Exception);
  pipe.close_read_end();
  StreamWriter writer{tc::string, pipe.write_end()};
  ASSERT_TRUE(writer.write("a"));
  EXPECT_TRUE(fails(writer.flush(), Errc::io_error, "Broken pipe"));

  std::fstream missing{"/nonexistent/file"};
  EXPECT_TRUE(fails(StreamReader(tc::u8, missing).read(), Errc::io_error, "not open"));
  EXPECT_TRUE(fails(StreamWriter(tc::u8, missing).flush(), Errc::io_error, "not open"));
  std::ifstream folder{"/"};
  EXPECT_EQ(StreamReader(tc::u8, folder).read().code(), Errc::io_error);
}

TEST(Stream, OneValueMayNotOutgrowTheLimit) {
  const auto codec = tc::vector(tc::string);
  const Bytes bytes = towpath::encode(codec, std::vector(3, std::string(32, 'x'))).value();
  ASSERT_EQ(bytes.size(), 100U);
  for (const std::size_t limit : {100U, 99U}) {
    const Errc expected = limit == 100 ? Errc::ok : Errc::limit_exceeded;
    std::istringstream stream{std::string{towpath::as_text(bytes)}};
    EXPECT_EQ(StreamReader(codec, stream, {.max_bytes = limit}).read().code(), expected);
    FrameDecoder decoder{codec, {.max_bytes = limit}};
    decoder.feed(bytes);
    EXPECT_EQ(decoder.next().code(), expected);
  }
}

TEST(Stream, ViewsSurviveRefillsWithinAValue) {
  const std::string large(300'000, 'x');
  const auto codec = tc::vector(tc::string_view);
  const std::vector<std::string_view> texts{"first", large, "last"};
  std::istringstream stream{std::string{towpath::as_text(towpath::encode(codec, texts).value())}};
  StreamReader reader{codec, stream};
  EXPECT_EQ(reader.read().value(), texts);
}

TEST(FrameDecoder, TellsDamageFromAWantOfBytes) {
  FrameDecoder decoder{tc::framed(tc::u16)};
  EXPECT_TRUE(decoder.finish());
  decoder.feed(unhex("02 01 00 01"));
  EXPECT_TRUE(fails(decoder.finish(), Errc::invalid_argument, "call next"));
  EXPECT_EQ(decoder.next().value(), 1);
  EXPECT_EQ(decoder.next().value(), std::nullopt);
  EXPECT_TRUE(fails(decoder.finish(), Errc::truncated, "at byte 4"));
  decoder.feed(unhex("07"));
  EXPECT_TRUE(fails(decoder.next(), Errc::corrupt, "at byte 4"));
  EXPECT_TRUE(fails(decoder.next(), Errc::corrupt, "at byte 4"));
}

/// Counts the attempts to decode.
template <typename C>
struct Watched {
  using value_type = typename C::value_type;
  Status encode(const value_type& value, towpath::Writer& out) const {
    return inner.encode(value, out);
  }
  Result<value_type> decode(towpath::Reader& in) const {
    ++*attempts;
    return inner.decode(in);
  }
  C inner;
  std::size_t* attempts;
};

template <typename C>
std::size_t attempts_in_pieces(const C& codec, const typename C::value_type& value) {
  const Bytes bytes = towpath::encode(codec, value).value();
  std::size_t attempts = 0;
  std::size_t values = 0;
  FrameDecoder decoder{Watched<C>{codec, &attempts}};
  for (std::size_t at = 0; at < bytes.size(); at += 64) {
    decoder.feed(ByteView{bytes}.subspan(at, std::min<std::size_t>(64, bytes.size() - at)));
    if (const auto next = decoder.next().value()) values += *next == value ? 1U : 2U;
  }
  EXPECT_EQ(values, 1U);
  return attempts;
}

TEST(FrameDecoder, DecodesALargeFrameOnceWhateverItsPieces) {
  EXPECT_EQ(attempts_in_pieces(tc::framed(tc::string), std::string(4 << 20, 'x')), 2U);
  EXPECT_EQ(attempts_in_pieces(tc::framed(tc::string), std::string(16 << 20, 'x')), 2U);
  // With no frame, each attempt still learns the least that is left.
  EXPECT_LT(attempts_in_pieces(tc::vector(tc::string), std::vector<std::string>(10'000, "abc")),
            40U);
}

TEST(FrameDecoder, ReadsAMillionTinyFramesWhereTheyLie) {
  constexpr std::size_t count = 1'000'000;
  FrameDecoder decoder{tc::bytes_view};
  decoder.feed(Bytes(2 * count, std::byte{1}));
  const std::byte* first = decoder.next().value()->data();
  std::size_t in_place = 1;
  while (in_place < count && decoder.next().value()->data() == first + 2 * in_place) ++in_place;
  EXPECT_EQ(in_place, count);
  EXPECT_TRUE(decoder.finish());
}

/// How reading all of `file` ends.
template <typename C>
Errc end_of_reading(const C& codec, const std::string& file) {
  std::istringstream input{file};
  StreamReader reader{codec, input};
  for (;;) {
    const auto value = reader.read();
    if (!value || !*value) return value.code();
  }
}

template <typename C>
void expect_damage_to_differ_from_a_torn_end(const C& codec, std::size_t length_bytes) {
  const std::vector<std::string> values{"one", std::string(200, '\xc3'),   std::string(3, '\0'),
                                        "",    std::string("\x81\x00", 2), "end"};
  std::string file;
  std::vector<std::size_t> starts;
  for (const std::string& value : values) {
    starts.push_back(file.size());
    file += towpath::as_text(towpath::encode(codec, value).value());
  }
  file += towpath::as_text(towpath::encode(codec, "the last").value());
  for (const std::size_t start : starts) {
    for (std::size_t bit = 0; bit < 8 * length_bytes; ++bit) {
      std::string damaged = file;
      char& byte = damaged[start + bit / 8];
      byte = static_cast<char>(byte ^ (1 << (bit % 8)));
      EXPECT_EQ(end_of_reading(codec, damaged), Errc::corrupt) << start << " " << bit;
      damaged.pop_back();
      EXPECT_EQ(end_of_reading(codec, damaged), Errc::corrupt) << start << " " << bit;
    }
  }
  for (std::size_t size = 0; size < starts.back(); ++size) {
    const bool is_between = std::ranges::count(starts, size) != 0;
    EXPECT_EQ(end_of_reading(codec, file.substr(0, size)), is_between ? Errc::ok : Errc::truncated);
  }
}

TEST(Stream, ADamagedLengthOfAChecksummedValueIsNoTornEnd) {
  const auto codec = tc::checksummed(tc::string);
  expect_damage_to_differ_from_a_torn_end(codec, 2);
  expect_damage_to_differ_from_a_torn_end(tc::framed(codec, tc::u32), 3);

  const std::string value{towpath::as_text(towpath::encode(codec, "a value").value())};
  const std::string damaged = value + '\x76' + value.substr(1);
  for (const std::string& after : {std::string{}, value + value}) {
    EXPECT_EQ(end_of_reading(codec, damaged + after), Errc::corrupt);
  }
}

TEST(Stream, ChecksumsInsideATornValueAreNoSignOfDamage) {
  const auto inner = tc::checksummed(tc::string);
  for (std::size_t size = 0; size < 32; ++size) {
    const std::string text(size, 'x');
    EXPECT_EQ(outcome(towpath::check_codec(tc::checksummed(tc::checksummed(inner)), {text})), "ok");
    EXPECT_EQ(outcome(towpath::check_codec(tc::checksummed(tc::vector(inner)), {{text, text}})),
              "ok");
  }
}

TEST(Stream, AWriterThatIsDestroyedSaysWhatItCouldNotWrite) {
  Pipe pipe;
  pipe.close_read_end();
  testing::internal::CaptureStderr();
  EXPECT_TRUE(StreamWriter(tc::u8, pipe.write_end()).write(std::uint8_t{1}));
  EXPECT_NE(testing::internal::GetCapturedStderr().find("values that it could not write"),
            std::string::npos);
}

}  // namespace
