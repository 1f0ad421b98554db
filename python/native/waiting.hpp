#pragma once

// Waits that hold no GIL and that Ctrl-C ends, and their forms for an event loop.
//
// Python runs signal handlers on the main thread alone, and only when asked. So that thread waits
// in slices, and asks between them.

#include <functional>
#include <memory>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/future.hpp>

#include "interpreter.hpp"

namespace towpath::python {

inline const Wait no_wait{Duration::zero()};

/// From seconds; `Duration::max()` for `None`.
[[nodiscard]] Duration duration_of(py::handle seconds, std::string_view what);
/// From a timeout in seconds, with its clock started.
[[nodiscard]] Wait wait_of(py::handle timeout);
[[nodiscard]] double seconds_of(Duration duration) noexcept;

/// Repeats `attempt`, without the GIL, at each notice. False if the time ran out first.
bool wait_for(detail::Signal& signal, const Wait& wait, const std::function<bool()>& attempt);

using Operation = std::function<Status(const Wait&)>;

/// Runs `operation` once, without the GIL. For the main thread another stands in, and is stopped if
/// a signal handler raises.
Status block(const Wait& wait, const Operation& operation);
/// The same for one that has done nothing when its time runs out. A short wait needs no stand-in.
Status block_repeatable(const Wait& wait, const Operation& operation);

/// A future of any type.
class Pending {
 public:
  /// `convert` makes the value into Python's, when that is asked for.
  template <typename T, typename Convert>
    requires(!std::is_void_v<T>)
  Pending(Future<T> future, Convert convert)
      : core_{detail::Access::core(future)},
        read_{[future = std::move(future), convert = std::move(convert)]() -> py::object {
          return convert(checked(future.result()));
        }} {}
  explicit Pending(Future<void> future, std::function<py::object()> finish = {});

  /// False if the time ran out first.
  [[nodiscard]] bool wait(const Wait& wait) const;
  /// Waits, and cancels the work if that is interrupted.
  [[nodiscard]] py::object result() const;
  [[nodiscard]] detail::FutureCore& core() const noexcept { return *core_.operator->(); }

 private:
  detail::FutureRef core_;
  std::function<py::object()> read_;
};

/// For an operation that the library has no `_async` form of. It must hold no Python object.
[[nodiscard]] Future<void> in_background(const Wait& wait, Operation operation);

/// Runs `operation` and returns what `finish` then makes, or with `is_async` a `Pending` of that.
[[nodiscard]] py::object run_or_start(bool is_async, const Wait& wait, Operation operation,
                                      std::function<py::object()> finish = {});

/// Ready at the signal's next notice. Ask for it before looking at what the signal is about.
[[nodiscard]] Pending next_notice(std::shared_ptr<detail::Signal> signal);

void bind_waiting(py::module_& module);

}  // namespace towpath::python
