#include <fmt/core.h>

#include <array>

#include "arguments.hpp"
#include "bus.hpp"
#include "codec.hpp"
#include "object.hpp"
#include "stats.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

using detail::RawPublisher;

struct Publishing {
  Publishing(const BusHandle& bus, py::handle topic, std::shared_ptr<Codec> of,
             const py::dict& options);
  /// Being collected gives nothing up: it stays until its messages are settled or its bus closes.
  /// A store keeps them instead, and is closed so that it can be opened again.
  ~Publishing() {
    const Future<void> flushed = has_store ? ready_future(Status{}) : raw->flush_async({});
    if (flushed.ready()) {
      dispose(std::move(raw));
    } else {
      detail::on_ready(flushed, [last = std::move(raw)](const Status& /*outcome*/) {});
    }
  }
  Publishing(const Publishing&) = delete;
  Publishing& operator=(const Publishing&) = delete;

  [[nodiscard]] bool must_sync(const Message& message, const Headers* headers) const {
    return has_store && raw->must_sync(message.encoded(), headers);
  }

  std::shared_ptr<Codec> codec;
  std::shared_ptr<RawPublisher> raw;
  bool has_store = false;
};

std::function<void(const Undelivered&)> undelivered_hook(py::handle hook, py::handle codec) {
  return [hook = share(hook), codec = share(codec)](const Undelivered& lost) {
    with_gil([&] {
      const Result<py::object> value = py::handle{codec.get()}.cast<Codec&>().decode(
          {lost.payload.view(), lost.payload.owner(), {}});
      const py::object report =
          call(record_class("UndeliveredMessage"),
               {value.value_or(py::none{}), to_str(lost.topic), id_to_python(lost.id),
                to_str(lost.headers.key), user_headers(lost.headers), to_str(lost.destination),
                to_exception(lost.reason), py::bool_{lost.may_have_been_handled}});
      call(hook.get(), {report});
    });
  };
}

Compression compression_of(const std::string& name) {
  if (name.empty()) return Compression::none;
  if (name == "lz4") return Compression::lz4;
  if (name == "zstd") return Compression::zstd;
  throw Exception{Errc::invalid_argument, "compression must be 'lz4', 'zstd' or None"};
}

Publishing::Publishing(const BusHandle& bus, py::handle topic, std::shared_ptr<Codec> of,
                       const py::dict& options)
    : codec{std::move(of)} {
  const Options given{options};
  PublisherOptions chosen;
  std::string compression;
  given.read("min_destinations", chosen.min_destinations);
  given.read("required_groups", chosen.required_groups);
  given.read("group_timeout", chosen.group_timeout);
  given.read("budget_bytes", chosen.budget_bytes);
  given.read("expire_after", chosen.expire_after);
  given.read("compression", compression);
  given.read("store_bytes", chosen.store_bytes);
  given.read("keep_last", chosen.keep_last);
  chosen.compression = compression_of(compression);
  if (const py::object folder = given.find("store")) {
    chosen.store = path_of(folder, "store");
    has_store = true;
  }
  if (const py::object hook = given.find("on_undelivered")) {
    chosen.on_undelivered = undelivered_hook(hook, py::cast(codec));
  }
  const std::string name = text_of(topic, "topic");
  raw = without_gil([&] {
    return std::make_shared<RawPublisher>(bus.engine(), name, codec->type(), std::move(chosen));
  });
}

// Sending

/// The base of Python's `Publisher`, so that `send` runs no Python.
struct Sender {
  std::shared_ptr<Publishing> publishing;
};

/// The value, the headers and the timeout.
constexpr std::array<const char*, 2 + header_arguments> send_keywords{
    "value", "key", "headers", "id", "traceparent", "expire_after", "timeout"};
using SendArguments = std::array<PyObject*, send_keywords.size()>;

