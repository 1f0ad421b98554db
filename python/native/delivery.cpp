#include <unordered_set>

#include "arguments.hpp"
#include "object.hpp"
#include "subscription.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

/// Those with a lease and no outcome.
std::unordered_set<Delivered*>& lent_deliveries() {
  static auto* const all = new std::unordered_set<Delivered*>;
  return *all;
}

Delivered& looked_at(PyObject* self) {
  Delivered& delivery = Class<Delivered>::of(self);
  if (std::exchange(delivery.is_unread, false)) delivery.lease.mark_read();
  return delivery;
}

PyObject* delivery_value(PyObject* self, void* /*closure*/) {
  return looked_at(self).value.inc_ref().ptr();
}

using Fact = py::object (*)(const MessageInfo& info);

PyObject* delivery_fact(PyObject* self, void* fact) {
  return guarded([&] {
    const Delivered& delivery = looked_at(self);
    return reinterpret_cast<Fact>(fact)(
        detail::Access::make<MessageInfo>(delivery.run, delivery.index));
  });
}

PyGetSetDef fact(const char* name, Fact read, const char* doc) {
  return {name, delivery_fact, nullptr, doc, reinterpret_cast<void*>(read)};
}

/// For the outcomes that the user chooses.
Delivered::Duty duty_of(PyObject* self, bool may_come_again) {
  Delivered& delivery = Class<Delivered>::of(self);
  if (delivery.was_abandoned) {
    throw Exception{Errc::closed,
                    "this delivery has gone back, because its loop ended or its bus closed first; "
                    "settle it before that"};
  }
  return delivery.take_duty(may_come_again);
}

PyObject* delivery_settle(PyObject* self, PyObject* /*nothing*/) {
  return guarded([&] { return duty_of(self, false)->settle(), py::none{}; });
}

PyObject* delivery_retry(PyObject* self, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"pause", nullptr};
  PyObject* pause = Py_None;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:retry", const_cast<char**>(names),
                                  &pause) == 0) {
    return nullptr;
  }
  return guarded([&] {
    std::optional<Duration> chosen;
    if (pause != Py_None) chosen = std::max(duration_of(pause, "pause"), Duration::zero());
    duty_of(self, true)->retry(chosen);
    return py::none{};
  });
}

PyObject* delivery_reject(PyObject* self, PyObject* reason) {
  return guarded([&] {
    const Error why{Errc::rejected, text_of(reason, "the reason")};
    duty_of(self, false)->fail(why);
    return py::none{};
  });
}

/// How a handler ended: with an exception, or `None`.
PyObject* delivery_conclude(PyObject* self, PyObject* exception) {
  return guarded([&] {
    if (exception == Py_None) {
      Class<Delivered>::of(self).take_duty(false)->succeed();
    } else {
      const Error why = to_error(exception);
      Class<Delivered>::of(self).take_duty(true)->fail(why);
    }
    return py::none{};
  });
}

PyObject* delivery_enter(PyObject* self, PyObject* /*nothing*/) {
  looked_at(self);
  return py::handle{self}.inc_ref().ptr();
}

PyObject* delivery_exit(PyObject* self, PyObject* arguments) {
  PyObject* kind = nullptr;
  PyObject* exception = nullptr;
  PyObject* traceback = nullptr;
  if (PyArg_UnpackTuple(arguments, "__exit__", 3, 3, &kind, &exception, &traceback) == 0) {
    return nullptr;
  }
  return delivery_conclude(self, exception);
}

PyObject* delivery_repr(PyObject* self) {
  const Delivered& delivery = Class<Delivered>::of(self);
  return PyUnicode_FromFormat("<Delivery on %s: %.200R>", delivery.run.origin->topic.c_str(),
                              delivery.value.ptr());
}

constexpr const char* delivery_documentation =
    R"(A received message, which its publisher keeps until it is settled.

It is settled by `settle()`, by going on to the next delivery of a loop, by leaving
`with delivery:` normally, or by the return of a drain's handler. An exception, leaving a loop
early and garbage collection are failed attempts, after which it comes again. The first outcome
counts, and the value stays readable afterwards.)";

using Info = const MessageInfo&;

