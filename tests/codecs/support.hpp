#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <towpath/codecs.hpp>
#include <towpath/codecs/testing.hpp>

namespace tc = towpath::codecs;
using towpath::Bytes;
using towpath::ByteView;
using towpath::Errc;
using towpath::Result;
using towpath::SharedBytes;
using towpath::Status;

/// "00 FE" for those two bytes.
inline std::string hex(ByteView bytes) {
  std::string text;
  for (const std::byte byte : bytes) {
    if (!text.empty()) text += ' ';
    text += "0123456789ABCDEF"[std::to_integer<int>(byte) / 16];
    text += "0123456789ABCDEF"[std::to_integer<int>(byte) % 16];
  }
  return text;
}

inline Bytes unhex(std::string_view text) {
  Bytes bytes;
  for (std::size_t at = 0; at < text.size(); at += 3) {
    bytes.push_back(
        static_cast<std::byte>(std::stoi(std::string{text.substr(at, 2)}, nullptr, 16)));
  }
  return bytes;
}

/// "ok", or the error's message.
template <typename T>
std::string outcome(const Result<T>& result) {
  return result ? "ok" : result.error().message();
}

/// Whether `result` failed with `code` and a message that has `words` in it.
template <typename T>
testing::AssertionResult fails(const Result<T>& result, Errc code, std::string_view words = {}) {
  if (result.code() == code && outcome(result).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << to_string(result.code()) << ": " << outcome(result);
}

/// Pins the bytes of `value`, and checks that they decode to it, however they are split or cut.
template <towpath::Codec C>
testing::AssertionResult pinned(const C& codec, const typename C::value_type& value,
                                std::string_view expected) {
  const Result<Bytes> bytes = towpath::encode(codec, value);
  if (!bytes) return testing::AssertionFailure() << outcome(bytes);
  if (hex(*bytes) != expected) return testing::AssertionFailure() << "it is " << hex(*bytes);
  const Status checked = towpath::check_codec(codec, {value});
  return checked ? testing::AssertionSuccess() : testing::AssertionFailure() << outcome(checked);
}
