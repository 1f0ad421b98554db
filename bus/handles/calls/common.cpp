#include "handles/calls/common.hpp"

#include <fmt/core.h>

#include <towpath/bus/detail/raw_client.hpp>

#include "protocol/wire/header_block.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::detail {

void check_method(std::string_view method, std::string_view options, std::size_t max_calls,
                  std::size_t budget_bytes, std::size_t stream_window_bytes) {
  protocol::check_name("method", method).or_throw();
  if (max_calls == 0 || budget_bytes == 0 || stream_window_bytes == 0 ||
      stream_window_bytes > protocol::largest_message_limit) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} needs a max_calls and a budget_bytes of at least 1, and a "
                                "stream_window_bytes from 1 byte to 1 GiB",
                                options)};
  }
}

protocol::Signature intern(Engine& engine, MethodType type) {
  protocol::TypeCatalogue& types = engine.node().types();
  protocol::TypeRef request = types.intern(std::move(type.request)).value();
  protocol::TypeRef reply = types.intern(std::move(type.reply)).value();
  return {std::move(request), std::move(reply), type.streams_requests, type.streams_replies};
}

Result<SharedBytes> header_block(const Headers& headers) {
  return protocol::header_block_size(headers).transform([&](std::size_t size) {
    if (size == 0) return SharedBytes{};
    Bytes block(size);
    protocol::write_header_block(headers, block.data());
    return SharedBytes{std::move(block)};
  });
}

Headers read_headers(const SharedBytes& block) { return protocol::read_header_block(block); }

}  // namespace towpath::detail