SendArguments send_arguments(PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
  SendArguments arguments;
  arguments.fill(Py_None);
  if (count > 0) arguments[0] = given[0];
  for (Py_ssize_t index = 0; keywords != nullptr && index < PyTuple_GET_SIZE(keywords); ++index) {
    PyObject* const keyword = PyTuple_GET_ITEM(keywords, index);
    const auto found = std::find_if(send_keywords.begin() + 1, send_keywords.end(), [&](auto name) {
      return PyUnicode_CompareWithASCIIString(keyword, name) == 0;
    });
    if (found == send_keywords.end()) {
      throw py::type_error{fmt::format("send() got an unexpected keyword argument '{}'",
                                       text_of(keyword, "a keyword"))};
    }
    arguments[static_cast<std::size_t>(found - send_keywords.begin())] = given[count + index];
  }
  if (count != 1) throw py::type_error{"send() takes one value, and the rest by keyword"};
  return arguments;
}

/// Other threads need not wait while a message is copied, compressed or synced.
Status try_sending(bool takes_long, const auto& send) {
  return takes_long ? without_gil([&] { return send(no_wait); }) : send(no_wait);
}

/// `None` once it is queued. If it has to wait, with `is_async` a `Pending`.
py::object send_message(PyObject* self, PyObject* const* arguments, bool is_async) {
  const Publishing& publishing = *Class<Sender>::of(self).publishing;
  RawPublisher& raw = *publishing.raw;
  Message message;
  publishing.codec->encode(arguments[0], message);
  const std::optional<Headers> headers = headers_from(arguments + 1);
  const Duration timeout = duration_of(arguments[1 + header_arguments], "timeout");
  const auto send = [&](const Wait& wait) {
    return raw.send(message.encoded(), or_null(headers), wait);
  };

  const auto start = [&] {
    return py::cast(Pending{
        without_gil([&] { return raw.send_async(message.encoded(), or_null(headers), timeout); })});
  };
  const bool must_sync = publishing.must_sync(message, or_null(headers));
  if (is_async && must_sync) return start();
  Status sent = try_sending(must_sync || message.is_large(), send);
  if (sent.code() == Errc::timed_out && timeout > Duration::zero()) {
    if (is_async) return start();
    sent = block_repeatable(Wait{timeout}.started(), send);
  }
  checked(std::move(sent));
  return py::none{};
}

PyObject* send_blocking(PyObject* self, PyObject* const* given, Py_ssize_t count,
                        PyObject* keywords) {
  return guarded(
      [&] { return send_message(self, send_arguments(given, count, keywords).data(), false); });
}

PyObject* send_or_start(PyObject* self, PyObject* const* given, Py_ssize_t count) {
  return guarded([&] {
    if (count != std::ssize(send_keywords)) throw py::type_error{"expected seven arguments"};
    return send_message(self, given, true);
  });
}

PyObject* new_sender(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  return guarded([&] {
    auto publishing =
        py::reinterpret_borrow<py::tuple>(arguments)[0].cast<std::shared_ptr<Publishing>>();
    py::object made = Class<Sender>::make(type);
    Class<Sender>::of(made).publishing = std::move(publishing);
    return made;
  });
}

/// Waits for room, and gives a `Pending` of what becomes of the message; or with `is_async`, a
/// `Pending` of that.
py::object send_followed(const Publishing& self, RawPublisher::Until until, py::handle value,
                         const py::tuple& given, py::handle timeout, bool is_async) {
  Message message;
  self.codec->encode(value, message);
  const Wait wait = wait_of(timeout);
  const std::optional<Headers> headers = headers_from(given);
  const auto outcome = std::make_shared<Future<void>>();
  const Operation send = [raw = self.raw, until, bytes = message.kept(), headers,
                          outcome](const Wait& limit) {
    return raw->send_followed({bytes.view(), &bytes}, or_null(headers), until, limit)
        .transform([&](Future<void> future) { *outcome = std::move(future); });
  };
  const auto finish = [outcome] { return py::cast(Pending{*outcome}); };

  const bool must_sync = self.must_sync(message, or_null(headers));
  if (is_async && must_sync) return run_or_start(true, wait, send, finish);
  Status sent = try_sending(must_sync || message.is_large(), send);
  if (sent.code() == Errc::timed_out && !wait.is_try()) {
    if (is_async) return run_or_start(true, wait, send, finish);
    sent = block_repeatable(wait, send);
  }
  if (is_async) return py::cast(Pending{ready_future(std::move(sent)), finish});
  checked(std::move(sent));
  return finish();
}

