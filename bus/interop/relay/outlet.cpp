#include "interop/relay/outlet.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "engine/engine.hpp"
#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/timing.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::relaying {
namespace {

/// No notice tells of room in a store, of a save of its groups, or of a wait for publishers ending.
constexpr Duration looking_interval = std::chrono::milliseconds{10};
/// For a relay that has just been made to open its roll call.
constexpr Duration time_to_listen = std::chrono::seconds{1};
constexpr Duration closing_time = std::chrono::milliseconds{250};

Headers headers_to_pass_on(const detail::Run& run) {
  const detail::Batch& batch = *run.batch;
  Headers headers = protocol::read_header_block(batch.header_block(run.begin));
  if (!headers.id) headers.id = MessageId{run.origin->publisher, batch.sequence(run.begin)};
  headers.redelivered = headers.redelivered || run.redelivered || run.strikes > 0;
  if (const Time deadline = batch.deadline(run.begin); deadline != Time::max()) {
    headers.expire_after =
        std::max<Duration>(deadline - Clock::now(), std::chrono::microseconds{1});
  }
  return headers;
}

using protocol::Source;

/// A list has each publisher once, with its last life. False if there is no room for it.
bool enrol(std::vector<Source>& list, const Source& source) {
  const auto place = std::ranges::lower_bound(list, source.publisher, {}, &Source::publisher);
  if (place != list.end() && place->publisher == source.publisher) {
    *place = std::max(*place, source);
    return true;
  }
  if (list.size() >= protocol::max_sources) return false;
  list.insert(place, source);
  return true;
}

void strike_off(std::vector<Source>& list, std::uint64_t publisher) {
  std::erase_if(list, [publisher](const Source& each) { return each.publisher == publisher; });
}

}  // namespace

// "orders.eu@1@6f1c0a9e5d3b7c42". The topic is there only for people; the hash tells streams apart.
std::string Stream::name() const {
  std::string shown = topic.substr(0, 100);
  const auto is_awkward = [](unsigned char c) {
    return c <= ' ' || c > 'z' || c == '/' || c == '@';
  };
  std::ranges::replace_if(shown, is_awkward, '_');
  std::uint64_t hash = keep_last ? 1 : 0;
  for (const std::string_view part :
       {std::string_view{topic}, std::string_view{type.name}, std::string_view{type.shape},
        std::string_view{type.description}, as_text(type.schema.view())}) {
    hash = XXH3_64bits_withSeed(part.data(), part.size(), hash);
  }
  return fmt::format("{}@{}@{:016x}", shown, min_destinations, hash);
}

std::optional<std::size_t> Stream::min_destinations_in(std::string_view name) {
  const std::size_t at = name.find('@');
  if (at == name.npos) return std::nullopt;
  const char* const end = name.data() + name.size();
  std::size_t count = 0;
  const auto [rest, error] = std::from_chars(name.data() + at + 1, end, count);
  return error == std::errc{} && end - rest == 17 ? std::optional{count} : std::nullopt;
}

void Outlet::restore(RosterFiles files, bool has_backlog) {
  files_ = std::move(files);
  roster_ = files_.saved();
  if (roster_.is_done && !has_backlog) return;
  is_superseded_ = roster_.is_done;
  if (has_stop()) awaited_[0] = Clock::now() + time_to_listen;
  open();
}

void Outlet::on_open(const Source& source, std::vector<std::string> groups) {
  ++open_flows_;
  has_news_ = true;
  is_superseded_ = roster_.is_done = false;
  enrol(roster_.unfinished, source);
  awaited_.erase(source.publisher);
  std::ranges::move(groups, std::back_inserter(groups_to_expect_));
}

void Outlet::on_stop(const Source& source) {
  --open_flows_;
  strike_off(roster_.unfinished, source.publisher);
  enrol(roster_.finished, source);
  has_unsaved_stop_ = true;
}

void Outlet::on_loss(const detail::Origin& origin, std::uint64_t life, bool may_return) {
  on_close(origin);
  // The first makes way for 0, which keeps them sorted.
  if (!enrol(roster_.unfinished, {origin.publisher, life})) roster_.unfinished.front() = {};
  const Time now = Clock::now();
  std::erase_if(awaited_,
                [now](const auto& entry) { return entry.first != 0 && entry.second <= now; });
  if (may_return) awaited_[origin.publisher] = now + protocol::longest_silence;
}

void Outlet::on_close(const detail::Origin& origin) {
  --open_flows_;
  strike_off(roster_.unfinished, origin.publisher);
  for (detail::Lease& message : std::exchange(unsent_, {})) {
    if (message.run().origin.get() == &origin) {
      message.give_back();
    } else {
      unsent_.push_back(std::move(message));
    }
  }
}

void Outlet::with_state(Function<void(protocol::PublisherState&)> action) {
  site_.engine->in_step([&]() TOWPATH_BUS_LOCKED {
    if (auto* state = site_.engine->publishers().find(stream_.topic, publisher_id_)) action(*state);
  });
}

Time Outlet::due() const noexcept {
  const bool is_waiting = !unsent_.empty() || has_unsaved_stop_ || (is_over() && !awaited_.empty());
  return is_waiting ? Clock::now() + looking_interval : Time::max();
}

