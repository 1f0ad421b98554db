#include "job_queue.hpp"

namespace towpath::detail {
namespace {

// Sequentially consistent, so that a worker going to sleep either sees the job or is seen.
void store_job(Ring::Slot slot, Job& job) noexcept {
  ::new (slot.value(alignof(Job))) Job{std::move(job)};
  slot.commit(std::memory_order_seq_cst);
}

}  // namespace

JobQueue::~JobQueue() {
  while (pop()) {
  }
}

bool JobQueue::push(Job& job, bool privileged) {
  if (const Ring::Slot slot = ring_.claim_back()) {
    store_job(slot, job);
    return true;
  }
  const Lock lock{mutex_};
  if (closed_ && !privileged) return false;
  overflow_.push_back(std::move(job));
  if (overflow_.size() == 1) {
    ring_.gate_back(true);
    has_overflow_ = true;
  }
  return true;
}

Job JobQueue::pop() {
  Ring::Slot slot = ring_.claim_front();
  if (!slot && has_overflow_.load()) {
    refill();
    slot = ring_.claim_front();
  }
  if (!slot) return {};
  Job* const stored = std::launder(static_cast<Job*>(slot.value(alignof(Job))));
  Job job = std::move(*stored);
  std::destroy_at(stored);
  slot.commit(std::memory_order_seq_cst);
  return job;
}

void JobQueue::refill() {
  const Lock lock{mutex_};
  while (!overflow_.empty() && ring_.can_write()) {
    store_job(ring_.force_back(), overflow_.front());
    overflow_.pop_front();
  }
  has_overflow_ = !overflow_.empty();
  ring_.gate_back(closed_ || !overflow_.empty());
}

void JobQueue::close() {
  const Lock lock{mutex_};
  closed_ = true;
  ring_.gate_back(true);
}

}  // namespace towpath::detail
