#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace towpath::transport {

/// The keys in a ZeroMQ certificate file, as written there. An absent one is empty.
struct Certificate {
  std::string public_key = {};
  std::string secret_key = {};
};

[[nodiscard]] std::string_view trimmed(std::string_view text);

/// A line of a certificate that is neither blank nor a comment.
struct CertificateLine {
  std::size_t number = 0;
  /// "metadata", "curve" or "rights", whichever was last opened; or empty.
  std::string section = {};
  /// Some other word has stood alone on a line since.
  bool follows_unknown_section = false;
  std::string name = {};
  /// Nothing if there is no '='.
  std::optional<std::string> value = {};
  /// Something other than a comment follows the value.
  bool has_more = false;
};

[[nodiscard]] std::vector<CertificateLine> read_certificate_lines(
    const std::filesystem::path& file);
[[nodiscard]] Certificate read_certificate(const std::filesystem::path& file);

/// Makes a new file and syncs it to disk; with a secret key, one that only its owner can read.
void write_certificate(const std::filesystem::path& file, const Certificate& certificate);

}  // namespace towpath::transport
