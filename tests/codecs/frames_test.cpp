#include "support.hpp"

namespace {

using towpath::Compression;

TEST(Framed, PutsTheLengthFirst) {
  EXPECT_TRUE(pinned(tc::framed(tc::u16), 1, "02 01 00"));
  EXPECT_TRUE(pinned(tc::framed(tc::string), "hi", "02 68 69"));
  EXPECT_TRUE(pinned(tc::framed(tc::string, tc::u32), "hi", "02 00 00 00 68 69"));
  for (const std::size_t size : {127U, 128U, 16383U, 16384U}) {
    std::string text(size, 'x');
    text.front() = 'a';
    text.back() = 'z';
    EXPECT_EQ(towpath::encode(tc::framed(tc::string), text).value(),
              towpath::encode(tc::string, text).value());
  }
}

TEST(Framed, MustBeFilledExactly) {
  EXPECT_TRUE(
      fails(towpath::decode(tc::framed(tc::u16), unhex("01 01 00")), Errc::corrupt, "its frame"));
  EXPECT_TRUE(fails(towpath::decode(tc::framed(tc::u16), unhex("03 01 00 00")), Errc::corrupt,
                    "at byte 3"));
}

TEST(Checksummed, EndsInXxh3AndNoticesEveryBit) {
  // XXH3 of no bytes is 2D06800538D394C2, and of "abc" 78AF5F94892F3950.
  EXPECT_TRUE(pinned(tc::checksummed(tc::string), "", "08 C2 94 D3 38 05 80 06 2D"));
  const std::string_view abc = "0B 61 62 63 50 39 2F 89 94 5F AF 78";
  EXPECT_TRUE(pinned(tc::checksummed(tc::string), "abc", abc));
  EXPECT_TRUE(pinned(tc::framed(tc::checksummed(tc::string)), "abc", abc));
  for (std::size_t bit = 0; bit < 8 * unhex(abc).size(); ++bit) {
    Bytes bytes = unhex(abc);
    bytes[bit / 8] ^= std::byte{1} << bit % 8;
    const Errc code = towpath::decode(tc::checksummed(tc::string), bytes).code();
    EXPECT_TRUE(code == Errc::corrupt || (bit < 8 && code == Errc::truncated)) << bit;
  }
}

TEST(Compressed, AreStandardFrames) {
  EXPECT_TRUE(pinned(tc::zstd(tc::string), "hi", "28 B5 2F FD 20 02 11 00 00 68 69"));
  EXPECT_TRUE(pinned(tc::zstd(tc::string), "", "28 B5 2F FD 20 00 01 00 00"));
  EXPECT_TRUE(pinned(tc::lz4(tc::string), "", "04 22 4D 18 40 40 C0 00 00 00 00"));
  EXPECT_TRUE(pinned(tc::lz4(tc::string), "hi",
                     "04 22 4D 18 48 40 02 00 00 00 00 00 00 00 F2 02 00 00 80 68 69 00 00 00 00"));
  EXPECT_EQ(towpath::decode(tc::zstd(tc::string),
                            unhex("50 2A 4D 18 01 00 00 00 FF 28 B5 2F FD 20 02 11 00 00 68 69"))
                .value(),
            "hi");
  EXPECT_TRUE(fails(towpath::decode(tc::lz4(tc::string), unhex("28 B5 2F FD 20")), Errc::corrupt,
                    "no lz4 frame"));
}

TEST(Compressed, InflationIsLimitedOverTheWholeValue) {
  const towpath::CodecRegistry<std::string> registry;
  const std::string text(1'000'000, 'x');
  for (const char* method : {"lz4", "zstd"}) {
    const auto codec = tc::vector(registry.build(method));
    const Bytes bytes = towpath::encode(codec, {text, text}).value();
    EXPECT_LT(bytes.size(), 20'000U);
    EXPECT_EQ(towpath::decode(codec, bytes, {.max_bytes = 2'000'000}).value(),
              std::vector(2, text));
    EXPECT_TRUE(fails(towpath::decode(codec, bytes, {.max_bytes = 1'999'999}), Errc::limit_exceeded,
                      "in [1]: the value inflates to over 1999999 bytes"));
  }
}

TEST(Compressed, CannotBeViewed) {
  const auto codec = tc::zstd(tc::framed(tc::string_view));
  EXPECT_TRUE(fails(towpath::decode(codec, towpath::encode(codec, "hi").value()),
                    Errc::invalid_argument, "view"));
}

TEST(Blocks, AppendAndSurviveDamage) {
  const std::string text(200'000, 'x');
  for (const Compression method : {Compression::lz4, Compression::zstd}) {
    Bytes frame;
    towpath::detail::compress(method, towpath::as_bytes(text), frame);
    Bytes out = unhex("AA");
    for (const std::size_t size : {std::size_t{0}, std::size_t{9}, frame.size() - 1}) {
      EXPECT_EQ(
          towpath::detail::decompress(method, ByteView{frame}.first(size), SIZE_MAX, out).code(),
          Errc::corrupt);
    }
    EXPECT_EQ(towpath::detail::decompress(method, frame, text.size() - 1, out).code(),
              Errc::limit_exceeded);
    EXPECT_EQ(outcome(towpath::detail::decompress(method, frame, text.size(), out)), "ok");
    EXPECT_EQ(towpath::as_text(out), "\xAA" + text);
  }
}

TEST(Registry, BuildsTheSameStackAsCode) {
  const auto numbers = tc::vector(tc::varint);
  const auto by_hand = tc::framed(tc::checksummed(tc::zstd(numbers)));
  towpath::CodecRegistry<std::vector<std::uint64_t>> registry;
  const auto by_name = registry.build(" framed | checksummed|zstd\r\n", numbers);
  EXPECT_TRUE(pinned(by_name, {1, 300}, hex(towpath::encode(by_hand, {1, 300}).value())));
  EXPECT_EQ(wire_type(by_name), towpath::wire_type(by_hand));
  EXPECT_EQ(wire_type(registry.build("")).shape, "vector(u64)");

  registry.add("tiny", [](const auto& inner) { return tc::framed(inner, tc::u16); });
  EXPECT_TRUE(pinned(registry.build("framed32|tiny", numbers), {7}, "04 00 00 00 02 00 01 07"));
}

TEST(Registry, RefusesMistakes) {
  towpath::CodecRegistry<std::string> registry;
  const auto thrown = [](const auto& action) -> Status {
    try {
      (void)action();
      return {};
    } catch (const towpath::Exception& exception) {
      return exception.error();
    }
  };
  const auto same = [](const auto& inner) { return inner; };
  EXPECT_TRUE(fails(thrown([&] { return registry.build("framed|gzip"); }), Errc::not_found,
                    "\"gzip\"; join any of framed, framed32, checksummed, lz4, zstd"));
  EXPECT_TRUE(fails(thrown([&] { return registry.build("framed|"); }), Errc::not_found));
  EXPECT_TRUE(fails(thrown([&] { registry.add("zstd", same); }), Errc::already_exists));
  EXPECT_TRUE(fails(thrown([&] { registry.add("a|b", same); }), Errc::invalid_argument));

  std::string stack = "checksummed";
  for (int layer = 1; layer < 16; ++layer) stack += "|checksummed";
  EXPECT_EQ(outcome(check_codec(registry.build(stack), {"a"})), "ok");
  EXPECT_TRUE(fails(thrown([&] { return registry.build(stack + "|lz4"); }), Errc::limit_exceeded));
}

}  // namespace
