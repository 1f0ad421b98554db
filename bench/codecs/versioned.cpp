#include "record_codec.hpp"

namespace bench {
namespace {

constexpr auto versioned_codec = towpath::codecs::versioned(record_codec);

}  // namespace

Library towpath_versioned() { return library<WithCodec<versioned_codec>>("versioned by hand"); }

}  // namespace bench
