#include <fmt/format.h>

#include <optional>

#include "flat_json.hpp"
#include "flex_printer.hpp"
#include "json_value.hpp"
#include "number.hpp"
#include "text.hpp"

namespace towpath::cli {
namespace {

/// Walks a FlatBuffer by position, checking every read, so a buffer that prints is verified.
/// The library's reflective verifier would refuse the members that a newer union has.
class Printer {
 public:
  Printer(std::string& out, FlatSchema& schema, ByteView buffer)
      : out_{out},
        schema_{schema},
        buffer_{buffer},
        limit_{out.size() + (std::size_t{64} << 20) + 16 * buffer.size()} {}

  void print_root(const reflection::Object& root) { print_table(root, follow(0)); }

 private:
  struct Table {
    std::size_t start;
    std::size_t vtable;
    std::size_t vtable_size;
  };
  struct Run {
    std::size_t start;
    std::size_t count;
  };

  [[noreturn]] void fail(Errc code, std::string_view problem) const {
    throw Exception{code,
                    fmt::format("the message is not a readable {}: {}{}{}", name_of(schema_.root()),
                                problem, field_.empty() ? "" : ", at field ", field_)};
  }

  [[nodiscard]] ByteView bytes_at(std::size_t position, std::size_t size) const {
    if (position > buffer_.size() || size > buffer_.size() - position) {
      fail(Errc::corrupt, "an offset leads outside it");
    }
    return buffer_.subspan(position, size);
  }

  [[nodiscard]] std::uint64_t load(std::size_t position, std::size_t size,
                                   bool extend_sign = false) const {
    return load_bits(bytes_at(position, size), extend_sign);
  }

  [[nodiscard]] std::size_t follow(std::size_t position) const {
    const std::uint64_t offset = load(position, 4);
    if (offset == 0) fail(Errc::corrupt, "an offset is zero");
    return position + offset;
  }

  /// The vector or string that the offset at `position` leads to.
  [[nodiscard]] Run run_at(std::size_t position, std::size_t element_size) const {
    const std::size_t start = follow(position);
    const Run run{start + 4, load(start, 4)};
    static_cast<void>(bytes_at(run.start, run.count * element_size));
    return run;
  }

  [[nodiscard]] std::optional<std::size_t> find(const Table& table, std::size_t entry) const {
    const std::size_t offset = entry + 2 <= table.vtable_size ? load(table.vtable + entry, 2) : 0;
    return offset == 0 ? std::nullopt : std::optional{table.start + offset};
  }

  // Offsets may share what they lead to, so a few bytes can stand for endless output.
  void spend() {
    if (out_.size() + ++steps_ > limit_) {
      fail(Errc::limit_exceeded, "its JSON would pass 64 MiB plus 16 times its size");
    }
  }

  void open(char bracket) {
    if (++depth_ > max_nesting) fail(Errc::limit_exceeded, "it nests deeper than 256 levels");
    out_ += bracket;
  }
  void close(char bracket) {
    --depth_;
    out_ += bracket;
  }
  void separate() {
    if (out_.back() != '{' && out_.back() != '[') out_ += ',';
  }
  void print_key(const Slot& slot) {
    separate();
    out_.append(1, '"').append(slot.name).append("\":");
  }

  void print_table(const reflection::Object& object, std::size_t start) {
    const std::size_t vtable = start - load(start, 4, true);
    const Table table{start, vtable, load(vtable, 2)};
    open('{');
    for (const Slot& slot : schema_.layout(object).slots) {
      field_ = slot.name;
      spend();
      const std::optional<std::size_t> position = find(table, slot.field->offset());
      if (!position) {
        print_absent(slot);
      } else if (slot.element.base == reflection::Union) {
        print_union(slot, *position, find(table, slot.field->offset() - 2U));
      } else {
        print_key(slot);
        slot.is_vector ? print_vector(slot, *position) : print_element(slot.element, *position);
      }
    }
    close('}');
  }

  void print_absent(const Slot& slot) {
    if (slot.field->required()) fail(Errc::corrupt, "a required field is absent");
    if (slot.is_vector || slot.element.base >= reflection::String) return;
    print_key(slot);
    if (slot.field->optional() && !slot.is_tag) {
      out_ += "null";
    } else {
      print_scalar(slot.element, slot.default_bits());
    }
  }

