#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <towpath/core/error.hpp>

namespace towpath {

struct Error::Shared {
  Errc code = Errc::failed;
  std::string message = {};
  Details details = {};
  std::exception_ptr thrown = {};
  std::size_t references = 1;  // only through std::atomic_ref
};

std::string_view to_string(Errc code) noexcept {
  static constexpr std::array<std::string_view, 22> names{
      "ok",          "timed_out",     "cancelled",      "closed",         "invalid_argument",
      "truncated",   "corrupt",       "limit_exceeded", "io_error",       "address_in_use",
      "unreachable", "refused",       "type_mismatch",  "protocol_error", "peer_lost",
      "undelivered", "rejected",      "overloaded",     "abandoned",      "failed",
      "not_found",   "already_exists"};
  const auto index = static_cast<std::size_t>(code);
  return index < names.size() ? names[index] : "unknown";
}

Error::Error(Shared shared) : bits_{std::bit_cast<std::uintptr_t>(new Shared{std::move(shared)})} {}

Error::Error(Errc code, std::string message, Details details)
    : Error{Shared{Error{code}.code(), std::move(message), std::move(details)}} {}

Error Error::from_exception(std::exception_ptr thrown) {
  if (!thrown) return Errc::failed;
  try {
    std::rethrow_exception(thrown);
  } catch (const Exception& known) {
    return Error{Shared{known.code(), known.what(), known.error().details(), std::move(thrown)}};
  } catch (const std::exception& standard) {
    return Error{Shared{Errc::failed, standard.what(), {}, std::move(thrown)}};
  } catch (...) {
    return Error{Shared{Errc::failed, "an exception of unknown type", {}, std::move(thrown)}};
  }
}

std::string Error::message() const {
  if (is_shared() && !shared(bits_).message.empty()) return shared(bits_).message;
  return std::string{to_string(code())};
}

Error::Details Error::details() const { return is_shared() ? shared(bits_).details : Details{}; }

std::optional<std::string> Error::detail(std::string_view name) const {
  for (auto& [key, value] : details()) {
    if (key == name) return std::move(value);
  }
  return std::nullopt;
}

std::exception_ptr Error::exception() const noexcept {
  return is_shared() ? shared(bits_).thrown : nullptr;
}

Error Error::with(std::string name, std::string value) const {
  Details merged = details();
  std::erase_if(merged, [&](const auto& entry) { return entry.first == name; });
  merged.emplace_back(std::move(name), std::move(value));
  return Error{Shared{code(), message(), std::move(merged), exception()}};
}

void Error::raise() const {
  if (const std::exception_ptr thrown = exception()) std::rethrow_exception(thrown);
  throw Exception{*this};
}

Error::Shared& Error::shared(std::uintptr_t bits) noexcept { return *std::bit_cast<Shared*>(bits); }

Errc Error::shared_code(std::uintptr_t bits) noexcept { return shared(bits).code; }

void Error::retain(std::uintptr_t bits) noexcept {
  std::atomic_ref{shared(bits).references}.fetch_add(1, std::memory_order_relaxed);
}

void Error::release(std::uintptr_t bits) noexcept {
  if (std::atomic_ref{shared(bits).references}.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete &shared(bits);
  }
}

}  // namespace towpath
