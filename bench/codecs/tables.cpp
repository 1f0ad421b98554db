// The FlatBuffers codec against the builder and verifier called by hand.
#include <towpath/codecs/detail/message.hpp>

#include "record.hpp"
#include "record_towpath.hpp"

namespace bench {
namespace {

constexpr auto table_codec = towpath::codecs::flatbuffer<flat::Record>;

// Out of line, so that both sides run the very same code for the table itself.
[[gnu::noinline]] flatbuffers::Offset<flat::Record> build(flatbuffers::FlatBufferBuilder& builder,
                                                          const Record& record) {
  const auto symbol = builder.CreateString(record.symbol);
  const auto depth = builder.CreateVector(record.depth);
  return flat::CreateRecord(builder, record.id, record.time, record.bid, record.ask, record.last,
                            symbol, depth);
}

auto builder_of(const Record& record) {
  return [&record](flatbuffers::FlatBufferBuilder& builder) { return build(builder, record); };
}

template <typename T, typename F>
double nanoseconds(const std::vector<T>& items, F step) {
  return 1000 / rate(items, step);
}

double build_by_hand(bool is_size_prefixed) {
  flatbuffers::FlatBufferBuilder builder;
  return nanoseconds(records(), [&](const Record& record) {
    builder.Clear();
    const auto root = build(builder, record);
    is_size_prefixed ? builder.FinishSizePrefixed(root) : builder.Finish(root);
    keep(builder.GetBufferPointer());
  });
}

double build_message() {
  return nanoseconds(records(), [&](const Record& record) {
    towpath::detail::MessageBuffer scratch;
    keep(encode_message(table_codec, builder_of(record), scratch)->bytes);
  });
}

double build_into_writer() {
  towpath::Writer out;
  return nanoseconds(records(), [&](const Record& record) {
    out.clear();
    encode(table_codec, builder_of(record), out).or_throw();
    keep(out);
  });
}

/// The records as slices of one block, as they are in a batch from the bus or a mapped file.
std::vector<towpath::SharedBytes> finished_records(bool is_size_prefixed) {
  constexpr std::size_t stride = 256;
  const auto block = std::make_shared<towpath::Bytes>(stride * record_count);
  std::vector<towpath::SharedBytes> slices;
  for (const Record& record : records()) {
    flatbuffers::FlatBufferBuilder builder;
    const auto root = build(builder, record);
    is_size_prefixed ? builder.FinishSizePrefixed(root) : builder.Finish(root);
    std::byte* start = block->data() + stride * slices.size();
    std::memcpy(start, builder.GetBufferPointer(), builder.GetSize());
    slices.emplace_back(block, towpath::ByteView{start, builder.GetSize()});
  }
  return slices;
}

template <bool is_size_prefixed>
double verify_by_hand() {
  const auto buffers = finished_records(is_size_prefixed);
  return nanoseconds(buffers, [&](const towpath::SharedBytes& buffer) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(buffer.data());
    flatbuffers::Verifier verifier{start, buffer.size()};
    require(is_size_prefixed ? flat::VerifySizePrefixedRecordBuffer(verifier)
                             : flat::VerifyRecordBuffer(verifier));
    keep((is_size_prefixed ? flat::GetSizePrefixedRecord(start) : flat::GetRecord(start))->id());
  });
}

double verify_message() {
  const auto buffers = finished_records(false);
  const towpath::DecodeLimits limits;
  std::optional<towpath::Flat<flat::Record>> record;
  return nanoseconds(buffers, [&](const towpath::SharedBytes& buffer) {
    decode_message(table_codec, buffer.view(), buffer.owner(), limits, record).or_throw();
    keep((*record)->id());
  });
}

double verify_from_buffer() {
  const auto buffers = finished_records(true);
  towpath::Flat<flat::Record> record;
  return nanoseconds(buffers, [&](const towpath::SharedBytes& buffer) {
    decode_into(table_codec, buffer, record).or_throw();
    keep(record->id());
  });
}

}  // namespace

void compare_tables(const Suite& suite) {
  suite.compare("flatbuffer build, bus message", "ns", {"towpath", build_message},
                {{"by hand", [] { return build_by_hand(false); }}});
  suite.compare("flatbuffer verify, bus message", "ns", {"towpath", verify_message},
                {{"by hand", verify_by_hand<false>}});
  suite.compare("flatbuffer build, size-prefixed", "ns", {"towpath", build_into_writer},
                {{"by hand", [] { return build_by_hand(true); }}});
  suite.compare("flatbuffer verify, size-prefixed", "ns", {"towpath", verify_from_buffer},
                {{"by hand", verify_by_hand<true>}});
}

}  // namespace bench
