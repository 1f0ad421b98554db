#include "engine/deferred.hpp"

#include <algorithm>

namespace towpath::detail {

void Deferred::add(Job job) {
  if (count_ < first_.size()) {
    first_[count_++] = std::move(job);
  } else {
    more_.push_back(std::move(job));
  }
}

void Deferred::move_to(Deferred& other) noexcept {
  other.count_ = std::exchange(count_, 0);
  std::move(first_.begin(), first_.begin() + other.count_, other.first_.begin());
  more_.swap(other.more_);
}

thread_local Deferred* Deferred::running_ = nullptr;

void Deferred::run() {
  if (count_ == 0) return;
  outer_ = std::exchange(running_, this);
  run_remaining();
  running_ = outer_;
}

void Deferred::run_remaining() {
  while (next_ < count_ + more_.size()) {
    const std::size_t index = next_++;
    (index < count_ ? first_[index] : more_[index - count_])();
  }
}

void Deferred::run_rest() {
  for (Deferred* jobs = running_; jobs != nullptr; jobs = jobs->outer_) jobs->run_remaining();
}

}  // namespace towpath::detail
