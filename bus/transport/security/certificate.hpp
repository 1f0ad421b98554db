#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace towpath::transport {

/// The keys in a ZeroMQ certificate file, as written there. An absent one is empty.
struct Certificate {
  std::string public_key = {};
  std::string secret_key = {};
};

[[nodiscard]] std::string_view trimmed(std::string_view text);

[[nodiscard]] Certificate read_certificate(const std::filesystem::path& file);

/// Makes a new file and syncs it to disk; with a secret key, one that only its owner can read.
void write_certificate(const std::filesystem::path& file, const Certificate& certificate);

}  // namespace towpath::transport
