#include <towpath/bus/message.hpp>

#include "protocol/topics/batch_builder.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath {
namespace {

std::shared_ptr<const detail::Run> run_of(const MessageFacts& facts) {
  const std::size_t header_bytes = protocol::header_block_size(facts.headers).value();
  const protocol::Sealed sealed = protocol::BatchBuilder::detach({}, facts.headers, header_bytes);
  sealed.batch->first = facts.id.sequence;
  sealed.batch->sent_at = facts.sent_at;
  auto run = std::make_shared<detail::Run>();
  run->batch = sealed.batch;
  run->end = 1;
  run->redelivered = facts.redelivered;
  run->origin = std::make_shared<detail::Origin>(detail::Origin{
      facts.id.publisher, facts.topic, std::make_shared<WireType>(), facts.peer, facts.peer_key});
  run->received_at = Clock::now();
  run->failures = std::max(facts.attempt, 1U) - 1;
  return run;
}

}  // namespace

MessageInfo::MessageInfo(const MessageFacts& facts) : run_{}, index_{0}, owned_{run_of(facts)} {
  run_ = owned_.get();
}

MessageId MessageInfo::id() const noexcept {
  return protocol::find_id(run_->batch->header_block(index_))
      .value_or(MessageId{run_->origin->publisher, run_->batch->sequence(index_)});
}

bool MessageInfo::redelivered() const noexcept {
  return run_->redelivered ||
         find_header(run_->batch->header_block(index_), protocol::HeaderKind::repeat);
}

std::chrono::system_clock::time_point MessageInfo::sent_at() const noexcept {
  const auto told = run_->batch->sent_at;
  // Where the publisher does not tell it, its arrival is the nearest that is known.
  if (told != std::chrono::system_clock::time_point{}) return told;
  return std::chrono::system_clock::now() - (Clock::now() - received_at());
}

std::string_view MessageInfo::key() const noexcept {
  return find_header(run_->batch->header_block(index_), protocol::HeaderKind::key).value_or("");
}

std::string_view MessageInfo::traceparent() const noexcept {
  return find_header(run_->batch->header_block(index_), protocol::HeaderKind::traceparent)
      .value_or("");
}

std::optional<std::string_view> MessageInfo::header(std::string_view name) const noexcept {
  return find_header(run_->batch->header_block(index_), protocol::HeaderKind::user, name);
}

Headers MessageInfo::headers() const {
  return protocol::read_header_block(run_->batch->header_block(index_));
}

}  // namespace towpath
