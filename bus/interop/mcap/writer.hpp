#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "format.hpp"
#include "output_file.hpp"

namespace towpath::mcap {

/// Writes a chunked, indexed file. What is added gathers in a chunk until `commit`.
/// After a failure only `close` is left, and the file then holds what was committed.
class Writer {
 public:
  Writer(const std::filesystem::path& path, bool overwrite);

  /// Equal schemas get one id.
  std::uint16_t add(const Schema& schema);
  std::uint16_t add(const Channel& channel);
  void add(const Message& message);
  [[nodiscard]] std::size_t chunk_bytes() const { return chunk_.size() + headers_.size(); }

  /// Returns once the chunk is on disk, and there is room for the file's end after it.
  void commit();
  /// Writes the summary and the file's end. Whatever was not committed is left out.
  void close();

 private:
  /// What the summary says; the strings hold whole records.
  struct Summary {
    std::string schemas;
    std::string channels;
    std::string chunk_indexes;
    std::size_t schema_count = 0;
    std::size_t chunk_count = 0;
    std::vector<std::uint64_t> messages_by_channel;
    std::uint64_t first_time = UINT64_MAX;
    std::uint64_t last_time = 0;
  };

  void append(std::string_view bytes, std::uint64_t spare);
  [[nodiscard]] std::string statistics() const;
  [[nodiscard]] std::string ending(bool with_summary) const;

  OutputFile file_;
  std::uint32_t file_checksum_ = 0;
  std::map<Schema, std::uint16_t> schema_ids_;
  std::size_t channel_count_ = 0;
  Summary committed_;

  // The chunk that is being filled.
  std::string chunk_;
  std::string headers_;
  std::size_t chunk_messages_ = 0;
  std::string new_schemas_;
  std::string new_channels_;
  std::map<std::uint16_t, std::vector<std::pair<std::uint64_t, std::uint64_t>>> times_and_offsets_;
};

}  // namespace towpath::mcap
