#include "stacks.hpp"

#include <sstream>

namespace stacks {
namespace {

namespace tc = towpath::codecs;

constexpr towpath::DecodeLimits small_limits{.max_bytes = 1 << 16, .max_memory_bytes = 1 << 18};

/// The first value of some bytes, or that there is none.
using First = std::optional<Everything>;

First pushed_first(const towpath::AnyCodec<Everything>& codec, towpath::ByteView bytes,
                   std::size_t piece) {
  towpath::FrameDecoder decoder{codec, small_limits};
  while (!bytes.empty()) {
    const std::size_t size = std::min(piece, bytes.size());
    decoder.feed(bytes.first(size));
    bytes = bytes.subspan(size);
    if (auto next = decoder.next(); !next || next->has_value())
      return std::move(next).value_or(First{});
  }
  return {};
}

}  // namespace

towpath::AnyCodec<Everything> stack(unsigned choice) {
  static const towpath::CodecRegistry<Everything> registry;
  static const auto fields =
      tc::fields(tc::field(&Everything::number, tc::zigzag),
                 tc::field(&Everything::colour, tc::enumeration(Colour::red, Colour::blue)),
                 &Everything::age, &Everything::plain, &Everything::entries, &Everything::choice,
                 tc::field(&Everything::texts, tc::controlled(tc::vector(tc::string, tc::i8))));
  constexpr std::array layers{"", "framed", "framed32", "checksummed", "lz4", "zstd"};
  towpath::AnyCodec<Everything> codec = fields;
  if (choice % 6 == 1) codec = tc::versioned(fields);
  for (choice %= stack_choices; choice != 0; choice /= 6)
    codec = registry.build(layers[choice % 6], codec);
  return codec;
}

Everything random_value(std::mt19937& random) {
  const auto below = [&](unsigned limit) { return static_cast<unsigned>(random() % limit); };
  const auto text = [&] {
    std::string made(below(8) == 0 ? below(140) : below(6), 'a');
    for (char& each : made) each = static_cast<char>(below(4) == 0 ? below(256) : 'a');
    return made;
  };
  Everything value;
  value.number = static_cast<std::int64_t>(std::uint64_t{random()} << 32 | random()) >> below(64);
  value.colour = static_cast<Colour>(below(3));
  value.age = std::chrono::seconds{below(1000)};
  value.plain = {below(2) == 0, text(), std::vector<std::uint16_t>(below(20), 0x0102)};
  for (unsigned count = below(3); count > 0; --count) {
    auto& entry = value.entries[text()];
    if (below(2) == 0) entry = towpath::Bytes(below(5), std::byte{7});
  }
  if (below(2) == 0) value.choice = text();
  if (below(3) == 0) value.choice = std::array{below(2) == 0, true};
  if (below(2) == 0) value.texts = decltype(value.texts)::data(std::vector(below(4), text()));
  return value;
}

std::string disagreement(const towpath::AnyCodec<Everything>& codec, towpath::ByteView bytes,
                         std::size_t piece) {
  towpath::Reader in{bytes, small_limits};
  const towpath::Result<Everything> decoded = codec.decode(in);
  const First first = decoded ? First{*decoded} : First{};

  std::istringstream stream{std::string{towpath::as_text(bytes)}};
  if (towpath::StreamReader{codec, stream, small_limits}.read().value_or(First{}) != first) {
    return "a stream and a buffer disagree";
  }
  if (pushed_first(codec, bytes, piece) != first) return "pushed pieces and a buffer disagree";
  if (!decoded) return decoded.error().detail("offset") ? "" : "an error has no offset";
  const towpath::Bytes again = towpath::encode(codec, *decoded).value();
  return towpath::decode(codec, again).value() == *decoded ? "" : "a round trip changes the value";
}

}  // namespace stacks
