#pragma once

#include <list>
#include <map>
#include <string>
#include <towpath/bus/bus.hpp>
#include <vector>

#include "handles/topics/group_memory.hpp"

namespace towpath::nats {

/// The publishers of a `FromNats`, one for each topic and type label that is in use. A new one
/// waits for every group that the bus has seen, so closing an idle one loses nothing.
class Outlets {
 public:
  /// It stays where it is while it has unsettled messages, and otherwise until the next `open`.
  struct Outlet {
    Publisher<SharedBytes, decltype(codecs::raw())> publisher;
    std::string name;
    std::size_t unsettled = 0;
  };
  using Ref = std::list<Outlet>::iterator;

  Outlets(Bus& bus, std::string_view pattern, std::vector<std::string> required_groups);

  [[nodiscard]] std::optional<Ref> find(std::string_view topic, std::string_view label);
  /// Closes those that have been idle longest, if there are many. Throws if the bus is closed.
  [[nodiscard]] Ref open(std::string_view topic, std::string_view label, const WireType& type);
  void on_sent(Ref outlet);
  void on_settled(Ref outlet);
  void close_all();

 private:
  const std::string& name_of(std::string_view topic, std::string_view label);

  Bus& bus_;
  std::vector<std::string> required_groups_;
  detail::GroupMemory groups_;
  std::list<Outlet> busy_;
  std::list<Outlet> idle_;  // the last used last
  std::map<std::string_view, Ref> by_name_;
  std::string name_;  // scratch
};

}  // namespace towpath::nats
