#include <chrono>
#include <limits>

#include "support.hpp"

namespace {

using namespace std::chrono_literals;
using towpath::codec_for;
using towpath::Controlled;
using towpath::decode;
using towpath::encode;

enum class Side : std::uint8_t { buy = 1, sell = 2 };
struct Pause {
  bool operator==(const Pause&) const = default;
};

/// Has no default value.
class Ticket {
 public:
  explicit Ticket(std::uint8_t number) : number_{number} {}
  [[nodiscard]] std::uint8_t number() const { return number_; }
  bool operator==(const Ticket&) const = default;

 private:
  std::uint8_t number_;
};

const auto ticket = tc::transform(
    tc::u8,
    [](std::uint8_t number) -> Result<Ticket> {
      if (number == 0) return towpath::Error{Errc::corrupt, "there is no ticket 0"};
      return Ticket{number};
    },
    &Ticket::number);

TEST(Numbers, AreLittleEndian) {
  EXPECT_TRUE(pinned(tc::u8, 0xAB, "AB"));
  EXPECT_TRUE(pinned(tc::u16, 0x0102, "02 01"));
  EXPECT_TRUE(pinned(tc::u32, 0x01020304, "04 03 02 01"));
  EXPECT_TRUE(pinned(tc::u64, 0x0102030405060708, "08 07 06 05 04 03 02 01"));
  EXPECT_TRUE(pinned(tc::i8, -2, "FE"));
  EXPECT_TRUE(pinned(tc::i16, -2, "FE FF"));
  EXPECT_TRUE(pinned(tc::i32, -2, "FE FF FF FF"));
  EXPECT_TRUE(pinned(tc::i64, -2, "FE FF FF FF FF FF FF FF"));
  EXPECT_TRUE(pinned(tc::f32, 1.5F, "00 00 C0 3F"));
  EXPECT_TRUE(pinned(tc::f64, 1.5, "00 00 00 00 00 00 F8 3F"));
  EXPECT_TRUE(pinned(tc::boolean, true, "01"));
  EXPECT_TRUE(
      fails(decode(tc::boolean, unhex("02")), Errc::corrupt, "at byte 0: the boolean is 2"));
}

TEST(Numbers, VarintsAreThoseOfProtocolBuffers) {
  EXPECT_TRUE(pinned(tc::varint, 0, "00"));
  EXPECT_TRUE(pinned(tc::varint, 127, "7F"));
  EXPECT_TRUE(pinned(tc::varint, 150, "96 01"));
  EXPECT_TRUE(pinned(tc::varint, UINT64_MAX, "FF FF FF FF FF FF FF FF FF 01"));
  EXPECT_TRUE(pinned(tc::zigzag, -1, "01"));
  EXPECT_TRUE(pinned(tc::zigzag, 1, "02"));
  EXPECT_TRUE(pinned(tc::zigzag, INT64_MIN, "FF FF FF FF FF FF FF FF FF 01"));
  EXPECT_TRUE(pinned(tc::varint_of<std::int8_t>, -128, "FF 01"));
  EXPECT_TRUE(fails(decode(tc::varint_of<std::int8_t>, unhex("80 02")), Errc::corrupt, "8 bits"));
  EXPECT_TRUE(fails(decode(tc::varint, unhex("FF FF FF FF FF FF FF FF FF 02")), Errc::corrupt));
  EXPECT_TRUE(fails(decode(tc::varint, Bytes(20, std::byte{0x80})), Errc::corrupt, "64 bits"));
}

TEST(Numbers, EnumsAreCheckedBothWays) {
  constexpr auto side = tc::enumeration(Side::buy, Side::sell);
  EXPECT_TRUE(pinned(side, Side::sell, "02"));
  EXPECT_TRUE(fails(decode(side, unhex("00")), Errc::corrupt, "0, outside 1 to 2"));
  EXPECT_TRUE(fails(encode(side, static_cast<Side>(3)), Errc::invalid_argument, "3, outside"));
  EXPECT_TRUE(fails(decode(tc::enumeration(Side::buy, Side::sell, tc::varint), unhex("81 02")),
                    Errc::corrupt, "257"));
  EXPECT_THROW((void)tc::enumeration(Side::buy, static_cast<Side>(200), tc::i8),
               towpath::Exception);
}

TEST(Numbers, DurationsCountTicks) {
  EXPECT_TRUE(pinned(codec_for<std::chrono::milliseconds>(), 2s, "D0 07 00 00 00 00 00 00"));
  EXPECT_TRUE(pinned(tc::duration<std::chrono::seconds>(tc::zigzag), -2s, "03"));
}

TEST(Strings, FollowTheirCount) {
  EXPECT_TRUE(pinned(tc::string, "hi", "02 68 69"));
  EXPECT_TRUE(pinned(tc::string, "", "00"));
  EXPECT_TRUE(pinned(tc::string_view, "hi", "02 68 69"));
  EXPECT_TRUE(pinned(tc::string.counted_by(tc::u16), "hi", "02 00 68 69"));
  EXPECT_TRUE(pinned(tc::bytes, unhex("00 FF"), "02 00 FF"));
  EXPECT_TRUE(pinned(tc::bytes_view, unhex("00 FF"), "02 00 FF"));
  EXPECT_TRUE(pinned(tc::shared_bytes, SharedBytes{unhex("00 FF")}, "02 00 FF"));
  EXPECT_TRUE(fails(encode(tc::string.counted_by(tc::u8), std::string(256, 'x')),
                    Errc::limit_exceeded, "256 is over the 255"));
}

TEST(Strings, OfEveryShortLengthSurviveAReusedValue) {
  std::vector<std::string> samples{""};
  while (samples.size() < 70)
    samples.push_back(samples.back() + static_cast<char>('0' + samples.size()));
  EXPECT_EQ(outcome(towpath::check_codec(tc::string, samples)), "ok");
}

TEST(Strings, ViewsAndSharedBytesDoNotCopy) {
  const SharedBytes input{unhex("02 68 69")};
  EXPECT_EQ(decode(tc::bytes_view, input)->data(), input.data() + 1);
  EXPECT_EQ(decode(tc::shared_bytes, input)->data(), input.data() + 1);
  EXPECT_NE(decode(tc::shared_bytes, input.view())->data(), input.data() + 1);
}

TEST(Containers, HaveTheseBytes) {
  EXPECT_TRUE(pinned(tc::vector(tc::u16), {1, 256}, "02 01 00 00 01"));
  EXPECT_TRUE(pinned(tc::vector(tc::string, tc::u16), {"a", ""}, "02 00 01 61 00"));
  EXPECT_TRUE(pinned(codec_for<std::vector<bool>>(), {true, false}, "02 01 00"));
  EXPECT_TRUE(pinned(tc::array<2>(tc::u16), {1, 256}, "01 00 00 01"));
  EXPECT_TRUE(pinned(tc::array<2>(tc::varint), {1, 256}, "01 80 02"));
  EXPECT_TRUE(pinned(tc::map(tc::u8, tc::string), {{2, "b"}, {1, "a"}}, "02 01 01 61 02 01 62"));
  EXPECT_TRUE(pinned(tc::unordered_map(tc::u8, tc::u8), {{1, 2}}, "01 01 02"));
  EXPECT_TRUE(pinned(tc::optional(tc::u8), 7, "01 07"));
  EXPECT_TRUE(pinned(tc::optional(tc::u8), std::nullopt, "00"));
  EXPECT_TRUE(pinned(tc::tuple(tc::u8, tc::string), {7, "a"}, "07 01 61"));
  EXPECT_TRUE(pinned(codec_for<std::pair<bool, char>>(), {true, 'a'}, "01 61"));
  EXPECT_TRUE(pinned(codec_for<std::variant<std::monostate, std::string>>(), "a", "01 01 61"));
  EXPECT_TRUE(fails(decode(tc::map(tc::u8, tc::u8), unhex("02 01 01 01 02")), Errc::corrupt,
                    "at byte 3, in [1]: the map already has this key"));
  EXPECT_TRUE(fails(decode(tc::vector(tc::u8, tc::i8), unhex("FF")), Errc::corrupt, "count is -1"));
}

TEST(Controlled, MatchesApacheReef) {
  using Int = Controlled<std::int32_t>;
  EXPECT_TRUE(pinned(tc::controlled(tc::i32), Int::stop(), "01"));
  EXPECT_TRUE(pinned(tc::controlled(tc::i32), Int::data(-2), "00 FE FF FF FF"));
  EXPECT_TRUE(
      pinned(tc::controlled(tc::f64), Controlled<double>::data(1.5), "00 00 00 00 00 00 00 F8 3F"));
  EXPECT_TRUE(pinned(tc::controlled(tc::vector(tc::i32, tc::i32)),
                     Controlled<std::vector<std::int32_t>>::data({1, 256}),
                     "00 02 00 00 00 01 00 00 00 00 01 00 00"));
  EXPECT_TRUE(fails(decode(tc::controlled(tc::i32), unhex("02")), Errc::corrupt, "tag is 2"));
  EXPECT_THROW((void)Int::stop().value(), towpath::Exception);
}

TEST(Tagged, CarriesTheUsersTags) {
  const auto command = tc::tagged(tc::tag(9, tc::string), tc::tag<Pause>(Side::sell));
  EXPECT_TRUE(pinned(command, "a", "09 01 61"));
  EXPECT_TRUE(pinned(command, Pause{}, "02"));
  EXPECT_TRUE(fails(decode(command, unhex("00")), Errc::corrupt, "tag 0 is none of 9, 2"));
  EXPECT_THROW((void)tc::tagged(tc::tag(1, tc::u8), tc::tag<Pause>(1)), towpath::Exception);
  EXPECT_THROW((void)tc::tag<Pause>(256), towpath::Exception);
}

TEST(Transform, WrapsAndMayRefuse) {
  EXPECT_TRUE(pinned(ticket, Ticket{3}, "03"));
  EXPECT_TRUE(pinned(tc::framed(tc::vector(tc::optional(tc::variant(tc::framed(ticket))))),
                     {Ticket{3}}, "05 01 01 00 01 03"));
  EXPECT_TRUE(fails(decode(tc::vector(ticket), unhex("02 01 00")), Errc::corrupt,
                    "at byte 3, in [1]: there is no ticket 0"));
}

TEST(Limits, AClaimIsCheckedBeforeAnythingIsAllocated) {
  const Bytes huge = unhex("FF FF FF FF FF FF FF FF 7F");
  EXPECT_TRUE(fails(decode(tc::string, huge), Errc::limit_exceeded, "DecodeLimits::max_bytes"));
  EXPECT_TRUE(fails(decode(tc::vector(tc::u64), huge), Errc::limit_exceeded, "max_bytes"));
  EXPECT_TRUE(fails(decode(tc::framed(tc::u8), huge), Errc::limit_exceeded, "max_bytes"));
  EXPECT_TRUE(
      fails(decode(tc::vector(tc::string), huge), Errc::limit_exceeded, "max_memory_bytes"));
  EXPECT_TRUE(
      fails(decode(tc::map(tc::u8, tc::u8), huge), Errc::limit_exceeded, "max_memory_bytes"));

  const Bytes a_million = unhex("C0 84 3D 00 00");
  std::vector<std::uint64_t> numbers;
  std::vector<std::string> strings;
  EXPECT_EQ(towpath::decode_into(tc::vector(tc::u64), a_million, numbers).code(), Errc::truncated);
  EXPECT_EQ(towpath::decode_into(tc::vector(tc::string), a_million, strings).code(),
            Errc::truncated);
  EXPECT_EQ(numbers.capacity() + strings.capacity(), 0U);
}

TEST(Limits, MemoryIsCountedOverTheWholeValue) {
  const auto codec = tc::vector(tc::vector(codec_for<std::monostate>()));
  const std::size_t outer = 2 * sizeof(std::vector<std::monostate>);
  EXPECT_TRUE(decode(codec, unhex("02 64 64"), {.max_memory_bytes = outer + 200}));
  EXPECT_TRUE(fails(decode(codec, unhex("02 64 64"), {.max_memory_bytes = outer + 199}),
                    Errc::limit_exceeded, "in [1]"));
}

struct Tree {
  std::vector<Tree> children;
};
struct TreeCodec {
  using value_type = Tree;
  Status encode(const Tree& tree, towpath::Writer& out) const;
  Result<Tree> decode(towpath::Reader& in) const;
};
Status TreeCodec::encode(const Tree& tree, towpath::Writer& out) const {
  return tc::vector(*this).encode(tree.children, out);
}
Result<Tree> TreeCodec::decode(towpath::Reader& in) const {
  return tc::vector(*this).decode(in).transform(
      [](auto children) { return Tree{std::move(children)}; });
}

TEST(Limits, RecursionEnds) {
  Bytes chain(69, std::byte{1});
  chain.emplace_back();
  EXPECT_TRUE(fails(decode(TreeCodec{}, chain), Errc::limit_exceeded, "DecodeLimits::max_depth"));
  EXPECT_EQ(encode(TreeCodec{}, decode(TreeCodec{}, chain, {.max_depth = 70}).value()).value(),
            chain);
  EXPECT_TRUE(fails(decode(TreeCodec{}, Bytes(1'000'000, std::byte{1})), Errc::limit_exceeded));
}

TEST(Encode, AFailureLeavesNoHalfValue) {
  const auto codec = tc::framed(tc::vector(tc::string.counted_by(tc::u8)));
  const std::vector<std::string> bad{"fine", std::string(256, 'x')};
  towpath::Writer out;
  Bytes bytes = unhex("AA");
  out.write(bytes);
  EXPECT_TRUE(fails(encode(codec, bad, out), Errc::limit_exceeded, "in [1]: a length of 256"));
  EXPECT_FALSE(encode(codec, bad, bytes));
  const auto throws = tc::transform(
      tc::u8, std::identity{}, [](std::uint8_t) -> std::uint8_t { throw std::range_error{"no"}; });
  EXPECT_THROW((void)encode(tc::framed(throws), std::uint8_t{1}, out), std::range_error);
  EXPECT_EQ(hex(out.view()), "AA");
  EXPECT_EQ(hex(bytes), "AA");
}

}  // namespace
