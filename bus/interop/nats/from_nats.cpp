#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <towpath/bus/bus.hpp>

#include "engine/open_check.hpp"
#include "envelope.hpp"
#include "mailbox.hpp"
#include "outages.hpp"
#include "outlets.hpp"
#include "protocol/wire/names.hpp"
#include "stream.hpp"

namespace towpath {
namespace {

/// Messages that were pulled and are not settled yet.
constexpr std::size_t most_held = 4096;
constexpr std::size_t most_pulled = 1024;
constexpr std::size_t most_pulled_bytes = std::size_t{8} << 20;
/// The server answers every pull within this time, so silence means that it is lost.
constexpr Duration pull_time = std::chrono::seconds{1};
constexpr Duration longest_rest = std::chrono::milliseconds{100};
constexpr Duration time_to_settle = std::chrono::seconds{2};
/// Each batch of replies costs a round trip, so they are left to gather for this long after the
/// last.
constexpr Duration time_between_replies = std::chrono::milliseconds{25};
/// How much sooner than by this clock a subscriber may find that a message has expired.
constexpr Duration expiry_tolerance = std::chrono::milliseconds{10};

constexpr std::string_view handled_reply = "+ACK";
constexpr std::string_view again_reply = "-NAK";
constexpr std::string_view given_up_reply = "+TERM";
constexpr std::string_view working_reply = "+WPI";

std::string consumer_for(std::string_view subjects) {
  std::string name{subjects.substr(0, 64)};
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter > 'z' || std::isalnum(letter) == 0; }, '_');
  return fmt::format("towpath-{}-{:08x}", name,
                     XXH3_64bits(subjects.data(), subjects.size()) >> 32);
}

}  // namespace

