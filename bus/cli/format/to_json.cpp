#include "flat_json.hpp"
#include "flat_walker.hpp"
#include "flex_printer.hpp"
#include "text.hpp"

namespace towpath::cli {
namespace {

/// A sink for `FlatWalker`.
class JsonSink {
 public:
  explicit JsonSink(std::string& out) : out_{out} {}

  [[nodiscard]] std::size_t size() const { return out_.size(); }
  void open(Nest nest) {
    next() += nest == Nest::object ? '{' : '[';
    needs_comma_ = false;
  }
  void close(Nest nest) {
    out_ += nest == Nest::object ? '}' : ']';
    needs_comma_ = true;
  }
  void key(const Slot& slot) {
    next().append(1, '"').append(slot.name).append("\":");
    needs_comma_ = false;
  }
  void null() { next() += "null"; }
  void boolean(bool flag) { next() += flag ? "true" : "false"; }
  void number(std::uint64_t bits, reflection::BaseType type) { append_number(next(), bits, type); }
  void text(std::string_view text) { append_json_string(next(), text); }
  static bool numbers(const Element& /*element*/, ByteView /*bytes*/) { return false; }
  Status flexbuffer(ByteView bytes, std::size_t limit, std::size_t depth) {
    return FlexPrinter{next(), bytes, limit}.print(depth);
  }

 private:
  std::string& next() { return std::exchange(needs_comma_, true) ? out_ += ',' : out_; }

  std::string& out_;
  bool needs_comma_ = false;
};

}  // namespace

Status append_json(std::string& out, FlatSchema& schema, ByteView buffer) {
  const std::size_t start = out.size();
  try {
    JsonSink sink{out};
    FlatWalker{sink, schema, buffer}.walk_root(schema.root());
    return {};
  } catch (const Exception& failure) {
    out.resize(start);
    return failure.error();
  }
}

}  // namespace towpath::cli
