// X11 has `#define Status int`, which would hide our name. As an alias it means the same to X11,
// and leaves other scopes alone. This stands outside the guard, since X11 may come between two of
// our headers. After the last of them, include this file again, or write `Result<void>`.
#ifdef Status
#undef Status
using Status = int;
#define Status Status
#endif

#ifndef TOWPATH_CORE_RESULT_HPP
#define TOWPATH_CORE_RESULT_HPP

#include <concepts>
#include <memory>
#include <towpath/core/error.hpp>
#include <type_traits>
#include <utility>

namespace towpath {

template <typename T>
class Result;

/// Success, or an `Error`. `return {};` is success.
using Status = Result<void>;

namespace detail {

template <typename T>
inline constexpr bool is_result = false;
template <typename T>
inline constexpr bool is_result<Result<T>> = true;

/// Calls `function` and wraps what it returns, `void` included.
template <typename F, typename... Args>
Result<std::remove_cvref_t<std::invoke_result_t<F, Args...>>> result_of(F&& function,
                                                                        Args&&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<F, Args...>>) {
    std::forward<F>(function)(std::forward<Args>(args)...);
    return {};
  } else {
    return std::forward<F>(function)(std::forward<Args>(args)...);
  }
}

}  // namespace detail

/// See `Status`. Its members mean what those of `Result<T>` do, with no value to pass.
template <>
class [[nodiscard]] Result<void> {
 public:
  using value_type = void;

  Result() noexcept = default;
  Result(Error error) noexcept : error_{std::move(error)} {}
  /// `Errc::ok` is success.
  Result(Errc code) noexcept { error_.bits_ = static_cast<std::uintptr_t>(code); }

  [[nodiscard]] bool has_value() const noexcept { return !error_.is_set(); }
  explicit operator bool() const noexcept { return has_value(); }
  /// `Errc::ok` on success.
  [[nodiscard]] Errc code() const noexcept { return error_.code(); }

  /// Only for a failure.
  [[nodiscard]] const Error& error() const& noexcept { return error_; }
  [[nodiscard]] Error error() && noexcept { return std::move(error_); }

  /// Throws if this is a failure: see `Error::raise`.
  void or_throw() const {
    if (!has_value()) [[unlikely]] {
      error_.raise();
    }
  }
  void value() const { or_throw(); }

  template <std::invocable F>
  auto transform(F&& function) const -> Result<std::remove_cvref_t<std::invoke_result_t<F>>> {
    if (!has_value()) return error_;
    return detail::result_of(std::forward<F>(function));
  }
  template <std::invocable F>
  auto and_then(F&& function) const -> std::invoke_result_t<F> {
    if (!has_value()) return error_;
    return std::forward<F>(function)();
  }
  template <std::invocable<const Error&> F>
  Result or_else(F&& function) const {
    return has_value() ? Result{} : Result{std::forward<F>(function)(error_)};
  }

 private:
  Error error_;
};

/// A `T` or an `Error`, shaped like `std::expected`. Accessors on a temporary return by value, so
/// `for (auto& x : f().value())` is safe. Every accessor of the value throws if there is none.
template <typename T>
class [[nodiscard]] Result {
  template <typename F, typename Arg>
  using Mapped = Result<std::remove_cvref_t<std::invoke_result_t<F, Arg>>>;

 public:
  using value_type = T;

  /// A success.
  template <typename U = T>
    requires(!std::same_as<std::remove_cvref_t<U>, Result> &&
             !std::same_as<std::remove_cvref_t<U>, Error> &&
             !std::same_as<std::remove_cvref_t<U>, Errc> && std::convertible_to<U, T>)
  Result(U&& value) : value_(std::forward<U>(value)) {}
  template <typename... Args>
  explicit Result(std::in_place_t /*tag*/, Args&&... args) : value_(std::forward<Args>(args)...) {}
  /// A failure. With no value to give, `Errc::ok` is taken as `Errc::failed`.
  Result(Error error) noexcept : error_{std::move(error)} {}
  Result(Errc code) noexcept : error_{code} {}

