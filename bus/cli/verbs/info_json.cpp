#include <fmt/format.h>

#include "info_report.hpp"
#include "json_object.hpp"

namespace towpath::cli {
namespace {

/// What publishers and their destinations both tell.
template <typename Waiter>
void describe_waits(JsonObject& out, const Waiter& each) {
  out.raw("retries", each.retries).raw("expired", each.expired).raw("missed", each.missed);
  out.raw("oldest_pending_seconds", std::chrono::duration<double>{each.oldest_pending}.count());
  out.text("waiting_for", each.waiting_for);
}

void describe_destination(JsonObject& out, const DestinationStats& each) {
  out.text("name", each.name).raw("is_group", each.is_group).raw("members", each.members);
  out.raw("handled", each.ledger.handled).raw("backlog", each.ledger.pending);
  out.raw("dropped", each.ledger.dropped).raw("undelivered", each.ledger.reported);
  out.raw("dead_letters", each.dead_letters).raw("parked", each.parked);
  describe_waits(out, each);
}

std::string store_json(const StoreStats& store) {
  JsonObject out;
  out.text("folder", store.folder).raw("bytes", store.bytes).raw("limit_bytes", store.limit_bytes);
  out.raw("first", store.first).raw("stored", store.stored).raw("synced", store.synced);
  out.raw("dead_letters", store.dead_letters).raw("syncs", store.syncs);
  out.raw("sync_seconds", std::chrono::duration<double>{store.sync_time}.count());
  return out.text("error", store.error).json();
}

/// Null if the peer does not say.
void describe_layout(JsonObject& out, const std::shared_ptr<const WireType>& type) {
  type ? out.text("layout", to_string(*type)) : out.raw("layout", "null");
}

void describe_peer(JsonObject& out, const PeerStats& each) {
  out.text("name", each.name).text("address", each.address).text("key", each.key);
  out.raw("connected", each.connected).raw("reconnects", each.reconnects);
  out.raw("shared_memory", each.shared_memory);
  out.raw("bytes_sent", each.bytes_sent).raw("bytes_received", each.bytes_received);
}

}  // namespace

std::string info_json(const Observation& peer) {
  JsonObject bus;
  bus.text("name", peer.now.name).text("id", fmt::format("{:016x}", peer.now.id));
  bus.list("publishers", peer.now.publishers, [&](JsonObject& out, const PublisherStats& each) {
    out.text("topic", each.topic).text("type", each.type).raw("sent", each.sent);
    out.raw("sent_bytes", each.sent_bytes).raw("rate", peer.rate(each));
    out.raw("backlog", each.held + each.total.pending);
    out.raw("dropped", each.total.dropped + each.unrouted).raw("undelivered", each.total.reported);
    const DestinationStats* behind = slowest(each);
    behind == nullptr ? out.raw("slowest", "null") : out.text("slowest", behind->name);
    out.raw("held", each.held).raw("mismatches", each.mismatches);
    describe_waits(out, each);
    out.list("destinations", each.destinations, describe_destination);
    out.raw("store", each.store ? store_json(*each.store) : "null");
    describe_layout(out, each.wire_type);
  });
  bus.list(
      "subscriptions", peer.now.subscriptions, [&](JsonObject& out, const SubscriptionStats& each) {
        out.text("pattern", each.pattern).text("group", each.group).text("type", each.type);
        out.raw("publishers", each.publishers)
            .raw("handled", each.handled)
            .raw("rate", peer.rate(each));
        out.raw("backlog", each.pending).raw("dropped", each.dropped).raw("failed", each.failed);
        out.raw("retries", each.retries).raw("set_aside", each.set_aside);
        out.raw("expired", each.expired).raw("missed", each.missed);
        out.raw("mismatches", each.mismatches).text("last_error", each.last_error);
        out.raw("is_tap", each.is_tap);
        describe_layout(out, each.wire_type);
      });
  bus.list("methods", peer.now.methods, [&](JsonObject& out, const MethodStats& each) {
    out.text("name", each.name).text("request_type", each.request_type);
    out.text("reply_type", each.reply_type).raw("answered", each.answered);
    out.raw("rate", peer.rate(each)).raw("backlog", each.pending).raw("failed", each.failed);
  });
  bus.list("peers", peer.now.peers, describe_peer);
  return bus.json() + '\n';
}

}  // namespace towpath::cli