// One thread does everything: libnats and the bus only post to its mailbox. One pull is under way
// at a time, and one that does not end as it should has lost messages. The bridge then connects
// anew, and lets JetStream take those back before it pulls again, so that they come first.
class FromNats::Impl {
 public:
  Impl(Bus& bus, std::string_view pattern, const NatsOptions& nats, FromNatsOptions options)
      : options_{std::move(options)},
        stream_{nats, pattern},
        outages_{nats, "the stream keeps its messages meanwhile"},
        outlets_{bus, pattern, options_.required_groups},
        is_bus_open_{detail::open_check(bus)} {
    if (options_.consumer.empty()) options_.consumer = consumer_for(stream_.subjects());
    nats::check_jetstream_name("consumer", options_.consumer);
    for (const std::string& group : options_.required_groups)
      protocol::check_name("group", group).or_throw();
    if (options_.ack_wait < longest_rest) {
      throw Exception{Errc::invalid_argument, "FromNatsOptions::ack_wait must be at least 100 ms"};
    }
  }
  ~Impl() { mailbox_.close(); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  Status run(const Wait& wait) {
    if (std::exchange(has_run_, true)) return Errc::closed;
    Status outcome = outages_.ride_out(
        wait, [&](nats::Connection& connection) { work(connection, wait); },
        [this] { return is_bus_open_(); });
    mailbox_.close();
    outlets_.close_all();
    if (outcome && !nats::has_ended(wait)) return Error{Errc::closed, "the bus is closed"};
    return outcome;
  }

  [[nodiscard]] std::uint64_t messages() const noexcept { return messages_; }

 private:
  /// A message's number in the stream, and when it was stored: a new stream uses the numbers again.
  using Place = std::pair<std::uint64_t, std::int64_t>;
  struct Unsent {
    Place place;
    nats::Message message;
    bool is_repeat = false;
  };

  void work(nats::Connection& connection, const Wait& wait) {
    begin(connection);
    while (!nats::has_ended(wait) && is_bus_open_()) {
      send_unsent(connection);
      if (replies_.size() >= most_replies_ ||
          Clock::now() >= std::min(next_replies_, next_reminder_))
        send_replies(connection);
      if (!pull_ && unsent_.empty() && held_.size() < most_held && Clock::now() >= pull_from_)
        pull(connection);
      const Time before = Clock::now();
      const Time until = replies_.empty() ? before + longest_rest : next_replies_;
      mailbox_.run(std::min(wait.deadline(), until), wait.stop_token());
      connection.require_open();
      // Bounded for each turn, since this process may have stood still.
      if (pull_) pull_->silence += std::min(Clock::now() - before, longest_rest);
      if (pull_ && pull_->silence > pull_time + outages_.patience()) complaint_ = "no answer";
      if (!complaint_.empty()) {
        connection.fail(
            fmt::format("cannot read from the stream {}: {}", stream_.name(), complaint_));
      }
    }
    // The last reminder may have missed messages that were on their way here. Without another,
    // JetStream would give those out again before the earlier ones.
    const Time end = Clock::now() + time_to_settle;
    for (const Time until : {std::min(Clock::now() + ack_wait_ / 4, end), end}) {
      while (unsettled_ > 0 && Clock::now() < until) mailbox_.run(until, {});
      mailbox_.run(Time{}, {});
      next_reminder_ = {};
      send_replies(connection);
    }
    connection.flush();
  }

  void begin(nats::Connection& connection) {
    const std::uint64_t generation = ++generation_;
    for (const Unsent& one : std::exchange(unsent_, {})) held_.erase(one.place);
    pull_.reset();
    complaint_.clear();
    open_stream(connection);
    mailbox_.run(Time{}, {});
    send_replies(connection);
    const auto consumer =
        stream_.open_consumer(connection, options_.consumer, options_.ack_wait, most_held);
    ack_wait_ = consumer.ack_wait;
    most_replies_ = consumer.window / 4;
    const auto is_answerable = [](const auto& entry) { return !entry.second.empty(); };
    const bool has_lost_some =
        std::cmp_greater(consumer.unacknowledged, std::ranges::count_if(held_, is_answerable));
    pull_from_ = Clock::now() + (has_lost_some ? ack_wait_ + ack_wait_ / 8 : Duration{});
    connection.open_inbox([this, generation, mailbox = mailbox_](nats::Message message) {
      mailbox.post([this, generation, message = std::move(message)]() mutable {
        if (generation == generation_) on_message(std::move(message));
      });
    });
  }

  /// False if it is another stream than before. A reply names only a message's number, so one for
  /// the old stream would acknowledge a message of the new one.
  bool open_stream(nats::Connection& connection) {
    const std::int64_t before = stream_.created();
    stream_.open(connection, false);
    if (stream_.created() == before) return true;
    replies_.clear();
    for (auto& [place, reply_to] : held_) reply_to.clear();
    return false;
  }

  // Pulling

  void pull(nats::Connection& connection) {
    const std::size_t count = std::min(most_pulled, most_held - held_.size());
    const std::string request =
        fmt::format(R"({{"batch":{},"max_bytes":{},"expires":{}}})", count,
                    std::max(most_pulled_bytes, 2 * connection.max_payload()),
                    std::chrono::nanoseconds{pull_time}.count());
    const std::string subject =
        fmt::format("$JS.API.CONSUMER.MSG.NEXT.{}.{}", stream_.name(), options_.consumer);
    pull_ = Pull{fmt::format("{}.{}", connection.inbox(), ++pulls_), count};
    connection.publish(*nats::make_message(subject, pull_->reply.c_str(), request));
  }

  void on_message(nats::Message message) {
    jsMsgMetaData* facts = nullptr;
    if (natsMsg_GetMetaData(&facts, message.get()) != NATS_OK) return on_status(*message);
    const Place place{facts->Sequence.Stream, facts->Timestamp};
    const bool is_repeat = facts->NumDelivered > 1;
    jsMsgMetaData_Destroy(facts);
    if (pull_) pull_->silence = {};
    if (pull_ && --pull_->wanted == 0) pull_.reset();
    // One that comes again while it is held is only answered at its new address.
    if (held_.insert_or_assign(place, natsMsg_GetReply(message.get())).second) {
      unsent_.push_back({place, std::move(message), is_repeat});
    }
  }

  void on_status(natsMsg& status) {
    if (!pull_ || pull_->reply != natsMsg_GetSubject(&status)) return;
    const auto text = [&](const char* name) -> std::string_view {
      const char* value = nats::header_of(status, name);
      return value != nullptr ? value : "";
    };
    if (text("Status") == "408" || text("Description") == "Message Size Exceeds MaxBytes") {
      pull_.reset();
      outages_.on_progress();
    } else {
      complaint_ = text("Status") == "503"
                       ? "its consumer has no leader, or is gone"
                       : fmt::format("{} {}", text("Status"), text("Description"));
    }
  }

  // Publishing

  void send_unsent(nats::Connection& connection) {
    while (!unsent_.empty() && send(connection, unsent_.front())) {
      unsent_.pop_front();
      outages_.on_progress();
      // Many new topics take long to open, and JetStream would repeat what it hears nothing of.
      if (Clock::now() >= next_reminder_) send_replies(connection);
    }
  }

  /// False if its publisher has no room, or the bus is closed.
  bool send(nats::Connection& connection, const Unsent& unsent) {
    natsMsg& message = *unsent.message;
    const Place place = unsent.place;
    const std::string_view topic = stream_.topic_of(natsMsg_GetSubject(&message));
    if (const Status good = protocol::check_name("topic", topic); !good) {
      conclude(place, good, Time::max());
      return true;
    }
    const char* const found = nats::header_of(message, nats::type_header);
    const bool is_ours =
        found != nullptr && (nats::is_type_reference(found) || is_inline_type(found));
    const auto outlet = outlet_for(connection, topic, is_ours ? found : "", place);

    Headers headers = is_ours ? nats::read_envelope(message) : nats::read_foreign_headers(message);
    headers.redelivered = unsent.is_repeat;
    if (!headers.id) {
      const std::string& name = stream_.name();
      headers.id = {
          XXH3_64bits_withSeed(name.data(), name.size(), static_cast<std::uint64_t>(place.second)),
          place.first};
    }
    Time expiry = Time::max();
    if (headers.expire_after) {
      const auto age = std::chrono::system_clock::now().time_since_epoch() -
                       std::chrono::nanoseconds{place.second};
      if (age >= *headers.expire_after) {
        conclude(place, Errc::timed_out, Time{});
        return true;
      }
      *headers.expire_after -= std::max<Duration>(age, {});
      expiry = detail::later(Clock::now(), *headers.expire_after);
    }

    Future<void> outcome = outlet->publisher.send_tracked(as_bytes(nats::payload_of(message)),
                                                          headers, Duration::zero());
    if (outcome.ready()) {
      const Status early = outcome.result();
      if (early.code() == Errc::timed_out) return false;
      if (early.code() == Errc::closed && !is_bus_open_()) return false;
      conclude(place, early, expiry);
      return true;
    }
    ++unsettled_;
    outlets_.on_sent(outlet);
    static_cast<void>(
        std::move(outcome).then(executor_, [this, outlet, place, expiry](const Status& status) {
          --unsettled_;
          outlets_.on_settled(outlet);
          conclude(place, status, expiry);
        }));
    return true;
  }

  static bool is_inline_type(std::string_view label) {
    return label.size() <= nats::longest_inline_type && label.find(' ') != label.npos &&
           std::ranges::count(label, ' ') <= 3;
  }

  /// `label` is empty for a message that no bridge wrote.
  nats::Outlets::Ref outlet_for(nats::Connection& connection, std::string_view topic,
                                std::string_view label, Place place) {
    if (const auto known = outlets_.find(topic, label)) return *known;

    std::optional<WireType> type = label.empty() ? options_.foreign_type : nats::parse_type(label);
    if (!type) type = nats::parse_type(stream_.find_type(connection, label).value_or(""));
    if (!type) {
      connection.fail(
          fmt::format("the type of message {} is missing from the stream {}; restore that, or "
                      "delete the message",
                      place.first, stream_.types_name()));
    }
    return outlets_.open(topic, label, *type);
  }

  // Acknowledging

  void conclude(Place place, const Status& outcome, Time expiry) {
    std::string reply_to = std::move(held_.extract(place).mapped());
    std::string_view reply = handled_reply;
    if (outcome) {
      ++messages_;
    } else if (outcome.code() == Errc::closed || outcome.code() == Errc::peer_lost) {
      reply = again_reply;  // a destination went away, which is no verdict on the message
    } else if (outcome.code() != Errc::timed_out || Clock::now() + expiry_tolerance < expiry) {
      reply = given_up_reply;
      outages_.notify(fmt::format("passed over message {} of the stream {}: {}", place.first,
                                  stream_.name(), outcome.error().message()));
    }
    if (!reply_to.empty()) replies_.emplace_back(std::move(reply_to), reply);
  }

  void send_replies(nats::Connection& connection) {
    const bool should_remind = Clock::now() >= next_reminder_;
    // Each time, however lately it was seen: nothing else need show that it has been replaced.
    if (!replies_.empty() || (should_remind && !held_.empty())) {
      if (!open_stream(connection))
        connection.fail(fmt::format("the stream {} was deleted and made anew", stream_.name()));
      next_replies_ = Clock::now() + time_between_replies;
    }
    for (; !replies_.empty(); replies_.pop_front()) {
      connection.publish(replies_.front().first.c_str(), replies_.front().second);
    }
    if (!should_remind) return;
    // Only once some message has lasted from one time to the next; but then all, in order, since
    // JetStream gives them out again in the order in which it last heard of them.
    const Place last =
        std::exchange(newest_at_reminder_, held_.empty() ? Place{} : held_.rbegin()->first);
    if (!held_.empty() && held_.begin()->first <= last) {
      for (const auto& [place, reply_to] : held_) {
        if (!reply_to.empty()) connection.publish(reply_to.c_str(), working_reply);
      }
    }
    next_reminder_ = Clock::now() + ack_wait_ / 4;
  }

  struct Pull {
    std::string reply;
    std::size_t wanted = 0;
    Duration silence = {};
  };

  FromNatsOptions options_;
  nats::Stream stream_;
  nats::Outages outages_;
  nats::Mailbox mailbox_;
  AnyExecutor executor_{mailbox_};
  nats::Outlets outlets_;
  Function<bool()> is_bus_open_;

  /// Where to acknowledge each message that is unsent or unsettled; empty if its stream is gone.
  std::map<Place, std::string> held_;
  std::deque<Unsent> unsent_;
  std::size_t unsettled_ = 0;
  std::deque<std::pair<std::string, std::string_view>> replies_;
  Duration ack_wait_ = options_.ack_wait;
  /// So many go at once, or the consumer would stop giving messages out for want of them.
  std::size_t most_replies_ = 0;
  Time next_replies_;
  Time next_reminder_;
  Place newest_at_reminder_;

  /// Counts connections, whose messages may still be in the mailbox.
  std::uint64_t generation_ = 0;
  std::uint64_t pulls_ = 0;
  std::optional<Pull> pull_;
  Time pull_from_;
  std::string complaint_;

  std::atomic<std::uint64_t> messages_{0};
  bool has_run_ = false;
};

FromNats::FromNats(Bus& bus, std::string_view pattern, const NatsOptions& nats,
                   FromNatsOptions options)
    : impl_{std::make_unique<Impl>(bus, pattern, nats, std::move(options))} {}

FromNats::~FromNats() = default;
FromNats::FromNats(FromNats&& other) noexcept = default;
FromNats& FromNats::operator=(FromNats&& other) noexcept = default;

Status FromNats::run(const Wait& wait) { return impl_->run(wait.started()); }

std::uint64_t FromNats::messages() const noexcept { return impl_->messages(); }

}  // namespace towpath
