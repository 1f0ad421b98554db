#include "stream.hpp"

#include "arguments.hpp"
#include "bus.hpp"
#include "codec.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

/// `None` once it is sent. If it has to wait, with `is_async` a `Pending`.
py::object send_item(const Stream& self, Codec& codec, py::handle value, py::handle timeout,
                     bool is_async) {
  Message item;
  codec.encode(value, item);
  const Wait wait = wait_of(timeout);
  const auto send = [&](const Wait& limit) {
    return detail::send_item(self.end, item.encoded(), limit);
  };
  Status sent = send(no_wait);
  if (sent.code() == Errc::timed_out && !wait.is_try()) {
    if (is_async) return py::cast(Pending{detail::send_item_async(self.end, item.encoded(), wait)});
    sent = block_repeatable(wait, send);
  }
  checked(std::move(sent));
  return py::none{};
}

/// A list of one item: empty after a whole stream, and `None` if the time ran out.
py::object take_item(const Stream& self, Codec& codec, py::handle timeout) {
  std::optional<Result<SharedBytes>> item;
  const auto has_answer = [&] { return (item = detail::take_item(*self.end)).has_value(); };
  if (!has_answer() && !wait_for(*detail::signal_of(*self.end), wait_of(timeout), has_answer)) {
    return py::none{};
  }
  py::list items;
  if (item->code() == Errc::closed) return items;
  const SharedBytes bytes = checked(*std::move(item));
  items.append(checked(codec.decode({bytes.view(), bytes.owner(), detail::limits_of(*self.end)})));
  return items;
}

}  // namespace

void bind_streams(py::module_& module) {
  using Self = const Stream&;
  py::class_<Stream>{module, "Stream"}
      .def("send", &send_item)
      .def("take", &take_item)
      .def("notice", [](Self self) { return next_notice(detail::signal_of(*self.end)); })
      .def("close", [](Self self) { detail::close_stream(*self.end); })
      .def("reply_headers",
           [](Self self) { return user_headers(detail::reply_headers_of(*self.end)); });
}

}  // namespace towpath::python
