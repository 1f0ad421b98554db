#include <fmt/format.h>

#include <algorithm>
#include <towpath/codecs/schema.hpp>

#include "verified.hpp"

namespace towpath::detail {
namespace {

/// Read as a number, since merely loading an enum with bits that it lacks is undefined.
reflection::AdvancedFeatures features_of(const schema::Verified& schema) {
  constexpr std::uint64_t known = 2 * reflection::DefaultVectorsAndStrings - 1;
  const auto* table = flatbuffers::GetRoot<flatbuffers::Table>(schema.bytes().data());
  return static_cast<reflection::AdvancedFeatures>(
      table->GetField<std::uint64_t>(reflection::Schema::VT_ADVANCED_FEATURES, 0) & known);
}

}  // namespace

Result<SharedBytes> rerooted(ByteView bytes, std::string_view table) {
  const Result<schema::Verified> verified = schema::Verified::from(bytes);
  if (!verified) {
    return Error{verified.code(), fmt::format("the schema for {} is unusable: {}", table,
                                              verified.error().message())};
  }
  const schema::Verified& old = *verified;
  const auto is_wanted = [&](const reflection::Object* object) {
    return object != nullptr && !object->is_struct() && schema::text_of(object->name()) == table;
  };
  if (is_wanted(old->root_table())) return old.bytes();
  const auto root = std::find_if(old->objects()->begin(), old->objects()->end(), is_wanted);
  if (root == old->objects()->end()) {
    return Error{
        Errc::not_found,
        fmt::format("the schema has no table {}; give the name with its namespace", table)};
  }

  // Offsets point forwards, so a new top table in front of the old bytes can share all of them.
  constexpr std::size_t alignment = 8;
  flatbuffers::FlatBufferBuilder builder{bytes.size() + 128};
  builder.PreAlign(bytes.size(), alignment);
  builder.TrackMinAlign(alignment);
  builder.PushBytes(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  const auto old_start = builder.GetSize();
  const auto shared = [&]<typename T>(const T* part) -> flatbuffers::Offset<T> {
    if (part == nullptr) return {};
    const auto position = reinterpret_cast<const std::byte*>(part) - old.bytes().data();
    return static_cast<flatbuffers::uoffset_t>(old_start - position);
  };
  reflection::FinishSchemaBuffer(
      builder, reflection::CreateSchema(builder, shared(old->objects()), shared(old->enums()), {},
                                        {}, shared(*root), shared(old->services()),
                                        features_of(old), shared(old->fbs_files())));
  return SharedBytes::copy_of(
      std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()}));
}

}  // namespace towpath::detail
