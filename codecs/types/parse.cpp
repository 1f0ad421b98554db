#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "type.hpp"

namespace towpath::types {
namespace {

struct Head {
  Kind kind;
  std::size_t bits = 0;
  bool is_signed = false;
};

Head head_of(std::string_view word) {
  using enum Kind;
  static const std::map<std::string_view, Head> heads{{"u8", {integer, 8}},
                                                      {"i8", {integer, 8, true}},
                                                      {"u16", {integer, 16}},
                                                      {"i16", {integer, 16, true}},
                                                      {"u32", {integer, 32}},
                                                      {"i32", {integer, 32, true}},
                                                      {"u64", {integer, 64}},
                                                      {"i64", {integer, 64, true}},
                                                      {"varint", {varint, 64}},
                                                      {"zigzag", {varint, 64, true}},
                                                      {"f32", {real, 32}},
                                                      {"f64", {real, 64}},
                                                      {"none", {none}},
                                                      {"bool", {boolean}},
                                                      {"char", {character, 8}},
                                                      {"string", {string}},
                                                      {"bytes", {bytes}},
                                                      {"flatbuffer", {table}},
                                                      {"enum", {enumeration}},
                                                      {"duration", {duration}},
                                                      {"time_point", {time_point}},
                                                      {"vector", {vector}},
                                                      {"array", {array}},
                                                      {"map", {map}},
                                                      {"optional", {optional}},
                                                      {"controlled", {controlled}},
                                                      {"tagged", {tagged}},
                                                      {"fields", {fields}},
                                                      {"versioned", {versioned}},
                                                      {"framed", {framed}},
                                                      {"checksummed", {checksummed}},
                                                      {"lz4", {lz4}},
                                                      {"zstd", {zstd}},
                                                      {"custom", {custom}}};
  const auto found = heads.find(word);
  return found == heads.end() ? Head{unknown} : found->second;
}

/// Gives each case the name of its type for a key, or its tag where that would not tell it apart.
void label_cases(std::vector<Type>& cases) {
  std::multiset<std::string> labels;
  for (Type& each : cases) {
    const Type& content = each.content();
    const bool is_number = content.kind == Kind::integer || content.kind == Kind::real;
    each.label = is_number ? text_of(content) : content.head;
    if (!content.name.empty()) each.label = content.name;
    labels.insert(each.label);
  }
  for (Type& each : cases) {
    if (labels.count(each.label) > 1 || Integer::parse(each.label)) {
      each.label = std::to_string(each.tag);
    }
  }
}

bool has_distinct_names(const std::vector<Type>& members) {
  std::set<std::string_view> names;
  for (const Type& member : members) {
    if (member.label.starts_with('#')) return false;  // how those without a name are keyed
    if (!member.label.empty() && !names.insert(member.label).second) return false;
  }
  return !names.empty() || members.empty();
}

/// After a failure it is at the end of the text, where every loop ends.
class Parser {
 public:
  explicit Parser(const WireType& source)
      : source_{source}, text_{is_described(source) ? source.description : source.shape} {}

  Result<Type> parse() {
    if (text_.size() > max_description_bytes) exceed("bytes", max_description_bytes);
    Type root = type(0);
    if (at_ != text_.size()) fail("its end");
    if (!status_) return status_.error();
    return root;
  }

 private:
  using Notes = std::map<std::string, std::string>;

  void stop(Errc code, std::string message) {
    if (status_) status_ = Error{code, std::move(message)};
    at_ = text_.size();
  }
  void fail(std::string_view expected) {
    stop(Errc::corrupt, fmt::format("the type's description is malformed: at byte {}, expected {}",
                                    at_, expected));
  }
  void exceed(std::string_view what, std::size_t limit) {
    stop(Errc::limit_exceeded, fmt::format("the type's description has over {} {}", limit, what));
  }
  void count_part() {
    if (++parts_ > max_description_parts) exceed("parts", max_description_parts);
  }

