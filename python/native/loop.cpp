#include <unordered_set>

#include "object.hpp"
#include "subscription.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

std::unordered_set<Loop*>& open_loops() {
  static auto* const all = new std::unordered_set<Loop*>;
  return *all;
}

PyObject* loop_next(PyObject* self) {
  return guarded([&] { return Class<Loop>::of(self).next({}); });
}

PyObject* loop_poll(PyObject* self, PyObject* /*nothing*/) {
  PyObject* const next = guarded([&] { return Class<Loop>::of(self).next(no_wait); });
  if (next == nullptr && PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_StopAsyncIteration);
  return next;
}

PyObject* loop_rest(PyObject* self, PyObject* /*nothing*/) {
  return guarded([&] { return Class<Loop>::of(self).rest(), py::none{}; });
}

}  // namespace

Loop::~Loop() { close(); }

void Loop::open(std::shared_ptr<Subscribing> from, std::shared_ptr<Lanes> lanes,
                std::uintptr_t task) {
  claim_ = from->raw().claim({});
  open_loops().insert(this);
  from_ = std::move(from);
  lanes_ = std::move(lanes);
  holder_.task = task;
  if (!lanes_) ++from_->loops;
}

void Loop::close() {
  if (!from_) return;
  break_off();
  open_loops().erase(this);
  if (!lanes_) --from_->loops;
  const std::shared_ptr<Subscribing> from = std::move(from_);
  claim_.reset();
  lanes_.reset();
}

void Loop::settle_current() {
  if (!current_) return;
  Delivered& last = Class<Delivered>::of(current_);
  if (std::exchange(last.loop, nullptr) != nullptr) {
    claim_->succeed();
  } else {
    last.take_duty(false)->settle();
  }
  const py::object spent = std::move(current_);
}

void Loop::rest() {
  if (!from_ || is_busy_) return;
  settle_current();
  if (claim_) claim_->rest();
}

void Loop::break_off() {
  if (!from_ || is_busy_) return;
  const py::object last = std::move(current_);
  if (last) Class<Delivered>::of(last).abandon();
  claim_->rest();
}

detail::Lease Loop::lend_current(bool rests) {
  detail::Lease lease = claim_->keep();
  if (rests) claim_->rest();
  return lease;
}

detail::Poll Loop::attempt(detail::Lease& lease, bool has_company) {
  using detail::Poll;
  if (lanes_ && lanes_->is_stopped()) return Poll::ended;
  const Poll poll = claim_->next();
  if (poll == Poll::ready && lanes_) lanes_->wake_others(from_->raw());
  if (poll != Poll::empty || !has_company) return poll;
  // Asking for a lease tells a group's publishers that one more worker is idle here.
  return from_->raw().take(lease, detail::Borrower::loop);
}

py::object Loop::deliver_claimed() {
  const detail::Run& run = claim_->run();
  Result<py::object> value = from_->decode(run, claim_->index());
  if (!value) {
    if (claim_->keep().refuse(value.error())) claim_->rest();
    return {};
  }
  py::object made = Class<Delivered>::make();
  Delivered& delivery = Class<Delivered>::of(made);
  delivery.value = *std::move(value);
  delivery.run = run;
  delivery.index = claim_->index();
  delivery.loop = this;
  return made;
}

py::object Loop::next(const Wait& wait) {
  using detail::Poll;
  if (is_busy_) throw py::value_error{"this loop is in use; give each thread a loop of its own"};
  if (!from_) return {};
  is_busy_ = true;
  holder_.thread = std::this_thread::get_id();
  try {
    settle_current();
    while (!current_) {
      const bool has_company = !lanes_ && from_->loops > 1;
      detail::Lease lease;
      Poll poll = attempt(lease, has_company);
      if (poll == Poll::empty && !wait_for(*from_->raw().readable(), wait, [&] {
            return (poll = attempt(lease, has_company)) != Poll::empty;
          })) {
        is_busy_ = false;
        return py::none{};
      }
      if (poll == Poll::ended) break;
      bool holds_up = false;
      current_ = lease.run().batch ? deliver(from_, std::move(lease), holder_, true, holds_up)
                                   : deliver_claimed();
    }
  } catch (const std::exception&) {
    is_busy_ = false;
    claim_->rest();
    throw;
  }
  is_busy_ = false;
  if (current_) return current_;
  const Status outcome = lanes_ ? Status{} : from_->raw().outcome();
  close();
  checked(outcome);
  return {};
}

bool Loop::is_held_up_by(py::handle bus, const Holder& closer) const noexcept {
  return from_->belongs_to(bus) && holder_.is_held_up_by(closer);
}

void break_off_loops(py::handle bus, const Holder& closer) {
  // Letting go of a delivery may run Python, which may end other loops.
  for (Loop* const loop : std::vector<Loop*>{open_loops().begin(), open_loops().end()}) {
    if (open_loops().contains(loop) && loop->is_held_up_by(bus, closer)) loop->break_off();
  }
}

void bind_loop(py::module_& module) {
  static PyMethodDef methods[] = {
      method("poll", loop_poll, METH_NOARGS), method("rest", loop_rest, METH_NOARGS), {}};
  Class<Loop>::define(module, "towpath._native.Loop",
                      {slot(Py_tp_iter, PyObject_SelfIter), slot(Py_tp_iternext, loop_next),
                       slot(Py_tp_methods, methods)});
}

}  // namespace towpath::python
