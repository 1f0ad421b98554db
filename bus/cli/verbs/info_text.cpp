#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "format/text.hpp"
#include "info_report.hpp"
#include "shell/console.hpp"
#include "text_table.hpp"

namespace towpath::cli {
namespace {

std::string rounded(double rate) {
  return fmt::format("{:.{}f}", rate, rate > 0 && rate < 10 ? 1 : 0);
}

std::string age_text(Duration age) {
  return age == Duration{} ? ""
                           : fmt::format("{:.1f} s", std::chrono::duration<double>{age}.count());
}

/// What the names in the other tables stand for.
TextTable layouts_in(const Stats& stats) {
  std::set<std::pair<std::string, std::string>> layouts;
  const auto add = [&](const auto& each) {
    if (!each.wire_type || each.wire_type->description.empty()) return;
    layouts.emplace(each.type, to_string(*each.wire_type));
  };
  std::ranges::for_each(stats.publishers, add);
  std::ranges::for_each(stats.subscriptions, add);
  TextTable table{"TYPE", "LAYOUT"};
  for (const auto& [name, layout] : layouts) table.add(name, layout);
  return table;
}

TextTable destinations_in(const Stats& stats) {
  TextTable table{"TOPIC",   "DESTINATION", "MEMBERS", "HANDLED", "BACKLOG", "OLDEST",
                  "RETRIES", "UNDELIVERED", "EXPIRED", "MISSED",  "PARKED"};
  for (const PublisherStats& publisher : stats.publishers) {
    for (const DestinationStats& each : publisher.destinations) {
      table.add(publisher.topic, (each.is_group ? "group " : "") + each.name, each.members,
                each.ledger.handled, each.ledger.pending, age_text(each.oldest_pending),
                each.retries, each.ledger.reported, each.expired, each.missed, each.parked);
    }
  }
  return table;
}

TextTable stores_in(const Stats& stats) {
  TextTable table{"TOPIC", "STORE",    "BYTES",     "LIMIT",
                  "KEPT",  "UNSYNCED", "MEAN SYNC", "DEAD LETTERS"};
  for (const PublisherStats& publisher : stats.publishers) {
    if (!publisher.store) continue;
    const StoreStats& store = *publisher.store;
    const double milliseconds = std::chrono::duration<double, std::milli>{store.sync_time}.count();
    table.add(publisher.topic, store.folder, store.bytes, store.limit_bytes,
              store.stored < store.first ? "" : fmt::format("{} to {}", store.first, store.stored),
              store.stored - store.synced,
              store.syncs == 0
                  ? ""
                  : fmt::format("{:.2f} ms", milliseconds / static_cast<double>(store.syncs)),
              store.dead_letters);
  }
  return table;
}

/// The counts that are not zero, such as "retries 3, expired 1".
std::string counts_text(std::initializer_list<std::pair<const char*, std::uint64_t>> counts) {
  std::string text;
  for (const auto& [name, count] : counts) {
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
  }
  return text;
}

/// Whatever waits or has gone wrong, a line for each. A healthy, idle bus has none.
TextTable troubles_in(const Stats& stats) {
  TextTable table{"ABOUT", "NOTE"};
  const auto add = [&](const std::string& about, const std::string& text) {
    if (!text.empty()) table.add(about, text);
  };
  for (const PublisherStats& each : stats.publishers) {
    const std::string about = "publisher of " + each.topic;
    add(about, each.waiting_for);
    for (const DestinationStats& destination : each.destinations) {
      add(about, destination.waiting_for);
      if (destination.dead_letters == 0) continue;
      add(about, fmt::format("{} has {}; `towpath store dead` lists them", destination.name,
                             counted(destination.dead_letters, "dead letter")));
    }
    add(about, counts_text({{"retries", each.retries},
                            {"expired", each.expired},
                            {"missed", each.missed},
                            {"type mismatches", each.mismatches}}));
  }
  for (const SubscriptionStats& each : stats.subscriptions) {
    const std::string about =
        fmt::format("{} {}{}{}", each.is_tap ? "tap on" : "subscription to", each.pattern,
                    each.group.empty() ? "" : " in ", each.group);
    add(about, counts_text({{"retries", each.retries},
                            {"set aside", each.set_aside},
                            {"expired", each.expired},
                            {"missed", each.missed},
                            {"type mismatches", each.mismatches}}));
    if (!each.last_error.empty()) add(about, "last error: " + each.last_error);
  }
  return table;
}

}  // namespace

std::string info_text(const Observation& peer) {
  TextTable topics{"PUBLISHES", "TYPE",    "SENT",        "RATE/S", "BACKLOG",
                   "OLDEST",    "DROPPED", "UNDELIVERED", "SLOWEST"};
  for (const PublisherStats& each : peer.now.publishers) {
    const DestinationStats* behind = slowest(each);
    topics.add(
        each.topic, each.type, each.sent, rounded(peer.rate(each)), each.held + each.total.pending,
        age_text(each.oldest_pending), each.total.dropped + each.unrouted, each.total.reported,
        behind == nullptr ? ""
                          : fmt::format("{} ({} behind)", behind->name, behind->ledger.pending));
  }
  TextTable subscriptions{"SUBSCRIBES", "GROUP",   "TYPE",    "HANDLED",
                          "RATE/S",     "BACKLOG", "DROPPED", "FAILED"};
  for (const SubscriptionStats& each : peer.now.subscriptions) {
    subscriptions.add(each.pattern, each.group, each.type, each.handled, rounded(peer.rate(each)),
                      each.pending, each.dropped, each.failed);
  }
  TextTable methods{"SERVES", "REQUEST", "REPLY", "ANSWERED", "RATE/S", "BACKLOG", "FAILED"};
  for (const MethodStats& each : peer.now.methods) {
    methods.add(each.name, each.request_type, each.reply_type, each.answered,
                rounded(peer.rate(each)), each.pending, each.failed);
  }
  TextTable peers{"PEER", "ADDRESS", "LINK", "RECONNECTS", "BYTES OUT", "BYTES IN"};
  for (const PeerStats& each : peer.now.peers) {
    const char* const link = each.shared_memory ? "shared memory" : each.connected ? "up" : "down";
    peers.add(each.name, each.address, link, each.reconnects, each.bytes_sent, each.bytes_received);
  }
  return printable(peer.now.name) + '\n' + topics.text() + destinations_in(peer.now).text() +
         stores_in(peer.now).text() + subscriptions.text() + troubles_in(peer.now).text() +
         layouts_in(peer.now).text() + methods.text() + peers.text();
}

}  // namespace towpath::cli
