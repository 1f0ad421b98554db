#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace towpath {

/// What kind of thing went wrong. The numbers cross the wire and never change.
enum class Errc : std::uint8_t {
  ok = 0,
  timed_out = 1,         ///< The time limit passed first.
  cancelled = 2,         ///< A stop was requested first.
  closed = 3,            ///< The channel, stream, pool or bus has ended.
  invalid_argument = 4,  ///< A bad name, address, option or value.
  truncated = 5,         ///< The input ended inside a value.
  corrupt = 6,           ///< The input is not what the codec writes.
  limit_exceeded = 7,    ///< A size, count or depth is over a stated limit.
  io_error = 8,          ///< The operating system refused a read or write.
  address_in_use = 9,    ///< Something else listens there.
  unreachable = 10,      ///< Nothing answers there.
  refused = 11,          ///< The peer answered, and said no.
  type_mismatch = 12,    ///< The reader cannot read what the writer writes.
  protocol_error = 13,   ///< The peer broke the protocol.
  peer_lost = 14,        ///< The peer went silent; work sent to it may have run.
  undelivered = 15,      ///< Some messages were not handled.
  rejected = 16,         ///< The receiver turned the message down.
  overloaded = 17,       ///< There was no room; the work never ran.
  abandoned = 18,        ///< Whoever owed the result was dropped without giving it.
  failed = 19,           ///< The user's code threw, or reported a failure of its own.
  not_found = 20,        ///< What was named is not there.
  already_exists = 21,   ///< The name, file or rank is taken.
};

/// The enumerator's name, such as "timed_out".
[[nodiscard]] std::string_view to_string(Errc code) noexcept;

/// A code for programs, with a message for people and named details for both.
/// Immutable and cheap to copy; any thread may use a copy. A bare code allocates nothing.
class Error {
 public:
  /// Names and values, in order. A name may repeat.
  using Details = std::vector<std::pair<std::string, std::string>>;

  /// An error is never a success: `Errc::ok` is taken as `Errc::failed`.
  Error(Errc code) noexcept
      : bits_{static_cast<std::uintptr_t>(code == Errc::ok ? Errc::failed : code)} {}
  Error(Errc code, std::string message, Details details = {});

  /// Keeps `thrown`, so that `raise` rethrows it. An `Exception` keeps its code and details;
  /// anything else has the code `failed`.
  [[nodiscard]] static Error from_exception(std::exception_ptr thrown);

  Error(const Error& other) noexcept : bits_{other.bits_} {
    if (is_shared()) retain(bits_);
  }
  /// The source keeps its code.
  Error(Error&& other) noexcept : bits_{other.bits_} {
    if (is_shared()) other.bits_ = static_cast<std::uintptr_t>(shared_code(bits_));
  }
  Error& operator=(Error other) noexcept {
    std::swap(bits_, other.bits_);
    return *this;
  }
  ~Error() {
    if (is_shared()) release(bits_);
  }

  /// Never `Errc::ok`.
  [[nodiscard]] Errc code() const noexcept {
    return is_shared() ? shared_code(bits_) : static_cast<Errc>(bits_);
  }
  /// The cause and, where there is one, the remedy. A bare code gives its name.
  [[nodiscard]] std::string message() const;
  [[nodiscard]] Details details() const;
  /// The first detail with this name.
  [[nodiscard]] std::optional<std::string> detail(std::string_view name) const;
  /// The exception this error was made from, or null.
  [[nodiscard]] std::exception_ptr exception() const noexcept;

  /// A copy with one detail set, replacing any of that name.
  [[nodiscard]] Error with(std::string name, std::string value) const;

  /// Rethrows the original exception if there is one, or else throws `Exception`.
  [[noreturn]] void raise() const;

 private:
  template <typename T>
  friend class Result;
  struct Shared;

  Error() noexcept = default;  // a Result's "no error"
  explicit Error(Shared shared);
  [[nodiscard]] bool is_set() const noexcept { return bits_ != 0; }
  [[nodiscard]] bool is_shared() const noexcept { return bits_ > UINT8_MAX; }
  static Shared& shared(std::uintptr_t bits) noexcept;
  static Errc shared_code(std::uintptr_t bits) noexcept;
  static void retain(std::uintptr_t bits) noexcept;
  static void release(std::uintptr_t bits) noexcept;

  // A code, or the address of a counted Shared. One word, and never passed by address to the
  // slow paths, so that a successful Status stays in a register.
  std::uintptr_t bits_ = 0;
};

/// Thrown for a mistake in set-up, and by the throwing accessors of `Result` and `Future`.
/// `what()` is the error's message.
class Exception : public std::runtime_error {
 public:
  explicit Exception(Error error) : std::runtime_error{error.message()}, error_{std::move(error)} {}
  Exception(Errc code, std::string message) : Exception{Error{code, std::move(message)}} {}

  [[nodiscard]] const Error& error() const noexcept { return error_; }
  [[nodiscard]] Errc code() const noexcept { return error_.code(); }

 private:
  Error error_;
};

}  // namespace towpath
