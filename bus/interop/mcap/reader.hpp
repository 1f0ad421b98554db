#pragma once

#include <istream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <towpath/codecs/writer.hpp>
#include <towpath/core/result.hpp>
#include <vector>

#include "format.hpp"

namespace towpath::mcap {

/// Messages that are read together: a chunk, or a stretch of those that stand outside chunks.
struct Segment {
  struct Entry {
    std::uint16_t channel = 0;
    std::uint64_t time = 0;
    std::size_t at = 0;  ///< Of its record's content, in `records`.
    std::size_t size = 0;
    std::size_t headers_at = std::string::npos;  ///< In `headers`.
  };

  /// Its data lies in this segment.
  [[nodiscard]] Message message(std::size_t index) const;

  std::uint64_t offset = 0;  ///< In the file.
  towpath::Writer records;
  towpath::Writer headers;
  std::vector<Entry> entries;
};

/// Reads messages in file order, from the front, so it needs no index and no seeking.
/// Nothing in the file is trusted. After a failure it gives only that failure.
class Reader {
 public:
  /// `max_record_bytes` bounds each record, each chunk, and all schemas and channels together.
  Reader(std::istream& input, std::size_t max_record_bytes);

  /// Null at the end, and never empty. No message of a chunk is given before all of that chunk has
  /// passed its checksum.
  std::unique_ptr<Segment> next_segment();
  /// One that was given earlier, with its first `count` messages. Only if `can_seek`.
  std::unique_ptr<Segment> reread(std::uint64_t offset, std::size_t count);

  /// Instead of segments, their messages. The data is valid until the next call.
  std::optional<Message> next();

  /// That of a message given earlier.
  [[nodiscard]] const Channel& channel(const Message& message) const {
    return channels_.at(message.channel);
  }
  /// Those that have been read so far.
  [[nodiscard]] const std::map<std::uint16_t, Channel>& channels() const { return channels_; }
  /// Null if the channel has none.
  [[nodiscard]] const Schema* schema(const Channel& channel) const {
    return channel.schema == 0 ? nullptr : &schemas_.at(channel.schema);
  }
  [[nodiscard]] bool can_seek() const { return can_seek_; }
  /// Where the next segment starts.
  [[nodiscard]] std::uint64_t position() const { return progress_.position; }
  /// The input ended before the data section did.
  [[nodiscard]] bool was_cut_short() const { return progress_.was_cut_short; }

 private:
  struct Progress {
    std::uint64_t position = 0;
    std::uint64_t record_start = 0;
    std::uint32_t file_checksum = 0;
    std::string last_bytes = {};
    bool has_ended = false;
    bool was_cut_short = false;
    Status failure = {};
  };
  /// A segment while it is read.
  struct Draft {
    Segment& segment;
    bool is_chunk = false;
    std::optional<std::uint32_t> chunk_of_headers = {};  ///< That chunk's checksum.
    std::size_t next_headers_at = std::string::npos;
  };

  [[nodiscard]] bool is_complete(const Draft& draft);
  bool read(std::uint64_t size, bool keep);
  void read_record(Draft& draft);
  [[nodiscard]] bool has_only_zeros_left();
  void open_chunk(RecordReader content, Draft& draft);
  void take(Opcode opcode, std::string_view content, Draft& draft);
  void take_chunk_headers(Draft& draft);
  void take_channel(RecordReader content);
  template <typename Definition>
  void define(std::map<std::uint16_t, Definition>& known, std::uint16_t id, Definition definition,
              std::size_t bytes);
  void require_within_limit(std::uint64_t size, std::string_view what) const;

  std::istream& input_;
  std::size_t limit_;
  bool can_seek_;
  Progress progress_;
  std::string record_;

  std::map<std::uint16_t, Schema> schemas_;
  std::map<std::uint16_t, Channel> channels_;
  std::size_t defined_bytes_ = 0;

  // For `next`.
  std::unique_ptr<Segment> current_;
  std::size_t given_ = 0;
};

}  // namespace towpath::mcap
