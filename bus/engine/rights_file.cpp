// The `rights` section of a certificate.
#include <fmt/core.h>

#include <algorithm>
#include <towpath/bus/security.hpp>
#include <towpath/core/error.hpp>

#include "protocol/session/rights.hpp"
#include "transport/security/certificate.hpp"

namespace towpath {
namespace {

std::vector<std::string>* patterns_named(Rights& rights, std::string_view name) {
  if (name == "publish") return &rights.publish;
  if (name == "subscribe") return &rights.subscribe;
  if (name == "watch") return &rights.watch;
  if (name == "call") return &rights.call;
  if (name == "serve") return &rights.serve;
  return name == "forget" ? &rights.forget : nullptr;
}

void append_words(std::string_view text, std::vector<std::string>& words) {
  while (!(text = transport::trimmed(text)).empty()) {
    words.emplace_back(text.substr(0, text.find_first_of(" \t")));
    text.remove_prefix(words.back().size());
  }
}

}  // namespace

// A slip of the pen must never leave a key with more rights than were meant, so whatever is not
// understood is an error.
Rights Rights::load(const std::filesystem::path& file) {
  Rights rights;
  bool is_limited = false;
  for (const transport::CertificateLine& line : transport::read_certificate_lines(file)) {
    const auto fault = [&](std::string_view what) {
      return Exception{Errc::invalid_argument,
                       fmt::format("{}, line {}: {}", file.string(), line.number, what)};
    };
    std::vector<std::string>* const patterns = patterns_named(rights, line.name);
    const bool is_right = patterns != nullptr || line.name == "stats";
    if (!line.value) {
      if (line.name == "rights") {
        is_limited = true;
      } else if (line.section == "rights" || is_right) {
        throw fault(fmt::format("expected `{} = \"...\"`", line.name));
      }
    } else if (line.section != "rights") {
      if (is_right && (line.section != "metadata" || line.follows_unknown_section)) {
        throw fault(fmt::format("`{}` belongs under a line that says `rights`", line.name));
      }
    } else if (!is_right) {
      throw fault(
          fmt::format("`{}` is no right; there are publish, subscribe, watch, call, serve, "
                      "forget and stats",
                      line.name));
    } else if (line.has_more) {
      throw fault("put the whole value in one pair of quotes, with spaces between patterns");
    } else if (patterns != nullptr) {
      append_words(*line.value, *patterns);
    } else if (line.value == "yes" || line.value == "no") {
      rights.stats = line.value == "yes";
    } else {
      throw fault("`stats` is \"yes\" or \"no\"");
    }
  }
  try {
    static_cast<void>(protocol::limits_of(rights));
  } catch (const Exception& failure) {
    throw Exception{failure.code(), fmt::format("{}: {}", file.string(), failure.what())};
  }
  return is_limited ? rights : all();
}

}  // namespace towpath
