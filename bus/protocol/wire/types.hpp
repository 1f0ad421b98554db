#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <towpath/codecs/wire_type.hpp>
#include <vector>

#include "protocol/wire/control.hpp"

namespace towpath::protocol {

using TypeRef = std::shared_ptr<const WireType>;

/// A bus's own types, each held once so that a session announces it once.
class TypeCatalogue {
 public:
  /// `limit_exceeded` if peers would refuse to hold that many.
  Result<TypeRef> intern(WireType type);

 private:
  std::multimap<std::string, TypeRef> by_name_;
  std::size_t bytes_ = 0;
};

/// The numbers that types go by on one session.
class SessionTypes {
 public:
  /// Our number for a type from the catalogue, announced through `control` the first time.
  std::uint32_t number_of(const TypeRef& type, ControlWriter& control);

  Status learn(const wire::Type& type);
  /// The peer's type of that number.
  [[nodiscard]] Result<TypeRef> theirs(std::uint32_t number) const;

 private:
  std::map<const WireType*, std::uint32_t> ours_;
  std::vector<TypeRef> theirs_;
  std::size_t their_bytes_ = 0;
};

}  // namespace towpath::protocol