  bool skip(char mark) {
    if (at_ == text_.size() || text_[at_] != mark) return false;
    ++at_;
    return true;
  }
  void expect(char mark) {
    if (!skip(mark)) fail({&mark, 1});
  }

  std::string word(std::string_view ends = "(),:;=") {
    std::string word;
    while (at_ < text_.size() && ends.find(text_[at_]) == std::string_view::npos) {
      if (!skip('%')) {
        word += text_[at_++];
      } else if (const auto byte = from_hex(text_.substr(at_, 2)); byte && !byte->empty()) {
        word += as_text(*byte);
        at_ += 2;
      } else {
        fail("two hex digits");
      }
    }
    return word;
  }

  Integer integer(std::string_view digits) {
    const std::optional<Integer> number = Integer::parse(digits);
    if (!number) fail("an integer");
    return number.value_or(Integer{});
  }
  std::size_t natural(std::string_view digits, std::size_t highest) {
    const Integer number = integer(digits);
    if (number.is_natural && number.bits <= highest) return static_cast<std::size_t>(number.bits);
    fail(fmt::format("a number from 0 to {}", highest));
    return 0;
  }
  Range range(std::string_view text) {
    const std::size_t dots = std::min(text.find(".."), text.size());
    return {integer(text.substr(0, dots)), integer(text.substr(std::min(dots + 2, text.size())))};
  }

  Type type(std::size_t depth) {
    if (depth > max_description_depth) exceed("levels", max_description_depth);
    count_part();
    Type type{.head = word()};
    if (skip(':')) type.label = std::exchange(type.head, word());
    if (type.head.empty()) fail("a type");
    if (!status_) return {};
    const Head head = head_of(type.head);
    type.kind = head.kind;
    type.size = head.bits;
    type.is_signed = head.is_signed;

    Notes notes;
    while (skip(';')) {
      count_part();
      std::string key = word();
      notes[std::move(key)] = skip('=') ? word() : std::string{};
    }
    if (notes.contains("type")) type.name = notes["type"];
    read_arguments(type, depth + 1);
    if (!status_) return {};
    apply_notes(type, notes);
    summarise(type);
    return type;
  }

  void read_arguments(Type& into, std::size_t depth) {
    const auto part = [&] { into.parts.push_back(type(depth)); };
    const auto count = [&] {
      if (skip(',')) return part();
      into.parts.push_back({.kind = Kind::varint, .head = "varint", .size = 64});
    };
    switch (into.kind) {
      case Kind::none:
      case Kind::boolean:
      case Kind::character:
      case Kind::integer:
      case Kind::varint:
      case Kind::real:
        return;
      case Kind::unknown:
        return skip_list();
      case Kind::string:
      case Kind::bytes:
        if (!skip('(')) return;
        part();
        break;
      case Kind::table:
      case Kind::custom:
        if (!skip('(')) return;
        into.name = word("(),");
        if (into.kind == Kind::custom && skip(',')) part();
        break;
      case Kind::tagged:
        expect('(');
        read_cases(into, depth);
        break;
      case Kind::fields:
      case Kind::versioned:
        expect('(');
        if (skip(')')) return;
        for (part(); skip(',');) part();
        break;
      default:
        expect('(');
        part();
        if (into.kind == Kind::map) expect(','), part();
        if (into.kind == Kind::map || into.kind == Kind::vector || into.kind == Kind::framed)
          count();
        if (into.kind == Kind::array) expect(','), into.size = natural(word(), SIZE_MAX);
        if (into.kind == Kind::duration || into.kind == Kind::time_point) {
          expect(',');
          into.unit = word();
        }
    }
    expect(')');
  }

  void read_cases(Type& into, std::size_t depth) {
    std::set<std::uint8_t> tags;
    do {
      const auto tag = static_cast<std::uint8_t>(natural(word(), UINT8_MAX));
      if (!tags.insert(tag).second) fail("a tag that no other case has");
      expect('(');
      into.parts.emplace_back(type(depth)).tag = tag;
      expect(')');
    } while (skip(','));
  }

