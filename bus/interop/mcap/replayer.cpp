#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <fstream>
#include <mutex>
#include <set>
#include <system_error>
#include <towpath/bus/bus.hpp>
#include <towpath/interop/recording.hpp>

#include "channel_type.hpp"
#include "merger.hpp"
#include "topic_names.hpp"

namespace towpath {
namespace {

/// The start of 1980, in nanoseconds.
constexpr std::uint64_t earliest_date = 315'532'800'000'000'000;

/// Returns at `due`, or fails if `wait` has ended by then. `wait` has started.
Status pause_until(Time due, const Wait& wait) {
  if (const Time end = std::min(due, wait.deadline()); Clock::now() < end) {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any{}.wait_until(lock, wait.stop_token(), end, [] { return false; });
  }
  if (wait.stop_token().stop_requested()) return Errc::cancelled;
  return Clock::now() < wait.deadline() ? Errc::ok : Errc::timed_out;
}

}  // namespace

class Replayer::Impl {
  using Outlet = Publisher<SharedBytes, decltype(codecs::raw())>;

  /// Channels of one topic and type share a publisher, which keeps their order.
  struct Stream {
    const mcap::Channel* first;
    WireType type;
    Outlet outlet;
  };
  struct Route {
    const Outlet* outlet = nullptr;  ///< Null for a topic that is left out.
    bool is_foreign = false;
    std::optional<std::string> metadata = {};  ///< Where it is not that of the type.
  };

 public:
  Impl(Bus& bus, const std::filesystem::path& file, ReplayerOptions options)
      : bus_{bus},
        name_{file.string()},
        options_{std::move(options)},
        input_{file, std::ios::binary} {
    if (!input_) {
      throw Exception{Errc::io_error, fmt::format("cannot read {}: {}", name_,
                                                  std::generic_category().message(errno))};
    }
    if (!(options_.rate > 0)) {
      throw Exception{Errc::invalid_argument, "the rate of a replay must be above zero"};
    }
    try {
      reader_.emplace(input_, options_.max_record_bytes);
    } catch (const Exception& failure) {
      throw Exception{in_file(failure.error())};
    }
  }

  Status run(const Wait& wait) {
    if (std::exchange(has_run_, true)) return Errc::closed;
    Status outcome;
    try {
      outcome = send_all(wait);
    } catch (const Exception& failure) {
      outcome = in_file(failure.error());
    }
    // Every topic is flushed before any ends, so that no Stop overtakes another topic's messages.
    for (auto& [topic, stream] : streams_) keep_first(outcome, stream.outlet.flush(wait));
    if (outcome && options_.finish) {
      for (auto& [topic, stream] : streams_) keep_first(outcome, stream.outlet.finish(wait));
    }
    for (const std::string& topic : options_.topics) {
      if (found_.contains(topic)) continue;
      keep_first(outcome,
                 in_file({Errc::not_found, fmt::format("it has no message on {}", topic)}));
    }
    return outcome;
  }

  [[nodiscard]] std::uint64_t messages() const noexcept { return messages_; }
  [[nodiscard]] bool was_cut_short() const noexcept { return reader_->was_cut_short(); }

 private:
  static void keep_first(Status& outcome, Status next) {
    if (outcome) outcome = std::move(next);
  }

  [[nodiscard]] Error in_file(const Error& error) const {
    return {error.code(), fmt::format("cannot replay {}: {}", name_, error.message())};
  }

