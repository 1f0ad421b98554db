#pragma once

#include <memory>

#include "transport/loop/loop.hpp"
#include "transport/shm/pool.hpp"

namespace towpath::transport::shm {

/// How often memory that has fallen idle is looked for.
inline constexpr Duration trim_period = std::chrono::seconds{1};

/// Trims a bus's pool for as long as it holds anything.
class PoolKeeper final : public Endpoint {
 public:
  explicit PoolKeeper(Loop& loop)
      : Endpoint{loop}, pool_{std::make_shared<Pool>([bell = bell()] { bell.ring(); })} {}

  [[nodiscard]] const std::shared_ptr<Pool>& pool() const noexcept { return pool_; }

  bool serve(bool /*has_news*/) override {
    const Time now = Clock::now();
    if (due_ == Time::max() || now >= due_) due_ = pool_->trim() ? now + trim_period : Time::max();
    call_at(due_);
    return false;
  }

 private:
  const std::shared_ptr<Pool> pool_;
  Time due_ = Time::max();
};

}  // namespace towpath::transport::shm