  /// The arguments of a type from a later version.
  void skip_list() {
    if (!skip('(')) return;
    for (std::size_t open = 1; open != 0; ++at_) {
      if (at_ == text_.size()) return fail(")");
      if (text_[at_] == '(') ++open;
      if (text_[at_] == ')') --open;
    }
  }

  void apply_notes(Type& type, Notes& notes) {
    if (type.kind == Kind::varint && notes.contains("bits")) {
      type.size = std::max<std::size_t>(natural(notes["bits"], 64), 8);
    }
    if (type.kind == Kind::enumeration && notes.contains("range")) type.values = values_of(notes);
    if (type.kind != Kind::table) return;
    if (notes.contains("schema")) {
      std::optional<Bytes> schema = from_hex(notes["schema"]);
      if (!schema) return fail("a schema in hex");
      type.table = std::make_shared<const WireType>(
          WireType{type.name, type.head, SharedBytes{*std::move(schema)}});
    } else if (type.name.empty() && !source_.schema.empty()) {
      if (!own_table_) {
        own_table_ =
            std::make_shared<const WireType>(WireType{source_.name, type.head, source_.schema});
      }
      type.name = shortened(source_.name);
      type.table = own_table_;
    }
  }

  std::shared_ptr<const EnumValues> values_of(Notes& notes) {
    auto values = std::make_shared<EnumValues>();
    values->range = range(notes["range"]);
    if (notes.contains("tried")) values->tried = range(notes["tried"]);
    values->is_strict = notes.contains("strict");
    for (const auto& [key, name] : notes) {
      const std::optional<Integer> number = Integer::parse(key);
      if (!number) continue;
      if (!values->allows(*number) || Integer::parse(name) ||
          !values->names.emplace(*number, name).second ||
          !values->numbers.emplace(name, *number).second) {
        fail("enumerators in range, each with a name and a number of its own");
      }
    }
    return values;
  }

  /// Fills in what follows from the parts.
  static void summarise(Type& type) {
    const std::vector<Type>& parts = type.parts;
    type.is_known = std::ranges::all_of(parts, &Type::is_known);
    switch (type.kind) {
      case Kind::unknown:
        type.is_known = false;
        break;
      case Kind::none:
        type.has_bytes = false;
        break;
      case Kind::string:
      case Kind::bytes:
      case Kind::vector:
      case Kind::map:
      case Kind::framed:
        type.is_known &= parts.empty() || parts.back().is_integer();
        break;
      case Kind::enumeration:
        type.is_known &= parts[0].is_integer() || parts[0].kind == Kind::character;
        break;
      case Kind::duration:
        type.is_known &= parts[0].is_integer() || parts[0].kind == Kind::real;
        break;
      case Kind::time_point:
        type.is_known &= parts[0].kind == Kind::duration;
        break;
      case Kind::array:
        type.has_bytes = type.size != 0 && parts[0].has_bytes;
        break;
      case Kind::custom:
        type.is_known &= !parts.empty();
        type.has_bytes = parts.empty() || parts[0].has_bytes;
        break;
      case Kind::tagged:
        label_cases(type.parts);
        break;
      case Kind::fields:
      case Kind::versioned:
        type.has_bytes =
            type.kind == Kind::versioned || std::ranges::any_of(parts, &Type::has_bytes);
        type.is_keyed = has_distinct_names(parts);
        break;
      default:
        break;
    }
  }

  const WireType& source_;
  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t parts_ = 0;
  std::shared_ptr<const WireType> own_table_;
  Status status_;
};

}  // namespace

bool is_described(const WireType& type) {
  const std::string_view head = std::string_view{type.shape}.substr(0, type.shape.find('('));
  return !type.description.empty() && type.description.starts_with(head);
}

Result<Type> parse(const WireType& type) { return Parser{type}.parse(); }

}  // namespace towpath::types
