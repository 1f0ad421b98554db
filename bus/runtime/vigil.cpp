#include "vigil.hpp"

#include <utility>

namespace towpath::detail {
namespace {

/// A bus may be used by destructors that run after this thread's variables have gone.
enum class Expecting : unsigned char { no, yes, never_again };
thread_local Expecting expecting = Expecting::no;

struct Expected {
  ~Expected() { expecting = Expecting::never_again; }
  std::weak_ptr<Vigil> vigil;
};
thread_local Expected expected_source;

}  // namespace

void expect_from(const std::shared_ptr<Vigil>& vigil) noexcept {
  if (expecting == Expecting::never_again) return;
  expecting = Expecting::yes;
  std::weak_ptr<Vigil>& known = expected_source.vigil;
  if (known.owner_before(vigil) || vigil.owner_before(known)) known = vigil;
}

std::weak_ptr<Vigil> take_expectation() noexcept {
  if (expecting != Expecting::yes) return {};
  expecting = Expecting::no;
  return expected_source.vigil;
}

std::weak_ptr<Vigil> last_expectation() noexcept {
  return expecting == Expecting::never_again ? std::weak_ptr<Vigil>{} : expected_source.vigil;
}

}  // namespace towpath::detail
