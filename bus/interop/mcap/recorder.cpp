#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <towpath/bus/bus.hpp>
#include <towpath/interop/recording.hpp>

#include "channel_type.hpp"
#include "writer.hpp"

namespace towpath {
namespace {

constexpr std::size_t most_chunk_messages = 16'384;
constexpr std::size_t most_chunk_bytes = std::size_t{4} << 20;

SubscriptionOptions subscription_options(const RecorderOptions& options) {
  return {.group = options.group,
          .producers = options.producers,
          .prefetch = options.group.empty() ? 0 : most_chunk_messages,
          .manual_settle = true};
}

}  // namespace

class Recorder::Impl {
 public:
  Impl(Bus& bus, std::string_view pattern, const std::filesystem::path& file,
       const RecorderOptions& options)
      : writer_{file, options.overwrite},
        flush_interval_{options.flush_interval},
        subscription_{
            bus.subscribe<SharedBytes>(pattern, codecs::raw(), subscription_options(options))} {}
  ~Impl() { static_cast<void>(end()); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  Status run(const Wait& wait) {
    if (has_ended_) return Errc::closed;
    const Time deadline = wait.deadline();
    Status recorded;
    bool has_reached_end = false;
    for (bool is_last = false; !is_last && recorded;) {
      // Once asked to stop, it still takes what has arrived.
      const Time now = Clock::now();
      is_last = wait.stop_token().stop_requested() || now >= deadline;
      const Wait fill{std::min(deadline, detail::later(now, flush_interval_)), wait.stop_token()};
      auto batch =
          subscription_.receive_batch(most_chunk_messages, is_last ? Wait{Duration::zero()} : fill);
      has_reached_end = batch.code() == Errc::closed;
      if (has_reached_end) break;
      if (batch) recorded = store(*batch);
    }
    Status ended = end();
    if (!recorded) return recorded;
    if (!ended) return ended;
    if (Status whole = subscription_.outcome(); !whole || !has_reached_end) return whole;
    const std::uint64_t missed = subscription_.stats().missed;
    if (missed == 0) return {};
    return Error{Errc::undelivered,
                 fmt::format("the stream has ended, but the recording lacks {} of its messages, "
                             "which never came",
                             missed),
                 {{"count", std::to_string(missed)}}};
  }

  [[nodiscard]] std::uint64_t messages() const noexcept { return messages_; }

 private:
  /// The messages of one topic and type.
  struct Stream {
    WireType type;
    bool is_foreign;
    /// By the metadata that a replayed message brings, if any.
    std::map<std::optional<std::string>, std::uint16_t> channels = {};
  };

  Status store(std::vector<Delivery<SharedBytes>>& batch) {
    std::size_t settled = 0;
    try {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const MessageInfo info = batch[i].info();
        mcap::Message message{0, static_cast<std::uint32_t>(info.id().sequence),
                              wall_time(info.received_at()), as_text(info.payload()),
                              info.headers()};
        const bool is_as_before = i > 0 && &info.type() == &batch[i - 1].info().type() &&
                                  info.topic() == batch[i - 1].info().topic();
        if (!is_as_before) stream_ = &stream_of(info);
        message.channel =
            channel_of(info, stream_->is_foreign ? mcap::take_origin(message) : std::nullopt);
        writer_.add(message);
        if (writer_.chunk_bytes() < most_chunk_bytes && i + 1 < batch.size()) continue;
        writer_.commit();
        messages_ += i + 1 - settled;
        for (; settled <= i; ++settled) batch[settled].settle();
      }
      return {};
    } catch (const Exception& failure) {
      // Leaving first sends the unsettled messages back, rather than round for another attempt.
      static_cast<void>(subscription_.leave());
      return failure.error();
    }
  }

  Stream& stream_of(const MessageInfo& info) {
    const auto [first, last] = streams_.equal_range(info.topic());
    for (auto known = first; known != last; ++known) {
      if (known->second.type == info.type()) return known->second;
    }
    return streams_.emplace(info.topic(), Stream{info.type(), mcap::is_foreign(info.type())})
        ->second;
  }

  std::uint16_t channel_of(const MessageInfo& info, const std::optional<std::string>& metadata) {
    std::uint16_t& id = stream_->channels[metadata];
    if (id != 0) return id;
    mcap::Channel channel = mcap::channel_for(info.topic(), info.type(), metadata);
    if (const auto schema = mcap::schema_for(info.type())) channel.schema = writer_.add(*schema);
    return id = writer_.add(channel);
  }

  /// Counted from one reading of the wall clock, so that setting that clock cannot bend the pace.
  [[nodiscard]] std::uint64_t wall_time(Time time) const {
    const std::chrono::nanoseconds since_1970 = wall_start_.time_since_epoch() + (time - start_);
    return static_cast<std::uint64_t>(since_1970.count());
  }

  Status end() {
    if (std::exchange(has_ended_, true)) return {};
    static_cast<void>(subscription_.leave());
    try {
      writer_.close();
      return {};
    } catch (const Exception& failure) {
      return failure.error();
    }
  }

  mcap::Writer writer_;
  Duration flush_interval_;
  std::chrono::system_clock::time_point wall_start_ = std::chrono::system_clock::now();
  Time start_ = Clock::now();
  Subscription<SharedBytes, decltype(codecs::raw())> subscription_;
  std::multimap<std::string, Stream> streams_;
  Stream* stream_ = nullptr;
  std::atomic<std::uint64_t> messages_{0};
  bool has_ended_ = false;
};

Recorder::Recorder(Bus& bus, std::string_view pattern, const std::filesystem::path& file,
                   const RecorderOptions& options) {
  if (options.flush_interval <= Duration::zero()) {
    throw Exception{Errc::invalid_argument, "RecorderOptions::flush_interval must be above zero"};
  }
  // A bad name must not cost a file, and a refused file must not cost a publisher its messages.
  // So the names are tried first, on a bus that is linked to nobody.
  static_cast<void>(
      Bus{}.subscribe<SharedBytes>(pattern, codecs::raw(), subscription_options(options)));
  impl_ = std::make_unique<Impl>(bus, pattern, file, options);
}

Recorder::~Recorder() = default;
Recorder::Recorder(Recorder&& other) noexcept = default;
Recorder& Recorder::operator=(Recorder&& other) noexcept = default;

Status Recorder::run(const Wait& wait) { return impl_->run(wait); }

std::uint64_t Recorder::messages() const noexcept { return impl_->messages(); }

}  // namespace towpath
