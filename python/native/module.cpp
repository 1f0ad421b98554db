// `towpath._native`. What users call is in the package around it, and `_native.pyi` has its types.
#include "buffers.hpp"
#include "bus.hpp"
#include "codec.hpp"
#include "security.hpp"
#include "waiting.hpp"

PYBIND11_MODULE(_native, module) {
  using namespace towpath::python;
  module.attr("version") = TOWPATH_VERSION;
  bind_interpreter(module);
  bind_waiting(module);
  bind_buffers(module);
  bind_codec(module);
  bind_security(module);
  bind_bus(module);
  bind_publisher(module);
  bind_subscription(module);
  bind_streams(module);
  bind_client(module);
  bind_server(module);
}
