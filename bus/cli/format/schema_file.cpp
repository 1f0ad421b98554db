#include "schema_file.hpp"

#include <flatbuffers/idl.h>
#include <flatbuffers/util.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <towpath/core/error.hpp>

#include "schema/large_defaults.hpp"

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

/// Nothing if no field is a `ulong`.
std::optional<detail::LargeDefaults> large_defaults_in(const flatbuffers::Parser& parser) {
  detail::LargeDefaults defaults;
  bool has_ulong = false;
  for (const flatbuffers::StructDef* table : parser.structs_.vec) {
    for (const flatbuffers::FieldDef* field : table->fields.vec) {
      if (field->value.type.base_type != flatbuffers::BASE_TYPE_ULONG) continue;
      has_ulong = true;
      std::uint64_t value = 0;
      if (flatbuffers::StringToNumber(field->value.constant.c_str(), &value) && value > INT64_MAX) {
        defaults[{qualified_name(*table), field->value.offset}] = value;
      }
    }
  }
  return has_ulong ? std::optional{std::move(defaults)} : std::nullopt;
}

}  // namespace

SchemaFile::SchemaFile(std::filesystem::path path, const std::vector<std::string>& include_folders)
    : path_{std::move(path)}, folders_{include_folders} {
  folders_.insert(folders_.begin(), path_.parent_path().string());
  parser_ = parse(path_);
  if (parser_->root_struct_def_ != nullptr) {
    declared_root_ = qualified_name(*parser_->root_struct_def_);
    identifiers_[declared_root_] = parser_->file_identifier_;
  }
  add_included_roots();
}

std::unique_ptr<flatbuffers::Parser> SchemaFile::parse(const std::filesystem::path& file) const {
  std::string text;
  if (!flatbuffers::LoadFile(file.c_str(), false, &text)) {
    throw Exception{Errc::io_error, fmt::format("cannot read the schema file {}", file.string())};
  }
  // The parser would take a zero byte for the end, and drop what follows.
  if (text.find('\0') != std::string::npos) {
    throw Exception{
        Errc::invalid_argument,
        fmt::format("{} is not UTF-8 text; give a .fbs file, saved as UTF-8", file.string())};
  }
  std::vector<const char*> folders;
  folders.reserve(folders_.size() + 1);
  for (const std::string& folder : folders_) folders.push_back(folder.c_str());
  folders.push_back(nullptr);
  auto parser = std::make_unique<flatbuffers::Parser>(parser_options());
  if (!parser->Parse(text.c_str(), folders.data(), file.c_str())) {
    throw Exception{Errc::invalid_argument, parser->error_};
  }
  return parser;
}

// The parser forgets an included file's root and identifier, but the code for that file has them.
void SchemaFile::add_included_roots() {
  for (const std::string& file : parser_->GetIncludedFilesRecursive(path_.string())) {
    if (file == path_.string()) continue;
    std::unique_ptr<flatbuffers::Parser> included;
    try {
      included = parse(file);
    } catch (const Exception&) {
      continue;  // it makes sense only where it is included, so no code is generated from it
    }
    if (included->root_struct_def_ == nullptr) continue;
    std::string& identifier = identifiers_[qualified_name(*included->root_struct_def_)];
    if (identifier.empty()) identifier = included->file_identifier_;
  }
  const bool has_own_table = std::ranges::any_of(
      parser_->structs_.vec, [](const auto* type) { return !type->fixed && !type->generated; });
  if (!has_own_table && identifiers_.size() == 1) declared_root_ = identifiers_.begin()->first;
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
  parser_->file_identifier_ = identifiers_[matches.front()];
  parser_->Serialize();
  const ByteView bytes =
      std::as_bytes(std::span{parser_->builder_.GetBufferPointer(), parser_->builder_.GetSize()});
  const auto defaults = large_defaults_in(*parser_);
  return defaults ? detail::with_large_defaults(bytes, *defaults) : SharedBytes::copy_of(bytes);
}

}  // namespace towpath::cli
