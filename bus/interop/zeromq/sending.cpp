#include <fmt/core.h>

#include <algorithm>
#include <towpath/interop/detail/zeromq_cores.hpp>

#include "interop/zeromq/port.hpp"

namespace towpath::detail {

/// What libzmq has been given and has not let go of.
struct PlainBacklog {
  std::size_t budget_bytes = 0;
  std::shared_ptr<Signal> changed;
  std::atomic<std::size_t> bytes{0};
  std::atomic<std::size_t> messages{0};
};

namespace {

/// Owns a payload. Once libzmq has taken it, counts it in the backlog for as long as it lives.
class BacklogEntry {
 public:
  explicit BacklogEntry(SharedBytes payload) : payload_{std::move(payload)} {}
  BacklogEntry(const BacklogEntry&) = delete;
  BacklogEntry& operator=(const BacklogEntry&) = delete;
  ~BacklogEntry() {
    if (!backlog_) return;
    const std::size_t half = backlog_->budget_bytes / 2;
    const std::size_t before = backlog_->bytes.fetch_sub(weight_);
    const bool was_last = --backlog_->messages == 0;
    // Waking a waiting sender for each message would cost more than sending it.
    if (was_last || (before > half && before - weight_ <= half)) backlog_->changed->notify_all();
  }

  [[nodiscard]] ByteView payload() const { return payload_.view(); }
  void enter(std::shared_ptr<PlainBacklog> backlog, std::size_t topic_bytes) {
    constexpr std::size_t bookkeeping_bytes = 256;
    weight_ = bookkeeping_bytes + topic_bytes + payload_.size();
    backlog_ = std::move(backlog);
    backlog_->bytes += weight_;
    ++backlog_->messages;
  }

 private:
  SharedBytes payload_;
  std::shared_ptr<PlainBacklog> backlog_;
  std::size_t weight_ = 0;
};

}  // namespace

struct PlainSending::Impl {
  zeromq::SenderOptions options;
  std::shared_ptr<PlainPort> port;
  std::shared_ptr<PlainBacklog> backlog = std::make_shared<PlainBacklog>();
  std::mutex mutex;  // orders sends against closing
  std::atomic<bool> is_closing{false};
};

PlainSending::PlainSending(PlainPattern pattern, zeromq::Endpoints endpoints,
                           zeromq::SenderOptions options)
    : impl_{std::make_unique<Impl>()} {
  using Type = transport::PlainSettings::Type;
  const bool is_pub = pattern == PlainPattern::broadcast;
  if (!is_pub && options.drop_when_behind) {
    throw Exception{Errc::invalid_argument, "push never drops; drop_when_behind is for pub"};
  }
  constexpr std::size_t max_subscription_bytes = std::size_t{64} << 10;
  impl_->port = PlainPort::open(std::move(endpoints),
                                {.type = is_pub ? Type::pub : Type::push,
                                 .max_part_bytes = max_subscription_bytes,
                                 .budget_bytes = options.budget_bytes,
                                 .is_lossy = options.drop_when_behind},
                                std::move(options.on_error));
  impl_->backlog->budget_bytes = options.budget_bytes;
  impl_->backlog->changed = impl_->port->changed();
  impl_->options = std::move(options);
}

PlainSending::~PlainSending() {
  if (const Status status = close(impl_->options.linger); !status) {
    impl_->port->report(status.error());
  }
}

const std::vector<std::string>& PlainSending::addresses() const {
  return impl_->port->socket().addresses();
}

Status PlainSending::send(std::optional<std::string_view> topic, const Encoded& encoded,
                          const Wait& wait) {
  Impl& self = *impl_;
  if (self.port->is_inherited()) return Errc::closed;
  if (encoded.bytes.size() > self.options.max_message_bytes) {
    return Error{Errc::limit_exceeded,
                 fmt::format("a message of {} bytes is over the limit of {}; send less, or raise "
                             "SenderOptions::max_message_bytes",
                             encoded.bytes.size(), self.options.max_message_bytes)};
  }
  const auto entry = std::make_shared<BacklogEntry>(
      encoded.shared != nullptr ? *encoded.shared : SharedBytes::copy_of(encoded.bytes));
  transport::PlainMessage message{.payload = {entry, entry->payload()}};
  if (topic) message.topic = SharedBytes::copy_of(as_bytes(*topic));

  Signal& changed = *self.port->changed();
  Status status = await(changed, wait, [&]() -> std::optional<Status> {
    const std::lock_guard lock{self.mutex};
    if (self.is_closing) return Errc::closed;
    const bool has_room =
        self.options.drop_when_behind || self.backlog->bytes < self.options.budget_bytes;
    if (!has_room || !self.port->socket().send(message)) return std::nullopt;
    entry->enter(self.backlog, topic ? topic->size() : 0);
    return Status{};
  });
  // This send may have used up the socket's word that there is room for others too.
  if (status) changed.notify_all();
  return status;
}

Status PlainSending::wait_for_subscribers(std::size_t count, const Wait& wait) {
  PlainPort& port = *impl_->port;
  if (port.is_inherited()) return Errc::closed;
  return await(*port.changed(), wait, [&]() -> std::optional<Status> {
    if (impl_->is_closing) return Errc::closed;
    if (port.socket().subscriptions() < count) return std::nullopt;
    return Status{};
  });
}

Status PlainSending::close(const Wait& wait) {
  Impl& self = *impl_;
  if (self.port->is_inherited()) return {};
  {
    const std::lock_guard lock{self.mutex};
    if (self.is_closing.exchange(true)) return {};
  }
  Signal& changed = *self.port->changed();
  changed.notify_all();

  const Wait limit = wait.started();
  std::size_t left = 0;
  static_cast<void>(await(changed, limit, [&]() -> std::optional<Status> {
    left = self.backlog->messages;
    if (left != 0) return std::nullopt;
    return Status{};
  }));
  if (left != 0) {
    self.port->close({});
    return Error{Errc::undelivered,
                 fmt::format("closed a plain ZeroMQ socket with {} messages unsent; its peer is "
                             "not reading, or needs a longer wait",
                             left),
                 {{"count", std::to_string(left)}}};
  }

  // libzmq lets go of a message a moment before its last bytes are written.
  const Time start = Clock::now();
  const auto linger = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Duration>(std::min(std::max(limit.deadline(), start) - start, self.options.linger),
                           std::chrono::seconds{1}, std::chrono::hours{24}));
  const bool was_read = self.port->close(linger);
  // Its timer counts whole milliseconds of a coarser clock, so it may fire a little early.
  if (was_read && Clock::now() - start < linger - std::chrono::milliseconds{20}) return {};
  return Error{Errc::timed_out,
               "closed a plain ZeroMQ socket whose last messages may not have arrived; its peer "
               "is not reading, or needs a longer SenderOptions::linger"};
}

}  // namespace towpath::detail
