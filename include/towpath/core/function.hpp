#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <new>
#include <type_traits>
#include <utility>

namespace towpath {

template <typename Signature>
class Function;
template <typename T>
class Task;

namespace detail {

template <typename T>
inline constexpr bool is_lazy_task = false;
template <typename T>
inline constexpr bool is_lazy_task<Task<T>> = true;

template <typename F>
inline constexpr bool may_be_empty = std::is_pointer_v<F>;
template <typename Signature>
inline constexpr bool may_be_empty<std::function<Signature>> = true;
template <typename Signature>
inline constexpr bool may_be_empty<Function<Signature>> = true;

}  // namespace detail

/// Like `std::function`, but move-only, so it can hold a callable that is. One of up to six words
/// is held without allocating. Calling an empty one is undefined.
template <typename R, typename... Args>
class Function<R(Args...)> {
 public:
  Function() noexcept = default;
  Function(std::nullptr_t) noexcept {}
  /// A null pointer, or an empty `std::function` or `Function`, makes an empty one.
  template <typename F>
    requires(!std::same_as<std::remove_cvref_t<F>, Function> &&
             std::is_invocable_r_v<R, std::decay_t<F>&, Args...>)
  Function(F&& callable) {
    static_assert(
        !std::is_void_v<R> ||
            !detail::is_lazy_task<std::invoke_result_t<std::decay_t<F>&, Args...>>,
        "nothing would run the Task that this function returns; post, submit or spawn it");
    if constexpr (detail::may_be_empty<std::remove_cvref_t<F>>) {
      if (!callable) return;
    }
    Holder<std::decay_t<F>>::create(storage_, std::forward<F>(callable));
    operations_ = &Holder<std::decay_t<F>>::operations;
  }

  /// The source is left empty.
  Function(Function&& other) noexcept { take(other); }
  Function& operator=(Function&& other) noexcept {
    if (this != &other) {
      const Function old{std::move(*this)};  // dies last: it may own `other`
      take(other);
    }
    return *this;
  }
  ~Function() {
    if (operations_ != nullptr) operations_->destroy(storage_);
  }

  explicit operator bool() const noexcept { return operations_ != nullptr; }
  R operator()(Args... args) { return operations_->call(storage_, std::forward<Args>(args)...); }

 private:
  static constexpr std::size_t capacity = 6 * sizeof(void*);

  struct Operations {
    R (*call)(void* storage, Args&&... args);
    void (*relocate)(void* from, void* to) noexcept;
    void (*destroy)(void* storage) noexcept;
  };

  template <typename F>
  struct Holder {
    static constexpr bool is_small = sizeof(F) <= capacity;
    static constexpr bool is_inline =
        is_small && alignof(F) <= alignof(void*) && std::is_nothrow_move_constructible_v<F>;

    template <typename G>
    static void create(void* storage, G&& callable) {
      if constexpr (is_inline) {
        ::new (storage) F(std::forward<G>(callable));
      } else {
        ::new (storage) F*(new F(std::forward<G>(callable)));
      }
    }
    static F* get(void* storage) noexcept {
      if constexpr (is_inline) {
        return std::launder(static_cast<F*>(storage));
      } else {
        return *std::launder(static_cast<F**>(storage));
      }
    }
    static R call(void* storage, Args&&... args) {
      return static_cast<R>((*get(storage))(std::forward<Args>(args)...));
    }
    static void relocate(void* from, void* to) noexcept {
      if constexpr (is_inline) {
        create(to, std::move(*get(from)));
        destroy(from);
      } else {
        ::new (to) F*(get(from));
      }
    }
    static void destroy(void* storage) noexcept {
      if constexpr (is_inline) {
        get(storage)->~F();
      } else {
        delete get(storage);
      }
    }
    static constexpr Operations operations{call, relocate, destroy};
  };

  void take(Function& other) noexcept {
    operations_ = std::exchange(other.operations_, nullptr);
    if (operations_ != nullptr) operations_->relocate(other.storage_, storage_);
  }

  const Operations* operations_ = nullptr;
  alignas(void*) std::byte storage_[capacity];
};

}  // namespace towpath
