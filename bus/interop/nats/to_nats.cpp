#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <charconv>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <towpath/bus/bus.hpp>

#include "engine/open_check.hpp"
#include "envelope.hpp"
#include "outages.hpp"
#include "stream.hpp"

namespace towpath {
namespace {

/// Messages that await JetStream's acknowledgement. The subscription's budget bounds their bytes.
constexpr std::size_t most_unacknowledged = 4096;
/// With half of them out, JetStream has work for far longer than this. Acknowledgements are then
/// left to gather, since waking for each costs more than handling it.
constexpr Duration gathering_time = std::chrono::milliseconds{3};
/// JetStream's own limit.
constexpr std::size_t most_envelope_bytes = 65535;
/// How often a wait for NATS looks whether it should end.
constexpr std::chrono::milliseconds glance{100};
/// After this long a message goes to another bridge of the group, which may reach NATS.
constexpr Duration longest_attempt = std::chrono::seconds{30};
/// What JetStream counts for a message besides its subject, headers and payload, at most.
constexpr std::size_t record_bytes = 34;
/// How long what an account said of its room is relied on.
constexpr Duration trust_in_room = std::chrono::seconds{1};

/// What follows `name` in JetStream's compact JSON, or nothing. Quotes within its strings are
/// escaped, so they cannot pass for a name's.
std::optional<std::string_view> after_name(std::string_view json, std::string_view name) {
  const std::size_t at = json.find(name);
  return at == json.npos ? std::nullopt : std::optional{json.substr(at + name.size())};
}

/// 0 if `text` starts with none.
std::uint64_t leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

// Nothing more is sent until some acknowledgement comes, and after any failure all that is
// unacknowledged is sent again, in order, on a new connection. So a message that was lost is not
// passed by later ones, and the stream drops the repeats by their ids.
//
// A refusal is different: the server goes on to the next message, and may store that. So where one
// is to be expected, only one message is in flight. Having each message name the one before it
// (Nats-Expected-Last-*) is no way out: any other writer of the stream fails that check, and the
// header is stored, and stops a stream that has this one as a source.
class ToNats::Impl {
 public:
  Impl(Bus& bus, std::string_view pattern, const NatsOptions& nats, const ToNatsOptions& options)
      : stream_{nats, pattern},
        outages_{nats, "publishers keep their messages meanwhile"},
        subscription_{bus.subscribe<SharedBytes>(
            pattern, codecs::raw(),
            {.group = options.group.empty() ? "nats." + nats.stream : options.group,
             .producers = options.producers,
             .prefetch = 2 * most_unacknowledged,
             .manual_settle = true,
             .settle_within = longest_attempt})},
        is_bus_open_{detail::open_check(bus)} {}

  Status run(const Wait& wait) {
    if (std::exchange(has_run_, true)) return Errc::closed;
    Status outcome = outages_.ride_out(
        wait, [&](nats::Connection& connection) { work(connection, wait); },
        [this] { return is_bus_open_(); });
    // Leaving first sends the unsettled messages back, rather than round for another attempt.
    static_cast<void>(subscription_.leave());
    window_.clear();
    return outcome;
  }

  [[nodiscard]] std::uint64_t messages() const noexcept { return messages_; }

 private:
  /// A topic, with the type that it last came in.
  struct Route {
    std::string subject;
    WireType type;
    /// Empty until it is known, and then a text or a reference.
    std::string label;
  };

  void work(nats::Connection& connection, const Wait& wait) {
    stream_.open(connection, true);
    connection.open_inbox();
    routes_.clear();
    stored_types_.clear();  // they may have gone with the stream
    sent_ = 0;
    room_ = 0;
    if (window_.empty()) outages_.on_progress();
    while (!nats::has_ended(wait)) {
      if (!take_more(wait)) return;
      connection.require_open();
      if (Clock::now() >= room_until_) room_ = 0;
      while (sent_ < std::min(window_.size(), most_in_flight()) && send(connection, sent_)) ++sent_;
      drop_settled();
      if (sent_ >= most_unacknowledged / 2) std::this_thread::sleep_for(gathering_time);
      if (sent_ > 0) read_acknowledgements(connection, wait);
    }
    while (sent_ > 0 && read_acknowledgements(connection, Wait{outages_.patience()}.started())) {
    }
  }

