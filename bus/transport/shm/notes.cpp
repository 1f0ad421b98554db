#include "transport/shm/notes.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace towpath::transport::shm {
namespace {

constexpr std::size_t notes_per_turn = 8;

/// The parts of a `msghdr` that it points to.
struct Envelope {
  iovec data{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(most_files_passed * sizeof(int))> control{};

  msghdr around(const void* bytes, std::size_t size) {
    data = {const_cast<void*>(bytes), size};
    msghdr message{};
    message.msg_iov = &data;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    return message;
  }
};

void take_files(msghdr& message, std::vector<Descriptor>& files) {
  const cmsghdr* const header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) {
    return;
  }
  for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
    files.emplace_back(number);
  }
}

}  // namespace

bool send_with_files(int socket, std::span<const std::byte> bytes, std::span<const int> files) {
  Envelope envelope;
  msghdr message = envelope.around(bytes.data(), bytes.size());
  if (!files.empty()) {
    cmsghdr header{};
    header.cmsg_level = SOL_SOCKET;
    header.cmsg_type = SCM_RIGHTS;
    header.cmsg_len = CMSG_LEN(files.size_bytes());
    std::memcpy(envelope.control.data(), &header, sizeof header);
    std::memcpy(envelope.control.data() + CMSG_LEN(0), files.data(), files.size_bytes());
  }
  message.msg_controllen = files.empty() ? 0 : CMSG_SPACE(files.size_bytes());
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) ==
         static_cast<ssize_t>(bytes.size());
}

ssize_t receive_with_files(int socket, std::span<std::byte> bytes, std::vector<Descriptor>& files) {
  Envelope envelope;
  msghdr message = envelope.around(bytes.data(), bytes.size());
  const ssize_t size = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size >= 0) take_files(message, files);
  return size;
}

NoteSocket::~NoteSocket() { ::shutdown(socket_.get(), SHUT_RDWR); }

bool NoteSocket::send(Note note, int file) const {
  return send_with_files(socket_.get(), std::as_bytes(std::span{&note, 1}),
                         {&file, file >= 0 ? 1U : 0U});
}

NoteSocket::State NoteSocket::receive(std::vector<Received>& notes) const {
  std::array<Note, notes_per_turn> bodies;
  std::array<Envelope, notes_per_turn> envelopes;
  std::array<mmsghdr, notes_per_turn> messages{};
  for (std::size_t index = 0; index < notes_per_turn; ++index) {
    messages[index].msg_hdr = envelopes[index].around(&bodies[index], sizeof(Note));
  }
  const int count = ::recvmmsg(socket_.get(), messages.data(), notes_per_turn,
                               MSG_DONTWAIT | MSG_CMSG_CLOEXEC, nullptr);
  if (count < 0) {
    // A peer that closes with notes unread causes one reset, which comes ahead of its last notes.
    if (errno == ECONNRESET || errno == EINTR) return State::has_more;
    return errno == EAGAIN ? State::empty : State::closed;
  }
  State state = count == notes_per_turn ? State::has_more : State::empty;
  for (std::size_t index = 0; index < static_cast<std::size_t>(count); ++index) {
    std::vector<Descriptor> files;
    take_files(messages[index].msg_hdr, files);
    if (messages[index].msg_len != sizeof(Note)) {
      state = State::closed;
    } else if (bodies[index].kind != Note::Kind::wake) {
      notes.push_back({bodies[index], files.empty() ? Descriptor{} : std::move(files.front())});
    }
  }
  return state;
}

}  // namespace towpath::transport::shm
