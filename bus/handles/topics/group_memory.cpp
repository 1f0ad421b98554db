#include "handles/topics/group_memory.hpp"

#include <towpath/bus/bus.hpp>

#include "engine/engine.hpp"

namespace towpath::detail {

GroupMemory::GroupMemory(Bus& bus, std::string pattern, std::vector<std::string> required)
    : engine_{Access::engine(bus)},
      groups_{std::make_unique<protocol::KnownGroups>(std::move(pattern), std::move(required))} {
  engine_->require_own_process();
  const auto held = engine_->lock();
  engine_->publishers().start_noting(*groups_);
}

GroupMemory::~GroupMemory() {
  if (engine_->is_inherited()) return;
  const auto held = engine_->lock();
  engine_->publishers().stop_noting(*groups_);
}

void GroupMemory::introduce_to(const std::string& topic, std::uint64_t publisher) const {
  const Engine::Step step{*engine_};
  engine_->publishers().expect_groups(topic, publisher, *groups_);
}

}  // namespace towpath::detail