bool Outlet::is_idle() const noexcept {
  return unsent_.empty() && sent_.empty() && syncing_.empty() && !has_news_ && is_saved() &&
         !is_over();
}

void Outlet::advance() {
  if (has_news_) {
    if (ended_.valid()) close();
    if (!publisher_) open();
    has_news_ = false;
  }
  save();
  if (std::exchange(has_unsaved_stop_, false)) {
    std::optional<Error> failure;
    with_state([&](const protocol::PublisherState& state) {
      has_unsaved_stop_ = !state.store()->has_saved_stops();
      failure = state.store()->state().failure;
    });
    if (has_unsaved_stop_ && failure) throw Exception{*failure};
  }
  if (!publisher_) return;
  if (!groups_to_expect_.empty()) {
    with_state([this](protocol::PublisherState& state) {
      for (const std::string& group : groups_to_expect_) state.expect_group(group);
    });
    groups_to_expect_.clear();
  }
  settle_synced();
  send_unsent();
  settle_synced();
  if (unsent_.empty() && syncing_.empty() && is_over() && !awaits_publishers()) end();
}

bool Outlet::awaits_publishers() {
  const Time now = Clock::now();
  const bool is_calling = awaited_.contains(0) && site_.engine->look([this]() TOWPATH_BUS_LOCKED {
    return site_.engine->node().roll_call().is_open();
  });
  std::erase_if(awaited_, [&](const auto& entry) { return entry.second <= now && !is_calling; });
  return !awaited_.empty();
}

void Outlet::end() {
  if (!ended_.valid()) {
    roster_.is_done = !has_stop();
    save();
    with_state([this](protocol::PublisherState& state) {
      state.set_sources({roster_.finished, roster_.unfinished});
    });
    ended_ = has_stop() ? publisher_->finish_async({}) : publisher_->flush_async({});
    notify_when(ended_);
  }
  if (!ended_.ready()) return;
  // `undelivered` tells of dead letters, which stay in the store.
  if (const Status ended = ended_.result(); ended.code() != Errc::undelivered) ended.or_throw();
  close();
  roster_ = {.is_done = true};
  save();
}

void Outlet::open() {
  publisher_.emplace(site_.engine, stream_.topic, stream_.type,
                     PublisherOptions{.min_destinations = stream_.min_destinations,
                                      .store = site_.folder->path() + "/" + name_,
                                      .store_bytes = site_.store_bytes,
                                      .keep_last = stream_.keep_last});
  publisher_id_ = publisher_->stats().id;
}

void Outlet::close() {
  // Slow consumers go on when it is next opened, and must not hold up the other outlets.
  if (publisher_) static_cast<void>(publisher_->close(closing_time));
  publisher_.reset();
  ended_ = {};
}

void Outlet::send_unsent() {
  for (; publisher_ && !unsent_.empty(); unsent_.pop_front()) {
    detail::Lease& message = unsent_.front();
    const detail::Run& run = message.run();
    const detail::Batch& batch = *run.batch;
    if (const Status whole = batch.is_deflated() ? batch.inflate() : Status{}; !whole) {
      message.refuse(whole.error());
      continue;
    }
    const Headers headers = headers_to_pass_on(run);
    if (const auto size = protocol::header_block_size(headers); !size) {
      message.fail({Errc::rejected, "with its id, " + size.error().message()});
      continue;
    }
    const detail::Encoded payload{batch.payload(run.begin),
                                  batch.is_detached ? &batch.detached : nullptr};
    // `send` would wait for a large one's sync, and could fail after having taken it.
    const Status sent =
        publisher_->must_sync(payload, &headers)
            ? publisher_
                  ->send_followed(payload, &headers, detail::RawPublisher::Until::stored,
                                  Duration::zero())
                  .status()
            : publisher_->send(payload, &headers, Duration::zero());
    if (sent.code() == Errc::timed_out) return;
    sent.or_throw();
    sent_.push_back(std::move(message));
  }
}

void Outlet::settle_synced() {
  if (synced_.ready()) {
    const Status synced = std::exchange(synced_, {}).result();
    if (!synced) {
      std::ranges::move(std::exchange(syncing_, {}), std::back_inserter(sent_));
      synced.or_throw();
    }
    for (detail::Lease& message : syncing_) message.settle();
    syncing_.clear();
  }
  if (synced_.valid() || sent_.empty() || !publisher_) return;
  syncing_.swap(sent_);
  synced_ = publisher_->sync_async({});
  notify_when(synced_);
}

void Outlet::notify_when(const Future<void>& future) const {
  detail::on_ready(future, [signal = site_.signal](const Status&) { signal->notify_all(); });
}

void Outlet::wind_down() {
  for (detail::Lease& message : std::exchange(unsent_, {})) message.give_back();
  std::ranges::move(std::exchange(sent_, {}), std::back_inserter(syncing_));
  const bool is_synced = publisher_ && !syncing_.empty() && publisher_->sync({});
  // After a failed sync they may or may not be stored, so the next copies must be marked,
  // as those with a failed attempt are.
  for (detail::Lease& message : std::exchange(syncing_, {})) {
    is_synced ? message.settle() : message.retry(std::nullopt);
  }
  if (publisher_) save();
}

}  // namespace towpath::relaying
