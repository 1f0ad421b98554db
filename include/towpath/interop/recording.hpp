#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath {

class Bus;

/// For the constructor of `Recorder`.
struct RecorderOptions {
  /// As in `SubscriptionOptions`. In a group, what one recorder left unwritten waits for the next.
  std::string group = {};
  /// As in `SubscriptionOptions`: recording ends once this many publishers have finished.
  std::size_t producers = 1;
  /// Otherwise an existing file is refused with `already_exists`.
  bool overwrite = false;
  /// The longest that a message waits for others to share its chunk. Above zero.
  Duration flush_interval = std::chrono::seconds{1};
};

/// Writes the messages of matching topics, of any type, to a standard MCAP file: chunked, zstd,
/// indexed, with the schemas embedded. A message is settled only once it is on disk. Its headers
/// are kept, a passed-on id too, but not `expire_after`.
///
/// One thread at a time may use it.
class Recorder {
 public:
  /// Creates the file and subscribes. Throws `Exception` if either fails.
  Recorder(Bus& bus, std::string_view pattern, const std::filesystem::path& file,
           const RecorderOptions& options = {});
  /// Leaves the subscription and completes the file, if `run` has not.
  ~Recorder();
  /// A moved-from recorder can only be destroyed or assigned to.
  Recorder(Recorder&& other) noexcept;
  Recorder& operator=(Recorder&& other) noexcept;

  /// Records until the stream or `wait` ends, and completes the file. Either is a success.
  ///
  /// After `io_error`, such as a full disk, the file is whole and holds every settled message; the
  /// others went back to their publishers. `peer_lost` means that the file is whole but a publisher
  /// was lost on the way, and `undelivered` that the stream ended with messages missed. A second
  /// call gives `closed`.
  Status run(const Wait& wait = {});

  /// How many are on disk. Any thread may ask, also during `run`.
  [[nodiscard]] std::uint64_t messages() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// For the constructor of `Replayer`.
struct ReplayerOptions {
  /// 2 is twice the recorded pace; infinity is as fast as the subscribers take it. Above zero.
  double rate = 1;
  /// Only these topics, by their names in the file or on the bus; all if empty.
  std::vector<std::string> topics = {};
  /// A topic's first message waits for this many subscribers, and the clock waits with it. With 0,
  /// messages that nobody subscribes to are skipped.
  std::size_t subscribers = 1;
  /// Keeps the order between topics too, by waiting until one topic's messages are handled before
  /// sending on another. That costs a round trip each time.
  bool lockstep = false;
  /// Sends Stop on every topic at the end.
  bool finish = false;
  /// The largest chunk or message, uncompressed, that the file may hold. Also the memory for chunks
  /// that overlap in time; past it, they are read more than once.
  std::size_t max_record_bytes = std::size_t{256} << 20;
  /// Told, within `run`, of each topic that gets another name because the bus does not allow its
  /// own. By default that goes to standard error.
  std::function<void(const std::string&)> on_notice = {};
};

/// Publishes the messages of an MCAP file, each channel in the file's order, and the channels
/// merged by time. The file may be from any writer: chunked or not, plain, lz4 or zstd, with or
/// without an index. A `Recorder` writes another writer's channels again as they were.
///
/// One thread at a time may use it, and the bus must outlive it.
class Replayer {
 public:
  /// Throws `Exception` for a bad option, or a file that cannot be read or is not MCAP.
  Replayer(Bus& bus, const std::filesystem::path& file, ReplayerOptions options = {});
  ~Replayer();
  /// A moved-from replayer can only be destroyed or assigned to.
  Replayer(Replayer&& other) noexcept;
  Replayer& operator=(Replayer&& other) noexcept;

  /// Sends every message and waits until all are handled; otherwise `undelivered`, `timed_out` or
  /// `cancelled`. At damage in the file it delivers what came before, sends no Stop, and gives
  /// `corrupt`. `not_found` names one of `topics` that the file lacks. A second call gives
  /// `closed`.
  Status run(const Wait& wait = {});

  /// How many were sent. Any thread may ask, also during `run`.
  [[nodiscard]] std::uint64_t messages() const noexcept;
  /// After `run`: the file had no end, as when its recorder was killed. That is no error, and
  /// everything up to its last whole chunk was replayed.
  [[nodiscard]] bool was_cut_short() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace towpath
