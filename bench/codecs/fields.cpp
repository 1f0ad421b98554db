#include "record_codec.hpp"

namespace bench {
namespace {

struct Fields : PlainStruct {
  [[gnu::always_inline]] std::string_view encode(const Record& record) {
    out.clear();
    towpath::encode(record_codec, record, out).or_throw();
    return towpath::as_text(out.view());
  }
  static void decode(std::string_view bytes, Record& record) {
    towpath::decode_into(record_codec, towpath::as_bytes(bytes), record).or_throw();
  }
  towpath::Writer out;
};

}  // namespace

Library towpath_fields() { return library<Fields>("towpath"); }

}  // namespace bench
