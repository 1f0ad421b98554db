#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "transport/loop/descriptor.hpp"

// Beside its memory a link has a pair of sockets. They wake a sleeping peer, carry descriptors, and
// close when a process dies.

namespace towpath::transport::shm {

struct Note {
  enum class Kind : std::uint32_t {
    wake = 1,
    /// With a slab's file. It is answered with one of the next two.
    offer = 2,
    accepted = 3,
    declined = 4,
    /// That slab is used no more.
    withdrawn = 5,
    /// With the file of a ring that holds the rest of the stream. The socket then closes.
    rest = 6,
  };
  Kind kind = Kind::wake;
  std::uint32_t slab = 0;
};

inline constexpr std::size_t most_files_passed = 2;

/// Neither of these blocks. False if it was not sent.
[[nodiscard]] bool send_with_files(int socket, std::span<const std::byte> bytes,
                                   std::span<const int> files);
/// As `recv`, and appends the files that came with the bytes, if there were descriptors for them.
[[nodiscard]] ssize_t receive_with_files(int socket, std::span<std::byte> bytes,
                                         std::vector<Descriptor>& files);

class NoteSocket {
 public:
  struct Received {
    Note note;
    Descriptor file;
  };
  enum class State { empty, has_more, closed };

  explicit NoteSocket(Descriptor socket) noexcept : socket_{std::move(socket)} {}
  /// The peer sees the end even if a forked child has the descriptor.
  ~NoteSocket();
  NoteSocket(const NoteSocket&) = delete;
  NoteSocket& operator=(const NoteSocket&) = delete;

  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }
  /// False if the peer has gone, or has long stopped reading.
  bool send(Note note, int file = -1) const;
  /// Appends a few, with one system call.
  [[nodiscard]] State receive(std::vector<Received>& notes) const;

 private:
  Descriptor socket_;
};

}  // namespace towpath::transport::shm
