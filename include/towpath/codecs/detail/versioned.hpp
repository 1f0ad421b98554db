#pragma once

#include <towpath/codecs/detail/record.hpp>
#include <towpath/codecs/frames.hpp>
#include <utility>

namespace towpath::detail {

template <typename Record>
class VersionedCodec {
 public:
  using value_type = ValueOf<Record>;
  static constexpr std::size_t min_size = 1;

  constexpr explicit VersionedCodec(Record record) : record_{std::move(record)} {}

  Status encode(const value_type& value, Writer& out) const {
    return write_frame(DefaultCount{}, out, [&] { return record_.encode(value, out); });
  }
  Status decode_into(Reader& in, value_type& into) const {
    return read_frame(DefaultCount{}, in, [&] {
      Status status = record_.decode_present(in, into);
      if (status) take_rest(in);
      return status;
    });
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return record_.describe("versioned"); }

 private:
  Record record_;
};

}  // namespace towpath::detail
