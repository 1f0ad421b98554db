#include "waiting.hpp"

#include <fmt/core.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cmath>
#include <mutex>
#include <vector>

#include "object.hpp"

namespace towpath::python {
namespace {

/// How long Ctrl-C may go unnoticed.
constexpr Duration wait_slice = std::chrono::milliseconds{50};
/// How long tasks that never have to wait may keep an event loop to themselves.
constexpr Duration loop_turn = std::chrono::milliseconds{1};

void run_signal_handlers() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set{};
}

/// Repeats `step`, which waits as long as it is told to, until it is true or the time has run out.
template <typename Step>
bool in_slices(const Wait& wait, Step step) {
  const Time deadline = wait.deadline();
  if (!is_main_thread()) return without_gil([&] { return step(Wait{deadline}); });
  for (;;) {
    const Time end = std::min(deadline, Clock::now() + wait_slice);
    if (without_gil([&] { return step(Wait{end}); })) return true;
    run_signal_handlers();
    if (end == deadline) return false;
  }
}

/// A wait for one notice, which holds no thread.
class Notice final : public detail::Waiter {
 public:
  explicit Notice(std::shared_ptr<detail::Signal> signal) : signal_{std::move(signal)} {}

  static Future<void> start(const std::shared_ptr<Notice>& self) {
    Future<void> future = self->promise_.future();
    detail::on_cancel(self->promise_, [weak = std::weak_ptr{self}] {
      const std::shared_ptr<Notice> notice = weak.lock();
      if (!notice || !notice->claim()) return;
      notice->signal_->remove(notice->entry_);
      notice->wake();
    });
    self->while_listed_ = self;
    if (!self->signal_->add(self->entry_, self->signal_->prepare())) self->wake();
    return future;
  }

 private:
  void wake() noexcept override {
    const std::shared_ptr<Notice> self = std::move(while_listed_);
    promise_.set_value();
  }

  std::shared_ptr<detail::Signal> signal_;
  Promise<void> promise_;
  detail::Entry entry_{.waiter = this};
  std::shared_ptr<Notice> while_listed_;
};

/// Tells an event loop which futures are ready, through a descriptor and without the GIL.
class Waker : public std::enable_shared_from_this<Waker> {
 public:
  Waker() : descriptor_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    if (descriptor_ < 0) adopt(PyErr_SetFromErrno(PyExc_OSError));
  }
  ~Waker() { ::close(descriptor_); }
  Waker(const Waker&) = delete;
  Waker& operator=(const Waker&) = delete;

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

  void watch(const Pending& pending, std::uint64_t token) {
    pending.core().when_ready([weak = weak_from_this(), token] {
      if (const std::shared_ptr<Waker> self = weak.lock()) self->add(token);
    });
  }

  py::list take() {
    eventfd_t count = 0;
    ::eventfd_read(descriptor_, &count);  // first, so that no later write is lost
    std::unique_lock lock{mutex_};
    const std::vector<std::uint64_t> ready = std::exchange(ready_, {});
    lock.unlock();
    py::list tokens;
    for (const std::uint64_t token : ready) tokens.append(token);
    return tokens;
  }

 private:
  void add(std::uint64_t token) {
    std::unique_lock lock{mutex_};
    ready_.push_back(token);
    const bool is_first = ready_.size() == 1;
    lock.unlock();
    if (is_first) ::eventfd_write(descriptor_, 1);
  }

  int descriptor_;
  std::mutex mutex_;
  std::vector<std::uint64_t> ready_;
};

PyObject* is_turn_over(PyObject* /*module*/, PyObject* /*nothing*/) {
  static thread_local Time turn_end;
  const Time now = Clock::now();
  if (now < turn_end) Py_RETURN_FALSE;
  turn_end = now + loop_turn;
  Py_RETURN_TRUE;
}

}  // namespace

