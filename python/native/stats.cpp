#include "stats.hpp"

#include "waiting.hpp"

namespace towpath::python {
namespace {

class Record {
 public:
  Record& set(const char* name, py::handle value) {
    fields_[name] = value;
    return *this;
  }
  Record& set(const char* name, std::uint64_t count) { return set(name, py::int_{count}); }
  Record& set(const char* name, bool flag) { return set(name, py::bool_{flag}); }
  Record& set(const char* name, const std::string& text) { return set(name, to_str(text)); }
  Record& set(const char* name, Duration time) { return set(name, py::float_{seconds_of(time)}); }
  Record& set(const char* name, const Ledger& ledger) {
    return set(name, Record{}
                         .set("accepted", ledger.accepted)
                         .set("handled", ledger.handled)
                         .set("reported", ledger.reported)
                         .set("dropped", ledger.dropped)
                         .set("pending", ledger.pending)
                         .as("Ledger"));
  }
  Record& set(const char* name, const Histogram& histogram) {
    py::list bounds;
    py::list counts;
    for (const Duration bound : Histogram::bounds) bounds.append(seconds_of(bound));
    for (const std::uint64_t count : histogram.counts) counts.append(count);
    return set(name, Record{}
                         .set("bounds", bounds)
                         .set("counts", counts)
                         .set("sum", histogram.sum)
                         .as("Histogram"));
  }

  [[nodiscard]] py::object as(const char* name) const {
    return adopt(PyObject_Call(record_class(name).ptr(), py::tuple{}.ptr(), fields_.ptr()));
  }

 private:
  py::dict fields_;
};

}  // namespace

py::object to_python(const DestinationStats& stats) {
  return Record{}
      .set("name", stats.name)
      .set("is_group", stats.is_group)
      .set("members", stats.members)
      .set("ledger", stats.ledger)
      .set("retries", stats.retries)
      .set("expired", stats.expired)
      .set("missed", stats.missed)
      .set("parked", stats.parked)
      .set("oldest_pending", stats.oldest_pending)
      .set("waiting_for", stats.waiting_for)
      .set("dead_letters", stats.dead_letters)
      .as("DestinationStats");
}

py::object to_python(const StoreStats& stats) {
  return Record{}
      .set("folder", stats.folder)
      .set("bytes", stats.bytes)
      .set("limit_bytes", stats.limit_bytes)
      .set("first", stats.first)
      .set("stored", stats.stored)
      .set("synced", stats.synced)
      .set("dead_letters", stats.dead_letters)
      .set("syncs", stats.syncs)
      .set("sync_time", stats.sync_time)
      .set("error", stats.error)
      .as("StoreStats");
}

py::object to_python(const PublisherStats& stats) {
  return Record{}
      .set("topic", stats.topic)
      .set("type", stats.type)
      .set("id", stats.id)
      .set("sent", stats.sent)
      .set("sent_bytes", stats.sent_bytes)
      .set("held", stats.held)
      .set("unrouted", stats.unrouted)
      .set("unsettled_bytes", stats.unsettled_bytes)
      .set("total", stats.total)
      .set("destinations", to_python(stats.destinations))
      .set("retries", stats.retries)
      .set("expired", stats.expired)
      .set("missed", stats.missed)
      .set("mismatches", stats.mismatches)
      .set("oldest_pending", stats.oldest_pending)
      .set("waiting_for", stats.waiting_for)
      .set("store", stats.store ? to_python(*stats.store) : py::none{})
      .as("PublisherStats");
}

py::object to_python(const SubscriptionStats& stats) {
  return Record{}
      .set("pattern", stats.pattern)
      .set("group", stats.group)
      .set("type", stats.type)
      .set("id", stats.id)
      .set("publishers", stats.publishers)
      .set("received", stats.received)
      .set("handled", stats.handled)
      .set("failed", stats.failed)
      .set("dropped", stats.dropped)
      .set("returned", stats.returned)
      .set("pending", stats.pending)
      .set("pending_bytes", stats.pending_bytes)
      .set("handler_time", stats.handler_time)
      .set("retries", stats.retries)
      .set("set_aside", stats.set_aside)
      .set("expired", stats.expired)
      .set("missed", stats.missed)
      .set("mismatches", stats.mismatches)
      .set("last_error", stats.last_error)
      .set("is_tap", stats.is_tap)
      .as("SubscriptionStats");
}

py::object to_python(const PeerStats& stats) {
  return Record{}
      .set("name", stats.name)
      .set("id", stats.id)
      .set("address", stats.address)
      .set("key", stats.key)
      .set("connected", stats.connected)
      .set("reconnects", stats.reconnects)
      .set("bytes_sent", stats.bytes_sent)
      .set("bytes_received", stats.bytes_received)
      .set("shared_memory", stats.shared_memory)
      .as("PeerStats");
}

py::object to_python(const MethodStats& stats) {
  return Record{}
      .set("name", stats.name)
      .set("request_type", stats.request_type)
      .set("reply_type", stats.reply_type)
      .set("answered", stats.answered)
      .set("failed", stats.failed)
      .set("pending", stats.pending)
      .as("MethodStats");
}

py::object to_python(const Stats& stats) {
  return Record{}
      .set("name", stats.name)
      .set("id", stats.id)
      .set("publishers", to_python(stats.publishers))
      .set("subscriptions", to_python(stats.subscriptions))
      .set("methods", to_python(stats.methods))
      .set("peers", to_python(stats.peers))
      .set("events_dropped", stats.events_dropped)
      .as("Stats");
}

py::object to_python(const Forgotten& forgotten) {
  return Record{}
      .set("peer", forgotten.peer)
      .set("topic", forgotten.topic)
      .set("pending", forgotten.pending.value_or(0))
      .set("error", forgotten.pending ? py::none{} : to_exception(forgotten.pending.error()))
      .as("Forgotten");
}

}  // namespace towpath::python
