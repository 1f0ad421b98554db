#pragma once

#include <memory>
#include <towpath/bus/detail/stream_end.hpp>

namespace towpath::python {

/// One end of a call's stream, as Python holds it.
struct Stream {
  std::shared_ptr<detail::StreamEnd> end;
};

}  // namespace towpath::python
