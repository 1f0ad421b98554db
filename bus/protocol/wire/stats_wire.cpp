#include "protocol/wire/stats_wire.hpp"

#include <algorithm>
#include <map>

#include "protocol/wire/control.hpp"
#include "protocol/wire/endian.hpp"
#include "stats_generated.h"

namespace towpath::protocol {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

wire::Ledger to_wire(const Ledger& ledger) {
  return {ledger.accepted, ledger.handled, ledger.reported, ledger.dropped, ledger.pending};
}

Ledger from_wire(const wire::Ledger* ledger) {
  if (ledger == nullptr) return {};
  return {ledger->accepted(), ledger->handled(), ledger->reported(), ledger->dropped(),
          ledger->pending()};
}

/// Cut, since many tables of a peer's may point at one long string.
std::string from_wire(const flatbuffers::String* text) {
  return std::string{text_of(text).substr(0, 2 * max_name_bytes)};
}

/// The same for a sentence.
std::string sentence_from(const flatbuffers::String* text) {
  return std::string{text_of(text).substr(0, 4 * max_reason_bytes)};
}

std::int64_t to_wire(Duration span) { return std::chrono::nanoseconds{span}.count(); }

/// Writes each type once, however many handles have it.
class TypeTable {
 public:
  std::uint32_t number_of(FlatBufferBuilder& out, const std::shared_ptr<const WireType>& type) {
    if (!type) return 0;
    const auto [entry, is_new] = numbers_.try_emplace(type.get(), tables.size() + 1);
    if (is_new) {
      const auto name = out.CreateString(type->name);
      const auto shape = out.CreateString(type->shape);
      const auto schema = out.CreateVector(
          reinterpret_cast<const std::uint8_t*>(type->schema.data()), type->schema.size());
      const auto description = out.CreateString(type->description);
      tables.push_back(wire::CreateStatsType(out, name, shape, schema, description));
    }
    return entry->second;
  }

  std::vector<Offset<wire::StatsType>> tables;

