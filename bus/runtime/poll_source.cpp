#include "poll_source.hpp"

#include <utility>

namespace towpath::detail {
namespace {

/// A bus may be used by destructors that run after this thread's variables have gone.
enum class Expecting : unsigned char { no, yes, never_again };
thread_local Expecting expecting = Expecting::no;

struct Expected {
  ~Expected() { expecting = Expecting::never_again; }
  std::weak_ptr<PollSource> source;
};
thread_local Expected expected_source;

}  // namespace

void expect_from(const std::shared_ptr<PollSource>& source) noexcept {
  if (expecting == Expecting::never_again) return;
  expecting = Expecting::yes;
  std::weak_ptr<PollSource>& known = expected_source.source;
  if (known.owner_before(source) || source.owner_before(known)) known = source;
}

std::weak_ptr<PollSource> take_expectation() noexcept {
  if (expecting != Expecting::yes) return {};
  expecting = Expecting::no;
  return expected_source.source;
}

std::weak_ptr<PollSource> last_expectation() noexcept {
  return expecting == Expecting::never_again ? std::weak_ptr<PollSource>{} : expected_source.source;
}

}  // namespace towpath::detail