Duration duration_of(py::handle seconds, std::string_view what) {
  if (seconds.is_none()) return Duration::max();
  const double number = PyFloat_AsDouble(seconds.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    throw wrong_type(what, "a number of seconds", seconds);
  }
  if (std::isnan(number)) throw Exception{Errc::invalid_argument, fmt::format("{} is NaN", what)};
  const Duration size = detail::clamped(std::chrono::duration<double>{std::abs(number)});
  return number < 0 ? -size : size;
}

Wait wait_of(py::handle timeout) { return Wait{duration_of(timeout, "timeout")}.started(); }

double seconds_of(Duration duration) noexcept {
  return std::chrono::duration<double>{duration}.count();
}

bool wait_for(detail::Signal& signal, const Wait& wait, const std::function<bool()>& attempt) {
  if (wait.is_try()) return false;
  return in_slices(wait, [&](const Wait& slice) {
    return detail::retry(signal, slice, [&] { return attempt(); }) == Errc::ok;
  });
}

Status block(const Wait& wait, const Operation& operation) {
  if (!is_main_thread()) return without_gil([&] { return operation(wait); });
  const Future<void> done =
      in_background(wait, [&](const Wait& limit) { return operation(limit); });
  try {
    in_slices({}, [&](const Wait& slice) { return done.wait(slice).has_value(); });
  } catch (const std::exception&) {
    done.cancel();
    static_cast<void>(without_gil([&] { return done.result(); }));  // it uses the caller's frame
    throw;
  }
  return done.result();
}

Status block_repeatable(const Wait& wait, const Operation& operation) {
  if (is_main_thread()) {
    const Time end = std::min(wait.deadline(), Clock::now() + wait_slice);
    Status status = without_gil([&] { return operation(end); });
    const bool was_cut_short = end < wait.deadline() && Clock::now() >= end;
    if (status.code() != Errc::timed_out || !was_cut_short) return status;
    run_signal_handlers();
  }
  return block(wait, operation);
}

Pending::Pending(Future<void> future, std::function<py::object()> finish)
    : core_{detail::Access::core(future)},
      read_{[future = std::move(future), finish = std::move(finish)]() -> py::object {
        checked(future.result());
        return finish ? finish() : py::none{};
      }} {}

bool Pending::wait(const Wait& wait) const {
  return core_->ready() ||
         in_slices(wait, [&](const Wait& slice) { return core_->wait(slice) == Errc::ok; });
}

py::object Pending::result() const {
  try {
    static_cast<void>(wait({}));
  } catch (const std::exception&) {
    core_->cancel();
    throw;
  }
  release_dropped();
  return read_();
}

Future<void> in_background(const Wait& wait, Operation operation) {
  Promise<void> promise;
  Future<void> future = promise.future();
  start_thread(
      [promise = std::move(promise), deadline = wait.deadline(), operation = std::move(operation)] {
        promise.set_result(
            detail::capture([&] { return operation({deadline, promise.stop_token()}); }));
      });
  return future;
}

py::object run_or_start(bool is_async, const Wait& wait, Operation operation,
                        std::function<py::object()> finish) {
  if (is_async) {
    return py::cast(Pending{in_background(wait, std::move(operation)), std::move(finish)});
  }
  const Status status = block(wait, operation);
  release_dropped();
  checked(status);
  return finish ? finish() : py::none{};
}

Pending next_notice(std::shared_ptr<detail::Signal> signal) {
  return Pending{Notice::start(std::make_shared<Notice>(std::move(signal)))};
}

void bind_waiting(py::module_& module) {
  py::class_<Pending>{module, "Pending"}
      .def("ready", [](const Pending& self) { return self.core().ready(); })
      .def("cancel", [](const Pending& self) { self.core().cancel(); })
      .def("wait", [](const Pending& self, py::handle time) { return self.wait(wait_of(time)); })
      .def("result", &Pending::result);
  py::class_<Waker, std::shared_ptr<Waker>>{module, "Waker"}
      .def(py::init<>())
      .def("fileno", &Waker::descriptor)
      .def("watch", &Waker::watch)
      .def("take", &Waker::take);
  static PyMethodDef functions[] = {method("is_turn_over", is_turn_over, METH_NOARGS), {}};
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw py::error_already_set{};
}

}  // namespace towpath::python
