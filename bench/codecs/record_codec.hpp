#pragma once

#include <towpath/codecs.hpp>

#include "record.hpp"

namespace bench {

inline constexpr auto record_codec =
    towpath::codecs::fields(&Record::id, &Record::time, &Record::bid, &Record::ask, &Record::last,
                            &Record::symbol, &Record::depth);

}  // namespace bench
