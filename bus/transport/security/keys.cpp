#include <fmt/core.h>
#include <zmq.h>

#include <array>
#include <cstdint>
#include <towpath/bus/security.hpp>
#include <towpath/core/error.hpp>

#include "transport/security/certificate.hpp"

namespace towpath {
namespace {

constexpr std::size_t key_characters = 40;
using KeyText = std::array<char, key_characters + 1>;

/// The message never shows `text`, which may be a secret.
std::string checked_key(std::string_view text, std::string_view what) {
  std::string key{transport::trimmed(text)};
  if (key.size() != key_characters) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} has {} characters; a CURVE key is {} characters of Z85", what,
                                key.size(), key_characters)};
  }
  std::array<std::uint8_t, 32> bytes{};
  KeyText again{};
  // Some versions of the decoder let foreign characters through; the round trip does not.
  if (zmq_z85_decode(bytes.data(), key.c_str()) == nullptr ||
      key != zmq_z85_encode(again.data(), bytes.data(), bytes.size())) {
    throw Exception{
        Errc::invalid_argument,
        fmt::format("{} is not Z85; copy it again, in single quotes if through a shell", what)};
  }
  return key;
}

std::string key_in_file(std::string_view text, std::string_view name,
                        const std::filesystem::path& file) {
  if (text.empty()) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} has no line `{} = \"...\"` under `curve`; give a {}ZeroMQ "
                                "certificate",
                                file.string(), name, name == "secret-key" ? "secret " : "")};
  }
  return checked_key(text, fmt::format("the {} in {}", name, file.string()));
}

std::filesystem::path secret_file_of(std::filesystem::path file) { return file += "_secret"; }

void require_curve(int result) {
  if (result != 0) throw Exception{Errc::failed, "this libzmq lacks CURVE; install one with it"};
}

}  // namespace

PublicKey PublicKey::parse(std::string_view text) {
  return PublicKey{checked_key(text, "the public key")};
}

PublicKey PublicKey::load(const std::filesystem::path& file) {
  return PublicKey{key_in_file(transport::read_certificate(file).public_key, "public-key", file)};
}

KeyPair KeyPair::generate() {
  KeyText public_key{};
  KeyText secret{};
  require_curve(zmq_curve_keypair(public_key.data(), secret.data()));
  return {PublicKey::parse(public_key.data()), secret.data()};
}

KeyPair KeyPair::from_secret(std::string_view text) {
  std::string secret = checked_key(text, "the secret key");
  KeyText public_key{};
  require_curve(zmq_curve_public(public_key.data(), secret.c_str()));
  return {PublicKey::parse(public_key.data()), std::move(secret)};
}

KeyPair KeyPair::load(const std::filesystem::path& file) {
  const transport::Certificate given = transport::read_certificate(file);
  std::error_code ignored;
  const bool is_beside = given.secret_key.empty() && exists(secret_file_of(file), ignored);
  const std::filesystem::path source = is_beside ? secret_file_of(file) : file;
  const std::string secret =
      is_beside ? transport::read_certificate(source).secret_key : given.secret_key;
  KeyPair pair = from_secret(key_in_file(secret, "secret-key", source));
  if (!given.public_key.empty() && given.public_key != pair.public_key().text()) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("the public-key in {} does not belong to the secret-key in {}; "
                                "restore the files or make a new pair",
                                file.string(), source.string())};
  }
  return pair;
}

void KeyPair::save(const std::filesystem::path& file) const {
  transport::write_certificate(file, {.public_key = public_key_.text()});
  try {
    transport::write_certificate(secret_file_of(file), {public_key_.text(), secret_});
  } catch (...) {
    std::error_code ignored;
    remove(file, ignored);
    throw;
  }
}

}  // namespace towpath
