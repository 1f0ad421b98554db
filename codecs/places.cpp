// Where in the input, and where in the value, an error arose.
#include <fmt/format.h>

#include <optional>
#include <string>
#include <towpath/codecs/detail/reading.hpp>

namespace towpath::detail {
namespace {

// A message reads "at byte 17, in depth[3]: cause". The place is kept in the details too, from
// which it can be taken off the message again when the path grows.
std::string place_prefix(const std::optional<std::string>& offset, const std::string& path) {
  if (!offset) return path.empty() ? "" : fmt::format("in {}: ", path);
  if (path.empty()) return fmt::format("at byte {}: ", *offset);
  return fmt::format("at byte {}, in {}: ", *offset, path);
}

Status with_place(const Error& error, const Reader* in, std::string_view step) {
  std::optional<std::string> offset = error.detail("offset");
  std::string path = error.detail("path").value_or("");
  std::string cause = error.message();
  if (const std::string old = place_prefix(offset, path); cause.starts_with(old)) {
    cause.erase(0, old.size());
  }
  if (!offset && in != nullptr) offset = std::to_string(in->offset());
  if (!step.empty()) {
    path = fmt::format("{}{}{}", step, path.empty() || path.starts_with('[') ? "" : ".", path);
  }
  // An error made from an exception keeps it, and so its message.
  Error placed = error.exception()
                     ? error
                     : Error{error.code(), place_prefix(offset, path) + cause, error.details()};
  if (offset) placed = placed.with("offset", *offset);
  return path.empty() ? placed : placed.with("path", path);
}

}  // namespace

Error error_at(Errc code, std::uint64_t offset, std::string_view what) {
  return Error{
      code, fmt::format("at byte {}: {}", offset, what), {{"offset", std::to_string(offset)}}};
}

Status in_field(Status failure, const Reader* in, std::string_view name, std::size_t position) {
  return with_place(failure.error(), in,
                    name.empty() ? fmt::format("#{}", position) : std::string{name});
}

Status in_element(Status failure, const Reader* in, std::size_t index) {
  return with_place(failure.error(), in, fmt::format("[{}]", index));
}

Status located(Status failure, const Reader& in) {
  return failure.error().detail("offset") ? std::move(failure)
                                          : with_place(failure.error(), &in, {});
}

}  // namespace towpath::detail