 private:
  std::map<const WireType*, std::uint32_t> numbers_;
};

using Types = std::vector<std::shared_ptr<const WireType>>;

std::shared_ptr<const WireType> read_type(const wire::StatsType& in) {
  return std::make_shared<const WireType>(WireType{
      std::string{text_of(in.name())}, std::string{text_of(in.shape())},
      SharedBytes::copy_of(bytes_of(in.schema())), std::string{text_of(in.description())}});
}

std::shared_ptr<const WireType> type_numbered(std::uint32_t number, const Types& types) {
  return number >= 1 && number <= types.size() ? types[number - 1] : nullptr;
}

template <typename Item, typename Write, typename... More>
auto write_each(FlatBufferBuilder& out, const std::vector<Item>& items, Write write,
                More&... more) {
  std::vector<decltype(write(out, items[0], more...))> tables;
  tables.reserve(items.size());
  for (const Item& item : items) tables.push_back(write(out, item, more...));
  return tables;
}

template <typename Table, typename Read, typename... More>
auto read_each(const flatbuffers::Vector<Offset<Table>>* tables, Read read, const More&... more) {
  std::vector<std::invoke_result_t<Read, const Table&, const More&...>> items;
  if (tables == nullptr) return items;
  for (const Table* table : *tables) items.push_back(read(*table, more...));
  return items;
}

auto write_destination(FlatBufferBuilder& out, const DestinationStats& in) {
  const wire::Ledger ledger = to_wire(in.ledger);
  return wire::CreateDestinationStatsDirect(
      out, in.name.c_str(), in.is_group, in.members, &ledger, in.retries, in.expired, in.missed,
      in.parked, to_wire(in.oldest_pending), in.waiting_for.c_str(), in.dead_letters);
}

DestinationStats read_destination(const wire::DestinationStats& in) {
  return {.name = from_wire(in.name()),
          .is_group = in.is_group(),
          .members = in.members(),
          .ledger = from_wire(in.ledger()),
          .retries = in.retries(),
          .expired = in.expired(),
          .missed = in.missed(),
          .parked = in.parked(),
          .oldest_pending = std::chrono::nanoseconds{in.oldest_pending_ns()},
          .waiting_for = sentence_from(in.waiting_for()),
          .dead_letters = in.dead_letters()};
}

Offset<wire::StoreStats> write_store(FlatBufferBuilder& out, const std::optional<StoreStats>& in) {
  if (!in) return 0;
  return wire::CreateStoreStatsDirect(out, in->folder.c_str(), in->bytes, in->limit_bytes,
                                      in->first, in->stored, in->synced, in->dead_letters,
                                      in->syncs, to_wire(in->sync_time), in->error.c_str());
}

std::optional<StoreStats> read_store(const wire::StoreStats* in) {
  if (in == nullptr) return std::nullopt;
  return StoreStats{.folder = sentence_from(in->folder()),
                    .bytes = in->bytes(),
                    .limit_bytes = in->limit_bytes(),
                    .first = in->first(),
                    .stored = in->stored(),
                    .synced = in->synced(),
                    .dead_letters = in->dead_letters(),
                    .syncs = in->syncs(),
                    .sync_time = std::chrono::nanoseconds{in->sync_ns()},
                    .error = sentence_from(in->error())};
}

auto write_publisher(FlatBufferBuilder& out, const PublisherStats& in, TypeTable& types) {
  const wire::Ledger total = to_wire(in.total);
  const auto destinations = write_each(out, in.destinations, write_destination);
  const std::uint32_t type = types.number_of(out, in.wire_type);
  return wire::CreatePublisherStatsDirect(out, in.topic.c_str(), in.type.c_str(), in.id, in.sent,
                                          in.sent_bytes, in.held, in.unrouted, in.unsettled_bytes,
                                          &total, &destinations, type, in.retries, in.expired,
                                          in.missed, in.mismatches, to_wire(in.oldest_pending),
                                          in.waiting_for.c_str(), write_store(out, in.store));
}

PublisherStats read_publisher(const wire::PublisherStats& in, const Types& types) {
  return {.topic = from_wire(in.topic()),
          .type = from_wire(in.type()),
          .id = in.id(),
          .sent = in.sent(),
          .sent_bytes = in.sent_bytes(),
          .held = in.held(),
          .unrouted = in.unrouted(),
          .unsettled_bytes = in.unsettled_bytes(),
          .total = from_wire(in.total()),
          .destinations = read_each(in.destinations(), read_destination),
          .wire_type = type_numbered(in.wire_type(), types),
          .retries = in.retries(),
          .expired = in.expired(),
          .missed = in.missed(),
          .mismatches = in.mismatches(),
          .oldest_pending = std::chrono::nanoseconds{in.oldest_pending_ns()},
          .waiting_for = sentence_from(in.waiting_for()),
          .store = read_store(in.store())};
}

auto write_subscription(FlatBufferBuilder& out, const SubscriptionStats& in, TypeTable& types) {
  const std::vector<std::uint64_t> counts{in.handler_time.counts.begin(),
                                          in.handler_time.counts.end()};
  const std::uint32_t type = types.number_of(out, in.wire_type);
  return wire::CreateSubscriptionStatsDirect(
      out, in.pattern.c_str(), in.group.c_str(), in.type.c_str(), in.id, in.publishers, in.received,
      in.handled, in.failed, in.dropped, in.returned, in.pending, in.pending_bytes, &counts,
      to_wire(in.handler_time.sum), type, in.retries, in.set_aside, in.expired, in.missed,
      in.mismatches, in.last_error.c_str(), in.is_tap);
}

SubscriptionStats read_subscription(const wire::SubscriptionStats& in, const Types& types) {
  Histogram times{.sum = std::chrono::nanoseconds{in.handler_ns()}};
  if (const auto* counts = in.handler_counts(); counts && counts->size() == times.counts.size()) {
    for (std::size_t i = 0; i < times.counts.size(); ++i) {
      times.counts[i] =
          load<std::uint64_t>(reinterpret_cast<const std::byte*>(counts->Data()) + 8 * i);
    }
  }
  return {.pattern = from_wire(in.pattern()),
          .group = from_wire(in.group()),
          .type = from_wire(in.type()),
          .id = in.id(),
          .publishers = in.publishers(),
          .received = in.received(),
          .handled = in.handled(),
          .failed = in.failed(),
          .dropped = in.dropped(),
          .returned = in.returned(),
          .pending = in.pending(),
          .pending_bytes = in.pending_bytes(),
          .handler_time = times,
          .wire_type = type_numbered(in.wire_type(), types),
          .retries = in.retries(),
          .set_aside = in.set_aside(),
          .expired = in.expired(),
          .missed = in.missed(),
          .mismatches = in.mismatches(),
          .last_error = sentence_from(in.last_error()),
          .is_tap = in.is_tap()};
}

auto write_method(FlatBufferBuilder& out, const MethodStats& in) {
  return wire::CreateMethodStatsDirect(out, in.name.c_str(), in.request_type.c_str(),
                                       in.reply_type.c_str(), in.answered, in.failed, in.pending);
}

MethodStats read_method(const wire::MethodStats& in) {
  return {from_wire(in.name()),
          from_wire(in.request_type()),
          from_wire(in.reply_type()),
          in.answered(),
          in.failed(),
          in.pending()};
}

auto write_peer(FlatBufferBuilder& out, const PeerStats& in) {
  return wire::CreatePeerStatsDirect(out, in.name.c_str(), in.id, in.address.c_str(),
                                     in.key.c_str(), in.connected, in.reconnects, in.bytes_sent,
                                     in.bytes_received, in.shared_memory);
}

PeerStats read_peer(const wire::PeerStats& in) {
  return {from_wire(in.name()), in.id(),         from_wire(in.address()), from_wire(in.key()),
          in.connected(),       in.reconnects(), in.bytes_sent(),         in.bytes_received(),
          in.shared_memory()};
}

/// The fewest bytes that these tables and their text take, unless some share their memory.
std::size_t least_size(const wire::Stats& in) {
  std::size_t size = 0;
  const auto count = [&](const auto*... texts) { size += (12 + ... + text_of(texts).size()); };
  const auto each = [](const auto* tables, auto visit) {
    for (std::uint32_t i = 0; tables != nullptr && i < tables->size(); ++i) visit(*tables->Get(i));
  };
  each(in.publishers(), [&](const wire::PublisherStats& one) {
    count(one.topic(), one.type(), one.waiting_for());
    if (one.store() != nullptr) count(one.store()->folder(), one.store()->error());
    each(one.destinations(), [&](const auto& to) { count(to.name(), to.waiting_for()); });
  });
  each(in.subscriptions(),
       [&](const auto& one) { count(one.pattern(), one.group(), one.type(), one.last_error()); });
  each(in.types(), [&](const wire::StatsType& one) {
    count(one.name(), one.shape(), one.description());
    size += bytes_of(one.schema()).size();
  });
  each(in.methods(),
       [&](const auto& one) { count(one.name(), one.request_type(), one.reply_type()); });
  each(in.peers(), [&](const auto& one) { count(one.name(), one.address(), one.key()); });
  return size;
}

}  // namespace

