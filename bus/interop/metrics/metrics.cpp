#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <limits>
#include <map>
#include <towpath/interop/metrics.hpp>
#include <utility>
#include <vector>

namespace towpath {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

/// Names come from peers. Prometheus drops a whole page for one byte that is not UTF-8, and its
/// format has no escape for a control character but the newline.
std::string label_text(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    rapidjson::MemoryStream stream{text.data(), text.size()};
    unsigned character = 0;
    const bool is_valid = rapidjson::UTF8<>::Decode(stream, &character);
    const std::size_t size = is_valid ? stream.Tell() : 1;
    const bool is_control = character < 0x20 || (character >= 0x7f && character <= 0x9f);
    out += is_valid && (!is_control || character == '\n') ? text.substr(0, size) : "\uFFFD";
    text.remove_prefix(size);
  }
  return out;
}

Labels with_label(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), label_text(value)});
  return labels;
}

class MetricsPage {
 public:
  void add(const Stats& bus) {
    const Labels labels = with_label({}, "bus", bus.name);
    gauge("peers", "Buses that have a session with this one.", labels, bus.peers.size());
    counter("events_dropped_total", "Events not passed to a hook that was far behind.", labels,
            bus.events_dropped);
    for (const PublisherStats& publisher : bus.publishers) add(labels, publisher);
    for (const SubscriptionStats& subscription : bus.subscriptions) add(labels, subscription);
    for (const MethodStats& method : bus.methods) add(labels, method);
    for (const PeerStats& peer : bus.peers) add(labels, peer);
  }

  std::string text() && {
    std::vector<prometheus::MetricFamily> families;
    for (auto& [name, family] : families_) {
      families.push_back(
          {"towpath_" + std::string{name}, std::string{family.help}, family.type, {}});
      for (auto& [labels, series] : family.series) {
        series.label = labels;
        families.back().metric.push_back(std::move(series));
      }
    }
    return prometheus::TextSerializer{}.Serialize(families);
  }

 private:
  struct Family {
    std::string_view help;
    prometheus::MetricType type;
    std::map<Labels, prometheus::ClientMetric> series = {};
  };

  void add(const Labels& bus, const PublisherStats& publisher) {
    const Labels labels = with_label(bus, "topic", publisher.topic);
    counter("publisher_sent_messages_total", "Messages that send took.", labels, publisher.sent);
    counter("publisher_sent_bytes_total", "Bytes that send took.", labels, publisher.sent_bytes);
    counter("publisher_handled_messages_total", "Messages handled, counted for each destination.",
            labels, publisher.total.handled);
    counter("publisher_undelivered_messages_total", "Messages reported as not handled.", labels,
            publisher.total.reported);
    counter("publisher_dropped_messages_total", "Messages dropped by a subscription's policy.",
            labels, publisher.total.dropped);
    counter("publisher_unrouted_messages_total", "Messages that had nowhere to go.", labels,
            publisher.unrouted);
    gauge("publisher_held_messages", "Messages waiting for a destination to appear.", labels,
          publisher.held);
    gauge("publisher_unsettled_bytes", "How much of the publisher's budget is in use.", labels,
          publisher.unsettled_bytes);
    for (const DestinationStats& destination : publisher.destinations) {
      const Labels to = with_label(labels, "destination", destination.name);
      gauge("destination_members", "Subscriptions in the destination.", to, destination.members);
      gauge("destination_pending_messages", "The destination's backlog.", to,
            destination.ledger.pending);
      counter("destination_handled_messages_total", "Messages that the destination handled.", to,
              destination.ledger.handled);
    }
  }

  void add(const Labels& bus, const SubscriptionStats& subscription) {
    const Labels labels =
        with_label(with_label(bus, "pattern", subscription.pattern), "group", subscription.group);
    gauge("subscription_publishers", "Matched publishers.", labels, subscription.publishers);
    counter("subscription_received_messages_total", "Messages that arrived.", labels,
            subscription.received);
    counter("subscription_handled_messages_total", "Messages settled as handled.", labels,
            subscription.handled);
    counter("subscription_failed_messages_total",
            "Messages rejected, unreadable or out of attempts.", labels, subscription.failed);
    counter("subscription_dropped_messages_total", "Messages dropped by policy.", labels,
            subscription.dropped);
    counter("subscription_returned_messages_total", "Messages handed back unstarted.", labels,
            subscription.returned);
    gauge("subscription_pending_messages", "Messages queued or running.", labels,
          subscription.pending);
    gauge("subscription_pending_bytes", "Bytes queued or running.", labels,
          subscription.pending_bytes);
    histogram("handler_duration_seconds", "How long handlers took.", labels,
              subscription.handler_time);
  }

  void add(const Labels& bus, const MethodStats& method) {
    const Labels labels = with_label(bus, "method", method.name);
    counter("method_answered_calls_total", "Calls that ended with a reply.", labels,
            method.answered);
    counter("method_failed_calls_total", "Calls that ended otherwise.", labels, method.failed);
    gauge("method_pending_calls", "Calls queued or running.", labels, method.pending);
  }

  void add(const Labels& bus, const PeerStats& peer) {
    const Labels labels = with_label(bus, "peer", peer.name);
    gauge("peer_connected", "Whether the peer's connection is up.", labels, peer.connected ? 1 : 0);
    counter("peer_reconnects_total", "Connections resumed.", labels, peer.reconnects);
    counter("peer_sent_bytes_total", "Bytes sent to the peer.", labels, peer.bytes_sent);
    counter("peer_received_bytes_total", "Bytes from the peer.", labels, peer.bytes_received);
  }

  prometheus::ClientMetric& series(std::string_view name, std::string_view help,
                                   prometheus::MetricType type, const Labels& labels) {
    return families_.try_emplace(name, Family{help, type}).first->second.series[labels];
  }

  void counter(std::string_view name, std::string_view help, const Labels& labels,
               std::uint64_t value) {
    series(name, help, prometheus::MetricType::Counter, labels).counter.value +=
        static_cast<double>(value);
  }

  void gauge(std::string_view name, std::string_view help, const Labels& labels,
             std::uint64_t value) {
    series(name, help, prometheus::MetricType::Gauge, labels).gauge.value +=
        static_cast<double>(value);
  }

  void histogram(std::string_view name, std::string_view help, const Labels& labels,
                 const Histogram& times) {
    using Seconds = std::chrono::duration<double>;
    auto& total = series(name, help, prometheus::MetricType::Histogram, labels).histogram;
    total.bucket.resize(times.counts.size());
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < times.counts.size(); ++i) {
      count += times.counts[i];
      total.bucket[i].cumulative_count += count;
      total.bucket[i].upper_bound = i < Histogram::bounds.size()
                                        ? Seconds{Histogram::bounds[i]}.count()
                                        : std::numeric_limits<double>::infinity();
    }
    total.sample_count += count;
    total.sample_sum += Seconds{times.sum}.count();
  }

  std::map<std::string_view, Family> families_;
};

}  // namespace

std::string prometheus_text(std::span<const Stats> buses) {
  MetricsPage page;
  for (const Stats& bus : buses) page.add(bus);
  return std::move(page).text();
}

std::string prometheus_text(const Stats& stats) { return prometheus_text(std::span{&stats, 1}); }

}  // namespace towpath
