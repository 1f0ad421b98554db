#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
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

/// `name` without a final `mark` and number.
std::string_view without_number(std::string_view name, char mark) {
  const std::size_t last = name.find_last_not_of("0123456789");
  const bool has_number = last != std::string_view::npos && last > 0 && last + 1 < name.size();
  return has_number && name[last] == mark ? name.substr(0, last) : name;
}

/// A bus's default name ends in its process id, which would start new series at each restart.
std::string_view lasting_name(std::string_view bus) { return without_number(bus, ':'); }

std::string_view lasting_name(const DestinationStats& destination) {
  if (destination.is_group) return destination.name;
  return lasting_name(without_number(destination.name, '/'));
}

class MetricsPage {
 public:
  void add(const Stats& bus) {
    const Labels labels = with_label({}, "bus", lasting_name(bus.name));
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
    return prometheus::TextSerializer{}.Serialize(families) + comments_;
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
    counter("publisher_dropped_messages_total", "Messages dropped by policy or expiry.", labels,
            publisher.total.dropped);
    counter("publisher_unrouted_messages_total", "Messages that had nowhere to go.", labels,
            publisher.unrouted);
    gauge("publisher_held_messages", "Messages waiting for a destination to appear.", labels,
          publisher.held);
    gauge("publisher_unsettled_bytes", "How much of the publisher's budget is in use.", labels,
          publisher.unsettled_bytes);
    counter("publisher_retries_total", "Failed attempts of its destinations' handlers.", labels,
            publisher.retries);
    counter("publisher_expired_messages_total", "Messages that expired.", labels,
            publisher.expired);
    counter("publisher_missed_messages_total", "Messages that a destination came too late for.",
            labels, publisher.missed);
    counter("publisher_type_mismatches_total", "Subscriptions refused for their type.", labels,
            publisher.mismatches);
    age("publisher_oldest_pending_seconds", "The age of the oldest held or pending message.",
        labels, publisher.oldest_pending);
    gauge("publisher_waiting", "Publishers that wait for a destination or the roll call.", labels,
          publisher.waiting_for.empty() ? 0 : 1);
    comment("waiting", labels, publisher.waiting_for);
    for (const DestinationStats& destination : publisher.destinations) add(labels, destination);
    if (!publisher.store) return;
    add(labels, *publisher.store);
    for (const DestinationStats& destination : publisher.destinations) {
      gauge("destination_dead_letters", "Messages that it gave up, which the store keeps.",
            with_label(labels, "destination", lasting_name(destination)), destination.dead_letters);
    }
  }

  void add(const Labels& labels, const StoreStats& store) {
    gauge("store_bytes", "What the store takes on disk.", labels, store.bytes);
    gauge("store_limit_bytes", "The most that it may take.", labels, store.limit_bytes);
    gauge("store_messages", "Messages that it keeps, handled or not.", labels,
          store.stored + 1 - std::min(store.first, store.stored + 1));
    gauge("store_unsynced_messages", "Messages that would not yet survive a power cut.", labels,
          store.stored - std::min(store.synced, store.stored));
    gauge("store_dead_letters", "Dead letters of all groups.", labels, store.dead_letters);
    counter("store_syncs_total", "Groups of messages written and synced.", labels, store.syncs);
    series("store_sync_seconds_total", "Time spent writing and syncing them.",
           prometheus::MetricType::Counter, labels)
        .counter.value += std::chrono::duration<double>{store.sync_time}.count();
    gauge("store_failing", "Stores that have failed, or whose disk is full.", labels,
          store.error.empty() ? 0 : 1);
    comment("store error", labels, store.error);
  }

  void add(const Labels& publisher, const DestinationStats& destination) {
    const Labels labels = with_label(publisher, "destination", lasting_name(destination));
    gauge("destination_members", "Subscriptions in the destination.", labels, destination.members);
    gauge("destination_pending_messages", "The destination's backlog.", labels,
          destination.ledger.pending);
    counter("destination_handled_messages_total", "Messages that the destination handled.", labels,
            destination.ledger.handled);
    counter("destination_undelivered_messages_total", "Messages given up and reported.", labels,
            destination.ledger.reported);
    counter("destination_retries_total", "Failed attempts of its handlers.", labels,
            destination.retries);
    counter("destination_expired_messages_total", "Messages that expired.", labels,
            destination.expired);
    counter("destination_missed_messages_total", "Messages that it came too late for.", labels,
            destination.missed);
    gauge("destination_parked_messages", "Messages that crash its members.", labels,
          destination.parked);
    age("destination_oldest_pending_seconds", "The age of its oldest pending message.", labels,
        destination.oldest_pending);
    comment("waiting", labels, destination.waiting_for);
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
    counter("subscription_dropped_messages_total", "Messages dropped by policy or expiry.", labels,
            subscription.dropped);
    counter("subscription_returned_messages_total", "Messages handed back unstarted.", labels,
            subscription.returned);
    gauge("subscription_pending_messages", "Messages queued or running.", labels,
          subscription.pending);
    gauge("subscription_pending_bytes", "Bytes queued or running.", labels,
          subscription.pending_bytes);
    counter("subscription_retries_total", "Failed attempts that were to be repeated.", labels,
            subscription.retries);
    gauge("subscription_set_aside_messages", "Messages that wait for a retry, or behind one.",
          labels, subscription.set_aside);
    counter("subscription_expired_messages_total", "Messages that expired.", labels,
            subscription.expired);
    counter("subscription_missed_messages_total", "Messages that it will never get.", labels,
            subscription.missed);
    counter("subscription_type_mismatches_total", "Publishers refused for their type.", labels,
            subscription.mismatches);
    comment("last error", labels, subscription.last_error);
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
    const Labels labels = with_label(bus, "peer", lasting_name(peer.name));
    gauge("peer_connected", "Peers of this name whose connection is up.", labels,
          peer.connected ? 1 : 0);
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

  /// Of equal labels, the greatest.
  void age(std::string_view name, std::string_view help, const Labels& labels, Duration value) {
    double& oldest = series(name, help, prometheus::MetricType::Gauge, labels).gauge.value;
    oldest = std::max(oldest, std::chrono::duration<double>{value}.count());
  }

  /// A sentence is for whoever reads the page. As a label, each new one would start a series.
  void comment(std::string_view kind, const Labels& labels, std::string_view sentence) {
    if (sentence.empty()) return;
    std::string line = "# " + std::string{kind};
    for (const auto& label : labels) {
      if (!label.value.empty()) line += ", " + label.name + " " + label.value;
    }
    line += ": " + label_text(sentence);
    std::ranges::replace(line, '\n', ' ');
    comments_ += line + '\n';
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
  std::string comments_;
};

}  // namespace

std::string prometheus_text(std::span<const Stats> buses) {
  MetricsPage page;
  for (const Stats& bus : buses) page.add(bus);
  return std::move(page).text();
}

std::string prometheus_text(const Stats& stats) { return prometheus_text(std::span{&stats, 1}); }

}  // namespace towpath