PyGetSetDef delivery_attributes[] = {
    {"value", delivery_value, nullptr, "What was sent.", nullptr},
    fact(
        "topic", [](Info info) { return to_str(info.topic()); },
        "The one that it was sent on, whatever the pattern."),
    fact(
        "id", [](Info info) { return id_to_python(info.id()); },
        "Names the message for good: a repeat has the same."),
    fact(
        "key", [](Info info) { return to_str(info.key()); }, "Empty if it has none."),
    fact(
        "headers", [](Info info) -> py::object { return user_headers(info.headers()); },
        "The sender's own, with the first of each name."),
    fact(
        "traceparent", [](Info info) { return to_str(info.traceparent()); },
        "Empty if it has none."),
    fact(
        "attempt", [](Info info) -> py::object { return py::int_{info.attempt()}; },
        "Which try this is, from 1. Those of other members count too."),
    fact(
        "redelivered", [](Info info) -> py::object { return py::bool_{info.redelivered()}; },
        "It may have been handled before: whoever held it was lost, or took too long."),
    fact(
        "sent_at",
        [](Info info) -> py::object {
          return py::float_{seconds_of(info.sent_at().time_since_epoch())};
        },
        "The sender's `time.time()`, to about a millisecond."),
    fact(
        "peer", [](Info info) { return to_str(info.peer()); }, "The name of the sending bus."),
    fact(
        "peer_key", [](Info info) { return to_str(info.peer_key()); },
        "Its proven public key in Z85; empty on a link without keys."),
    fact(
        "type", [](Info info) { return to_str(to_string(info.type())); },
        "The publisher's type, for people."),
    {}};

}  // namespace

Delivered::~Delivered() {
  if (lender) is_unread ? take_duty(true)->give_back() : abandon();
}

Delivered::Duty Delivered::take_duty(bool may_come_again) {
  if (loop != nullptr) return {nullptr, std::exchange(loop, nullptr)->lend_current(may_come_again)};
  if (lender) lent_deliveries().erase(this);
  return {std::move(lender), std::move(lease)};
}

void Delivered::abandon() {
  if (loop == nullptr && !lender) return;
  was_abandoned = true;
  take_duty(true)->fail({Errc::failed, "its consumer stopped without settling it"});
}

py::object deliver(const std::shared_ptr<Subscribing>& from, detail::Lease lease,
                   const Holder& holder, bool is_drained, bool& holds_up) {
  Result<py::object> value = from->decode(lease.run(), lease.run().begin);
  if (!value) {
    holds_up = lease.refuse(value.error());
    return {};
  }
  py::object made = Class<Delivered>::make();
  Delivered& delivery = Class<Delivered>::of(made);
  delivery.value = *std::move(value);
  delivery.run = lease.run();
  delivery.index = delivery.run.begin;
  delivery.lender = from;
  delivery.lease = std::move(lease);
  delivery.holder = holder;
  delivery.is_drained = is_drained;
  delivery.is_unread = delivery.run.batch_size > 0;
  lent_deliveries().insert(&delivery);
  return made;
}

void abandon_deliveries(py::handle bus, const Holder& closer, bool is_leaving) {
  auto& lent = lent_deliveries();
  for (Delivered* const delivery : std::vector<Delivered*>{lent.begin(), lent.end()}) {
    if (lent.contains(delivery) && delivery->lender->belongs_to(bus) &&
        delivery->holder.is_held_up_by(closer) && (is_leaving || delivery->is_drained)) {
      delivery->abandon();
    }
  }
}

void bind_delivery(py::module_& module) {
  static PyMethodDef methods[] = {
      method("settle", delivery_settle, METH_NOARGS, "settle($self, /)\n--\n\nIt was handled."),
      method("retry", delivery_retry, METH_VARARGS | METH_KEYWORDS,
             "retry($self, /, pause=None)\n--\n\n"
             "This attempt failed. It comes again after the back-off, or after `pause` seconds."),
      method("reject", delivery_reject, METH_O,
             "reject($self, reason, /)\n--\n\n"
             "It cannot be handled: its publisher is told `reason`, and nobody tries again."),
      method("_conclude", delivery_conclude, METH_O),
      method("__enter__", delivery_enter, METH_NOARGS),
      method("__exit__", delivery_exit, METH_VARARGS),
      method("__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS),
      {}};
  Class<Delivered>::define(module, "towpath.Delivery",
                           {documentation(delivery_documentation), slot(Py_tp_repr, delivery_repr),
                            slot(Py_tp_methods, methods), slot(Py_tp_getset, delivery_attributes)});
}

}  // namespace towpath::python
