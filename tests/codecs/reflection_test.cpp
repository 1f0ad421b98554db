#include "plain_structs.hpp"
#include "support.hpp"

namespace reflection_test {
namespace {

using towpath::codec_for;
using towpath::wire_type;

template <typename W, typename R>
Status reads() {
  return check_readable(wire_type(codec_for<W>()), wire_type(codec_for<R>()));
}

const auto stop_by_hand = tc::versioned(tc::fields(&plain::Stop::lat, &plain::Stop::lon));
const auto trip_by_hand = tc::versioned(
    tc::fields(&plain::Trip::rider, &plain::Trip::cents,
               tc::field(&plain::Trip::stops, tc::vector(stop_by_hand)), &plain::Trip::note));

TEST(Reflection, AStructIsVersionedWithItsNames) {
  const plain::Trip trip{"a", 2, {{0, 0}}, "b"};
  const std::string_view bytes =
      "1F 01 61 02 00 00 00 00 00 00 00 01 10 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 01 "
      "01 "
      "62";
  EXPECT_TRUE(pinned(codec_for<plain::Trip>(), trip, bytes));
  EXPECT_EQ(hex(towpath::encode(trip_by_hand, trip).value()), bytes);

  const towpath::WireType type = wire_type(codec_for<plain::Trip>());
  EXPECT_EQ(type.name, "Trip");
  EXPECT_EQ(type.shape, "versioned(string,i64,vector(versioned(f64,f64)),optional(string))");
  EXPECT_EQ(type.description,
            "versioned;type=Trip(rider:string,cents:i64,"
            "stops:vector(versioned;type=Stop(lat:f64,lon:f64)),note:optional(string))");
  EXPECT_EQ(to_string(type),
            "Trip{rider: string, cents: int64, stops: [Stop{lat: double, lon: double}], "
            "note: string?}");
}

TEST(Reflection, DecodeErrorsNameTheMember) {
  EXPECT_TRUE(
      fails(towpath::decode(codec_for<plain::Trip>(), unhex("0B 00 00 00 00 00 00 00 00 00 00 07")),
            Errc::corrupt, "in note: the boolean is 7"));
}

struct Wide {
  std::uint8_t a0, a1, a2, a3, a4, a5, a6, a7, a8, a9;
  std::uint8_t b0, b1, b2, b3, b4, b5, b6, b7, b8, b9;
  std::uint8_t c0, c1, c2, c3, c4, c5, c6, c7, c8, c9;
  std::uint8_t d0, d1, d2, d3, d4, d5, d6, d7, d8, d9;
  std::uint8_t e0, e1, e2, e3, e4, e5, e6, e7, e8, e9;
  std::uint8_t f0, f1, f2, f3, f4, f5, f6, f7, f8, f9;
  std::uint8_t g0, g1, g2, g3, g4, g5, g6, g7, g8, g9;
  std::uint8_t h0, h1, h2, h3, h4, h5, h6, h7, h8, h9;
  std::uint8_t i0, i1, i2, i3, i4, i5, i6, i7, i8, i9;
  std::uint8_t j0, j1, j2, j3, j4, j5, j6, j7, j8, j9;
};

TEST(Reflection, FindsAHundredMembers) {
  Wide wide{};
  wide.j9 = 7;
  const Bytes bytes = towpath::encode(codec_for<Wide>(), wide).value();
  EXPECT_EQ(bytes.size(), 101U);
  EXPECT_EQ(bytes.back(), std::byte{7});
  EXPECT_TRUE(wire_type(codec_for<Wide>()).description.ends_with("j8:u8,j9:u8)"));
}

template <typename T>
struct Box {
  T größe;
};

TEST(Reflection, NamesLocalTypesAndTemplates) {
  struct Local {
    Box<std::pair<int, bool>> value;
  };
  EXPECT_EQ(to_string(wire_type(codec_for<Local>())), "Local{value: Box{größe: (int32, bool)}}");
}

struct Derived : plain::Stop {};
struct WithArray {
  char symbol[4];
};
struct WithBits {
  unsigned flag : 1;
};
struct WithUnion {
  union {
    int whole;
    float real;
  };
};
struct [[gnu::packed]] Packed {
  char tag;
  int count;
};
struct Tree {
  std::vector<Tree> branches;
};

// Asking must be harmless: every overload of the bus asks, also where a codec is given.
template <typename... T>
constexpr bool have_no_default = (!towpath::detail::HasDefault<T> && ...);
static_assert(have_no_default<Derived, WithArray, WithBits, WithUnion, Packed, Tree, Box<int*>,
                              Box<const int>, Box<int&>, std::vector<Tree>>);

TEST(Reflection, FindsEnumerators) {
  const auto description = [](auto value) {
    return wire_type(codec_for<decltype(value)>()).description;
  };
  EXPECT_EQ(description(plain::Colour{}),
            "enum;range=0..2;strict;0=red;1=green;2=blue;type=Colour(u8)");
  EXPECT_EQ(
      description(plain::Code{}),
      "enum;range=-2..404;tried=-128..1023;strict;-2=failed;200=fine;404=missing;type=Code(i32)");
  EXPECT_EQ(to_string(wire_type(codec_for<plain::Enums>())),
            "Enums{colour: Colour(red|green|blue), code: Code(failed|fine|missing), "
            "side: Side(buy|sell), bare: Bare(low|middle|high), rights: Rights(read|write|own), "
            "ticket: Ticket(uint64)}");
}

TEST(Reflection, AnEnumKeepsToItsValues) {
  EXPECT_TRUE(pinned(codec_for<plain::Colour>(), plain::Colour::blue, "02"));
  EXPECT_TRUE(fails(towpath::decode(codec_for<plain::Colour>(), unhex("03")), Errc::corrupt));
  EXPECT_TRUE(fails(towpath::encode(codec_for<plain::Code>(), plain::Code{500}),
                    Errc::invalid_argument, "outside -2 to 404"));
  EXPECT_TRUE(pinned(codec_for<plain::Code>(), plain::Code::far, "70 11 01 00"));
  EXPECT_TRUE(
      pinned(codec_for<plain::Rights>(), plain::Rights::read | plain::Rights::own, "01 00 00 80"));
  EXPECT_TRUE(pinned(codec_for<plain::Ticket>(), plain::Ticket{9}, "09 00 00 00 00 00 00 00"));
}

TEST(Reflection, TimesHaveTheirClockAndUnit) {
  using namespace std::chrono;
  EXPECT_TRUE(pinned(codec_for<year_month_day>(), 1970y / 1 / 3, "02 00 00 00 00 00 00 00"));
  EXPECT_TRUE(fails(towpath::encode(codec_for<year_month_day>(), 2023y / 2 / 29),
                    Errc::invalid_argument, "2023-02-29 is no date"));
  EXPECT_TRUE(fails(towpath::decode(codec_for<year_month_day>(), unhex("00 00 00 00 01 00 00 00")),
                    Errc::corrupt));
  EXPECT_TRUE(fails(reads<sys_seconds, local_seconds>(), Errc::type_mismatch,
                    "system time in int64 seconds in the writer but local time"));
}

struct Debit {
  std::int64_t payer;
  std::int64_t payee;
};
struct Credit {
  std::int64_t payee;
  std::int64_t payer;
};

TEST(Names, MustAgreeWhereBothEndsHaveThem) {
  EXPECT_TRUE(fails(reads<Debit, Credit>(), Errc::type_mismatch,
                    "Debit.#0 is payer in the writer but payee in the reader"));
  const auto payer = tc::field("payer", &Debit::payer);
  const auto payee = tc::field("payee", &Debit::payee);
  EXPECT_FALSE(check_readable(wire_type(tc::zstd(tc::fields(payer, payee))),
                              wire_type(tc::zstd(tc::fields(payee, payer)))));

  const towpath::WireType debit = wire_type(codec_for<Debit>());
  const auto renamed = tc::fields(tc::field("payer", &Credit::payee), &Credit::payer);
  EXPECT_TRUE(check_readable(debit, wire_type(tc::versioned(renamed))));
  const towpath::WireType undescribed{debit.shape, debit.shape};
  EXPECT_TRUE(check_readable(debit, undescribed));
  EXPECT_TRUE(check_readable(undescribed, debit));
}

struct Stop {
  float lat;
};
struct Trip {
  std::string rider;
  std::int64_t cents;
  std::vector<Stop> stops;
};
struct OldTrip {
  std::string rider;
};

TEST(Names, LeadToTheDifference) {
  EXPECT_TRUE(fails(reads<Trip, plain::Trip>(), Errc::type_mismatch,
                    "Trip.stops[].lat is float in the writer but double in the reader"));
  EXPECT_TRUE((reads<OldTrip, plain::Trip>()));
  EXPECT_TRUE((reads<plain::Trip, OldTrip>()));
}

TEST(Names, TellCasesApart) {
  struct Open {};
  struct Shut {};
  EXPECT_TRUE(fails(reads<std::variant<Open, Shut>, std::variant<Shut, Open>>(),
                    Errc::type_mismatch, "case 0 of message is Open in the writer but Shut"));
  EXPECT_TRUE((reads<std::variant<Open, Shut>, std::variant<Open, plain::Idle>>()));
}

TEST(Names, AReaderKnowsEveryValueOfAnEnum) {
  enum class Old : std::uint8_t { red, green };
  enum class Swapped : std::uint8_t { green, red };
  enum class Renamed : std::uint8_t { red, lime };
  enum class Sparse : std::uint8_t { red, blue = 2 };
  EXPECT_TRUE((reads<Old, plain::Colour>()));
  EXPECT_TRUE(fails(reads<Box<plain::Colour>, Box<Old>>(), Errc::type_mismatch,
                    "Box.größe can be blue (2) in the writer but not in the reader"));
  EXPECT_TRUE(fails(reads<plain::Colour, Sparse>(), Errc::type_mismatch, "green (1)"));
  EXPECT_TRUE(fails(reads<Old, Swapped>(), Errc::type_mismatch, "0 in the writer but 1"));
  EXPECT_TRUE(fails(reads<Old, Renamed>(), Errc::type_mismatch, "green in the writer but lime"));

  const auto up_to = [](int last) {
    return wire_type(tc::enumeration(Renamed::red, static_cast<Renamed>(last)));
  };
  EXPECT_TRUE(check_readable(wire_type(codec_for<Old>()), up_to(1)));
  EXPECT_TRUE(check_readable(up_to(4), up_to(5)));
  EXPECT_TRUE(fails(check_readable(up_to(5), up_to(4)), Errc::type_mismatch,
                    "0 to 5 in the writer but 0 to 4 in the reader"));
}

}  // namespace
}  // namespace reflection_test
