#include "verified.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdint>

#include "offset64.hpp"

namespace towpath::schema {
namespace {

constexpr std::size_t min_schema_bytes = 12;
constexpr std::size_t max_schema_bytes = std::size_t{16} << 20;
constexpr std::size_t max_list_entries = 2'000'000;

enum class Part { schema, object, field, enumeration, value, service, call, file, strings };

/// A field of `from` that leads to one `to`, or to a list of them.
struct Edge {
  Part from;
  flatbuffers::voffset_t slot;
  Part to;
  bool is_list = true;
};

constexpr std::array<Edge, 17> edges{{
    {Part::schema, reflection::Schema::VT_OBJECTS, Part::object},
    {Part::schema, reflection::Schema::VT_ROOT_TABLE, Part::object, false},
    {Part::schema, reflection::Schema::VT_ENUMS, Part::enumeration},
    {Part::schema, reflection::Schema::VT_SERVICES, Part::service},
    {Part::schema, reflection::Schema::VT_FBS_FILES, Part::file},
    {Part::object, reflection::Object::VT_FIELDS, Part::field},
    {Part::object, reflection::Object::VT_DOCUMENTATION, Part::strings},
    {Part::field, reflection::Field::VT_DOCUMENTATION, Part::strings},
    {Part::enumeration, reflection::Enum::VT_VALUES, Part::value},
    {Part::enumeration, reflection::Enum::VT_DOCUMENTATION, Part::strings},
    {Part::value, reflection::EnumVal::VT_DOCUMENTATION, Part::strings},
    {Part::service, reflection::Service::VT_CALLS, Part::call},
    {Part::service, reflection::Service::VT_DOCUMENTATION, Part::strings},
    {Part::call, reflection::RPCCall::VT_REQUEST, Part::object, false},
    {Part::call, reflection::RPCCall::VT_RESPONSE, Part::object, false},
    {Part::call, reflection::RPCCall::VT_DOCUMENTATION, Part::strings},
    {Part::file, reflection::SchemaFile::VT_INCLUDED_FILENAMES, Part::strings},
}};

/// The FlatBuffers verifier limits the tables that it visits but not the strings, so many tables
/// that share one long list of comments would cost it quadratic time. This counts them first.
class EntryCounter {
 public:
  EntryCounter(const std::uint8_t* data, std::size_t size) : verifier_{data, size} {}

  /// False if the walk would leave the buffer, or has passed the limit.
  bool visit(const flatbuffers::Table* table, Part part) {
    if (!table->VerifyTableStart(verifier_)) return false;
    if (part == Part::field &&
        !table->VerifyField<std::uint8_t>(verifier_, detail::offset64_slot, 1)) {
      return false;
    }
    for (const Edge& edge : edges) {
      if (edge.from == part && !follow(table, edge)) return false;
    }
    return verifier_.EndTable();
  }

  [[nodiscard]] bool is_over_limit() const { return entries_ > max_list_entries; }

 private:
  using List = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::Table>>;

  bool follow(const flatbuffers::Table* table, const Edge& edge) {
    if (!table->VerifyOffset(verifier_, edge.slot)) return false;
    if (!table->CheckField(edge.slot)) return true;
    if (!edge.is_list) {
      return visit(table->GetPointer<const flatbuffers::Table*>(edge.slot), edge.to);
    }
    const auto* list = table->GetPointer<const List*>(edge.slot);
    if (!verifier_.VerifyVector(list)) return false;
    entries_ += list->size();
    if (is_over_limit()) return false;
    if (edge.to == Part::strings) return true;
    return std::all_of(list->begin(), list->end(),
                       [&](const flatbuffers::Table* entry) { return visit(entry, edge.to); });
  }

  flatbuffers::Verifier verifier_;
  std::size_t entries_ = 0;
};

}  // namespace

Result<Verified> Verified::from(ByteView bytes) {
  if (bytes.size() > max_schema_bytes) {
    return Error{Errc::limit_exceeded,
                 fmt::format("it has {} bytes, over the limit of {}; split it into smaller schemas",
                             bytes.size(), max_schema_bytes)};
  }
  const Error malformed{Errc::corrupt,
                        "it is not a binary FlatBuffers schema; make one with `flatc -b --schema`"};
  if (bytes.size() < min_schema_bytes) return malformed;

  SharedBytes copy = SharedBytes::copy_of(bytes);
  const auto* data = reinterpret_cast<const std::uint8_t*>(copy.data());
  if (flatbuffers::ReadScalar<flatbuffers::uoffset_t>(data) >= copy.size()) return malformed;
  EntryCounter counter{data, copy.size()};
  if (!counter.visit(flatbuffers::GetRoot<flatbuffers::Table>(data), Part::schema)) {
    if (!counter.is_over_limit()) return malformed;
    return Error{
        Errc::limit_exceeded,
        fmt::format("it has over {} entries; split it into smaller schemas", max_list_entries)};
  }
  flatbuffers::Verifier verifier{data, copy.size()};
  if (!reflection::VerifySchemaBuffer(verifier)) return malformed;
  return Verified{std::move(copy)};
}

}  // namespace towpath::schema