  [[nodiscard]] std::size_t most_in_flight() const noexcept {
    return stream_.refuses_when_full() || messages_ < wary_until_ ? 1 : most_unacknowledged;
  }

  /// Waits, for a while, only if nothing is under way. False once the subscription has ended.
  bool take_more(const Wait& wait) {
    if (window_.empty()) {
      auto first = subscription_.receive(
          {std::min(wait.deadline(), Clock::now() + std::chrono::seconds{1}), wait.stop_token()});
      if (!first) return first.code() != Errc::closed;
      window_.emplace_back(std::move(*first));
    }
    if (window_.size() >= most_in_flight()) return true;
    if (auto more =
            subscription_.receive_batch(most_in_flight() - window_.size(), Duration::zero())) {
      for (Delivery<SharedBytes>& delivery : *more) window_.emplace_back(std::move(delivery));
    }
    return true;
  }

  /// False if it has to wait until those before it are acknowledged.
  bool send(nats::Connection& connection, std::size_t place) {
    std::optional<Delivery<SharedBytes>>& delivery = window_[place];
    if (!delivery) return true;
    const MessageInfo info = delivery->info();
    const Result<const Route*> route = route_of(connection, info);
    if (!route) {
      reject(delivery, route.error().message());
      return true;
    }

    const std::string_view payload = as_text(info.payload());
    reply_.clear();
    fmt::format_to(std::back_inserter(reply_), "{}.{}", connection.inbox(), first_number_ + place);
    const nats::Message message = nats::make_message((*route)->subject, reply_.c_str(), payload);
    const std::size_t envelope =
        nats::write_envelope(*message, info.topic(), (*route)->label, info.id(), info.headers());
    if (envelope > most_envelope_bytes) {
      reject(delivery, fmt::format("its headers take {} bytes in NATS, over the limit of {}",
                                   envelope, most_envelope_bytes));
      return true;
    }
    if (envelope + payload.size() > stream_.max_message_bytes()) {
      const bool is_servers = stream_.max_message_bytes() == connection.max_payload();
      reject(delivery,
             fmt::format("it has {} bytes with its headers, over the limit of {} in NATS; raise {}",
                         envelope + payload.size(), stream_.max_message_bytes(),
                         is_servers ? "the server's max_payload" : "the stream's max_msg_size"));
      return true;
    }
    const std::uint64_t bytes = record_bytes + (*route)->subject.size() + envelope + payload.size();
    if (bytes > room_) {
      if (place > 0) return false;
      ask_for_room(connection);
    }
    room_ -= std::min(room_, bytes);  // so one that may not fit goes alone
    connection.publish(*message);
    return true;
  }

  /// With nothing in flight. Half is left for the account's other writers.
  void ask_for_room(nats::Connection& connection) {
    const std::optional<std::uint64_t> room = stream_.room(connection);
    room_ = room ? *room / 2 : std::numeric_limits<std::uint64_t>::max();
    room_until_ = room ? Clock::now() + trust_in_room : Time::max();
  }

  Result<const Route*> route_of(nats::Connection& connection, const MessageInfo& info) {
    constexpr std::size_t most_routes = 4096;
    if (routes_.size() > most_routes) routes_.clear();
    Route& route = routes_[info.topic()];
    if (!route.label.empty() && route.type == info.type()) return &route;

    std::string label = nats::type_text(info.type());
    if (label.size() > connection.max_payload()) {
      return Error{Errc::limit_exceeded, fmt::format("its type takes {} bytes, over the limit of "
                                                     "{} in NATS; raise the server's max_payload",
                                                     label.size(), connection.max_payload())};
    }
    if (label.size() > nats::longest_inline_type) {
      const std::string text = std::move(label);
      label = nats::type_reference(text);
      if (stored_types_.size() > most_routes) stored_types_.clear();
      if (!stored_types_.contains(label)) stream_.store_type(connection, label, text);
      stored_types_.insert(label);
    }
    route = {stream_.subject_of(info.topic()), info.type(), std::move(label)};
    return &route;
  }

  /// Its publisher is told of each, and the notices grow rarer.
  void reject(std::optional<Delivery<SharedBytes>>& delivery, std::string why) {
    if (!delivery) return;
    if (std::has_single_bit(++rejected_)) {
      outages_.notify(fmt::format("rejected a message on {} ({} so far): {}",
                                  delivery->info().topic(), rejected_, why));
    }
    delivery->reject(std::move(why));
    delivery.reset();
  }

