#pragma once

// Statistics as the dataclasses of `towpath._records`.

#include <towpath/bus/stats.hpp>
#include <vector>

#include "interpreter.hpp"

namespace towpath::python {

[[nodiscard]] py::object to_python(const DestinationStats& stats);
[[nodiscard]] py::object to_python(const StoreStats& stats);
[[nodiscard]] py::object to_python(const PublisherStats& stats);
[[nodiscard]] py::object to_python(const SubscriptionStats& stats);
[[nodiscard]] py::object to_python(const PeerStats& stats);
[[nodiscard]] py::object to_python(const MethodStats& stats);
[[nodiscard]] py::object to_python(const Stats& stats);
[[nodiscard]] py::object to_python(const Forgotten& forgotten);

template <typename T>
[[nodiscard]] py::object to_python(const std::vector<T>& all) {
  py::list list;
  for (const T& each : all) list.append(to_python(each));
  return list;
}

}  // namespace towpath::python
