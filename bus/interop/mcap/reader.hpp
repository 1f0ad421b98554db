#pragma once

#include <istream>
#include <map>
#include <optional>
#include <string>
#include <towpath/codecs/writer.hpp>

#include "format.hpp"

namespace towpath::mcap {

/// Reads messages in file order, from the front, so it needs no index and no seeking.
/// Nothing in the file is trusted. After a failure it can only be destroyed.
class Reader {
 public:
  /// `max_record_bytes` bounds each record, each chunk, and all schemas and channels together.
  Reader(std::istream& input, std::size_t max_record_bytes);

  /// Nothing at the end. The message's data is valid until the next call. No message of a chunk is
  /// given before all of that chunk has passed its checksum.
  std::optional<Message> next();

  /// That of a message given earlier.
  [[nodiscard]] const Channel& channel(const Message& message) const {
    return channels_.at(message.channel);
  }
  /// Null if the channel has none.
  [[nodiscard]] const Schema* schema(const Channel& channel) const {
    return channel.schema == 0 ? nullptr : &schemas_.at(channel.schema);
  }
  /// The input ended before the data section did.
  [[nodiscard]] bool was_cut_short() const { return was_cut_short_; }

 private:
  bool read(std::uint64_t size, bool keep);
  std::optional<Message> read_record();
  std::optional<Message> take(Opcode opcode, RecordReader content);
  void open_chunk(RecordReader content);
  void take_headers(RecordReader content);
  void take_channel(RecordReader content);
  template <typename Definition>
  void define(std::map<std::uint16_t, Definition>& known, std::uint16_t id, Definition definition,
              std::size_t bytes);
  void require_within_limit(std::uint64_t size, std::string_view what) const;

  std::istream& input_;
  std::size_t limit_;
  std::uint64_t position_ = 0;
  std::uint64_t record_start_ = 0;
  std::uint32_t file_checksum_ = 0;
  std::string last_bytes_;
  bool has_ended_ = false;
  bool was_cut_short_ = false;

  std::string record_;
  towpath::Writer chunk_;
  RecordReader rest_of_chunk_;
  Headers headers_;
  std::map<std::uint16_t, Schema> schemas_;
  std::map<std::uint16_t, Channel> channels_;
  std::size_t defined_bytes_ = 0;
};

}  // namespace towpath::mcap
