#include <towpath/bus/message.hpp>

#include "protocol/header_block.hpp"

namespace towpath {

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
