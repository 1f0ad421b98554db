#include "interop/relay/outlet.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "engine/engine.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::relaying {
namespace {

constexpr const char* stop_mark = ".stop";
constexpr const char* done_mark = ".done";
constexpr Duration closing_time = std::chrono::milliseconds{250};

Headers headers_to_pass_on(const detail::Run& run) {
  const detail::Batch& batch = *run.batch;
  Headers headers = protocol::read_header_block(batch.header_block(run.begin));
  if (!headers.id) headers.id = MessageId{run.origin->publisher, batch.sequence(run.begin)};
  headers.redelivered = headers.redelivered || run.redelivered;
  if (const Time deadline = batch.deadline(run.begin); deadline != Time::max()) {
    headers.expire_after =
        std::max<Duration>(deadline - Clock::now(), std::chrono::microseconds{1});
  }
  return headers;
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

void Outlet::restore(bool has_backlog) {
  const auto has = [this](const char* mark) { return site_.folder->open(name_ + mark) != nullptr; };
  if (has(stop_mark) || has(done_mark)) {
    if (!has(stop_mark) && !has_backlog) return;
    ending_ = has(stop_mark) ? Ending::with_stop : Ending::without_stop;
  }
  open();
}

void Outlet::on_open(std::vector<std::string> groups) {
  ++open_flows_;
  has_news_ = true;
  std::ranges::move(groups, std::back_inserter(groups_to_expect_));
}

// The stream of a publisher that was lost is not whole, and may yet be continued.
void Outlet::on_end(bool is_lost) {
  --open_flows_;
  has_stop_ = has_stop_ && !is_lost;
}

void Outlet::on_stop() {
  --open_flows_;
  has_stop_ = true;
}

void Outlet::supersede() {
  if (open_flows_ == 0 && publisher_ && ending_ == Ending::none) ending_ = Ending::without_stop;
}

bool Outlet::is_safe() const noexcept {
  return unsent_.empty() && sent_.empty() && syncing_.empty() && !has_news_ &&
         !(has_stop_ && open_flows_ == 0);
}

void Outlet::advance() {
  if (has_news_ || !unsent_.empty()) {
    if (ended_.valid()) close();
    if (!publisher_) {
      mark(nullptr);
      open();
    }
    if (has_news_) ending_ = Ending::none;
    has_news_ = false;
  }
  if (!publisher_) return;
  if (!groups_to_expect_.empty()) {
    const std::uint64_t id = publisher_->stats().id;
    site_.engine->in_step([&]() TOWPATH_BUS_LOCKED {
      for (const std::string& group : std::exchange(groups_to_expect_, {})) {
        site_.engine->publishers().expect_group(stream_.topic, id, group);
      }
    });
  }
  settle_synced();
  send_unsent();
  settle_synced();
  if (!unsent_.empty() || !syncing_.empty()) return;

  if (has_stop_ && open_flows_ == 0) {
    mark(stop_mark);
    has_stop_ = false;
    ending_ = Ending::with_stop;
  }
  if (ending_ != Ending::none && !ended_.valid()) begin_ending();
  // Its outcome may also tell of dead letters, which stay in the store.
  if (ended_.ready() && ended_.result().code() != Errc::closed) {
    close();
    mark(done_mark);
  }
}

void Outlet::open() {
  publisher_.emplace(site_.engine, stream_.topic, stream_.type,
                     PublisherOptions{.min_destinations = stream_.min_destinations,
                                      .store = site_.folder->path() + "/" + name_,
                                      .store_bytes = site_.store_bytes,
                                      .keep_last = stream_.keep_last});
}

void Outlet::close() {
  // Slow consumers go on when it is next opened, and must not hold up the other outlets.
  if (publisher_) static_cast<void>(publisher_->close(closing_time));
  publisher_.reset();
  ended_ = {};
  ending_ = Ending::none;
}

void Outlet::begin_ending() {
  if (!publisher_) return;
  ended_ =
      ending_ == Ending::with_stop ? publisher_->finish_async({}) : publisher_->flush_async({});
  notify_when(ended_);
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
    const Status sent =
        publisher_->send({batch.payload(run.begin), batch.is_detached ? &batch.detached : nullptr},
                         &headers, Duration::zero());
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

void Outlet::mark(const char* suffix) {
  if (suffix != nullptr) static_cast<void>(site_.folder->create(name_ + suffix));
  for (const char* other : {stop_mark, done_mark}) {
    if (other != suffix) site_.folder->remove(name_ + other);
  }
  site_.folder->sync();
}

void Outlet::wind_down() {
  for (detail::Lease& message : std::exchange(unsent_, {})) message.give_back();
  std::ranges::move(std::exchange(sent_, {}), std::back_inserter(syncing_));
  const bool is_synced = publisher_ && !syncing_.empty() && publisher_->sync({});
  // After a failed sync they may or may not be stored, so the next copies must be marked.
  for (detail::Lease& message : std::exchange(syncing_, {})) {
    is_synced ? message.settle() : message.fail({Errc::io_error, "the relay could not sync it"});
  }
}

}  // namespace towpath::relaying
