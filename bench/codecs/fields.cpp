#include "record_codec.hpp"

namespace bench {

Library towpath_fields() { return library<WithCodec<record_codec>>("towpath"); }

}  // namespace bench
