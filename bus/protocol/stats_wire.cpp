#include "protocol/stats_wire.hpp"

#include <algorithm>

#include "protocol/control.hpp"
#include "protocol/endian.hpp"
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

template <typename Item, typename Write>
auto write_each(FlatBufferBuilder& out, const std::vector<Item>& items, Write write) {
  std::vector<decltype(write(out, items[0]))> tables;
  tables.reserve(items.size());
  for (const Item& item : items) tables.push_back(write(out, item));
  return tables;
}

template <typename Table, typename Read>
auto read_each(const flatbuffers::Vector<Offset<Table>>* tables, Read read) {
  std::vector<std::invoke_result_t<Read, const Table&>> items;
  if (tables == nullptr) return items;
  for (const Table* table : *tables) items.push_back(read(*table));
  return items;
}

auto write_destination(FlatBufferBuilder& out, const DestinationStats& in) {
  const wire::Ledger ledger = to_wire(in.ledger);
  return wire::CreateDestinationStatsDirect(out, in.name.c_str(), in.is_group, in.members, &ledger);
}

DestinationStats read_destination(const wire::DestinationStats& in) {
  return {from_wire(in.name()), in.is_group(), in.members(), from_wire(in.ledger())};
}

auto write_publisher(FlatBufferBuilder& out, const PublisherStats& in) {
  const wire::Ledger total = to_wire(in.total);
  const auto destinations = write_each(out, in.destinations, write_destination);
  return wire::CreatePublisherStatsDirect(out, in.topic.c_str(), in.type.c_str(), in.id, in.sent,
                                          in.sent_bytes, in.held, in.unrouted, in.unsettled_bytes,
                                          &total, &destinations);
}

PublisherStats read_publisher(const wire::PublisherStats& in) {
  return {from_wire(in.topic()),
          from_wire(in.type()),
          in.id(),
          in.sent(),
          in.sent_bytes(),
          in.held(),
          in.unrouted(),
          in.unsettled_bytes(),
          from_wire(in.total()),
          read_each(in.destinations(), read_destination)};
}

auto write_subscription(FlatBufferBuilder& out, const SubscriptionStats& in) {
  const std::vector<std::uint64_t> counts{in.handler_time.counts.begin(),
                                          in.handler_time.counts.end()};
  return wire::CreateSubscriptionStatsDirect(
      out, in.pattern.c_str(), in.group.c_str(), in.type.c_str(), in.id, in.publishers, in.received,
      in.handled, in.failed, in.dropped, in.returned, in.pending, in.pending_bytes, &counts,
      std::chrono::nanoseconds{in.handler_time.sum}.count());
}

SubscriptionStats read_subscription(const wire::SubscriptionStats& in) {
  Histogram times{.sum = std::chrono::nanoseconds{in.handler_ns()}};
  if (const auto* counts = in.handler_counts(); counts && counts->size() == times.counts.size()) {
    for (std::size_t i = 0; i < times.counts.size(); ++i) {
      times.counts[i] =
          load<std::uint64_t>(reinterpret_cast<const std::byte*>(counts->Data()) + 8 * i);
    }
  }
  return {from_wire(in.pattern()),
          from_wire(in.group()),
          from_wire(in.type()),
          in.id(),
          in.publishers(),
          in.received(),
          in.handled(),
          in.failed(),
          in.dropped(),
          in.returned(),
          in.pending(),
          in.pending_bytes(),
          times};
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
                                     in.bytes_received);
}

PeerStats read_peer(const wire::PeerStats& in) {
  return {from_wire(in.name()), in.id(),         from_wire(in.address()), from_wire(in.key()),
          in.connected(),       in.reconnects(), in.bytes_sent(),         in.bytes_received()};
}

/// The fewest bytes that these tables and their text take, unless some share their memory.
std::size_t least_size(const wire::Stats& in) {
  std::size_t size = 0;
  const auto count = [&](const auto*... texts) { size += (12 + ... + text_of(texts).size()); };
  const auto each = [](const auto* tables, auto visit) {
    for (std::uint32_t i = 0; tables != nullptr && i < tables->size(); ++i) visit(*tables->Get(i));
  };
  each(in.publishers(), [&](const wire::PublisherStats& one) {
    count(one.topic(), one.type());
    each(one.destinations(), [&](const wire::DestinationStats& to) { count(to.name()); });
  });
  each(in.subscriptions(), [&](const auto& one) { count(one.pattern(), one.group(), one.type()); });
  each(in.methods(),
       [&](const auto& one) { count(one.name(), one.request_type(), one.reply_type()); });
  each(in.peers(), [&](const auto& one) { count(one.name(), one.address(), one.key()); });
  return size;
}

}  // namespace

SharedBytes encode_stats(const Stats& stats) {
  FlatBufferBuilder out;
  const auto publishers = write_each(out, stats.publishers, write_publisher);
  const auto subscriptions = write_each(out, stats.subscriptions, write_subscription);
  const auto methods = write_each(out, stats.methods, write_method);
  const auto peers = write_each(out, stats.peers, write_peer);
  out.Finish(wire::CreateStatsDirect(out, stats.name.c_str(), stats.id, &publishers, &subscriptions,
                                     &methods, &peers, stats.events_dropped));
  return SharedBytes::copy_of(finished_bytes(out));
}

Result<Stats> decode_stats(ByteView bytes) {
  const SharedBytes aligned = SharedBytes::copy_of(bytes);
  const auto* in = verified_root<wire::Stats>(aligned);
  if (in == nullptr || least_size(*in) > bytes.size()) {
    return violation("its statistics are malformed");
  }
  return Stats{from_wire(in->name()),
               in->id(),
               read_each(in->publishers(), read_publisher),
               read_each(in->subscriptions(), read_subscription),
               read_each(in->methods(), read_method),
               read_each(in->peers(), read_peer),
               in->events_dropped()};
}

}  // namespace towpath::protocol
