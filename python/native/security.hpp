#pragma once

#include <string_view>
#include <towpath/bus/security.hpp>
#include <vector>

#include "arguments.hpp"

namespace towpath::python {

/// From the options of a bus.
[[nodiscard]] Security security_of(const Options& given);
/// From one key, any number of them, or `None`. An error names `what`.
[[nodiscard]] std::vector<PublicKey> public_keys_of(py::handle keys, std::string_view what);

void bind_security(py::module_& module);

}  // namespace towpath::python
