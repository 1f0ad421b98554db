#include "transport/security/certificate.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <towpath/core/error.hpp>

#include "transport/loop/descriptor.hpp"

namespace towpath::transport {
namespace {

constexpr std::size_t max_certificate_bytes = std::size_t{64} << 10;

std::string certificate_text(const std::filesystem::path& file) {
  const auto unreadable = [&](int number) {
    return Exception{
        number == ENOENT ? Errc::not_found : Errc::io_error,
        fmt::format("cannot read the key file {}: {}", file.string(), errno_text(number))};
  };
  const Descriptor input{uninterrupted([&] { return ::open(file.c_str(), O_RDONLY | O_CLOEXEC); })};
  if (!input) throw unreadable(errno);
  std::string text(max_certificate_bytes + 1, '\0');
  for (std::size_t size = 0; size < text.size();) {
    const ssize_t count =
        uninterrupted([&] { return ::read(input.get(), &text[size], text.size() - size); });
    if (count < 0) throw unreadable(errno);
    if (count == 0) return text.substr(0, size);
    size += static_cast<std::size_t>(count);
  }
  throw Exception{Errc::limit_exceeded,
                  fmt::format("{} is over {} bytes, so it is no ZeroMQ certificate", file.string(),
                              max_certificate_bytes)};
}

/// Z85 has '#' but neither quotes nor spaces, so only those end a value.
std::string_view unquoted_value(std::string_view value) {
  if (value.starts_with('"') || value.starts_with('\'')) {
    return value.substr(1, value.find(value.front(), 1) - 1);
  }
  return value.substr(0, value.find_first_of(" \t"));
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  return text.substr(0, text.find_last_not_of(blank) + 1);
}

std::vector<CertificateLine> read_certificate_lines(const std::filesystem::path& file) {
  const std::string text = certificate_text(file);
  if (text.find('\0') != std::string::npos) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} is binary or UTF-16; a ZeroMQ certificate is ASCII or UTF-8",
                                file.string())};
  }
  std::string_view rest = text;
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);

  std::vector<CertificateLine> lines;
  std::string section;
  bool follows_unknown_section = false;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trimmed(rest.substr(0, end));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
    if (line.empty() || line.starts_with('#')) continue;

    const std::string name{line.substr(0, line.find_first_of(" \t=#"))};
    const std::string_view after = trimmed(line.substr(name.size()));
    if (after.starts_with('=')) {
      const std::string_view written = trimmed(after.substr(1));
      const std::string_view value = unquoted_value(written);
      const std::size_t quotes = value.data() == written.data() ? 0 : 2;
      const std::string_view more =
          trimmed(written.substr(std::min(value.size() + quotes, written.size())));
      lines.push_back({number, section, follows_unknown_section, name, std::string{value},
                       !more.empty() && !more.starts_with('#')});
      continue;
    }
    follows_unknown_section = name != "metadata" && name != "curve" && name != "rights";
    if (!follows_unknown_section) section = name;
    lines.push_back(
        {number, follows_unknown_section ? section : "", follows_unknown_section, name});
  }
  return lines;
}

Certificate read_certificate(const std::filesystem::path& file) {
  Certificate certificate;
  for (const CertificateLine& line : read_certificate_lines(file)) {
    const std::string& name = line.name;
    if (!line.value || line.section == "metadata") continue;
    if (name != "public-key" && name != "secret-key") continue;
    std::string& key = name == "public-key" ? certificate.public_key : certificate.secret_key;
    const std::string& value = *line.value;
    if (!key.empty() && key != value) {
      throw Exception{Errc::invalid_argument,
                      fmt::format("{} has two different {} lines; keep one certificate in a file",
                                  file.string(), name)};
    }
    key = value;
  }
  return certificate;
}

void write_certificate(const std::filesystem::path& file, const Certificate& certificate) {
  const bool is_secret = !certificate.secret_key.empty();
  std::string text =
      fmt::format("#   ZeroMQ CURVE {}\n\nmetadata\ncurve\n    public-key = \"{}\"\n",
                  is_secret ? "secret certificate. Show it to nobody."
                            : "public certificate. Give it to peers.",
                  certificate.public_key);
  if (is_secret) text += fmt::format("    secret-key = \"{}\"\n", certificate.secret_key);

  const auto unwritable = [&](int number) {
    return Exception{number == EEXIST ? Errc::already_exists : Errc::io_error,
                     fmt::format("cannot write the key file {}: {}", file.string(),
                                 number == EEXIST ? "it exists; remove it or choose another name"
                                                  : errno_text(number))};
  };
  const Descriptor output{uninterrupted([&] {
    return ::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_secret ? 0600 : 0644);
  })};
  if (!output) throw unwritable(errno);
  const auto require = [&](bool succeeded) {
    if (succeeded) return;
    const int number = errno;
    ::unlink(file.c_str());
    throw unwritable(number);
  };
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count =
        uninterrupted([&] { return ::write(output.get(), rest.data(), rest.size()); });
    require(count >= 0);
    rest.remove_prefix(static_cast<std::size_t>(count));
  }
  require(uninterrupted([&] { return ::fsync(output.get()); }) == 0);

  // The name survives a power cut only if its folder is synced too. A folder that may be written
  // but not read is synced with its whole file system; some file systems sync no folders.
  const Descriptor folder{uninterrupted(
      [&] { return ::open((file.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC); })};
  require(uninterrupted([&] { return folder ? ::fsync(folder.get()) : ::syncfs(output.get()); }) ==
              0 ||
          errno == EINVAL);
}

}  // namespace towpath::transport
