// The thin ends of a subscription, which keep a forked child away from the engine's lock.
#include "protocol/names.hpp"
#include "topics/subscription_core.hpp"

namespace towpath::detail {
namespace {

using Outcome = SubscriptionCore::Outcome;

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
  if (const auto core = std::move(core_); is_usable(core)) {
    core->conclude(*this, Outcome::settle, Errc::failed);
  }
}

void Lease::retry() {
  static const Error* const why = new Error{Errc::failed, "its consumer did not settle it"};
  if (const auto core = std::move(core_); is_usable(core))
    core->conclude(*this, Outcome::retry, *why);
}

void Lease::reject(const Error& reason) {
  if (const auto core = std::move(core_); is_usable(core)) {
    core->conclude(*this, Outcome::reject, reason);
  }
}

void Lease::give_back() {
  if (const auto core = std::move(core_); is_usable(core)) {
    core->conclude(*this, Outcome::give_back, Errc::failed);
  }
}

bool Lease::start(bool ends_with_call) {
  if (is_usable(core_) && core_->start(*this, ends_with_call)) return true;
  core_.reset();
  return false;
}

Verdict Lease::fail(const Error& error) {
  const Verdict verdict =
      is_usable(core_) ? core_->fail(*this, error) : Verdict{Verdict::Kind::skip};
  if (verdict.kind != Verdict::Kind::retry) core_.reset();
  return verdict;
}

void Lease::release() noexcept {
  if (!core_) return;
  if (reservation_ != 0 || is_unread_) {
    give_back();
  } else if (core_->options().manual_settle || std::uncaught_exceptions() > exceptions_) {
    retry();
  } else {
    settle();
  }
}

// Claim

Poll Claim::refill() { return is_usable(core_) ? core_->refill(*this) : Poll::ended; }

Lease Claim::keep() { return is_usable(core_) ? core_->keep(*this) : Lease{}; }

void Claim::rest() {
  if (run_.batch && is_usable(core_)) core_->rest(*this);
}

// Subscribing

Subscribing::Subscribing(std::shared_ptr<Engine> engine, std::string_view pattern, WireType type,
                         SubscriptionOptions options, bool is_tap) {
  check_subscription(pattern, options, is_tap);
  engine->require_own_process();
  const Engine::Step step{*engine};
  engine->require_room("subscriptions", engine->subscribers().count());
  protocol::TypeRef known = engine->node().types().intern(std::move(type)).value();
  core_ = std::make_shared<SubscriptionCore>(engine, std::string{pattern}, std::move(known),
                                             std::move(options), is_tap);
  engine->enlist(core_);
}

Subscribing::~Subscribing() {
  if (is_usable(core_)) core_->leave();
}

Poll Subscribing::take(Lease& lease) { return is_usable(core_) ? core_->take(lease) : Poll::ended; }

Poll Subscribing::take_batch(std::vector<Lease>& leases, std::size_t most, bool partial) {
  return is_usable(core_) ? core_->take_batch(leases, most, partial) : Poll::ended;
}

Poll Subscribing::reserve(std::vector<Lease>& leases, std::size_t most) {
  return is_usable(core_) ? core_->reserve(leases, most) : Poll::ended;
}

void Subscribing::add_workers(std::ptrdiff_t count) {
  if (is_usable(core_)) core_->add_workers(count);
}

const std::shared_ptr<Signal>& Subscribing::readable() const noexcept { return core_->readable(); }

bool Subscribing::has_more() const noexcept { return core_->has_more(); }

const DecodeLimits& Subscribing::limits() const noexcept { return core_->options().limits; }

Future<void> Subscribing::leave() {
  return is_usable(core_) ? core_->leave() : ready_future(Status{Engine::inherited_error()});
}

Status Subscribing::outcome() const {
  return is_usable(core_) ? core_->outcome() : Engine::inherited_error();
}

SubscriptionStats Subscribing::stats() const {
  core_->engine().require_own_process();
  return core_->stats();
}

}  // namespace towpath::detail
