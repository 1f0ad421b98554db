// All that a peer can hand the command for a described type: the description, and bytes to decode
// by it. The first two bytes choose a sound type to start from, and what to damage.
#include <cstdlib>
#include <iostream>

#include "codecs/random_values.hpp"
#include "format/json_value.hpp"
#include "format/value_json.hpp"

namespace {

using namespace towpath;

constexpr DecodeLimits small_limits{.max_bytes = 1 << 16, .max_memory_bytes = 1 << 20};

struct Sample {
  WireType type;
  Bytes bytes;
};

std::vector<Sample> make_samples() {
  std::vector<Sample> samples;
  const auto add = [&]<typename T>(const AnyCodec<T>& codec) {
    const T value = plain::RandomValues{samples.size()}.make<T>();
    samples.push_back({wire_type(codec), encode(codec, value).value()});
  };
  add(AnyCodec{codec_for<plain::Trip>()});
  add(AnyCodec{codec_for<plain::Numbers>()});
  add(AnyCodec{codec_for<plain::Enums>()});
  add(AnyCodec{codec_for<plain::Times>()});
  add(AnyCodec{codec_for<plain::Holders>()});
  add(CodecRegistry<plain::Stop>{}.build("framed32|checksummed|lz4|zstd"));
  const std::string rest =
      "fields(controlled(custom(a,zigzag;bits=16)),string(i8),vector(varint,u16),flatbuffer(T))";
  Bytes bytes(20);
  bytes[5] = std::byte{11};
  samples.push_back({{.shape = rest}, bytes});
  return samples;
}

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << what << '\n';
  std::abort();
}

/// Three bytes an edit: a place, whether to insert, remove or replace, and the new byte.
std::string edited(std::string text, ByteView edits) {
  for (; edits.size() >= 3; edits = edits.subspan(3)) {
    const auto high = std::to_integer<std::size_t>(edits[0]);
    const std::size_t at =
        (high / 4 << 8 | std::to_integer<std::size_t>(edits[1])) % (text.size() + 1);
    text.replace(at, high & 1, (high & 2) == 0 ? 1 : 0, std::to_integer<char>(edits[2]));
  }
  return text;
}

/// What decodes prints as JSON, and what that JSON encodes to decodes again.
void exercise(const WireType& type, ByteView bytes, ByteView json_edits) {
  const Result<DynamicCodec> codec = DynamicCodec::of(type);
  if (!codec) return;
  const Result<DynamicValue> value = codec->from_message(bytes, small_limits);
  std::string json;
  if (!value || !cli::ValueJson{}.append(json, *value)) return;
  if (const Result<cli::JsonValue> parsed = cli::parse_json(json); !parsed) {
    require(parsed.error().message().find("deeper") != std::string::npos, json);
  }
  const Result<Bytes> again =
      cli::value_from_json(edited(json, json_edits)).and_then([&](const DynamicValue& read) {
        return codec->to_message(read);
      });
  if (!again) return;
  const Errc outcome = codec->from_message(*again, small_limits).code();
  require(outcome == Errc::ok || outcome == Errc::limit_exceeded, json);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::vector<Sample> samples = make_samples();
  if (size < 3) return 0;
  const Sample& sample = samples[data[0] % samples.size()];
  const ByteView input = std::as_bytes(std::span{data, size}).subspan(3);
  const ByteView first = input.first(std::min<std::size_t>(data[2], input.size()));
  const ByteView second = input.subspan(first.size());

  WireType type = sample.type;
  std::string& text = type.description.empty() ? type.shape : type.description;
  std::string bytes{as_text(sample.bytes)};
  const unsigned mode = data[1] % 3U;
  if (mode == 0) {
    type = {.shape = std::string{as_text(first)}};
    bytes = as_text(second);
  } else if (mode == 1) {
    text = edited(text, first);
    bytes = edited(bytes, second);
  } else {
    bytes = edited(bytes, first);
  }
  if (mode != 2) {
    static_cast<void>(to_string(type));
    static_cast<void>(check_readable(type, sample.type));
    static_cast<void>(check_readable(sample.type, type));
  }
  exercise(type, as_bytes(bytes), mode == 2 ? second : ByteView{});
  return 0;
}
