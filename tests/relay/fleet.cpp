#include "relay/fleet.hpp"

#include <algorithm>

#include "protocol/wire/header_block.hpp"

namespace towpath::simulation::relayed {
namespace {

protocol::TypeRef bytes_type(Process& process) {
  return process.node().types().intern({"bytes", "bytes"}).value();
}

}  // namespace

Member::Member(Process& process, Record& record, const std::vector<std::string>& dials)
    : process_{process}, record_{record} {
  for (const std::string& name : dials) process.node().roll_call().on_connect("sim://" + name);
}

RelayHost::RelayHost(Process& process, Record& record, const std::vector<std::string>& dials)
    : Member{process, record, dials} {
  process.node().roll_call().on_listen();
}

Sender::Sender(Process& process, Record& record, const std::vector<std::string>& dials,
               StreamPlan plan)
    : Member{process, record, dials},
      plan_{std::move(plan)},
      publisher_{publishers_, *this, process.host(), "orders", bytes_type(process), plan_.options} {
  process.post({}, [this] { send_some(); });
}

void Sender::send_some() {
  const Bytes payload(plan_.size);
  for (std::size_t burst = process_.network().random().between(1, 10);
       burst > 0 && builder_.next_sequence() <= plan_.messages &&
       used_ < plan_.options.budget_bytes;
       --burst) {
    const Headers headers{
        .key = plan_.has_keys ? std::to_string(builder_.next_sequence() % key_count) : ""};
    const std::size_t header_bytes = protocol::header_block_size(headers).value();
    if (!builder_.grow(protocol::record_size(payload.size(), header_bytes))) break;
    builder_.append(payload, headers, header_bytes);
  }
  if (!builder_.is_empty()) {
    protocol::Sealed sealed = builder_.seal();
    used_ += sealed.cost;
    publisher_.add(std::move(sealed));
  }
  if (builder_.next_sequence() > plan_.messages) {
    publisher_.set_sources(plan_.sources);
    return publisher_.finish();
  }
  process_.post(plan_.pause, [this] { send_some(); });
}

Receiver::Receiver(Process& process, Record& record, const std::vector<std::string>& dials,
                   ReaderPlan plan)
    : Member{process, record, dials},
      plan_{std::move(plan)},
      subscription_{subscriptions_, *this, "orders", bytes_type(process), plan_.options, false} {
  subscription_.add_lanes(1, 1);
  on_change();
}

void Receiver::on_change() {
  if (!std::exchange(is_busy_, true)) process_.post({}, [this] { work(); });
}

void Receiver::work() {
  const std::optional<protocol::Run> run = subscription_.take(1);
  is_busy_ = run.has_value();
  if (!run) return;
  const std::string& group = plan_.options.group;
  process_.network().trace("{} starts {} of {}{}", process_.node().config().name, run->first(),
                           run->origin->publisher, run->redelivered ? ", marked" : "");
  record_.handled[group.empty() ? process_.node().config().name : group].push_back(
      {run->origin->publisher, run->first(), run->redelivered, process_.host()});
  process_.post(plan_.work, [this, done = *run] {
    subscription_.note_time(1, plan_.work);
    subscription_.settle(done);
    work();
  });
}

template <typename Kind, typename... Plan>
HostId Fleet::add(const std::vector<HostId>& links, const Plan&... plan) {
  std::vector<std::string> dials(links.size());
  std::ranges::transform(links, dials.begin(), name_of);
  config.name = name_of(network.host_count());
  const HostId host = network.add_host(config, [this, dials, plan...](Process& process) {
    return std::make_unique<Kind>(process, record, dials, plan...);
  });
  for (const HostId link : links) network.connect(host, link);
  return host;
}

HostId Fleet::add_relay(const std::vector<HostId>& links) { return add<RelayHost>(links); }

HostId Fleet::add_sender(const std::vector<HostId>& links, const StreamPlan& plan) {
  const HostId host = senders_.emplace_back(add<Sender>(links, plan));
  network.spare(host);  // what it holds would die with it
  return host;
}

HostId Fleet::add_receiver(const std::vector<HostId>& links, const ReaderPlan& plan) {
  return add<Receiver>(links, plan);
}

const protocol::PublisherState& Fleet::publisher(HostId host) const {
  return static_cast<Sender&>(network.process(host)->application()).publisher();
}

protocol::SubscriptionState& Fleet::subscription(HostId host) const {
  return static_cast<Receiver&>(network.process(host)->application()).subscription();
}

void Fleet::run_to_finish(Duration limit) {
  for (const HostId host : senders_) {
    if (network.process(host) == nullptr) continue;
    const bool has_finished =
        network.run_until([&] { return publisher(host).has_finished(); }, limit);
    require(has_finished, "{} never finishes: {}", name_of(host), publisher(host).explain());
  }
}

std::set<std::uint64_t> Fleet::handled_by(const std::string& destination, HostId sender) {
  std::set<std::uint64_t> sequences;
  for (const Handling& each : record.handled[destination]) {
    if (each.publisher == sender) sequences.insert(each.sequence);
  }
  return sequences;
}

std::size_t Fleet::count_events(Event::Kind kind, std::string_view text) const {
  return static_cast<std::size_t>(std::ranges::count_if(record.events, [&](const auto& entry) {
    return entry.second.kind == kind && entry.second.message.find(text) != std::string::npos;
  }));
}

}  // namespace towpath::simulation::relayed
