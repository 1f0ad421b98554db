#include "record_codec.hpp"

namespace bench {
namespace {

constexpr auto reflected_codec = towpath::codec_for<Record>();

}  // namespace

Library towpath_reflected() { return library<WithCodec<reflected_codec>>("reflected"); }

}  // namespace bench
