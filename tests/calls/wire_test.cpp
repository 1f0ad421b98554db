// The bytes that docs/protocol-calls.md shows.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "protocol/calls/pipe.hpp"
#include "protocol/wire/endian.hpp"

namespace towpath::protocol {
namespace {

using namespace std::chrono_literals;

SharedBytes text_bytes(std::string text) { return SharedBytes{std::move(text)}; }

Frame framed(const Message& message) {
  FrameWriter writer;
  writer.add(message);
  return parse_frame(writer.finish({})).value();
}

std::string in_words(ByteView bytes) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    text +=
        fmt::format("{}{:02x}", at > 0 && at % 8 == 0 ? " " : "", std::to_integer<int>(bytes[at]));
  }
  return text;
}

TEST(CallWire, ARequest) {
  const Frame frame =
      framed(request_message({.call = 7, .remaining = 1s, .method = 2},
                             text_bytes({"\x01\x00\x01\x00k", 5}), text_bytes("hi")));
  EXPECT_EQ(in_words(frame.content),
            "04001d0002000000 0700000000000000 00ca9a3b00000000 0200000000000000 "
            "010001006b000000 6869000000000000");
  ByteView headers;
  Incoming message;
  FrameReader{frame}.next(message).or_throw();
  const RequestHead head = parse_request(message, 2, headers).value();
  EXPECT_EQ(std::tuple(head.call, head.remaining, head.method, headers.size()),
            std::tuple(7U, Duration{1s}, 2U, 5U));
  EXPECT_EQ(parse_request(message, 1, headers).code(), Errc::protocol_error);
}

TEST(CallWire, AReply) {
  const ReplyHead head{.call = 7, .queue_time = 16ns, .run_time = 32ns, .load = 3};
  EXPECT_EQ(in_words(framed(reply_message(head, {}, text_bytes("hi!"))).content),
            "0500200003000000 0700000000000000 1000000000000000 2000000000000000 "
            "0300000000000000 6869210000000000");
}

TEST(CallWire, PaddingShowsNothingOfAnEarlierFrame) {
  FrameWriter writer;
  writer.add(request_message({.call = 1}, {}, text_bytes(std::string(100, '\xff'))));
  static_cast<void>(writer.finish({}));
  const RequestHead head{.call = 7, .remaining = 1s, .method = 2};
  writer.add_copy({MessageKind::request, packed(head), as_bytes("k"), as_bytes("hi")});
  writer.add_copy({MessageKind::request, packed(head), {}, {}});
  EXPECT_EQ(in_words(parse_frame(writer.finish({})).value().content),
            "0400190002000000 0700000000000000 00ca9a3b00000000 0200000000000000 "
            "6b00000000000000 6869000000000000 "
            "0400180000000000 0700000000000000 00ca9a3b00000000 0200000000000000");
}

TEST(CallWire, AFailure) {
  const SharedBytes body = error_body({Errc::not_found, "no", {{"k", "v"}}});
  EXPECT_EQ(
      in_words(framed(reply_message({.call = 7, .ending = Ending::failed}, {}, body)).content),
      "0500200011000000 0700000000000000 0000000000000000 0000000000000000 "
      "0000000001000000 14020000006e6f01 0000006b01000000 7600000000000000");
  for (std::size_t size = 1; size <= body.size(); ++size) {
    const Error error = read_error(body.slice(0, size));
    EXPECT_EQ(error.code(), Errc::not_found);
    EXPECT_EQ(error.detail("k").has_value(), size == body.size());
  }
  const std::string huge(2 * max_error_bytes, 'x');
  EXPECT_LE(error_body({Errc::failed, huge, {{"k", huge}}}).size(), max_error_bytes);
}

TEST(CallWire, Notes) {
  using Kind = NoteHead::Kind;
  EXPECT_EQ(in_words(framed(note_message({7, 0, Kind::item, true}, text_bytes("a"))).content),
            "0600100001000000 0700000000000000 0000000000010000 6100000000000000");
  EXPECT_EQ(in_words(framed(note_message({7, 0, Kind::end})).content),
            "0600100000000000 0700000000000000 0000000001000000");
  EXPECT_EQ(in_words(framed(note_message({7, 4096, Kind::credit})).content),
            "0600100000000000 0700000000000000 0010000002000000");
  EXPECT_EQ(in_words(framed(note_message({7, 2, Kind::cancel})).content),
            "0600100000000000 0700000000000000 0200000003000000");
}

TEST(CallWire, ShortHeadsAreViolations) {
  const Bytes head(32);
  ByteView headers;
  const auto cut = [&](std::size_t size) { return Incoming{{}, ByteView{head}.first(size), {}}; };
  EXPECT_EQ(parse_request(cut(23), 1, headers).code(), Errc::protocol_error);
  EXPECT_EQ(parse_reply(cut(31), 1, headers).code(), Errc::protocol_error);
  EXPECT_EQ(parse_note(cut(15), 1).code(), Errc::protocol_error);
}

TEST(CallWire, AnnouncementsKeepTheirNumbers) {
  EXPECT_EQ(static_cast<int>(wire::Body::Offer), 15);
  EXPECT_EQ(static_cast<int>(wire::Body::Withdraw), 16);
  EXPECT_EQ(static_cast<int>(wire::Body::Misfit), 17);
}

}  // namespace
}  // namespace towpath::protocol
