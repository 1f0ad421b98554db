#include "transport/dialler.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace towpath::transport {
namespace {

constexpr std::chrono::seconds attempt_time{4};
constexpr std::chrono::seconds dialler_standstill{1};

}  // namespace

Dialler::Dialler(Loop& loop, Target target, Dial dial)
    : Endpoint{loop}, target_{std::move(target)}, dial_{std::move(dial)} {}

bool Dialler::serve(bool has_news) {
  bool has_more = false;
  if (attempt_) {
    has_more = advance_attempt(has_news);
  } else if (!lookup_ && Clock::now() >= deadline_ && is_still_closing()) {
    // One thread of libzmq's closes every socket in the process. Hundreds of diallers that ran
    // ahead of it would use up all descriptors.
    pause();
  } else if (lookup_ || Clock::now() >= deadline_) {
    await_addresses();
  }
  call_at(lookup_ ? Time::max() : deadline_);
  return has_more;
}

void Dialler::send(LinkId /*link*/, std::span<const Packet> burst) { attempt_->send(burst); }

void Dialler::drop(LinkId /*link*/) {
  pause();
  call();
}

bool Dialler::advance_attempt(bool has_news) {
  DialAttempt::Progress progress = attempt_->advance(has_news, packets_);
  if (progress.is_up && !link_) {
    link_ = open_link(LinkEvent::Kind::dialled, target_.address.text(),
                      tried_.server_key ? tried_.server_key->text() : "");
    const auto good = std::find(target_.trusted.begin(), target_.trusted.end(), tried_.server_key);
    if (good != target_.trusted.end()) std::iter_swap(target_.trusted.begin(), good);
  }
  if (link_) {
    for (Packet& packet : packets_) deliver(*link_, std::move(packet));
    packets_.clear();
    deadline_ = progress.due;
    if (progress.end) {
      if (progress.is_end_trouble) report(target_.address.text(), *progress.end);
      end_link(*link_, std::move(*progress.end));
      pause();
    }
  } else if (Clock::now() - deadline_ > dialler_standstill) {
    pause();  // this process stood still, so the attempt says nothing about the address
  } else if (progress.end) {
    note(std::move(*progress.end));
    try_next_address();
  } else if (Clock::now() >= deadline_) {
    note({Errc::unreachable,
          fmt::format("{} gave no answer in {} s; check the address and any firewall on the way",
                      target_.address.text(), attempt_time.count())});
    try_next_address();
  }
  return progress.has_more;
}

void Dialler::await_addresses() {
  if (!lookup_) lookup_.emplace(target_.address, loop().resolve(), bell());
  std::optional<Result<std::vector<Address>>> found = lookup_->result();
  if (!found) return;
  lookup_.reset();
  const auto usable = std::move(*found).and_then([&](std::vector<Address> all) {
    return permitted(loop().security(), target_.server_key.has_value(), target_.address,
                     std::move(all));
  });
  if (!usable) {
    note(usable.error());
  } else if (!target_.server_key) {
    for (const Address& address : *usable) untried_.push_back({address});
  } else if (target_.trusted.empty()) {
    note(
        {Errc::refused, fmt::format("cannot connect to {}: no server key is trusted there any more",
                                    target_.address.text())});
  } else {
    for (const Address& address : *usable) {
      for (const PublicKey& key : target_.trusted) untried_.push_back({address, key});
    }
  }
  try_next_address();
}

void Dialler::try_next_address() {
  attempt_.reset();
  while (!untried_.empty()) {
    tried_ = std::move(untried_.front());
    untried_.pop_front();
    try {
      attempt_ = dial_(*this, tried_);
      deadline_ = Clock::now() + attempt_time;
      return;
    } catch (const Exception& failure) {
      note({failure.code() == Errc::refused ? Errc::refused : Errc::unreachable, failure.what()});
    }
  }
  report(target_.address.text(), failure_.value());
  pause();
}

/// Of a round's failures, a refusal says the most, and most of all one by the right server.
void Dialler::note(Error failure) {
  if (failure.code() != Errc::refused || failure.detail("unlisted")) {  // no other key would help
    std::erase_if(untried_, [&](const Target& next) { return next.address == tried_.address; });
  }
  if (failure_ && (failure.code() != Errc::refused || failure_->detail("unlisted"))) return;
  failure_ = std::move(failure);
}

void Dialler::pause() {
  attempt_.reset();
  link_.reset();
  untried_.clear();
  failure_.reset();
  deadline_ = Clock::now() + backoff_.next();
}

}  // namespace towpath::transport
