#pragma once

// Options and headers, as Python passes and gets them.

#include <optional>
#include <string>
#include <towpath/bus/headers.hpp>
#include <towpath/bus/start.hpp>
#include <towpath/codecs/reader.hpp>
#include <vector>

#include "interpreter.hpp"

namespace towpath::python {

/// Reads options by name. `None` leaves the library's default, and an error names the option.
class Options {
 public:
  explicit Options(py::dict given) : given_{std::move(given)} {}

  /// Null for `None`.
  [[nodiscard]] py::object find(const char* name) const;

  void read(const char* name, bool& into) const;
  void read(const char* name, std::size_t& into) const;
  void read(const char* name, std::uint32_t& into) const;
  void read(const char* name, Duration& into) const;
  void read(const char* name, std::string& into) const;
  void read(const char* name, std::vector<std::string>& into) const;
  void read(const char* name, DecodeLimits& into) const;
  void read(const char* name, Start& into) const;

 private:
  py::dict given_;
};

/// From a `str`, `bytes` or `os.PathLike` that is not empty.
[[nodiscard]] std::string path_of(py::handle path, std::string_view what = "the file");

/// How many arguments `headers_from` takes: key, headers, id, traceparent and expire_after.
inline constexpr std::size_t header_arguments = 5;

/// Nothing if all are `None`.
[[nodiscard]] std::optional<Headers> headers_from(PyObject* const* arguments);
[[nodiscard]] std::optional<Headers> headers_from(const py::tuple& arguments);

inline const Headers* or_null(const std::optional<Headers>& headers) noexcept {
  return headers ? &*headers : nullptr;
}

/// The user's own, with the first of each name.
[[nodiscard]] py::dict user_headers(const Headers& headers);
[[nodiscard]] py::object id_to_python(MessageId id);

}  // namespace towpath::python
