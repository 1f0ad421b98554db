#include "schema_file.hpp"

#include <flatbuffers/idl.h>
#include <flatbuffers/util.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <towpath/core/error.hpp>

namespace towpath::cli {
namespace {

std::string qualified_name(const flatbuffers::StructDef& table) {
  return table.defined_namespace->GetFullyQualifiedName(table.name);
}

flatbuffers::IDLOptions parser_options() {
  flatbuffers::IDLOptions options;
  options.binary_schema_builtins = true;  // keeps bit_flags and nested_flatbuffer
  options.lang_to_generate = flatbuffers::IDLOptions::kCpp;
  options.no_warnings = true;
  return options;
}

}  // namespace

SchemaFile::SchemaFile(std::filesystem::path path, const std::vector<std::string>& include_folders)
    : path_{std::move(path)}, parser_{std::make_unique<flatbuffers::Parser>(parser_options())} {
  std::string text;
  if (!flatbuffers::LoadFile(path_.c_str(), false, &text)) {
    throw Exception{Errc::io_error, fmt::format("cannot read the schema file {}", path_.string())};
  }
  // The parser would take a zero byte for the end, and drop what follows.
  if (text.find('\0') != std::string::npos) {
    throw Exception{
        Errc::invalid_argument,
        fmt::format("{} is not UTF-8 text; give a .fbs file, saved as UTF-8", path_.string())};
  }
  const std::string beside = path_.parent_path().string();
  std::vector<const char*> folders{beside.c_str()};
  for (const std::string& folder : include_folders) folders.push_back(folder.c_str());
  folders.push_back(nullptr);
  if (!parser_->Parse(text.c_str(), folders.data(), path_.c_str())) {
    throw Exception{Errc::invalid_argument, parser_->error_};
  }
  if (parser_->root_struct_def_ != nullptr)
    declared_root_ = qualified_name(*parser_->root_struct_def_);
  identifier_ = parser_->file_identifier_;
}

SchemaFile::~SchemaFile() = default;

std::vector<std::string> SchemaFile::tables() const {
  std::vector<std::string> names;
  for (const flatbuffers::StructDef* type : parser_->structs_.vec) {
    if (!type->fixed) names.push_back(qualified_name(*type));
  }
  std::ranges::sort(names);
  return names;
}

SharedBytes SchemaFile::binary(const std::string& table) {
  const std::string& wanted = table.empty() ? declared_root_ : table;
  std::vector<std::string> matches = tables();
  const bool is_exact = std::ranges::binary_search(matches, wanted);
  std::erase_if(matches, [&](const std::string& name) {
    return is_exact ? name != wanted : !wanted.empty() && !name.ends_with("." + wanted);
  });
  if (matches.size() != 1) {
    const std::string problem = wanted.empty() ? "no root_type" : "no single table " + wanted;
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} has {}; name one of its tables with --type: [{}]",
                                path_.string(), problem, fmt::join(tables(), ", "))};
  }
  parser_->root_struct_def_ = parser_->structs_.Lookup(matches.front());
  parser_->file_identifier_ = matches.front() == declared_root_ ? identifier_ : "";
  parser_->Serialize();
  return SharedBytes::copy_of(
      std::as_bytes(std::span{parser_->builder_.GetBufferPointer(), parser_->builder_.GetSize()}));
}

}  // namespace towpath::cli