auto followed(RawPublisher::Until until) {
  return [until](const Publishing& self, py::handle value, const py::tuple& headers,
                 py::handle timeout, bool is_async) {
    return send_followed(self, until, value, headers, timeout, is_async);
  };
}

auto for_dead_letters(Result<std::uint64_t> (RawPublisher::*clear)(std::string_view)) {
  return [clear](const Publishing& self, py::handle group) {
    const std::string name = group.is_none() ? "" : text_of(group, "group");
    if (name.empty() && !group.is_none()) {
      throw Exception{Errc::invalid_argument, "group is empty; for every group, give None"};
    }
    return checked(without_gil([&] { return (*self.raw.*clear)(name); }));
  };
}

/// A wait of the publisher's that may be repeated, from its two forms.
auto either(Status (RawPublisher::*blocking)(const Wait&),
            Future<void> (RawPublisher::*starting)(const Wait&)) {
  return [=](const Publishing& self, py::handle timeout, bool is_async) -> py::object {
    RawPublisher& raw = *self.raw;
    if (is_async) return py::cast(Pending{(raw.*starting)(wait_of(timeout))});
    const Status status =
        block_repeatable(wait_of(timeout), [&](const Wait& wait) { return (raw.*blocking)(wait); });
    release_dropped();
    checked(status);
    return py::none{};
  };
}

constexpr const char* send_documentation =
    R"(send($self, value, /, *, key=None, headers=None, id=None, traceparent=None, expire_after=None, timeout=None)
--

Queues `value`, waiting while the publisher's budget is used up.

Returning means queued, not yet handled: see `flush`. After an error nothing was queued.
Messages with equal `key`s are handled one at a time and in order, within a group by one
member. Receivers see `id` in place of the publisher's own.)";

}  // namespace

void bind_publisher(py::module_& module) {
  using Self = const Publishing&;
  py::class_<Publishing, std::shared_ptr<Publishing>>{module, "Publisher"}
      .def(py::init<const BusHandle&, py::handle, std::shared_ptr<Codec>, const py::dict&>())
      .def("send_tracked", followed(RawPublisher::Until::handled))
      .def("send_stored", followed(RawPublisher::Until::stored))
      .def("sync", either(&RawPublisher::sync, &RawPublisher::sync_async))
      .def("stored", [](Self self) { return self.raw->stored(); })
      .def("redrive", for_dead_letters(&RawPublisher::redrive))
      .def("purge", for_dead_letters(&RawPublisher::purge))
      .def("flush", either(&RawPublisher::flush, &RawPublisher::flush_async))
      .def("finish", either(&RawPublisher::finish, &RawPublisher::finish_async))
      .def("wait_for_subscribers",
           [](Self self, std::size_t count, py::handle timeout) {
             return Pending{self.raw->wait_for_subscribers_async(count, wait_of(timeout))};
           })
      .def("close",
           [](Self self, py::handle timeout, bool is_async) {
             return run_or_start(is_async, wait_of(timeout),
                                 [raw = self.raw](const Wait& wait) { return raw->close(wait); });
           })
      .def("forget_group",
           [](Self self, const std::string& group) { checked(self.raw->forget_group(group)); })
      .def("stats", [](Self self) { return to_python(self.raw->stats()); });

  static PyMethodDef methods[] = {
      method("send", send_blocking, METH_FASTCALL | METH_KEYWORDS, send_documentation),
      method("_send_or_start", send_or_start, METH_FASTCALL),
      method("__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS),
      {}};
  Class<Sender>::define(module, "towpath._native.Sender",
                        {slot(Py_tp_new, new_sender), slot(Py_tp_methods, methods)},
                        Py_TPFLAGS_BASETYPE);
}

}  // namespace towpath::python
