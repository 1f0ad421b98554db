#include "key_files.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <towpath/runtime/detail/work.hpp>

#include "format/text.hpp"
#include "shell/console.hpp"
#include "shell/interrupt.hpp"

namespace towpath::cli {
namespace {

/// Twice the time after which a silent peer is given up.
constexpr std::chrono::seconds time_to_rotate{10};

std::vector<std::filesystem::path> key_files_in(const std::vector<std::string>& paths, bool again) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code failure;
    const fs::file_type type = fs::status(path, failure).type();
    if (type != fs::file_type::directory) {
      if (!again || type != fs::file_type::not_found) files.emplace_back(path);
      continue;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator{path, failure}) {
      const bool is_hidden = entry.path().filename().string().starts_with('.');
      if (entry.path().extension() == ".key" && !is_hidden) files.push_back(entry.path());
    }
    if (failure) {
      throw Exception{Errc::io_error,
                      fmt::format("cannot read the folder {}: {}", path, failure.message())};
    }
  }
  return files;
}

void apply_key_files(const NetworkArguments& network, const Keyring& keyring,
                     const std::stop_token& stop) {
  const Result<KeyFiles> files = detail::capture([&] { return KeyFiles::read(network, true); });
  if (!files) return note("towpath: no key was changed: " + files.error().message());

  std::size_t revoked = 0;
  for (const PublicKey& key : keyring.admitted()) {
    if (std::ranges::count(files->allowed, key, &LimitedKey::key) > 0) continue;
    keyring.revoke(key);
    if (std::ranges::count(files->server_keys, key) > 0) {
      note(
          fmt::format("towpath: {} is no longer allowed, but --server-key still names it, so it "
                      "has every right where this process connects",
                      key.text()));
    }
    ++revoked;
  }
  for (const auto& [key, rights] : files->allowed) keyring.admit(key, rights);
  if (!network.server_keys.empty()) {
    for (const std::string& address : network.connect) keyring.trust(address, files->server_keys);
  }
  // There is no watch without --key.
  if (const Status rotated = keyring.rotate(*files->own, {time_to_rotate, stop}); !rotated) {
    note("towpath: this process keeps its own key as it was: " + rotated.error().message());
  }
  note(fmt::format("read the key files again: {} allowed, {} revoked, {} trusted",
                   counted(files->allowed.size(), "key"), revoked,
                   counted(files->server_keys.size(), "server key")));
}

}  // namespace

KeyFiles KeyFiles::read(const NetworkArguments& network, bool again) {
  KeyFiles read;
  if (!network.secret_key.empty()) read.own = KeyPair::load(network.secret_key);
  for (const std::filesystem::path& file : key_files_in(network.allowed_keys, again)) {
    LimitedKey one{PublicKey::load(file), Rights::load(file)};
    const auto earlier = std::ranges::find(read.allowed, one.key, &LimitedKey::key);
    if (earlier == read.allowed.end()) {
      read.allowed.push_back(std::move(one));
    } else if (earlier->rights != one.rights) {
      throw Exception{Errc::invalid_argument,
                      fmt::format("another file has the key of {}, with other rights; keep one",
                                  file.string())};
    }
  }
  for (const std::filesystem::path& file : key_files_in(network.server_keys, again)) {
    const LimitedKey server{PublicKey::load(file), Rights::load(file)};
    const auto allowed = std::ranges::find(read.allowed, server.key, &LimitedKey::key);
    if (server.rights != Rights::all() &&
        (allowed == read.allowed.end() || allowed->rights != server.rights)) {
      throw Exception{Errc::invalid_argument,
                      fmt::format("{} has rights, which hold only if it is given to --allow too",
                                  file.string())};
    }
    read.server_keys.push_back(server.key);
  }
  // With none, connections would be plaintext.
  if (!again && !network.server_keys.empty() && read.server_keys.empty()) {
    throw Exception{Errc::not_found, fmt::format("there is no .key file in {}",
                                                 fmt::join(network.server_keys, " or "))};
  }
  return read;
}

void KeyWatch::start(const NetworkArguments& network, Keyring keyring) {
  sigset_t hangup;
  sigemptyset(&hangup);
  sigaddset(&hangup, SIGHUP);
  const int signals = ::signalfd(-1, &hangup, SFD_CLOEXEC);
  if (signals < 0) throw Exception{Errc::io_error, "cannot start: " + system_reason(errno)};

  watcher_ =
      std::jthread{[network, keyring = std::move(keyring), signals](const std::stop_token& stop) {
        const Status watched = detail::capture([&] {
          const StopEvent ended{stop};
          signalfd_siginfo signal{};
          while (ended.await(signals, POLLIN) && ::read(signals, &signal, sizeof signal) > 0) {
            const Status applied =
                detail::capture([&] { apply_key_files(network, keyring, stop); });
            if (!applied && applied.code() != Errc::closed)
              note("towpath: " + applied.error().message());
          }
        });
        if (!watched) note("towpath: SIGHUP will not be heard: " + watched.error().message());
        ::close(signals);
      }};
}

}  // namespace towpath::cli