  /// Returns once the oldest message is settled, or false if `wait` ends first.
  bool read_acknowledgements(nats::Connection& connection, const Wait& wait) {
    // In glances and not by the clock, which goes on while this process stands still.
    auto glances_left = outages_.patience() / glance;
    while (window_.front()) {
      if (const nats::Message reply = connection.next(glance)) {
        on_reply(connection, *reply);
      } else if (nats::has_ended(wait)) {
        return false;
      } else if (--glances_left == 0) {
        connection.fail(fmt::format("the stream {} does not acknowledge messages", stream_.name()));
      }
    }
    for (std::size_t count = 0; count < most_unacknowledged; ++count) {
      const nats::Message reply = connection.next({});
      if (!reply) break;
      on_reply(connection, *reply);
    }
    drop_settled();
    outages_.on_progress();
    return true;
  }

  void on_reply(nats::Connection& connection, const natsMsg& reply) {
    const std::string_view subject = natsMsg_GetSubject(&reply);
    const std::uint64_t number = leading_number(subject.substr(subject.rfind('.') + 1));
    if (number < first_number_ || number - first_number_ >= sent_) return;
    std::optional<Delivery<SharedBytes>>& delivery = window_[number - first_number_];
    if (!delivery) return;

    const std::string_view json = nats::payload_of(reply);
    if (after_name(json, R"("err_code":)")) {
      // Even for a size: the next connection reads the stream's limit anew, and rejects with it.
      const std::string_view why = after_name(json, R"("description":")").value_or(json);
      on_refusal(connection, fmt::format("says: {}", why.substr(0, why.find("\"}"))));
    }
    // Anyone who subscribes to the subject may reply too, which counts for nothing.
    const std::optional<std::string_view> sequence = after_name(json, R"("seq":)");
    if (after_name(json, R"("error":)") || !after_name(json, R"("stream":)") || !sequence) return;
    // A cluster calls a message a duplicate, with the number 0, while an earlier copy is only
    // proposed. That copy may never be stored.
    if (leading_number(*sequence) == 0)
      on_refusal(connection, "has acknowledged a message without storing it");
    delivery->settle();
    delivery.reset();
    ++messages_;
  }

  [[noreturn]] void on_refusal(const nats::Connection& connection, std::string_view what) {
    wary_until_ = messages_ + most_unacknowledged;
    connection.fail(fmt::format("the stream {} {}", stream_.name(), what));
  }

  void drop_settled() {
    for (; sent_ > 0 && !window_.front(); --sent_, ++first_number_) window_.pop_front();
  }

  nats::Stream stream_;
  nats::Outages outages_;
  Subscription<SharedBytes, decltype(codecs::raw())> subscription_;
  Function<bool()> is_bus_open_;
  /// In the order taken. One that is settled stays, empty, until those before it are.
  std::deque<std::optional<Delivery<SharedBytes>>> window_;
  /// Each message's reply comes to its number.
  std::uint64_t first_number_ = 1;
  /// How many of the window were sent on this connection.
  std::size_t sent_ = 0;
  /// The bytes that may be sent, until that time, before the account is asked again.
  std::uint64_t room_ = 0;
  Time room_until_;
  std::map<std::string, Route> routes_;
  std::set<std::string> stored_types_;
  std::string reply_;  // scratch
  std::atomic<std::uint64_t> messages_{0};
  /// Another refusal is expected until `messages_` reaches this.
  std::uint64_t wary_until_ = 0;
  std::uint64_t rejected_ = 0;
  bool has_run_ = false;
};

ToNats::ToNats(Bus& bus, std::string_view pattern, const NatsOptions& nats,
               const ToNatsOptions& options)
    : impl_{std::make_unique<Impl>(bus, pattern, nats, options)} {}

ToNats::~ToNats() = default;
ToNats::ToNats(ToNats&& other) noexcept = default;
ToNats& ToNats::operator=(ToNats&& other) noexcept = default;

Status ToNats::run(const Wait& wait) { return impl_->run(wait.started()); }

std::uint64_t ToNats::messages() const noexcept { return impl_->messages(); }

}  // namespace towpath
