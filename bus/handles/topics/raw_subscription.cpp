// The thin ends of a subscription, which keep a forked child away from the engine's lock.
#include <charconv>
#include <ctime>

#include "handles/topics/subscription_core.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::detail {
namespace {

using Outcome = SubscriptionCore::Outcome;

constexpr const char* pause_detail = "retry_after_ns";

std::optional<Duration> pause_of(const Error& error) {
  const std::optional<std::string> text = error.detail(pause_detail);
  std::chrono::nanoseconds::rep count = 0;
  if (!text ||
      std::from_chars(text->data(), text->data() + text->size(), count).ec != std::errc{}) {
    return std::nullopt;
  }
  return std::max<Duration>(std::chrono::nanoseconds{count}, {});
}

const Error& unsettled_error() {
  static const Error* const why = new Error{Errc::failed, "its consumer did not settle it"};
  return *why;
}

void check_subscription(std::string_view pattern, const SubscriptionOptions& options, bool is_tap) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw Exception{Errc::invalid_argument, rule};
  };
  protocol::check_pattern(pattern).or_throw();
  if (!options.group.empty()) {
    protocol::check_name("group", options.group).or_throw();
    require(!options.drop_oldest && !is_tap,
            "a group shares work that must be done, so it can neither drop messages nor be a tap; "
            "leave out the group");
  }
  require(options.attempts > 0, "attempts must be at least 1; for no limit use unlimited_attempts");
  require(options.budget_bytes > 0, "a subscription's budget_bytes must be at least 1");
  require(options.retry_delay >= Duration::zero(), "retry_delay cannot be negative");
  require(options.settle_within > Duration::zero(), "settle_within must be above zero");
}

bool is_usable(const std::shared_ptr<SubscriptionCore>& core) noexcept {
  return core && !core->engine().is_inherited();
}

}  // namespace

// Lease

Lease& Lease::operator=(Lease&& other) noexcept {
  if (this != &other) {
    std::destroy_at(this);
    std::construct_at(this, std::move(other));
  }
  return *this;
}

void Lease::settle() {
  if (const auto core = std::move(core_); is_usable(core)) core->conclude(*this, Outcome::settle);
}

void Lease::retry(std::optional<Duration> pause) {
  static const Error* const why = new Error{Errc::failed, "its consumer asked for a retry"};
  if (const auto core = std::move(core_); is_usable(core)) {
    core->fail(*this, {.why = *why, .pause = pause, .is_singled_out = true});
  }
}

bool Lease::refuse(const Error& why) {
  const auto core = std::move(core_);
  return is_usable(core) &&
         core->fail(*this, {.why = why, .is_singled_out = true, .is_unreadable = true});
}

void Lease::succeed() {
  if (const auto core = std::move(core_); is_usable(core)) {
    core->conclude(*this, is_unread_ ? Outcome::unread : Outcome::settle);
  }
}

void Lease::fail(const Error& error) {
  if (const auto core = std::move(core_); is_usable(core)) {
    core->fail(*this, {.why = error, .pause = pause_of(error)});
  }
}

void Lease::give_back() {
  if (const auto core = std::move(core_); is_usable(core))
    core->conclude(*this, Outcome::give_back);
}

void Lease::release() noexcept {
  if (!core_) return;
  const bool is_unwinding = std::uncaught_exceptions() > exceptions_;
  // A batch may fail before any of it is read. A future that was dropped reached nobody.
  const bool has_failed = is_unread_ ? is_unwinding && run_.batch_size > 0
                                     : is_unwinding || core_->options().manual_settle;
  has_failed ? fail(unsettled_error()) : succeed();
}

// Claim

Poll Claim::refill() { return is_usable(core_) ? core_->refill(*this) : Poll::ended; }

// The coarse clock is the steady one to a few milliseconds, at a fraction of its cost.
bool Claim::is_stale() const noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Time{std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec}} > stale_at_;
}

Lease Claim::keep() { return is_usable(core_) ? core_->keep(*this) : Lease{}; }

void Claim::rest() {
  if (run_.batch && is_usable(core_)) core_->rest(*this);
}

// Subscribing

RawSubscription::RawSubscription(std::shared_ptr<Engine> engine, std::string_view pattern,
                                 WireType type, SubscriptionOptions options, bool is_tap,
                                 bool only_copies) {
  check_subscription(pattern, options, is_tap);
  engine->require_own_process();
  const Engine::Step step{*engine};
  engine->require_room("subscriptions", engine->subscribers().count());
  protocol::TypeRef known = engine->node().types().intern(std::move(type)).value();
  core_ = std::make_shared<SubscriptionCore>(engine, std::string{pattern}, std::move(known),
                                             std::move(options), is_tap);
  if (only_copies) core_->note_only_copies();
  engine->enlist(core_);
}

RawSubscription::~RawSubscription() {
  if (is_usable(core_)) core_->leave();
}

Poll RawSubscription::take(Lease& lease, Borrower borrower) {
  return is_usable(core_) ? core_->take(lease, borrower) : Poll::ended;
}

Poll RawSubscription::take_batch(std::vector<Lease>& leases, std::size_t most, Duration patience) {
  return is_usable(core_) ? core_->take_batch(leases, most, patience) : Poll::ended;
}

Poll RawSubscription::take_for(const Draining& drain, std::vector<Lease>& leases) {
  return is_usable(core_) ? core_->take_for(drain, leases) : Poll::ended;
}

void RawSubscription::add_drain(const Draining& drain) {
  if (is_usable(core_)) core_->count_drain(drain, 1);
}

void RawSubscription::remove_drain(const Draining& drain) {
  if (is_usable(core_) && drain.lanes > 0) core_->count_drain(drain, -1);
}

const std::shared_ptr<Signal>& RawSubscription::readable() const noexcept {
  return core_->readable();
}

bool RawSubscription::has_more() const noexcept { return core_->has_more(); }

const DecodeLimits& RawSubscription::limits() const noexcept { return core_->options().limits; }

Future<void> RawSubscription::leave() {
  return is_usable(core_) ? core_->leave() : ready_future(Status{Engine::inherited_error()});
}

Status RawSubscription::outcome() const {
  return is_usable(core_) ? core_->outcome() : Engine::inherited_error();
}

SubscriptionStats RawSubscription::stats() const {
  core_->engine().require_own_process();
  return core_->stats();
}

}  // namespace towpath::detail

towpath::Error towpath::retry_after(Duration pause, std::string reason) {
  return {Errc::failed,
          std::move(reason),
          {{detail::pause_detail, std::to_string(std::chrono::nanoseconds{pause}.count())}}};
}
