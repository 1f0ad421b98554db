#include "outlets.hpp"

namespace towpath::nats {
namespace {

constexpr std::size_t most_idle_outlets = 2048;

}  // namespace

Outlets::Outlets(Bus& bus, std::string_view pattern, std::vector<std::string> required_groups)
    : bus_{bus},
      required_groups_{std::move(required_groups)},
      groups_{bus, std::string{pattern}, required_groups_} {}

const std::string& Outlets::name_of(std::string_view topic, std::string_view label) {
  return name_.assign(topic).append(" ").append(label);
}

std::optional<Outlets::Ref> Outlets::find(std::string_view topic, std::string_view label) {
  const auto known = by_name_.find(name_of(topic, label));
  if (known == by_name_.end()) return std::nullopt;
  if (known->second->unsettled == 0) idle_.splice(idle_.end(), idle_, known->second);
  return known->second;
}

Outlets::Ref Outlets::open(std::string_view topic, std::string_view label, const WireType& type) {
  for (; idle_.size() >= most_idle_outlets; idle_.pop_front()) {
    by_name_.erase(idle_.front().name);
    static_cast<void>(idle_.front().publisher.close(Duration::zero()));
  }
  // The bridge itself tells what a destination gives up, with its place in the stream.
  auto publisher = bus_.publisher<SharedBytes>(
      topic, codecs::raw(type),
      {.required_groups = required_groups_, .on_undelivered = [](const Undelivered&) {}});
  groups_.introduce_to(std::string{topic}, publisher.stats().id);
  const auto outlet = idle_.insert(idle_.end(), {std::move(publisher), name_of(topic, label)});
  by_name_.emplace(outlet->name, outlet);
  return outlet;
}

void Outlets::on_sent(Ref outlet) {
  if (outlet->unsettled++ == 0) busy_.splice(busy_.end(), idle_, outlet);
}

void Outlets::on_settled(Ref outlet) {
  if (--outlet->unsettled == 0) idle_.splice(idle_.end(), busy_, outlet);
}

void Outlets::close_all() {
  for (const auto& [name, outlet] : by_name_)
    static_cast<void>(outlet->publisher.close(Duration::zero()));
}

}  // namespace towpath::nats
