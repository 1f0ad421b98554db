#include "bus.hpp"

#include "arguments.hpp"
#include "security.hpp"
#include "stats.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

std::function<void(const Event&)> event_hook(py::handle hook) {
  return [hook = share(hook)](const Event& event) {
    with_gil([&] {
      call(hook.get(),
           {call(record_class("Event"),
                 {to_str(to_string(event.kind)), to_str(event.peer), to_str(event.topic),
                  to_str(to_string(event.cause)), to_str(event.message)})});
    });
  };
}

BusOptions bus_options(const Options& given) {
  BusOptions options;
  given.read("name", options.name);
  given.read("peer_timeout", options.peer_timeout);
  given.read("linger", options.linger);
  given.read("max_message_bytes", options.max_message_bytes);
  given.read("max_peers", options.max_peers);
  given.read("roll_call", options.roll_call);
  options.security = security_of(given);
  options.on_event = event_hook(given.find("on_event"));
  return options;
}

void connect(const BusHandle& self, py::handle address, py::handle server_key, bool is_all) {
  const ConnectOptions options{.server_keys = public_keys_of(server_key, "server_key")};
  const std::string text = text_of(address, "address");
  const Unlocked unlocked;
  is_all ? self.bus->connect_all(text, options) : self.bus->connect(text, options);
}

/// `ask` gives a `Result` of a vector, which Python gets as a list.
template <typename Ask>
py::object ask_peers(bool is_async, py::handle timeout, Ask ask) {
  const auto answers = std::make_shared<std::decay_t<decltype(*ask(Wait{}))>>();
  const auto operation = [ask, answers](const Wait& wait) {
    return ask(wait).transform([&](auto all) { *answers = std::move(all); });
  };
  return run_or_start(is_async, wait_of(timeout), operation,
                      [answers] { return to_python(*answers); });
}

}  // namespace

BusHandle::BusHandle(const py::dict& options)
    : bus{std::make_shared<Bus>(bus_options(Options{options}))} {}

void bind_bus(py::module_& module) {
  using Self = const BusHandle&;
  py::class_<BusHandle>{module, "Bus"}
      .def(py::init<const py::dict&>())
      .def("listen",
           [](Self self, py::handle address) {
             const std::string text = text_of(address, "address");
             return to_str(without_gil([&] { return self.bus->listen(text); }));
           })
      .def("connect", &connect)
      .def("disconnect",
           [](Self self, py::handle address, py::handle timeout, bool is_async) {
             return run_or_start(is_async, wait_of(timeout),
                                 [bus = self.bus, text = text_of(address, "address")](
                                     const Wait& wait) { return bus->disconnect(text, wait); });
           })
      .def("wait_for_peers",
           [](Self self, std::size_t count, py::handle timeout, bool is_async) {
             return run_or_start(is_async, wait_of(timeout),
                                 [bus = self.bus, count](const Wait& wait) {
                                   return bus->wait_for_peers(count, wait);
                                 });
           })
      .def("keyring", [](Self self) { return self.bus->keyring(); })
      .def("stats", [](Self self) { return to_python(self.bus->stats()); })
      .def("peer_stats",
           [](Self self, py::handle timeout, bool is_async) {
             return ask_peers(is_async, timeout,
                              [bus = self.bus](const Wait& wait) { return bus->peer_stats(wait); });
           })
      .def("forget_group",
           [](Self self, const std::string& pattern, const std::string& group, py::handle timeout,
              bool is_async) {
             return ask_peers(is_async, timeout,
                              [bus = self.bus, pattern, group](const Wait& wait) {
                                return bus->forget_group(pattern, group, wait);
                              });
           })
      .def("close", [](Self self, py::handle timeout, bool is_async) {
        return run_or_start(is_async, wait_of(timeout),
                            [bus = self.bus](const Wait& wait) { return bus->close(wait); });
      });
}

}  // namespace towpath::python
