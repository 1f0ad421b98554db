#pragma once

#include <towpath/codecs.hpp>

#include "record.hpp"

namespace bench {

inline constexpr auto record_codec =
    towpath::codecs::fields(&Record::id, &Record::time, &Record::bid, &Record::ask, &Record::last,
                            &Record::symbol, &Record::depth);

/// An adapter for `library`.
template <const auto& codec>
struct WithCodec : PlainStruct {
  [[gnu::always_inline]] std::string_view encode(const Record& record) {
    out.clear();
    towpath::encode(codec, record, out).or_throw();
    return towpath::as_text(out.view());
  }
  static void decode(std::string_view bytes, Record& record) {
    towpath::decode_into(codec, towpath::as_bytes(bytes), record).or_throw();
  }
  towpath::Writer out;
};

}  // namespace bench
