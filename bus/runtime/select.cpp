#include <towpath/runtime/select.hpp>
#include <vector>

#include "spin.hpp"

namespace towpath {
namespace detail {
namespace {

/// A linear congruential generator with Knuth's constants, scaled without a division.
std::size_t random_below(std::size_t bound) noexcept {
  thread_local std::uint64_t state = 0;
  if (state == 0) state = static_cast<std::uint64_t>(Clock::now().time_since_epoch().count());
  state = state * 6364136223846793005U + 1442695040888963407U;
  return static_cast<std::size_t>((state >> 32) * bound >> 32);
}

/// Tries the cases in a random order, shuffling only as far as it gets.
const Choice* attempt_any(std::span<Choice> choices) {
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (const std::size_t left = choices.size() - i; left > 1) {
      std::swap(choices[i], choices[i + random_below(left)]);
    }
    if (choices[i].option->attempt()) return &choices[i];
  }
  return nullptr;
}

/// Sleeps until something changes. Returns a case that another thread completed, if one did.
const Choice* sleep_on(std::span<Choice> choices, Time deadline) {
  Sleeper sleeper;
  std::size_t enrolled = 0;
  while (enrolled < choices.size() && choices[enrolled].option->enrol(sleeper)) ++enrolled;
  if (enrolled == choices.size() || !sleeper.claim()) static_cast<void>(sleeper.sleep(deadline));

  const Choice* completed = nullptr;
  for (const Choice& choice : choices.first(enrolled)) {
    if (choice.option->withdraw()) completed = &choice;
  }
  return completed;
}

Choice wait_for_any(std::span<Choice> choices) {
  Time deadline = Time::max();
  Choice fallback{};
  for (const Choice& choice : choices) {
    if (const Time time = choice.option->begin_wait(); time < deadline) {
      deadline = time;
      fallback = choice;
    }
  }
  for (Spin spin; deadline == Time::max() || Clock::now() < deadline;) {
    if (!spin.again()) {
      if (const Choice* const completed = sleep_on(choices, deadline)) return *completed;
    }
    if (const Choice* const ready = attempt_any(choices)) return *ready;
  }
  return fallback;
}

}  // namespace

std::size_t choose(std::span<Choice> choices) {
  const Choice* const ready = attempt_any(choices);
  const Choice chosen = ready != nullptr ? *ready : wait_for_any(choices);
  chosen.option->finish();
  return chosen.index;
}

void ChannelCase::hold() {
  if (!held_) held_ = channel_->shared_from_this();
}

bool ChannelCase::attempt() {
  void* const address = value();
  if (address == nullptr) return false;
  entry_.outcome = Errc::ok;
  if (channel_->pass_freely(side_, address)) return true;
  if (channel_->is_stuck(side_)) return false;
  hold();
  entry_.outcome = channel_->attempt(side_, address);
  return entry_.outcome != Errc::timed_out;
}

bool ChannelCase::enrol(Waiter& waiter) {
  entry_ = {.waiter = &waiter, .value = value()};
  return entry_.value == nullptr || channel_->enrol(side_, entry_);
}

bool ChannelCase::withdraw() {
  if (!entry_.chosen) channel_->withdraw(side_, entry_);
  return entry_.chosen;
}

}  // namespace detail

std::size_t select(std::span<SelectCase> cases) {
  if (cases.empty()) {
    throw Exception{Errc::invalid_argument,
                    "select needs at least one case, or it would never end"};
  }
  std::vector<detail::Choice> choices;
  choices.reserve(cases.size());
  for (SelectCase& option : cases) {
    choices.push_back({detail::Access::core(option).get(), choices.size()});
  }
  return detail::choose(choices);
}

}  // namespace towpath
