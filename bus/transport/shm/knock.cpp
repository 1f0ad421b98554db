#include "transport/shm/knock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/un.h>

#include <random>

namespace towpath::transport::shm {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view knock_frame =
    "TWP\3\0\0\0\0\x65\xa5\x03\xbe\xc5\xd2\x25\xf0"
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0memory/1"sv;
/// A knocking socket has an abstract name that starts like this. libzmq's descriptor may be another
/// connection's by the time that the knock is read, and the name shows whether it is.
constexpr std::string_view knocker_name = "\0towpath-knock-"sv;

// ZMTP 3.0, without security.
constexpr std::size_t greeting_bytes = 64;
constexpr std::string_view greeting_start = "\xff\0\0\0\0\0\0\0\1\x7f\3\0NULL"sv;
constexpr std::size_t mechanism_at = 12;
constexpr std::string_view ready_as_dealer = "\4\x1c\5READY\x0bSocket-Type\0\0\0\6DEALER"sv;
constexpr std::string_view ready_name = "\5READY"sv;
constexpr char short_command = 4;

bool is_same_user(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  // Users of other namespaces all show as the one called nobody.
  constexpr uid_t unmapped = 65534;
  return ::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid() && peer.uid != unmapped;
}

bool is_from_knocker(int connection) {
  sockaddr_un peer{};
  socklen_t size = sizeof peer;
  return ::getpeername(connection, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
         peer.sun_family == AF_UNIX &&
         std::string_view{peer.sun_path, sizeof peer.sun_path}.starts_with(knocker_name);
}

/// Knocks, and then is the link that comes of it: shared memory, or else a socket.
class KnockAttempt final : public DialAttempt {
 public:
  KnockAttempt(Endpoint& owner, Target target, Descriptor connection)
      : owner_{owner}, target_{std::move(target)}, connection_{std::move(connection)} {
    std::string opening{greeting_start};
    opening.resize(greeting_bytes);
    say(opening.append(ready_as_dealer));
    owner_.watch(connection_.get());
  }
  ~KnockAttempt() override { hang_up(); }

  Progress advance(bool has_news, std::vector<Packet>& packets) override {
    if (link_) return link_->advance(has_news, packets);
    try {
      if (!listen()) {
        return {.end = dialler_rebuffed(Rebuff::unknown, owner_.loop().security(), target_)};
      }
    } catch (const Exception& failure) {
      return {.end = Error{Errc::unreachable, failure.what()}};
    }
    return link_ ? link_->advance(true, packets) : Progress{};
  }

  void send(std::span<const Packet> burst) override { link_->send(burst); }

 private:
  /// A failure shows as the connection's end.
  void say(std::string_view bytes) const {
    static_cast<void>(send_with_files(connection_.get(), as_bytes(bytes), {}));
  }

  /// False if the listener has hung up.
  bool listen() {
    while (!link_) {
      std::array<std::byte, 512> bytes{};
      std::vector<Descriptor> files;
      const ssize_t size = receive_with_files(connection_.get(), bytes, files);
      if (size <= 0) return size < 0 && errno == EAGAIN;
      heard_ += as_text(std::span{bytes}.first(static_cast<std::size_t>(size)));
      if (has_knocked_) {
        take_answer(files);
      } else {
        shake_hands();
      }
    }
    return true;
  }

  // Whatever is unusual is left to libzmq, which says what is wrong.
  void shake_hands() {
    const std::string_view heard = heard_;
    if (!heard.starts_with(greeting_start.front())) return use_socket();
    if (heard.size() < greeting_bytes) return;
    if (!heard.substr(mechanism_at).starts_with(greeting_start.substr(mechanism_at))) {
      return use_socket();
    }
    const std::string_view command = heard.substr(greeting_bytes);
    if (command.size() < 2) return;
    if (command[0] != short_command) return use_socket();
    if (command.size() < std::size_t{2} + static_cast<unsigned char>(command[1])) return;
    if (!command.substr(2).starts_with(ready_name)) return use_socket();
    say(std::string{'\0', static_cast<char>(knock_frame.size())}.append(knock_frame));
    has_knocked_ = true;
  }

  void take_answer(std::vector<Descriptor>& files) {
    if (files.size() != most_files_passed) return use_socket();
    LinkEnd end{.memory = Mapping::adopt(files[0], link_file_bytes, Mapping::Access::write),
                .socket = std::move(files[1]),
                .is_dialler = true,
                .is_same_user = is_same_user(connection_.get())};
    if (!end.memory || end.memory->size() != link_file_bytes) return use_socket();
    hang_up();
    link_ = std::make_unique<Link>(owner_, std::move(end));
  }

  void use_socket() {
    hang_up();
    link_ = dial_socket(owner_, target_);
  }

  void hang_up() {
    if (connection_) owner_.unwatch(connection_.get());
    connection_ = {};
  }

  Endpoint& owner_;
  const Target target_;
  Descriptor connection_;
  std::string heard_;
  bool has_knocked_ = false;
  std::unique_ptr<DialAttempt> link_;
};

}  // namespace

Packet knock() { return {SharedBytes{nullptr, as_bytes(knock_frame)}}; }

bool is_knock(std::span<const Packet> burst) {
  return burst.size() == 1 && burst[0].body.empty() && burst[0].head == knock().head;
}

std::optional<LinkEnd> answer_knock(int connection) {
  // Asked twice, since closing a duplicate of someone else's file would release their locks on it.
  if (!is_from_knocker(connection)) return std::nullopt;
  const Descriptor duplicate{::fcntl(connection, F_DUPFD_CLOEXEC, 0)};
  std::array<int, 2> pair{};
  if (!duplicate || !is_from_knocker(duplicate.get()) ||
      ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair.data()) != 0) {
    return std::nullopt;
  }
  const Descriptor theirs{pair[1]};
  Descriptor file;
  LinkEnd end{.memory = Mapping::create(link_file_bytes, Mapping::Access::write, file),
              .socket = Descriptor{pair[0]},
              .is_same_user = is_same_user(duplicate.get())};
  if (!end.memory ||
      !send_with_files(duplicate.get(), as_bytes("m"), std::array{file.get(), theirs.get()})) {
    return std::nullopt;
  }
  return end;
}

std::unique_ptr<DialAttempt> dial(Endpoint& owner, const Target& target) {
  if (owner.loop().security().keys) return dial_socket(owner, target);
  std::random_device random;
  const std::string name = fmt::format("{}{:08x}{:08x}", knocker_name, random(), random());
  sockaddr_un own{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(own.sun_path, name.size());
  const auto own_size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  SocketAddress where = SocketAddress::of(target.address).value();

  Descriptor connection{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (!connection || ::bind(connection.get(), reinterpret_cast<sockaddr*>(&own), own_size) != 0) {
    return dial_socket(owner, target);
  }
  if (::connect(connection.get(), where.get(), where.size) != 0) {
    throw Exception{nothing_listens(target.address)};
  }
  return std::make_unique<KnockAttempt>(owner, target, std::move(connection));
}

}  // namespace towpath::transport::shm