  Status send_all(const Wait& wait) {
    const Outlet* previous = nullptr;
    std::optional<std::uint64_t> first_time;
    Time start;
    mcap::Merger merger{*reader_,
                        reader_->can_seek() ? mcap::Outline{input_, wait} : mcap::Outline{},
                        options_.max_record_bytes};
    while (std::optional<mcap::Message> message = merger.next(wait)) {
      if (wait.stop_token().stop_requested()) return Errc::cancelled;
      const auto [route, is_new] = routes_.try_emplace(message->channel);
      if (is_new) route->second = route_for(reader_->channel(*message));
      const Outlet* outlet = route->second.outlet;
      if (outlet == nullptr) continue;
      // Before times that are dates, 0 is a time that the writer left unset.
      if (!first_time || (*first_time == 0 && message->time > earliest_date)) {
        std::tie(first_time, start) = std::pair{message->time, Clock::now()};
      }
      if (is_new) {
        const Time before = Clock::now();
        if (Status ready = await_consumers(*outlet, wait); !ready) return ready;
        start += Clock::now() - before;
      }
      if (options_.lockstep && previous != nullptr && previous != outlet) {
        if (Status handled = previous->flush(wait); !handled) return handled;
      }
      previous = outlet;

      const std::chrono::duration<double, std::nano> offset{
          static_cast<double>(message->time - std::min(message->time, *first_time)) /
          options_.rate};
      const Time due = detail::later(start, detail::clamped(offset));
      if (Status paused = pause_until(due, wait); !paused) return paused;
      if (route->second.is_foreign) mcap::add_origin(*message, route->second.metadata);
      const ByteView payload = as_bytes(message->data);
      Status sent = message->headers == Headers{} ? outlet->send(payload, wait)
                                                  : outlet->send(payload, message->headers, wait);
      if (!sent) return sent;
      ++messages_;
    }
    return {};
  }

  [[nodiscard]] Status await_consumers(const Outlet& outlet, const Wait& wait) const {
    Status ready = outlet.wait_for_subscribers(options_.subscribers, wait);
    // Otherwise the first flush would wait for the roll call, and the messages after it be late.
    return ready && options_.lockstep && messages_ == 0 ? outlet.flush(wait) : ready;
  }

  Route route_for(const mcap::Channel& channel) {
    const std::string& topic = names_.name_for(channel.topic, reader_->channels());
    const auto is_chosen = [&](const std::string& name) {
      return name == topic || name == channel.topic;
    };
    if (!options_.topics.empty() && std::ranges::none_of(options_.topics, is_chosen)) return {};
    if (topic != channel.topic && !streams_.contains(topic)) {
      notify(fmt::format("the topic {:?} is replayed as {}", channel.topic, topic));
    }
    found_.insert({channel.topic, topic});

    const WireType type = mcap::type_of(channel, reader_->schema(channel));
    const bool is_foreign = mcap::is_foreign(type);
    const auto [first, last] = streams_.equal_range(topic);
    for (auto known = first; known != last; ++known) {
      if (known->second.type == type) return {&known->second.outlet, is_foreign};
    }
    // A ROS bag has a channel for each of a topic's publishers, which differ only in metadata.
    std::string metadata = mcap::metadata_text(channel);
    for (auto known = first; is_foreign && known != last; ++known) {
      mcap::Channel alike = channel;
      alike.metadata = known->second.first->metadata;
      if (metadata.size() <= max_header_bytes / 2 &&
          known->second.type == mcap::type_of(alike, reader_->schema(channel))) {
        return {&known->second.outlet, true, std::move(metadata)};
      }
    }
    Outlet outlet = bus_.publisher<SharedBytes>(
        topic, codecs::raw(type), {.min_destinations = options_.subscribers == 0 ? 0U : 1U});
    return {&streams_.emplace(topic, Stream{&channel, type, std::move(outlet)})->second.outlet,
            is_foreign};
  }

  void notify(const std::string& text) const {
    if (options_.on_notice) return options_.on_notice(text);
    std::fprintf(stderr, "towpath: %s\n", text.c_str());
  }

  Bus& bus_;
  std::string name_;
  ReplayerOptions options_;
  std::ifstream input_;
  std::optional<mcap::Reader> reader_;
  mcap::TopicNames names_;
  std::set<std::string> found_;  // the topics replayed, under both their names
  std::multimap<std::string, Stream> streams_;
  std::map<std::uint16_t, Route> routes_;
  std::atomic<std::uint64_t> messages_{0};
  bool has_run_ = false;
};

Replayer::Replayer(Bus& bus, const std::filesystem::path& file, ReplayerOptions options)
    : impl_{std::make_unique<Impl>(bus, file, std::move(options))} {}

Replayer::~Replayer() = default;
Replayer::Replayer(Replayer&& other) noexcept = default;
Replayer& Replayer::operator=(Replayer&& other) noexcept = default;

Status Replayer::run(const Wait& wait) { return impl_->run(wait.started()); }

std::uint64_t Replayer::messages() const noexcept { return impl_->messages(); }

bool Replayer::was_cut_short() const noexcept { return impl_->was_cut_short(); }

}  // namespace towpath