  void print_vector(const Slot& slot, std::size_t position) {
    const Run run = run_at(position, slot.element.size);
    if (slot.is_flexbuffer) {
      const Status printed =
          FlexPrinter{out_, bytes_at(run.start, run.count), limit_}.print(depth_);
      if (!printed) fail(printed.code(), printed.error().message());
      return;
    }
    if (slot.nested == nullptr || run.count == 0) return print_run(slot.element, run);
    const ByteView outer = std::exchange(buffer_, bytes_at(run.start, run.count));
    print_root(*slot.nested);
    buffer_ = outer;
  }

  void print_run(const Element& element, Run run) {
    open('[');
    for (std::size_t i = 0; i < run.count; ++i) {
      separate();
      print_element(element, run.start + i * element.size);
    }
    close(']');
  }

  void print_union(const Slot& slot, std::size_t position, std::optional<std::size_t> tags_at) {
    if (!tags_at) return;
    const Names& members = *slot.element.names;
    if (!slot.is_vector) {
      print_key(slot);
      return print_member(members, *tags_at, position);
    }
    const Run tags = run_at(*tags_at, members.size);
    const Run values = run_at(position, 4);
    if (tags.count != values.count)
      fail(Errc::corrupt, "a union has more or fewer tags than values");
    print_key(slot);
    open('[');
    for (std::size_t i = 0; i < values.count; ++i) {
      separate();
      spend();
      print_member(members, tags.start + i * members.size, values.start + i * 4);
    }
    close(']');
  }

  void print_member(const Names& members, std::size_t tag_at, std::size_t position) {
    const std::uint64_t tag = load(tag_at, members.size, members.is_signed);
    const auto known = members.values.find(tag);
    if (tag == 0 || known == members.values.end()) {
      out_ += "null";
      return;
    }
    const Element element = schema_.member(*known->second);
    print_element(element, element.is_struct() ? follow(position) : position);
  }

  void print_element(const Element& element, std::size_t position) {
    spend();
    if (element.is_struct()) {
      print_struct(*element.object, position);
    } else if (element.base == reflection::Obj) {
      print_table(*element.object, follow(position));
    } else if (element.base == reflection::String) {
      const Run run = run_at(position, 1);
      append_json_string(out_, as_text(bytes_at(run.start, run.count)));
    } else {
      print_scalar(element, load(position, element.size, is_signed(element.base)));
    }
  }

  void print_struct(const reflection::Object& object, std::size_t start) {
    open('{');
    for (const Slot& slot : schema_.layout(object).slots) {
      print_key(slot);
      const std::size_t position = start + slot.field->offset();
      if (slot.array_length > 0) {
        print_run(slot.element, {position, slot.array_length});
      } else {
        print_element(slot.element, position);
      }
    }
    close('}');
  }

  void print_scalar(const Element& element, std::uint64_t bits) {
    if (element.base == reflection::Bool) {
      out_ += bits != 0 ? "true" : "false";
    } else if (element.names == nullptr || !print_names(*element.names, bits)) {
      append_number(out_, bits, element.base);
    }
  }

  /// False if the number has no name, or a bit of it has none.
  bool print_names(const Names& names, std::uint64_t number) {
    std::string text;
    if (const auto exact = names.values.find(number); exact != names.values.end()) {
      text = name_of(*exact->second);
    } else if (names.is_flags) {
      for (std::uint64_t rest = number; rest != 0; rest &= rest - 1) {
        const auto flag = names.values.find(rest & (0 - rest));
        if (flag == names.values.end()) return false;
        text.append(text.empty() ? "" : " ").append(name_of(*flag->second));
      }
    }
    if (text.empty()) return false;
    append_json_string(out_, text);
    return true;
  }

  std::string& out_;
  FlatSchema& schema_;
  ByteView buffer_;
  std::size_t limit_;
  std::size_t steps_ = 0;
  std::size_t depth_ = 0;
  std::string_view field_;
};

}  // namespace

Status append_json(std::string& out, FlatSchema& schema, ByteView buffer) {
  const std::size_t start = out.size();
  try {
    Printer{out, schema, buffer}.print_root(schema.root());
    return {};
  } catch (const Exception& failure) {
    out.resize(start);
    return failure.error();
  }
}

}  // namespace towpath::cli