SharedBytes encode_stats(const Stats& stats) {
  FlatBufferBuilder out;
  TypeTable types;
  const auto publishers = write_each(out, stats.publishers, write_publisher, types);
  const auto subscriptions = write_each(out, stats.subscriptions, write_subscription, types);
  const auto methods = write_each(out, stats.methods, write_method);
  const auto peers = write_each(out, stats.peers, write_peer);
  out.Finish(wire::CreateStatsDirect(out, stats.name.c_str(), stats.id, &publishers, &subscriptions,
                                     &methods, &peers, stats.events_dropped, &types.tables));
  return SharedBytes::copy_of(finished_bytes(out));
}

Result<Stats> decode_stats(ByteView bytes) {
  const SharedBytes aligned = SharedBytes::copy_of(bytes);
  const auto* in = verified_root<wire::Stats>(aligned);
  if (in == nullptr || least_size(*in) > bytes.size()) {
    return violation("its statistics are malformed");
  }
  const Types types = read_each(in->types(), read_type);
  return Stats{from_wire(in->name()),
               in->id(),
               read_each(in->publishers(), read_publisher, types),
               read_each(in->subscriptions(), read_subscription, types),
               read_each(in->methods(), read_method),
               read_each(in->peers(), read_peer),
               in->events_dropped()};
}

}  // namespace towpath::protocol
