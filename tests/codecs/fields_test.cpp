#include "support.hpp"

namespace {

struct Quote {
  std::uint16_t id = 0;
  std::string symbol;
  std::vector<bool> depth;
  std::uint8_t lot = 100;
  bool operator==(const Quote&) const = default;
};

struct FirmQuote : Quote {
  bool is_firm = false;
  bool operator==(const FirmQuote&) const = default;
};

}  // namespace

template <>
struct towpath::DefaultCodec<Quote> {
  static auto make() { return tc::fields(&Quote::id, tc::field("depth", &Quote::depth)); }
};

namespace {

template <typename Writer, typename Reader>
Status readable(const Writer& writer, const Reader& reader) {
  return check_readable(towpath::wire_type(writer), towpath::wire_type(reader));
}

const auto old_quote = tc::versioned(tc::fields(&Quote::id));
const auto new_quote = tc::versioned(tc::fields(&Quote::id, &Quote::symbol, &Quote::lot));

TEST(Fields, FollowOneAnother) {
  EXPECT_TRUE(pinned(tc::fields(&Quote::id, &Quote::symbol), {1, "a", {}}, "01 00 01 61"));
  EXPECT_TRUE(pinned(tc::fields(tc::field(&Quote::id, tc::varint_of<std::uint16_t>), &Quote::depth),
                     {1, "", {true}}, "01 01 01"));
  EXPECT_TRUE(
      pinned(tc::fields(&FirmQuote::id, &FirmQuote::is_firm), {{1, "", {}}, true}, "01 00 01"));
}

TEST(Fields, ErrorsGiveKindOffsetAndPath) {
  const auto result = towpath::decode(towpath::codec_for<Quote>(), unhex("01 00 04 01 01 01 07"));
  EXPECT_TRUE(fails(result, Errc::corrupt, "at byte 6, in depth[3]: the boolean is 7"));
  EXPECT_EQ(result.error().detail("offset"), "6");
  EXPECT_EQ(result.error().detail("path"), "depth[3]");

  const auto nested = tc::framed(tc::tuple(tc::u8, towpath::codec_for<std::vector<Quote>>()));
  EXPECT_TRUE(fails(towpath::decode(nested, unhex("06 00 01 01 00 01 07")), Errc::corrupt,
                    "at byte 6, in #1[0].depth[0]: the boolean is 7"));
}

// Fields like these are decoded by a quicker route, which must refuse what the careful one does.
TEST(Fields, OfPlainTypesKeepEveryCheck) {
  using Plain = std::tuple<bool, std::string, std::vector<std::uint16_t>>;
  const auto codec = towpath::codec_for<Plain>();
  Plain value;
  for (const std::size_t size : {0U, 127U, 128U, 16'384U, 2'097'152U}) {
    const Plain sent{true, std::string(size, 'x'), std::vector<std::uint16_t>(size / 2, 7)};
    ASSERT_TRUE(towpath::decode_into(codec, towpath::encode(codec, sent).value(), value));
    EXPECT_TRUE(value == sent) << size;
  }
  const Bytes bytes = unhex("01 02 68 69 01 07 00");
  EXPECT_TRUE(pinned(codec, {true, "hi", {7}}, hex(bytes)));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(towpath::decode_into(codec, ByteView{bytes}.first(size), value).code(),
              Errc::truncated);
  }
  EXPECT_TRUE(towpath::decode_into(codec, bytes, value, {.max_bytes = 2}));
  EXPECT_EQ(towpath::decode_into(codec, bytes, value, {.max_bytes = 1}).code(),
            Errc::limit_exceeded);
  EXPECT_EQ(towpath::decode_into(codec, unhex("02 00 00"), value).code(), Errc::corrupt);
  EXPECT_EQ(towpath::decode_into(codec, unhex("01 00 00 00"), value).code(), Errc::corrupt);
}

TEST(Versioned, OldAndNewReadEachOther) {
  const Quote quote{1, "a", {}, 5};
  EXPECT_TRUE(pinned(new_quote, quote, "05 01 00 01 61 05"));

  const Bytes from_new = towpath::encode(tc::vector(new_quote), {quote, quote}).value();
  EXPECT_EQ(towpath::decode(tc::vector(old_quote), from_new).value(),
            std::vector<Quote>(2, {1, "", {}, 100}));

  Quote reused = quote;
  ASSERT_TRUE(
      towpath::decode_into(new_quote, towpath::encode(old_quote, {2, "", {}}).value(), reused));
  EXPECT_EQ(reused, (Quote{2, "", {}, 100}));
  EXPECT_TRUE(fails(towpath::decode(new_quote, unhex("03 01 00 05")), Errc::corrupt, "its frame"));
}

struct Unnamed {
  using value_type = std::uint8_t;
  Status encode(std::uint8_t value, towpath::Writer& out) const {
    return tc::u8.encode(value, out);
  }
  Result<std::uint8_t> decode(towpath::Reader& in) const { return tc::u8.decode(in); }
};
struct Named : Unnamed {
  [[nodiscard]] std::string_view name() const { return text; }
  std::string_view text;
};

TEST(Shapes, DescribeTheBytes) {
  const auto shape = [](const auto& codec) { return towpath::wire_type(codec).shape; };
  EXPECT_EQ(shape(tc::fields(&Quote::id, &Quote::symbol, &Quote::depth)),
            "fields(u16,string,vector(bool))");
  EXPECT_EQ(shape(tc::framed(tc::checksummed(tc::zstd(tc::lz4(tc::bytes))), tc::u32)),
            "framed(checksummed(zstd(lz4(bytes))),u32)");
  EXPECT_EQ(shape(tc::variant(tc::zigzag, tc::array<2>(tc::f32))),
            "tagged(0(zigzag),1(array(f32,2)))");
  EXPECT_EQ(shape(tc::duration<std::chrono::milliseconds>()), "duration(i64,1/1000)");
  EXPECT_EQ(shape(Unnamed{}), "custom");
  EXPECT_EQ(shape(Named{{}, "a(b,c)"}), "custom(a%28b%2Cc%29)");
}

TEST(Shapes, MustAgree) {
  EXPECT_TRUE(readable(tc::string, tc::string_view));
  EXPECT_TRUE(readable(tc::f64, tc::raw()));
  EXPECT_TRUE(readable(tc::raw({.shape = "f64"}), towpath::AnyCodec{tc::f64}));
  EXPECT_TRUE(fails(readable(tc::i32, tc::f32), Errc::type_mismatch,
                    "sends i32 and the reader expects f32"));
  EXPECT_FALSE(readable(tc::raw(), tc::string));
  EXPECT_FALSE(readable(tc::string, tc::string.counted_by(tc::u32)));
  EXPECT_FALSE(readable(Named{{}, "cents"}, Named{{}, "mills"}));
  EXPECT_FALSE(readable(tc::tuple(tc::u8), tc::tuple(tc::u8, tc::u8)));
}

TEST(Shapes, VersionedMayDifferOnlyAtItsEnd) {
  EXPECT_TRUE(readable(old_quote, new_quote));
  EXPECT_TRUE(readable(new_quote, old_quote));
  const auto agree = [](std::string left, std::string right) {
    return check_readable(towpath::WireType{.shape = std::move(left)}, {.shape = std::move(right)})
        .has_value();
  };
  EXPECT_TRUE(agree("fields(versioned(u8,fields(u8,u8)),f64)", "fields(versioned(u8),f64)"));
  EXPECT_FALSE(agree("fields(versioned(u8,u8),f64)", "fields(versioned(u8),f32)"));
  EXPECT_FALSE(agree("versioned(fields(u8,u8))", "versioned(fields(u8))"));
  EXPECT_FALSE(agree("versioned(u8,u16)", "versioned(u8,u32)"));
  EXPECT_FALSE(agree("versioned(u8,((", "versioned(u8)"));
  EXPECT_FALSE(agree(std::string(1'000'000, '('), std::string(1'000'001, '(')));
}

/// Takes whatever is at hand, and so cannot tell where it ends.
struct Greedy {
  using value_type = std::string;
  Status encode(const std::string& text, towpath::Writer& out) const {
    out.write(towpath::as_bytes(text));
    return {};
  }
  Result<std::string> decode(towpath::Reader& in) const {
    return std::string{towpath::as_text(in.take(in.unread().size()).value())};
  }
};
struct Lossy : Unnamed {
  Result<std::uint8_t> decode(towpath::Reader& in) const {
    return Unnamed::decode(in).transform(
        [](std::uint8_t value) { return std::min<std::uint8_t>(value, 9); });
  }
};
struct Forgetful : Unnamed {
  Status decode_into(towpath::Reader& in, std::uint8_t& into) const {
    return Unnamed::decode(in).transform([&](std::uint8_t value) { into |= value; });
  }
};
struct Padded : Unnamed {
  Status encode(std::uint8_t value, towpath::Writer& out) const {
    return tc::u16.encode(value, out);
  }
};

TEST(CheckCodec, FindsFaults) {
  EXPECT_TRUE(towpath::check_codec(Unnamed{}, {1, 2}));
  EXPECT_TRUE(fails(towpath::check_codec(Lossy{}, {1, 20}), Errc::failed, "sample 1, round trip"));
  EXPECT_TRUE(fails(towpath::check_codec(Greedy{}, {"ab"}), Errc::failed, "split at byte 1"));
  EXPECT_TRUE(fails(towpath::check_codec(Forgetful{}, {1, 2}), Errc::failed, "reused value"));
  EXPECT_TRUE(fails(towpath::check_codec(Padded{}, {1}), Errc::failed, "stops at byte 1, not 2"));
  EXPECT_TRUE(fails(towpath::check_codec(Unnamed{}, {}), Errc::invalid_argument));
}

}  // namespace
