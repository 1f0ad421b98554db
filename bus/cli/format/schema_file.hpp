#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <towpath/core/bytes.hpp>
#include <vector>

namespace flatbuffers {
class Parser;
}

namespace towpath::cli {

/// A parsed .fbs file. Its functions throw `Exception`, naming the file.
class SchemaFile {
 public:
  SchemaFile(std::filesystem::path path, const std::vector<std::string>& include_folders);
  SchemaFile(const SchemaFile&) = delete;
  SchemaFile& operator=(const SchemaFile&) = delete;
  ~SchemaFile();

  /// The fully qualified `root_type`; empty if there is none. A file that declares no table of its
  /// own has that of its includes, if they have just one.
  [[nodiscard]] const std::string& declared_root() const { return declared_root_; }
  /// The fully qualified names of the tables, sorted.
  [[nodiscard]] std::vector<std::string> tables() const;

  /// The binary schema with `table` as its root; its namespace may be left off if that is clear.
  /// If `table` is empty: the `root_type`, or the only table.
  [[nodiscard]] SharedBytes binary(const std::string& table);

 private:
  [[nodiscard]] std::unique_ptr<flatbuffers::Parser> parse(const std::filesystem::path& file) const;
  void add_included_roots();

  std::filesystem::path path_;
  std::vector<std::string> folders_;
  std::unique_ptr<flatbuffers::Parser> parser_;
  std::string declared_root_;
  std::map<std::string, std::string>
      identifiers_;  // of the root tables of this file and its includes
};

}  // namespace towpath::cli
