// Each peer with its buffers, archives and zones reused.
#include <array>
#include <cereal/archives/binary.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <cstring>
#include <istream>
#include <msgpack.hpp>
#include <ostream>

#include "record.hpp"
#include "record.pb.h"

namespace bench {

template <typename Archive>
void serialize(Archive& archive, Record& record) {
  archive(record.id, record.time, record.bid, record.ask, record.last, record.symbol, record.depth);
}

namespace {

/// A stream buffer on plain memory, which spares cereal the copies of a stringstream.
class MemoryBuffer final : public std::streambuf {
 public:
  void start_writing() { setp(room_.data(), room_.data() + room_.size()); }
  [[nodiscard]] std::string_view written() const { return {pbase(), pptr()}; }
  void start_reading(std::string_view bytes) { unread_ = bytes; }

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    if (count > epptr() - pptr()) return 0;
    std::memcpy(pptr(), bytes, static_cast<std::size_t>(count));
    pbump(static_cast<int>(count));
    return count;
  }
  std::streamsize xsgetn(char* bytes, std::streamsize count) override {
    if (count > std::ssize(unread_)) return 0;
    std::memcpy(bytes, unread_.data(), static_cast<std::size_t>(count));
    unread_.remove_prefix(static_cast<std::size_t>(count));
    return count;
  }

  std::array<char, 256> room_{};
  std::string_view unread_;
};

struct Cereal : PlainStruct {
  [[gnu::always_inline]] std::string_view encode(const Record& record) {
    buffer.start_writing();
    output(record);
    return buffer.written();
  }
  void decode(std::string_view bytes, Record& record) {
    buffer.start_reading(bytes);
    input(record);
  }
  MemoryBuffer buffer;
  std::iostream stream{&buffer};
  cereal::BinaryOutputArchive output{stream};
  cereal::BinaryInputArchive input{stream};
};

struct Msgpack : PlainStruct {
  /// What MSGPACK_DEFINE expands to.
  template <typename R>
  static auto members(R& record) {
    return msgpack::type::make_define_array(record.id, record.time, record.bid, record.ask,
                                            record.last, record.symbol, record.depth);
  }
  [[gnu::always_inline]] std::string_view encode(const Record& record) {
    buffer.clear();
    msgpack::packer packer{buffer};
    members(record).msgpack_pack(packer);
    return {buffer.data(), buffer.size()};
  }
  void decode(std::string_view bytes, Record& record) {
    zone.clear();
    const auto in_place = [](msgpack::type::object_type, std::size_t, void*) { return true; };
    members(record).msgpack_unpack(msgpack::unpack(zone, bytes.data(), bytes.size(), in_place));
  }
  msgpack::sbuffer buffer;
  msgpack::zone zone;
};

struct Protobuf {
  using Value = proto::Record;
  static Value from(const Record& record) {
    Value value;
    value.set_id(record.id);
    value.set_time(record.time);
    value.set_bid(record.bid);
    value.set_ask(record.ask);
    value.set_last(record.last);
    value.set_symbol(record.symbol);
    value.mutable_depth()->Add(record.depth.begin(), record.depth.end());
    return value;
  }
  static Record to(const Value& value) {
    return {value.id(),
            value.time(),
            value.bid(),
            value.ask(),
            value.last(),
            value.symbol(),
            {value.depth().begin(), value.depth().end()}};
  }
  [[gnu::always_inline]] std::string_view encode(const Value& value) {
    const std::size_t size = value.ByteSizeLong();
    require(size <= buffer.size());
    value.SerializeWithCachedSizesToArray(buffer.data());
    return {reinterpret_cast<const char*>(buffer.data()), size};
  }
  static void decode(std::string_view bytes, Value& value) {
    require(value.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())));
  }
  std::array<std::uint8_t, 256> buffer{};
};

}  // namespace

std::vector<Library> peer_libraries() {
  return {library<Cereal>("cereal"), library<Msgpack>("msgpack-cxx"),
          library<Protobuf>("protobuf")};
}

}  // namespace bench
