#pragma once

#include <memory>
#include <towpath/core/wait.hpp>

namespace towpath::detail {

/// A source of wake-ups, such as a bus's sockets, that a waiting thread can watch in place of
/// sleeping. It then brings in what it waits for itself, and no other thread has to wake first.
/// A round is `acquire`, perhaps `watch`, and `release`.
class PollSource {
 public:
  /// False if the thread must sleep instead. One thread holds the source at a time.
  [[nodiscard]] virtual bool acquire(Time deadline) noexcept = 0;
  /// Blocks until there is input or an `interrupt`, and no later than `deadline`.
  virtual void watch(Time deadline) noexcept = 0;
  /// Deals with the input, which may wake anyone, this thread too.
  virtual void release() noexcept = 0;
  /// Ends the current or next `watch`, from any thread.
  virtual void interrupt() noexcept = 0;

 protected:
  ~PollSource() = default;
};

/// Says that this thread's next piece of work is likely to come from `source`.
void expect_from(const std::shared_ptr<PollSource>& source) noexcept;
/// What this thread has come to expect since it last asked, if anything.
std::weak_ptr<PollSource> take_expectation() noexcept;
/// What it last expected, however long ago.
[[nodiscard]] std::weak_ptr<PollSource> last_expectation() noexcept;

}  // namespace towpath::detail
