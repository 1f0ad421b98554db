#pragma once

#include <memory>
#include <towpath/bus/bus.hpp>

#include "interpreter.hpp"

namespace towpath::python {

/// What Python's `Bus` holds.
struct BusHandle {
  explicit BusHandle(const py::dict& options);
  ~BusHandle() { dispose(std::move(bus)); }
  BusHandle(const BusHandle&) = delete;
  BusHandle& operator=(const BusHandle&) = delete;

  [[nodiscard]] const std::shared_ptr<detail::Engine>& engine() const noexcept {
    return detail::Access::engine(*bus);
  }

  std::shared_ptr<Bus> bus;
};

void bind_bus(py::module_& module);
void bind_publisher(py::module_& module);
void bind_subscription(py::module_& module);
void bind_streams(py::module_& module);
void bind_client(py::module_& module);
void bind_server(py::module_& module);

}  // namespace towpath::python