  Result(const Result& other)
    requires std::is_copy_constructible_v<T>
      : error_{other.error_} {
    if (has_value()) std::construct_at(std::addressof(value_), other.value_);
  }
  Result(Result&& other) noexcept(std::is_nothrow_move_constructible_v<T>)
      : error_{std::move(other.error_)} {
    if (has_value()) std::construct_at(std::addressof(value_), std::move(other.value_));
  }
  Result& operator=(Result other) noexcept(std::is_nothrow_move_constructible_v<T>) {
    if (has_value()) {
      value_.~T();
      error_ = Errc::failed;  // what remains if the move throws
    }
    if (other.has_value()) std::construct_at(std::addressof(value_), std::move(other.value_));
    error_ = other.error_;
    return *this;
  }
  ~Result() {
    if (has_value()) value_.~T();
  }

  [[nodiscard]] bool has_value() const noexcept { return !error_.is_set(); }
  explicit operator bool() const noexcept { return has_value(); }
  /// `Errc::ok` on success.
  [[nodiscard]] Errc code() const noexcept { return error_.code(); }
  /// The outcome without its value.
  Status status() const noexcept { return error_; }

  /// Only for a failure.
  [[nodiscard]] const Error& error() const& noexcept { return error_; }
  [[nodiscard]] Error error() && noexcept { return std::move(error_); }

  /// The value. For a failure they all throw: see `Error::raise`.
  [[nodiscard]] T& value() & { return require(), value_; }
  [[nodiscard]] const T& value() const& { return require(), value_; }
  [[nodiscard]] T value() && { return require(), std::move(value_); }
  T& or_throw() & { return value(); }
  const T& or_throw() const& { return value(); }
  T or_throw() && { return std::move(*this).value(); }
  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(*this).value(); }
  T* operator->() { return std::addressof(value()); }
  const T* operator->() const { return std::addressof(value()); }

  /// The value, or `fallback` for a failure.
  template <std::convertible_to<T> U = T>
  [[nodiscard]] T value_or(U&& fallback) const& {
    return has_value() ? value_ : static_cast<T>(std::forward<U>(fallback));
  }
  template <std::convertible_to<T> U = T>
  [[nodiscard]] T value_or(U&& fallback) && {
    return has_value() ? std::move(value_) : static_cast<T>(std::forward<U>(fallback));
  }

  /// The result of `function(value)`, or this error.
  template <typename F>
  auto transform(F&& function) const& {
    if (!has_value()) return Mapped<F, const T&>{error_};
    return detail::result_of(std::forward<F>(function), value_);
  }
  template <typename F>
  auto transform(F&& function) && {
    if (!has_value()) return Mapped<F, T>{std::move(error_)};
    return detail::result_of(std::forward<F>(function), std::move(value_));
  }
  /// The same, for a `function` that returns a `Result` itself.
  template <typename F>
  auto and_then(F&& function) const& {
    if (!has_value()) return std::invoke_result_t<F, const T&>{error_};
    return std::forward<F>(function)(value_);
  }
  template <typename F>
  auto and_then(F&& function) && {
    if (!has_value()) return std::invoke_result_t<F, T>{std::move(error_)};
    return std::forward<F>(function)(std::move(value_));
  }
  /// This value, or the result of `function(error)`.
  template <std::invocable<const Error&> F>
  Result or_else(F&& function) const& {
    return has_value() ? *this : Result{std::forward<F>(function)(error_)};
  }
  template <std::invocable<const Error&> F>
  Result or_else(F&& function) && {
    return has_value() ? std::move(*this) : Result{std::forward<F>(function)(error_)};
  }

 private:
  void require() const {
    if (!has_value()) [[unlikely]] {
      error_.raise();
    }
  }

  Error error_;
  union {
    T value_;
  };
};

}  // namespace towpath

#endif
