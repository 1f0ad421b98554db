#include "interop/relay/depot.hpp"

#include <fmt/core.h>

#include <towpath/bus/store_folder.hpp>

#include "protocol/wire/names.hpp"
#include "runtime/thread.hpp"
#include "transport/resources.hpp"

namespace towpath::relaying {
namespace {

/// Taken at once. The subscription's budget bounds their bytes.
constexpr std::size_t most_taken = 4096;
constexpr std::size_t most_required_groups = 1024;
constexpr Duration trouble_interval = std::chrono::seconds{1};

}  // namespace

Depot::Depot(std::shared_ptr<detail::Engine> engine, const Subscriptions& known,
             const std::string& folder, std::uint64_t store_bytes)
    : site_{std::move(engine), store::open_folder(folder, store::Access::create), store_bytes, {}},
      known_{known} {
  if (store_bytes < std::uint64_t{1} << 20) {
    throw Exception{Errc::invalid_argument, "store_bytes must be at least 1 MiB"};
  }
  restore();
  detail::Engine& bus = *site_.engine;
  bus.in_step([&]() TOWPATH_BUS_LOCKED { bus.subscribers().set_keeper(this); });
  try {
    subscription_.emplace(site_.engine, ">", WireType{},
                          SubscriptionOptions{.group = std::string{protocol::keepers_group},
                                              .producers = 0,
                                              .prefetch = 16 * most_taken,
                                              .manual_settle = true},
                          false);
    site_.signal = subscription_->readable();
    thread_ = detail::start_thread("towpath-relay", [this] { serve(); });
  } catch (const std::system_error&) {
    bus.in_step([&]() TOWPATH_BUS_LOCKED { bus.subscribers().set_keeper(nullptr); });
    transport::thread_shortage().raise();
  }
}

Depot::~Depot() {
  stop();
  subscription_.reset();
  detail::Engine& bus = *site_.engine;
  bus.in_step([&]() TOWPATH_BUS_LOCKED { bus.subscribers().set_keeper(nullptr); });
}

void Depot::stop() {
  if (is_inherited()) return;
  std::call_once(stopped_, [this] {
    is_stopping_ = true;
    site_.signal->notify_all();
    thread_.join();
  });
}

void Depot::restore() {
  for (const std::string& name : site_.folder->list()) {
    const std::optional<std::size_t> min_destinations = Stream::min_destinations_in(name);
    if (!min_destinations) {
      if (name.find('@') != name.npos || name == "lost+found") continue;  // an outlet's roster
      throw Exception{Errc::invalid_argument,
                      fmt::format("{} holds {}, which no relay put there; give the relay a folder "
                                  "of its own",
                                  site_.folder->path(), name)};
    }
    const Result<StoreInfo> found = StoreFolder{site_.folder->path() + "/" + name}.info();
    if (found.code() == Errc::not_found) continue;  // the relay died while making it
    const StoreInfo& info = found.value();
    RosterFiles roster{*site_.folder, name};
    roster.load();
    // Its options may not have been saved yet, and without messages it has nothing to serve.
    if (info.stored == 0 && roster.saved().finished.empty()) continue;
    Outlet& outlet =
        outlet_for({info.topic, info.types.back().type, *min_destinations, info.options.keep_last});
    if (outlet.stream().name() != name) {
      throw Exception{Errc::invalid_argument,
                      fmt::format("the store {} in {} must be named {}", name, site_.folder->path(),
                                  outlet.stream().name())};
    }
    const auto has_backlog = [](const auto& destination) { return destination.backlog > 0; };
    outlet.restore(std::move(roster),
                   info.held > 0 || std::ranges::any_of(info.destinations, has_backlog));
    busy_[&outlet];
  }
}

// Under the bus's lock

void Depot::on_open(const std::shared_ptr<protocol::ReceiveFlow>& flow, const wire::Open& open) {
  News news{News::Kind::opened, flow.get(), flow};
  if (const wire::Keeping* keeping = open.keeping()) {
    news.min_destinations = keeping->min_destinations();
    news.keep_last = keeping->keep_last();
    const auto* groups = keeping->required_groups();
    for (std::uint32_t i = 0; groups != nullptr && i < groups->size() && i < most_required_groups;
         ++i) {
      const std::string_view group = protocol::text_of(groups->Get(i));
      if (protocol::check_name("group", group) && group != protocol::keepers_group) {
        news.groups.emplace_back(group);
      }
    }
  }
  known_.for_each_group([&](const KnownGroup& group) {
    if (takes(group.pattern, group.within, flow->topic) &&
        (group.pattern == flow->topic || check_readable(*flow->type, *group.type))) {
      news.groups.push_back(group.name);
    }
  });
  tell(std::move(news));
}

void Depot::on_stop(const std::shared_ptr<protocol::ReceiveFlow>& flow) {
  tell({News::Kind::stopped, flow.get(), flow});
}

void Depot::on_loss(const protocol::ReceiveFlow& flow, bool may_return) {
  tell({may_return ? News::Kind::silent : News::Kind::lost, &flow});
}

void Depot::on_end(const protocol::ReceiveFlow& flow) { tell({News::Kind::closed, &flow}); }

void Depot::tell(News news) {
  if (is_stopping_) return;
  news_.push_back(std::move(news));
  site_.engine->notify(site_.signal);
}

// On its own thread

void Depot::serve() {
  Time due = Time::max();
  while (!is_stopping_) {
    // Each attempt follows a notice. One that succeeds starts the wait anew, with the right time.
    const Time deadline = due;
    const Errc ended = detail::retry(*site_.signal, Wait{deadline}, [&] {
      const bool has_taken = take_in();
      due = advance();
      return is_stopping_ || has_taken || due < deadline;
    });
    if (ended != Errc::ok) due = advance();
  }
  hear_news();  // so that a publisher that has just closed is not taken for lost
  for (auto& [name, outlet] : outlets_) {
    try {
      outlet.wind_down();
    } catch (...) {
      report(outlet, Error::from_exception(std::current_exception()));
    }
  }
}

// A flow's opening is told before its first message can be taken, and its Stop only once its last
// has been settled.
bool Depot::take_in() {
  std::vector<detail::Lease> messages;
  static_cast<void>(subscription_->take_batch(messages, most_taken, Duration::zero()));
  const bool has_heard = hear_news();

  const detail::Origin* origin = nullptr;
  Outlet* outlet = nullptr;
  for (detail::Lease& message : messages) {
    if (outlet == nullptr || message.run().origin.get() != origin) {
      origin = message.run().origin.get();
      const auto inflow = inflows_.find(origin);
      if (inflow == inflows_.end()) {  // its flow has ended
        message.give_back();
        outlet = nullptr;
        continue;
      }
      outlet = inflow->second.outlet;
      busy_[outlet];
    }
    outlet->add(std::move(message));
  }
  return !messages.empty() || has_heard;
}

bool Depot::hear_news() {
  std::vector<News> news;
  site_.engine->look([&] { news.swap(news_); });
  for (News& each : news) hear(each);
  return !news.empty();
}

void Depot::hear(News& news) {
  if (news.kind == News::Kind::opened) {
    Outlet& outlet =
        outlet_for({news.origin->topic, *news.origin->type, news.min_destinations, news.keep_last});
    for (Outlet* other : other_forms_of(outlet)) {
      other->supersede();
      busy_[other];
    }
    const protocol::Source source{news.origin->publisher, news.flow->life()};
    outlet.on_open(source, std::move(news.groups));
    busy_[&outlet];
    inflows_[news.origin] = {news.flow, source, &outlet};
    return;
  }
  const auto known = inflows_.find(news.origin);
  if (known == inflows_.end()) return;
  const Inflow inflow = known->second;
  inflows_.erase(known);
  Busy& busy = busy_[inflow.outlet];
  if (news.kind == News::Kind::stopped) {
    inflow.outlet->on_stop(inflow.source);
    busy.unconfirmed_stops.push_back(news.flow);
  } else {
    news.kind == News::Kind::closed ? inflow.outlet->on_close(*inflow.origin)
                                    : inflow.outlet->on_loss(*inflow.origin, inflow.source.life,
                                                             news.kind == News::Kind::silent);
    if (std::ranges::any_of(other_forms_of(*inflow.outlet), &Outlet::has_publishers)) {
      inflow.outlet->supersede();
    }
  }
}

// Names begin with the topic, so they are its neighbours.
std::vector<Outlet*> Depot::other_forms_of(const Outlet& outlet) {
  const std::string name = outlet.stream().name();
  const std::string start = name.substr(0, name.find('@') + 1);
  std::vector<Outlet*> others;
  for (auto next = outlets_.lower_bound(start);
       next != outlets_.end() && next->first.starts_with(start); ++next) {
    Outlet& other = next->second;
    if (&other != &outlet && other.stream().topic == outlet.stream().topic)
      others.push_back(&other);
  }
  return others;
}

Outlet& Depot::outlet_for(Stream stream) {
  const std::string name = stream.name();
  return outlets_.try_emplace(name, site_, std::move(stream)).first->second;
}

Time Depot::advance() {
  Time due = Time::max();
  for (auto next = busy_.begin(); next != busy_.end();) {
    auto& [outlet, busy] = *next;
    if (busy.retry_at <= Clock::now()) advance(*outlet, busy);
    due = std::min(due, busy.trouble.empty() ? outlet->due() : busy.retry_at);
    next = outlet->is_idle() && busy.trouble.empty() ? busy_.erase(next) : std::next(next);
  }
  return due;
}

void Depot::advance(Outlet& outlet, Busy& busy) {
  detail::Engine& bus = *site_.engine;
  try {
    outlet.advance();
    busy.trouble.clear();
  } catch (...) {
    const Error why = Error::from_exception(std::current_exception());
    busy.retry_at = Clock::now() + trouble_interval;
    if (std::exchange(busy.trouble, why.message()) != why.message()) report(outlet, why);
    return;
  }
  if (busy.unconfirmed_stops.empty() || !outlet.is_saved()) return;
  bus.in_step([&] {
    for (const auto& flow : busy.unconfirmed_stops) {
      if (flow->session() != nullptr && !flow->has_finished())
        flow->subscription().confirm_stop(*flow);
    }
  });
  busy.unconfirmed_stops.clear();
}

void Depot::report(const Outlet& outlet, const Error& why) {
  if (why.code() == Errc::closed) return;
  detail::Engine& bus = *site_.engine;
  const std::string& topic = outlet.stream().topic;
  bus.in_step([&]() TOWPATH_BUS_LOCKED {
    bus.node().raise({.kind = Event::Kind::store_failed,
                      .topic = topic,
                      .cause = why.code(),
                      .message = fmt::format("the relay cannot store {}, whose publishers keep "
                                             "their messages meanwhile: {}",
                                             topic, why.message())});
  });
}

}  // namespace towpath::relaying
